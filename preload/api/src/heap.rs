//! A heap that the program manages itself.

use crate::call::{Call, call, text};
use crate::counts::Counts;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Arena,
    Gc,
    Pages,
    Device,
}

/// Dropping it frees what it holds.
#[derive(Debug)]
pub struct Heap(pub(crate) u32);

impl Heap {
    /// The ordinary heap. It takes [`Self::name`] and [`Self::live`].
    pub fn malloc() -> &'static Self {
        static MALLOC: Heap = Heap(1);
        &MALLOC
    }

    /// Heaps of one name are reported together.
    pub fn new(name: &str, kind: Kind) -> Self {
        let [name, length] = text(name);
        Self(call(Call::HeapCreate, 0, [name, kind as usize, length]) as u32)
    }

    /// Call it once the block is the caller's.
    #[inline(always)]
    pub fn alloc<T: ?Sized>(&self, start: *const T, size: usize) {
        call(Call::Alloc, self.0, [start.addr(), size, 0]);
    }

    /// Call it before another thread can be given the block.
    #[inline]
    pub fn free<T: ?Sized>(&self, start: *const T) {
        call(Call::Free, self.0, [start.addr(), 0, 0]);
    }

    /// One event, whatever the heap holds.
    #[inline]
    pub fn free_all(&self) {
        call(Call::FreeAll, self.0, [0; 3]);
    }

    /// The range may cut or span blocks.
    #[inline]
    pub fn free_range<T: ?Sized>(&self, start: *const T, size: usize) {
        call(Call::FreeRange, self.0, [start.addr(), size, 0]);
    }

    /// The block keeps `new_size` bytes, and its tail becomes a block of the same site.
    #[inline]
    pub fn split<T: ?Sized>(&self, start: *const T, old_size: usize, new_size: usize) {
        call(Call::Split, self.0, [start.addr(), old_size, new_size]);
    }

    /// Cells that were never handed out, but that a sweep will free. They weigh nothing, and each absorbs one free.
    #[inline]
    pub fn unallocated<T: ?Sized>(&self, begin: *const T, end: *const T, cell: usize) {
        call(Call::Unallocated, self.0, [begin.addr(), end.addr(), cell]);
    }

    /// The block keeps its site and age. An occupant of `to` is freed.
    #[inline]
    pub fn moved<T: ?Sized>(&self, from: *const T, to: *const T, size: usize) {
        call(Call::Move, self.0, [from.addr(), to.addr(), size]);
    }

    /// Names the block that starts there.
    pub fn name<T: ?Sized>(&self, start: *const T, name: &str) {
        let [name, length] = text(name);
        call(Call::Name, self.0, [start.addr(), name, length]);
    }

    /// `None` unless the library runs with `TRACK_LOOKUP=1`.
    pub fn live(&self) -> Option<Counts> {
        Counts::ask(Call::Live, self.0).map(|(counts, _)| counts)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        call(Call::HeapDestroy, self.0, [0; 3]);
    }
}
