//! Finds whose bytes a transfer between host and device moved.
//!
//! Finding is kept apart from charging. A share names an account, which outlives its block and can be charged any
//! figure even after the window has closed. So a record that comes late needs only another way to find its shares.

use super::blocks::Block;
use super::heap::{Layer, Space};
use super::summary::HeapKind;
use serde::Serialize;

/// All transfers between the window's moments. The heaps' figures count each once for every layer that holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
pub struct Transfers {
    pub to_device_bytes: i64,
    pub to_host_bytes: i64,
    /// Those of both directions that touched no recorded block.
    pub unplaced_bytes: i64,
}

impl std::ops::AddAssign for Transfers {
    fn add_assign(&mut self, other: Self) {
        self.to_device_bytes = self.to_device_bytes.wrapping_add(other.to_device_bytes);
        self.to_host_bytes = self.to_host_bytes.wrapping_add(other.to_host_bytes);
        self.unplaced_bytes = self.unplaced_bytes.wrapping_add(other.unplaced_bytes);
    }
}

pub(super) struct Share {
    pub layer: usize,
    pub account: u32,
    pub bytes: u64,
}

/// What each live block has of `start..end`.
pub(super) fn shares<'a>(
    malloc: &mut Space,
    others: impl Iterator<Item = &'a mut Space>,
    layers: &[Layer],
    start: u64,
    end: u64,
) -> Vec<Share> {
    let share = |layer, (address, block): (u64, Block)| {
        let bytes = address.saturating_add(block.size).min(end).saturating_sub(address.max(start));
        (bytes != 0).then_some(Share { layer, account: block.account, bytes })
    };
    let mut shares = Vec::new();
    for Space { layer, blocks, .. } in others {
        shares.extend(blocks.overlapping(start, end).filter_map(|block| share(*layer, block)));
    }
    // Putting malloc's blocks in order slows the rest of the replay, and nearly every transfer can do without.
    let is_whole = |share: &Share| share.bytes == end - start;
    let on_device = shares.iter().any(|share| is_whole(share) && layers[share.layer].ledger.kind == HeapKind::Device);
    match malloc.blocks.holding(start).and_then(|block| share(malloc.layer, block)) {
        Some(share) if is_whole(&share) => shares.push(share),
        None if on_device => {}
        _ => shares.extend(malloc.blocks.overlapping(start, end).filter_map(|block| share(malloc.layer, block))),
    }
    shares
}
