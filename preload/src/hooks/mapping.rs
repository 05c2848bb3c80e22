//! The program's own anonymous mappings, recorded as ranges in the mmap heap.

use super::{errno, set_errno};
use crate::arch::{Caller, PAGE, export_with_caller};
use crate::blocks::Pointer;
use crate::cold::cold;
use crate::entry::with_lane;
use crate::lane::Lane;
use crate::next::{self, Next};
use crate::selection::mode;
use libc::{MAP_FAILED, c_int};
use track_format::event::MMAP_HEAP;
use track_format::note::Note;

static MMAP: Next<unsafe extern "C" fn(Pointer, usize, c_int, c_int, c_int, i64) -> Pointer> = Next::new(c"mmap");
static MUNMAP: Next<unsafe extern "C" fn(Pointer, usize) -> c_int> = Next::new(c"munmap");
static MREMAP: Next<unsafe extern "C" fn(Pointer, usize, usize, c_int, Pointer) -> Pointer> = Next::new(c"mremap");

export_with_caller! {
    mmap => on_mmap;
    mmap64 => on_mmap;
    munmap => on_munmap;
    mremap => on_mremap;
}

pub fn prepare() {
    MMAP.resolve();
    MUNMAP.resolve();
    MREMAP.resolve();
}

/// What the allocator maps for itself is already in the malloc heap, also when a thread of its own does it.
fn with_lane_unless_allocator<T>(caller: Caller, body: impl FnOnce(Option<&mut Lane>) -> T) -> T {
    next::resolve_allocator();
    if next::allocator_module().contains(&caller.return_address()) || mode().leaves_out(caller) {
        return body(None);
    }
    with_lane(caller, |lane| body(lane.filter(|_| mode().has_started())))
}

fn whole_pages(length: usize) -> u64 {
    length.checked_next_multiple_of(PAGE).unwrap_or(usize::MAX) as u64
}

fn free_range(lane: &mut Lane, start: Pointer, length: usize) {
    lane.log.note(&Note::FreeRange { heap: MMAP_HEAP, address: start as u64, size: whole_pages(length) });
}

unsafe extern "C" fn on_mmap(
    at: Pointer,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
    caller: Caller,
) -> Pointer {
    let Some(real) = MMAP.get() else { return super::unsupported::<isize>() as Pointer };
    with_lane_unless_allocator(caller, |lane| {
        // SAFETY: the program's own call, passed on.
        let start = unsafe { real(at, length, protection, flags, fd, offset) };
        if let Some(lane) = lane.filter(|_| start != MAP_FAILED && flags & (libc::MAP_FIXED | libc::MAP_ANONYMOUS) != 0)
        {
            // In cold work, so that it follows the record of an `mremap` that has just left this range.
            cold(|_| {
                if flags & libc::MAP_FIXED != 0 {
                    free_range(lane, start, length);
                }
                if flags & libc::MAP_ANONYMOUS != 0 && !mode().is_stopped() {
                    lane.allocated_in(MMAP_HEAP, start as u64, length as u64, caller);
                }
            });
        }
        start
    })
}

unsafe extern "C" fn on_munmap(start: Pointer, length: usize, caller: Caller) -> c_int {
    let Some(real) = MUNMAP.get() else { return super::unsupported() };
    with_lane_unless_allocator(caller, |lane| {
        // Recorded before the range can be handed out again, so what the kernel will refuse is ruled out here.
        let valid =
            (start as usize).is_multiple_of(PAGE) && length != 0 && (start as usize).saturating_add(length) < 1 << 47;
        if let Some(lane) = lane.filter(|_| valid) {
            free_range(lane, start, length);
        }
        // SAFETY: the program's own call, passed on.
        unsafe { real(start, length) }
    })
}

unsafe extern "C" fn on_mremap(
    old: Pointer,
    old_length: usize,
    length: usize,
    flags: c_int,
    at: Pointer,
    caller: Caller,
) -> Pointer {
    let Some(real) = MREMAP.get() else { return super::unsupported::<isize>() as Pointer };
    // SAFETY: the program's own call, passed on.
    let real = || (unsafe { real(old, old_length, length, flags, at) }, errno());
    with_lane_unless_allocator(caller, |lane| {
        let mut outcome = None;
        if let Some(lane) = lane {
            // The call and its record are one piece of cold work, so that no `mmap` is recorded between them.
            cold(|_| {
                let (start, _) = *outcome.insert(real());
                if start != MAP_FAILED {
                    if flags & libc::MREMAP_FIXED != 0 {
                        free_range(lane, start, length);
                    }
                    let size = if flags & libc::MREMAP_DONTUNMAP != 0 { 0 } else { whole_pages(old_length) };
                    if mode().is_stopped() {
                        return free_range(lane, old, size as usize);
                    }
                    lane.capture(caller);
                    lane.log.note(&Note::Remapped { address: old as u64, size });
                    lane.allocated_in(MMAP_HEAP, start as u64, length as u64, caller);
                }
            });
        }
        let (start, error) = outcome.unwrap_or_else(real);
        set_errno(error);
        start
    })
}
