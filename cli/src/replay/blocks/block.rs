//! A live block, and the ways in which one begins and ends.

use super::region::Value;
use crate::folded;
use crate::model::ids::Birth;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Block {
    /// The size, at most [`Block::MAX_SIZE`].
    pub size: u64,
    pub birth: Birth,
    /// The counters that it is charged to, in its heap's statistics.
    pub account: u32,
}

const FIELD_BITS: u32 = 48;

const FIELD_MASK: u64 = (1 << FIELD_BITS) - 1;

impl Block {
    /// The largest size, which is more than an address space holds.
    pub const MAX_SIZE: u64 = FIELD_MASK;

    /// The size and the birth, each with half of the account above it.
    #[inline]
    pub(super) fn pack(self) -> Value {
        let account = u64::from(self.account);
        [self.size | account << FIELD_BITS, self.birth | account >> 16 << FIELD_BITS]
    }

    #[inline]
    pub(super) fn unpack([size, birth]: Value) -> Self {
        let account = (size >> FIELD_BITS | birth >> FIELD_BITS << 16) as u32;
        Self { size: size & FIELD_MASK, birth: birth & FIELD_MASK, account }
    }
}

/// Where a block's addresses end. An empty block has its own.
pub fn end_of(address: u64, size: u64) -> u64 {
    address.saturating_add(size.max(1))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Began {
    Allocated,
    /// It arrived from another address.
    Moved,
    /// It is a part of a block that was split, or partly freed.
    Cut,
    /// A `realloc` of it failed, or never returned.
    Restored,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Freed,
    /// It was passed to `realloc`.
    Reallocated,
    /// Its heap was emptied or destroyed.
    Cleared,
    /// Another block took its place.
    Overwritten,
    Moved,
    Cut,
    /// It was live after the process's last event.
    Live,
}

impl From<Block> for folded::Block {
    fn from(Block { size, birth, account }: Block) -> Self {
        Self { size, birth, account }
    }
}

impl Block {
    /// `accounts` has the heap's number for each of the fold's accounts.
    pub(crate) fn unfold(
        folded::Block { size, birth, account }: folded::Block,
        accounts: &[u32],
        latest: Birth,
    ) -> Option<Self> {
        Some(Self { size, birth, account: *accounts.get(account as usize)? })
            .filter(|_| size <= Self::MAX_SIZE && birth <= latest)
    }
}
