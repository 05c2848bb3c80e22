//! How full a custom heap is: which malloc blocks and mappings its live blocks lie in.

use super::block::Block;
use crate::folded;
use crate::model::ids::Birth;
use hashbrown::HashMap;
use serde::Serialize;
use std::num::NonZeroU32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
pub struct Fullness {
    /// The heap's live bytes that lie in a malloc block or a mapping.
    pub held_bytes: i64,
    /// The size of those blocks and mappings.
    pub backing_bytes: i64,
}

impl Fullness {
    pub fn add(&mut self, held_bytes: i64, backing_bytes: i64) {
        self.held_bytes = self.held_bytes.wrapping_add(held_bytes);
        self.backing_bytes = self.backing_bytes.wrapping_add(backing_bytes);
    }
}

/// The id of a backing block, which is one more than its position.
pub type BackingId = NonZeroU32;

/// A malloc block or a mapping, as it was when its first tenant came.
struct BackingBlock {
    birth: Birth,
    address: u64,
    size: u64,
    inner_blocks: u64,
}

impl BackingBlock {
    fn bytes_of(&self, address: u64, size: u64) -> i64 {
        size.min(self.address.saturating_add(self.size).saturating_sub(address)) as i64
    }
}

#[derive(Default)]
pub struct Backing {
    blocks: Vec<BackingBlock>,
    ids: HashMap<(Birth, u64), BackingId>,
    vacant: Vec<BackingId>,
}

impl Backing {
    /// Notes that the block at `address` lies in `below`, which begins at `start`.
    pub fn enter(&mut self, (start, below): (u64, Block), address: u64, size: u64, total: &mut Fullness) -> BackingId {
        let id = *self.ids.entry((below.birth, start)).or_insert_with(|| {
            total.add(0, below.size as i64);
            let backing = BackingBlock { birth: below.birth, address: start, size: below.size, inner_blocks: 0 };
            let id = self.vacant.pop().unwrap_or(BackingId::MIN.saturating_add(self.blocks.len() as u32));
            match self.blocks.get_mut(id.get() as usize - 1) {
                Some(place) => *place = backing,
                None => self.blocks.push(backing),
            }
            id
        });
        let backing = &mut self.blocks[id.get() as usize - 1];
        backing.inner_blocks += 1;
        total.add(backing.bytes_of(address, size), 0);
        id
    }

    pub fn leave(&mut self, id: BackingId, address: u64, size: u64, total: &mut Fullness) {
        let backing = &mut self.blocks[id.get() as usize - 1];
        backing.inner_blocks -= 1;
        total.add(-backing.bytes_of(address, size), 0);
        if backing.inner_blocks == 0 {
            total.add(0, -(backing.size as i64));
            self.ids.remove(&(backing.birth, backing.address));
            self.vacant.push(id);
        }
    }
}

impl Backing {
    /// The backing blocks, by their ids.
    pub fn fold(&self) -> Vec<folded::Backing> {
        self.blocks
            .iter()
            .map(|&BackingBlock { birth, address, size, .. }| folded::Backing { address, size, birth })
            .collect()
    }
}
