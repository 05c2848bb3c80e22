//! A heap that the program manages itself.

use crate::call::{ApiCall, call, text};
use crate::counts::Counts;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Arena,
    Gc,
    Pages,
    Device,
}

/// A heap that the program manages itself, such as an arena. Dropping it frees every block in it.
#[derive(Debug)]
pub struct Heap(pub(crate) u32);

impl Heap {
    /// Gives the malloc heap, on which [`Self::name`] and [`Self::live`] work.
    pub fn malloc() -> &'static Self {
        static MALLOC: Heap = Heap(1);
        &MALLOC
    }

    /// Creates a heap. Heaps of one name are reported together.
    pub fn new(name: &str, kind: Kind) -> Self {
        let [name, length] = text(name);
        Self(call(ApiCall::HeapCreate, 0, [name, kind as usize, length]) as u32)
    }

    /// Records an allocation. Call it once the block is the caller's.
    #[inline(always)]
    pub fn alloc<T: ?Sized>(&self, start: *const T, size: usize) {
        call(ApiCall::Alloc, self.0, [start.addr(), size, 0]);
    }

    /// Records a free. Call it before another thread can be given the block.
    #[inline]
    pub fn free<T: ?Sized>(&self, start: *const T) {
        call(ApiCall::Free, self.0, [start.addr(), 0, 0]);
    }

    /// Frees every block in the heap. It costs one event, however many there are.
    #[inline]
    pub fn free_all(&self) {
        call(ApiCall::FreeAll, self.0, [0; 3]);
    }

    /// Frees every byte in a range. The range may cut or span blocks.
    #[inline]
    pub fn free_range<T: ?Sized>(&self, start: *const T, size: usize) {
        call(ApiCall::FreeRange, self.0, [start.addr(), size, 0]);
    }

    /// Splits a block in two. The block keeps `new_size` bytes, and its tail becomes a block of the same site.
    #[inline]
    pub fn split<T: ?Sized>(&self, start: *const T, old_size: usize, new_size: usize) {
        call(ApiCall::Split, self.0, [start.addr(), old_size, new_size]);
    }

    /// Declares a range of cells, each `cell` bytes long, that were never allocated but that a sweep will free. They
    /// count as no memory, and the first free of each is not reported as misuse.
    #[inline]
    pub fn unallocated<T: ?Sized>(&self, begin: *const T, end: *const T, cell: usize) {
        call(ApiCall::Unallocated, self.0, [begin.addr(), end.addr(), cell]);
    }

    /// Records that a block has moved. The block keeps its site and age. An occupant of `to` is freed.
    #[inline]
    pub fn moved<T: ?Sized>(&self, from: *const T, to: *const T, size: usize) {
        call(ApiCall::Move, self.0, [from.addr(), to.addr(), size]);
    }

    /// Names the block that starts there.
    pub fn name<T: ?Sized>(&self, start: *const T, name: &str) {
        let [name, length] = text(name);
        call(ApiCall::Name, self.0, [start.addr(), name, length]);
    }

    /// Counts the heap's live blocks. The result is `None` unless the library runs with `TRACK_LOOKUP=1`.
    pub fn live(&self) -> Option<Counts> {
        Counts::ask(ApiCall::Live, self.0).map(|(counts, _)| counts)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        call(ApiCall::HeapDestroy, self.0, [0; 3]);
    }
}
