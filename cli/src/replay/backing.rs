//! How full a custom heap is: which malloc blocks and mappings its live blocks lie in.

use super::blocks::{Birth, Block};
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

/// One more than a position in [`Backing::holders`].
pub type HolderId = NonZeroU32;

/// A malloc block or a mapping, as it was when its first tenant came.
struct Holder {
    birth: Birth,
    address: u64,
    size: u64,
    tenants: u64,
}

impl Holder {
    fn bytes_of(&self, address: u64, size: u64) -> i64 {
        size.min(self.address.saturating_add(self.size).saturating_sub(address)) as i64
    }
}

#[derive(Default)]
pub struct Backing {
    holders: Vec<Holder>,
    ids: HashMap<(Birth, u64), HolderId>,
    vacant: Vec<HolderId>,
}

impl Backing {
    /// Notes that the block at `address` lies in `below`, which begins at `start`.
    pub fn enter(&mut self, (start, below): (u64, Block), address: u64, size: u64, total: &mut Fullness) -> HolderId {
        let id = *self.ids.entry((below.birth, start)).or_insert_with(|| {
            total.add(0, below.size as i64);
            let holder = Holder { birth: below.birth, address: start, size: below.size, tenants: 0 };
            let id = self.vacant.pop().unwrap_or(HolderId::MIN.saturating_add(self.holders.len() as u32));
            match self.holders.get_mut(id.get() as usize - 1) {
                Some(place) => *place = holder,
                None => self.holders.push(holder),
            }
            id
        });
        let holder = &mut self.holders[id.get() as usize - 1];
        holder.tenants += 1;
        total.add(holder.bytes_of(address, size), 0);
        id
    }

    pub fn leave(&mut self, id: HolderId, address: u64, size: u64, total: &mut Fullness) {
        let holder = &mut self.holders[id.get() as usize - 1];
        holder.tenants -= 1;
        total.add(-holder.bytes_of(address, size), 0);
        if holder.tenants == 0 {
            total.add(0, -(holder.size as i64));
            self.ids.remove(&(holder.birth, holder.address));
            self.vacant.push(id);
        }
    }
}
