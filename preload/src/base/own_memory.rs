//! Reading this process's own memory, for the ELF tables of its modules.

use track_format::image::Memory;

/// This process's memory, read without any check. Making one is the unsafe step.
#[derive(Clone, Copy)]
pub struct OwnMemory(());

impl OwnMemory {
    /// # Safety
    /// The result and its copies are asked only for addresses that are readable at the time.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for OwnMemory {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        // SAFETY: by the caller of `new`.
        unsafe { into.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, into.len()) };
        Some(())
    }
}
