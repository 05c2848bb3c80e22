//! Reading the interpreter's structures. A signal may find them half linked, and a build may lay them out otherwise,
//! so the kernel is asked once about each page that a pointer leads to.

use crate::base::arch::PAGE;
use crate::base::sys::memory::is_readable;

const KNOWN_PAGES: usize = 512;

/// The pages that one thread has found readable, each as the address of its last word.
pub struct KnownPages([usize; KNOWN_PAGES]);

/// The start of a structure whose first bytes were found readable.
#[derive(Clone, Copy)]
pub struct Fields(usize);

impl Fields {
    /// # Safety
    /// The field lies within the bytes that were asked for.
    #[inline(always)]
    pub unsafe fn get<T: Copy>(self, offset: usize) -> T {
        // SAFETY: by the caller. What the thread's frames lead to stays while the thread is in a hook.
        unsafe { ((self.0 + offset) as *const T).read_unaligned() }
    }
}

impl KnownPages {
    pub fn new() -> Self {
        Self([0; KNOWN_PAGES])
    }

    /// Gives the structure of this size, unless the address is not aligned or not readable.
    #[inline(always)]
    pub fn fields(&mut self, address: usize, bytes: usize) -> Option<Fields> {
        // A misaligned address keeps bits that no known page has.
        let is_known = self.0[address / PAGE % KNOWN_PAGES] == address | (PAGE - 8) && address % PAGE + bytes <= PAGE;
        (is_known || address.is_multiple_of(8) && self.confirm(address, bytes)).then_some(Fields(address))
    }

    #[inline(never)]
    fn confirm(&mut self, address: usize, bytes: usize) -> bool {
        let Some(end) = address.checked_add(bytes) else { return false };
        (address / PAGE..end.div_ceil(PAGE)).all(|page| {
            let (known, last_word) = (&mut self.0[page % KNOWN_PAGES], (page * PAGE) | (PAGE - 8));
            if *known != last_word && is_readable(last_word) {
                *known = last_word;
            }
            *known == last_word
        })
    }

    /// Reads a field of the structure at `address`.
    pub fn read<T: Copy>(&mut self, address: usize, offset: usize) -> Option<T> {
        // SAFETY: the field is what was asked for.
        self.fields(address, offset + size_of::<T>()).map(|fields| unsafe { fields.get(offset) })
    }

    /// Gives the bytes of an object that no one changes. They must not be kept beyond the hook.
    pub fn bytes<'a>(&mut self, address: usize, length: usize) -> Option<&'a [u8]> {
        // SAFETY: they are readable, and so the address is not null.
        self.confirm(address, length.max(1))
            .then(|| unsafe { std::slice::from_raw_parts(address as *const u8, length) })
    }
}
