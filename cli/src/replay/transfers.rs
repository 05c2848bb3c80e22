//! Finds whose bytes a transfer between host and device moved.
//!
//! Finding is kept apart from charging. A share names an account, which outlives its block and can be charged any
//! figure even after the window has closed. A record that comes late finds its shares in `stays` instead.

use super::blocks::Block;
use super::heap::{Layer, Space};
use crate::model::figures::Figure;
use serde::Serialize;

/// All transfers between the window's moments. The heaps' figures count each once for every layer that holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
pub struct Transfers {
    pub to_device_bytes: i64,
    pub to_host_bytes: i64,
    pub peer_bytes: i64,
    /// Those of all three that went to no recorded block.
    pub unplaced_bytes: i64,
    pub cpu_faults: i64,
    pub gpu_faults: i64,
    pub unplaced_faults: i64,
}

impl Transfers {
    /// `figure` is one of [`Figure::TRAFFIC`].
    pub(super) fn of(figure: Figure, amount: u64, unplaced: u64) -> Self {
        let mut transfers = Self::default();
        *transfers.field(figure) = amount as i64;
        *if figure.is_bytes() { &mut transfers.unplaced_bytes } else { &mut transfers.unplaced_faults } =
            unplaced as i64;
        transfers
    }

    /// `figure` is one of [`Figure::TRAFFIC`].
    pub fn total(mut self, figure: Figure) -> i64 {
        *self.field(figure)
    }

    fn field(&mut self, figure: Figure) -> &mut i64 {
        match figure {
            Figure::ToDeviceBytes => &mut self.to_device_bytes,
            Figure::ToHostBytes => &mut self.to_host_bytes,
            Figure::CpuFaults => &mut self.cpu_faults,
            Figure::GpuFaults => &mut self.gpu_faults,
            _ => &mut self.peer_bytes,
        }
    }
}

impl std::ops::AddAssign for Transfers {
    fn add_assign(&mut self, other: Self) {
        for figure in Figure::TRAFFIC {
            *self.field(figure) = self.total(figure).wrapping_add(other.total(figure));
        }
        self.unplaced_bytes = self.unplaced_bytes.wrapping_add(other.unplaced_bytes);
        self.unplaced_faults = self.unplaced_faults.wrapping_add(other.unplaced_faults);
    }
}

pub(super) struct Share {
    pub layer: usize,
    pub account: u32,
    pub bytes: u64,
}

impl Share {
    /// What a block has of `start..end`, if anything.
    pub fn of(layer: usize, (address, block): (u64, Block), start: u64, end: u64) -> Option<Self> {
        let bytes = address.saturating_add(block.size).min(end).saturating_sub(address.max(start));
        (bytes != 0).then_some(Self { layer, account: block.account, bytes })
    }
}

/// What each live block of these heaps has of `start..end`.
pub(super) fn shares_in<'a>(spaces: impl Iterator<Item = &'a mut Space>, start: u64, end: u64) -> Vec<Share> {
    let mut shares = Vec::new();
    for Space { layer, blocks, .. } in spaces {
        shares.extend(blocks.overlapping(start, end).filter_map(|block| Share::of(*layer, block, start, end)));
    }
    shares
}

/// The same, with the malloc heap.
pub(super) fn shares<'a>(
    malloc: &mut Space,
    others: impl Iterator<Item = &'a mut Space>,
    layers: &[Layer],
    start: u64,
    end: u64,
) -> Vec<Share> {
    let share = |layer, block| Share::of(layer, block, start, end);
    let mut shares = shares_in(others, start, end);
    // Putting malloc's blocks in order slows the rest of the replay, and nearly every transfer can do without.
    let is_whole = |share: &Share| share.bytes == end - start;
    let on_device = shares.iter().any(|share| is_whole(share) && layers[share.layer].ledger.kind.is_of_gpu());
    match malloc.blocks.holding(start).and_then(|block| share(malloc.layer, block)) {
        Some(share) if is_whole(&share) => shares.push(share),
        None if on_device => {}
        _ => shares.extend(malloc.blocks.overlapping(start, end).filter_map(|block| share(malloc.layer, block))),
    }
    shares
}
