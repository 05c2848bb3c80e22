//! The program's own anonymous mappings, recorded as ranges in the mmap heap.

use super::built_in;
use super::errno::{errno, set_errno};
use crate::base::arch::{ADDRESS_LIMIT, Caller, PAGE, export_with_caller};
use crate::base::cold::cold;
use crate::base::real::{self, Next, Pointer};
use crate::core::entry::with_buffer;
use crate::core::events;
use crate::core::selection::mode;
use crate::core::thread_buffer::ThreadBuffer;
use crate::features::scan;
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

fn is_allocator(caller: Caller) -> bool {
    real::resolve_allocator();
    built_in::is_mapping_for_itself(caller) || real::allocator_module().contains(&caller.return_address())
}

/// Runs a hook's body, with no buffer if the allocator is the caller. What the allocator maps for itself is already in
/// the malloc heap, also when a thread of its own does it.
fn with_buffer_unless_allocator<T>(caller: Caller, body: impl FnOnce(Option<&mut ThreadBuffer>) -> T) -> T {
    if is_allocator(caller) || mode().leaves_out(caller) {
        return body(None);
    }
    with_buffer(caller, |buffer| body(buffer.filter(|_| mode().has_started())))
}

fn whole_pages(length: usize) -> u64 {
    length.checked_next_multiple_of(PAGE).unwrap_or(usize::MAX) as u64
}

fn free_range(buffer: &mut ThreadBuffer, start: Pointer, length: usize) {
    buffer.log.note(&Note::FreeRange { heap: MMAP_HEAP, address: start as u64, size: whole_pages(length) });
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
    let Some(real) = MMAP.get() else { return super::errno::unsupported::<isize>() as Pointer };
    with_buffer_unless_allocator(caller, |buffer| {
        // SAFETY: the program's own call, passed on.
        let start = unsafe { real(at, length, protection, flags, fd, offset) };
        if buffer.is_none() && flags & libc::MAP_ANONYMOUS != 0 {
            scan::notice_allocator_mapping();
            if start != MAP_FAILED && is_allocator(caller) {
                scan::add_allocator_memory(start as usize..start as usize + whole_pages(length) as usize);
            }
        }
        if let Some(buffer) =
            buffer.filter(|_| start != MAP_FAILED && flags & (libc::MAP_FIXED | libc::MAP_ANONYMOUS) != 0)
        {
            // In cold work, so that it follows the record of an `mremap` that has just left this range.
            cold(|_| {
                if flags & libc::MAP_FIXED != 0 {
                    free_range(buffer, start, length);
                }
                if flags & libc::MAP_ANONYMOUS != 0 && !mode().is_stopped() {
                    buffer.allocated_in(MMAP_HEAP, start as u64, length as u64, caller);
                }
            });
        }
        start
    })
}

unsafe extern "C" fn on_munmap(start: Pointer, length: usize, caller: Caller) -> c_int {
    let Some(real) = MUNMAP.get() else { return super::errno::unsupported() };
    if mode().watches_releases() {
        events::notify_release(start as usize, caller);
    }
    with_buffer_unless_allocator(caller, |buffer| {
        // Recorded before the range can be handed out again, so what the kernel will refuse is ruled out here.
        let valid = (start as usize).is_multiple_of(PAGE)
            && length != 0
            && (start as usize).saturating_add(length) < ADDRESS_LIMIT;
        if let Some(buffer) = buffer.filter(|_| valid) {
            free_range(buffer, start, length);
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
    let Some(real) = MREMAP.get() else { return super::errno::unsupported::<isize>() as Pointer };
    // SAFETY: the program's own call, passed on.
    let real = || (unsafe { real(old, old_length, length, flags, at) }, errno());
    with_buffer_unless_allocator(caller, |buffer| {
        let mut outcome = None;
        if let Some(buffer) = buffer {
            // The call and its record are one piece of cold work, so that no `mmap` is recorded between them.
            cold(|_| {
                let (start, _) = *outcome.insert(real());
                if start != MAP_FAILED {
                    if flags & libc::MREMAP_FIXED != 0 {
                        free_range(buffer, start, length);
                    }
                    let size = if flags & libc::MREMAP_DONTUNMAP != 0 { 0 } else { whole_pages(old_length) };
                    if mode().is_stopped() {
                        return free_range(buffer, old, size as usize);
                    }
                    buffer.capture(caller);
                    buffer.log.note(&Note::Remapped { address: old as u64, size });
                    buffer.allocated_in(MMAP_HEAP, start as u64, length as u64, caller);
                }
            });
        }
        let (start, error) = outcome.unwrap_or_else(real);
        set_errno(error);
        start
    })
}
