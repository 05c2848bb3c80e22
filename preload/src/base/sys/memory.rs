//! The recorder's own mappings, which no hook sees.

use super::own_ranges;
use crate::base::arch::{self, PAGE, PageAligned};
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

super::seccomp::system_calls![SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_rt_sigprocmask];

pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// A static that a forked child finds zeroed, however it was forked. All zeroes must be its initial value.
#[repr(C)]
pub struct WipedOnFork<T>(pub T, PageAligned);

impl<T> WipedOnFork<T> {
    pub const fn new(value: T) -> Self {
        Self(value, PageAligned)
    }

    /// Asks the kernel to wipe the value at each fork from now on.
    pub fn arm(&'static self) {
        // SAFETY: the pages are this static's alone, and zeroes are a valid value of it.
        let armed =
            unsafe { mm::madvise(std::ptr::from_ref(self) as *mut _, size_of::<Self>(), Advice::LinuxWipeOnFork) };
        WIPE_REFUSED.fetch_or(armed.is_err(), Ordering::Relaxed);
    }

    /// Does in a forked child what the kernel has refused to.
    ///
    /// # Safety
    /// No other thread exists, and `T` is wholly interior-mutable.
    pub unsafe fn wipe(&'static self) {
        // SAFETY: by the caller.
        unsafe { std::ptr::from_ref(&self.0).cast_mut().write_bytes(0, 1) };
    }
}

static WIPE_REFUSED: AtomicBool = AtomicBool::new(false);

/// Tells whether the kernel has refused to wipe a static, as gVisor and Linux before 4.14 do. The hooks must then.
pub fn wipe_was_refused() -> bool {
    WIPE_REFUSED.load(Ordering::Relaxed)
}

static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// Gives how much [`map`] has handed out and not taken back, stacks aside.
pub fn mapped_bytes() -> usize {
    MAPPED.load(Ordering::Relaxed)
}

/// Resets that count, in a forked child, which uses none of its parent's mappings.
pub fn forget_mapped_bytes() {
    MAPPED.store(0, Ordering::Relaxed);
    own_ranges::forget_uninherited();
}

/// Maps zeroed pages.
pub fn map(bytes: usize) -> Option<NonNull<u8>> {
    map_near(0, bytes)
}

/// Maps zeroed pages at `hint` if there is room, and otherwise anywhere.
pub fn map_near(hint: usize, bytes: usize) -> Option<NonNull<u8>> {
    // SAFETY: the kernel picks an unused range.
    let start = unsafe { mm::mmap_anonymous(hint as _, bytes, READ_WRITE, MapFlags::PRIVATE) }.ok()?;
    MAPPED.fetch_add(bytes, Ordering::Relaxed);
    own_ranges::add(start as usize, bytes);
    NonNull::new(start.cast())
}

/// Maps zeroed pages that forked children share.
pub fn map_for_family(bytes: usize) -> Option<NonNull<u8>> {
    // SAFETY: the kernel picks an unused range.
    let start = unsafe { mm::mmap_anonymous(null_mut(), bytes, READ_WRITE, MapFlags::SHARED) }.ok()?;
    own_ranges::add(start as usize, bytes);
    NonNull::new(start.cast())
}

/// Keeps a mapping out of forked children.
///
/// # Safety
/// The range is the recorder's, and no child follows a pointer into it.
pub unsafe fn keep_from_children(start: NonNull<u8>, bytes: usize) {
    // First, or a child that is forked in between would take what the program maps there for the recorder's.
    own_ranges::keep_from_children(start.addr().get());
    // SAFETY: by the caller.
    let _ = unsafe { mm::madvise(start.as_ptr().cast(), bytes, Advice::LinuxDontFork) };
}

/// # Safety
/// The range came from [`map`], and nothing else points into it.
pub unsafe fn remap(start: NonNull<u8>, bytes: usize, new_bytes: usize) -> Option<NonNull<u8>> {
    let is_inherited = own_ranges::remove(start.addr().get());
    // SAFETY: by the caller.
    let moved = unsafe { mm::mremap(start.as_ptr().cast(), bytes, new_bytes, MremapFlags::MAYMOVE) }.ok();
    let (address, length) = moved.map_or((start.addr().get(), bytes), |moved| (moved as usize, new_bytes));
    if is_inherited {
        own_ranges::add(address, length);
    } else {
        own_ranges::add_uninherited(address, length);
    }
    let moved = moved?;
    MAPPED.fetch_add(new_bytes.wrapping_sub(bytes), Ordering::Relaxed);
    NonNull::new(moved.cast())
}

/// # Safety
/// The range came from [`map`], and is not used again.
pub unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    own_ranges::remove(start.addr().get());
    // SAFETY: by the caller.
    let _ = unsafe { mm::munmap(start.as_ptr().cast(), bytes) };
    MAPPED.fetch_sub(bytes, Ordering::Relaxed);
}

/// Puts zeroed private pages in place of whatever is mapped there.
///
/// # Safety
/// The range is the recorder's, and its users can bear losing its contents.
pub unsafe fn blank(start: NonNull<u8>, bytes: usize) {
    // SAFETY: by the caller.
    let _ =
        unsafe { mm::mmap_anonymous(start.as_ptr().cast(), bytes, READ_WRITE, MapFlags::PRIVATE | MapFlags::FIXED) };
}

/// Maps a stack of this size with a guard page below it, and gives its upper end.
pub fn map_stack(bytes: usize) -> Option<NonNull<u8>> {
    let start = map(PAGE + bytes)?;
    MAPPED.fetch_sub(PAGE + bytes, Ordering::Relaxed);
    // SAFETY: the mapping is new, and this long.
    unsafe {
        let _ = mm::mprotect(start.as_ptr().cast(), PAGE, mm::MprotectFlags::empty());
        Some(start.add(PAGE + bytes))
    }
}

/// Tells whether the word at `address` can be read now.
pub fn is_readable(address: usize) -> bool {
    // SAFETY: the kernel copies the mask in before it rejects the operation, so nothing changes either way.
    let result = unsafe { arch::syscall(libc::SYS_rt_sigprocmask, [usize::MAX, address, 0, 8]) };
    address != 0 && result == -libc::EINVAL as isize
}

/// Reads the word at `address` if it is readable. That costs a system call.
///
/// # Safety
/// No other thread unmaps it meanwhile.
pub unsafe fn try_read_word(address: usize) -> Option<usize> {
    // SAFETY: it was just found readable, and stays so by the caller.
    is_readable(address).then(|| unsafe { arch::read_word(address) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_page_and_wild_addresses_are_not_readable() {
        let top = map_stack(PAGE).unwrap().as_ptr() as usize;
        assert!(is_readable(top - 8));
        for address in [top - PAGE - 8, 0, 16, 1 << 63, usize::MAX - 7] {
            assert!(!is_readable(address), "{address:#x}");
        }
    }
}
