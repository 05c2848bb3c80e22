//! Counting a block once where the program also reports it to the malloc heap, just before or after the allocator's call.
//!
//! Each thread remembers its latest block of either kind, and whichever report comes second is dropped.

use crate::base::local::{Inside, local};
use crate::base::real::Pointer;

/// Notes that a hook has dealt with the allocation of this block.
#[inline(always)]
pub(super) fn notice_allocation(block: Pointer) {
    local().last_allocated.set(block as usize);
}

/// Notes that a hook is dealing with the free of this block, and tells whether the program has left that to it.
#[inline(always)]
pub(super) fn takes_free(block: Pointer) -> bool {
    // A hook's block is inverted, to tell it from the program's.
    local().last_freed.replace(!(block as usize)) != block as usize
}

/// Tells whether the program's report of an allocation is the only one.
#[inline(always)]
pub fn is_new_allocation(block: Pointer) -> bool {
    let (local, address) = (local(), block as usize);
    if local.last_freed.get() == address || local.last_freed.get() == !address {
        local.last_freed.set(0);
    }
    if local.last_allocated.get() == address {
        local.last_allocated.set(0);
        return false;
    }
    local.inside.get() == Inside::Nothing
}

/// Tells whether the program's report of a free is the only one so far.
#[inline(always)]
pub fn is_new_free(block: Pointer) -> bool {
    let (local, address) = (local(), block as usize);
    if local.inside.get() == Inside::Allocator {
        return false;
    }
    let is_new = local.last_freed.get() != !address;
    local.last_freed.set(if is_new { address } else { 0 });
    is_new
}
