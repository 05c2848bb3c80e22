//! The allocator behind the recorder's own `Vec`s and `Box`es, so that they never reach the program's.
//!
//! It takes a lock, so a thread of the program may use it only with signals blocked.

use super::futex::Lock;
use super::memory::{self, WipedOnFork};
use crate::base::arch::PAGE;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ptr::{NonNull, null_mut};

/// The size of the largest pooled block. Larger blocks are mapped one by one, and a forked child does not get them.
pub const LARGEST_INHERITED: usize = 128 << 10;
const CLASSES: usize = LARGEST_INHERITED.ilog2() as usize + 1;
const SLAB: usize = 2 * LARGEST_INHERITED;

struct Pools {
    /// The free list for each power of two, linked through the blocks' first words.
    free: [*mut u8; CLASSES],
    slab_next: usize,
    slab_end: usize,
}

pub struct AllocatorState {
    lock: Lock,
    pools: UnsafeCell<Pools>,
}

// SAFETY: `pools` is used only under `lock`.
unsafe impl Sync for AllocatorState {}

/// The pools. A child starts with empty ones, since another thread may have been changing its parent's.
pub static STATE: WipedOnFork<AllocatorState> = WipedOnFork::new(AllocatorState {
    lock: Lock::new(),
    pools: UnsafeCell::new(Pools { free: [null_mut(); CLASSES], slab_next: 0, slab_end: 0 }),
});

fn with_pools<T>(change: impl FnOnce(&mut Pools) -> T) -> T {
    STATE.0.lock.acquire();
    // SAFETY: the lock is held.
    let result = change(unsafe { &mut *STATE.0.pools.get() });
    STATE.0.lock.release();
    result
}

impl Pools {
    fn take(&mut self, class: usize) -> Option<NonNull<u8>> {
        if let Some(block) = NonNull::new(self.free[class]) {
            // SAFETY: a free block starts with the link that `dealloc` wrote.
            self.free[class] = unsafe { block.cast::<*mut u8>().read() };
            return Some(block);
        }
        let size = 1 << class;
        let mut start = self.slab_next.next_multiple_of(size.min(PAGE));
        if start + size > self.slab_end {
            start = memory::map(SLAB)?.as_ptr() as usize;
            self.slab_end = start + SLAB;
        }
        self.slab_next = start + size;
        NonNull::new(start as *mut u8)
    }
}

fn class_of(layout: Layout) -> Option<usize> {
    let size = layout.size().max(layout.align()).max(16);
    (size <= LARGEST_INHERITED).then(|| size.next_power_of_two().ilog2() as usize)
}

/// The recorder's global allocator.
pub struct OwnAllocator {
    /// The function to call when no memory is left. Rust's own answer would be to abort the program.
    pub out_of_memory: fn() -> !,
}

impl OwnAllocator {
    fn or_give_up(&self, block: Option<NonNull<u8>>) -> *mut u8 {
        block.unwrap_or_else(|| (self.out_of_memory)()).as_ptr()
    }
}

// SAFETY: blocks are disjoint, and aligned to their size or a page, which no type of the recorder's exceeds.
unsafe impl GlobalAlloc for OwnAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(class) = class_of(layout) {
            return self.or_give_up(with_pools(|pools| pools.take(class)));
        }
        let block = memory::map(layout.size());
        if let Some(start) = block {
            // SAFETY: a child reaches large blocks only through the recorder, which it does not inherit.
            unsafe { memory::keep_from_children(start, layout.size()) };
        }
        self.or_give_up(block)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the block is this long. A large one is zero already, and better left untouched.
        unsafe {
            let block = self.alloc(layout);
            if class_of(layout).is_some() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match class_of(layout) {
            // SAFETY: the block is ours again, and has room for a link.
            Some(class) => with_pools(|pools| unsafe {
                block.cast::<*mut u8>().write(std::mem::replace(&mut pools.free[class], block));
            }),
            // SAFETY: `alloc` mapped it with this size.
            None => unsafe { memory::unmap(NonNull::new_unchecked(block), layout.size()) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and the new size; the copy fits both blocks.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(new_size, layout.align());
            let resized = match (class_of(layout), class_of(new_layout)) {
                // A sandbox may refuse this and still have memory to give.
                (None, None) => memory::remap(NonNull::new_unchecked(block), layout.size(), new_size),
                (old, new) => NonNull::new(block).filter(|_| old == new),
            };
            if let Some(resized) = resized {
                return resized.as_ptr();
            }
            let moved = self.alloc(new_layout);
            moved.copy_from_nonoverlapping(block, layout.size().min(new_size));
            self.dealloc(block, layout);
            moved
        }
    }
}
