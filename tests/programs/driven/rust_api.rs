// Uses the Rust crate over the system's allocator, or with `--cfg mimalloc` over mimalloc's own interface.
// With `--cfg bare` the allocator is not wrapped.
use std::hint::black_box;
use track_api::{Counts, Heap, Kind};

#[cfg(not(mimalloc))]
use std::alloc::System as Allocator;

#[cfg(mimalloc)]
struct Allocator;

#[cfg(mimalloc)]
unsafe extern "C" {
    fn mi_malloc_aligned(size: usize, alignment: usize) -> *mut u8;
    fn mi_free(block: *mut u8);
}

#[cfg(mimalloc)]
unsafe impl std::alloc::GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        if layout.size() == 30 {
            let spans = Heap::new("spans", Kind::Pages);
            spans.alloc(4096 as *const u8, 4096);
        }
        unsafe { mi_malloc_aligned(layout.size(), layout.align()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: std::alloc::Layout) {
        unsafe { mi_free(block) }
    }
}

#[cfg(not(bare))]
#[global_allocator]
static ALLOCATOR: track_api::Tracked<Allocator> = track_api::Tracked(Allocator);

#[cfg(bare)]
#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

#[unsafe(no_mangle)]
#[inline(never)]
fn site_vector() {
    drop(black_box(vec![0_u8; 30]));
    let mut bytes = black_box(Vec::<u8>::with_capacity(100));
    bytes.reserve_exact(1000);
    black_box(bytes.leak());
}

#[unsafe(no_mangle)]
#[inline(never)]
fn site_arena(heap: &Heap, space: &[u8]) {
    heap.alloc(&space[0], 64);
    heap.name(&space[0], "root");
    heap.split(&space[0], 64, 24);
    heap.free(&space[24]);
}

fn main() {
    let ((), used) = track_api::measure(site_vector);
    assert_eq!(used, Counts { blocks: 3, bytes: 1130 });

    track_api::scan("measured");

    let interrupted = track_api::try_measure(|| (track_api::stop(), track_api::start()));
    assert_eq!(interrupted, Err(track_api::Unmeasurable::NotExact));

    let (heap, space) = (Heap::new("nodes", Kind::Arena), [0; 64]);
    site_arena(&heap, &space);
    let block = track_api::find(&space[23]).unwrap();
    assert!(block.is_in(&heap) && block.name() == c"root" && !block.stack().is_empty());
    assert_eq!(heap.live(), Some(Counts { blocks: 1, bytes: 24 }));
}
