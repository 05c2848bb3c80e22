//! What the library answers about the running process.

use crate::call::{ApiCall, call};
use crate::heap::Heap;
use std::ffi::{CStr, c_char};

/// A live block that [`find`] has found. It is laid out as `struct track_block`.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct Block {
    pub start: usize,
    pub size: usize,
    heap: u32,
    depth: u32,
    name: usize,
    stack: [usize; 64],
}

impl Block {
    pub fn is_in(&self, heap: &Heap) -> bool {
        self.heap == heap.0
    }

    /// Gives the block's name, which is empty if it has none.
    pub fn name(&self) -> &'static CStr {
        // SAFETY: only `find` gives a block, and the library's names last as long as the process.
        unsafe { CStr::from_ptr(self.name as *const c_char) }
    }

    /// Gives the return addresses of the block's allocation, innermost first.
    pub fn stack(&self) -> &[usize] {
        &self.stack[..self.depth as usize]
    }
}

/// Finds the smallest live block that holds the address. It needs `TRACK_LOOKUP=1`.
pub fn find<T: ?Sized>(address: *const T) -> Option<Block> {
    let mut block = Block { start: 0, size: 0, heap: 0, depth: 0, name: 0, stack: [0; 64] };
    (call(ApiCall::Find, 0, [address.addr(), &raw mut block as usize, 0]) != 0).then_some(block)
}
