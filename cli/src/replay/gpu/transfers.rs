//! Transfers between host and device, and the blocks' shares of them.
//!
//! Finding shares is kept apart from charging them. A share names an account, which outlives its block and can be charged
//! even after the window has closed. A record that comes late finds its shares in the history of managed blocks.

use crate::model::figures::Figure;
use crate::replay::blocks::Block;
use serde::Serialize;

/// All transfers between the window's moments. The heaps' figures count each once for every layer that holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
pub struct Transfers {
    pub to_device_bytes: i64,
    pub to_host_bytes: i64,
    pub peer_bytes: i64,
    /// The bytes of all three kinds that went to no recorded block.
    pub unplaced_bytes: i64,
    pub cpu_faults: i64,
    pub gpu_faults: i64,
    pub unplaced_faults: i64,
}

impl Transfers {
    /// One transfer. `figure` is one of [`Figure::TRAFFIC`].
    pub(crate) fn of(figure: Figure, amount: u64, unplaced: u64) -> Self {
        let mut transfers = Self::default();
        *transfers.field(figure) = amount as i64;
        *if figure.is_bytes() { &mut transfers.unplaced_bytes } else { &mut transfers.unplaced_faults } =
            unplaced as i64;
        transfers
    }

    /// The total of a figure. `figure` is one of [`Figure::TRAFFIC`].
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

pub(crate) struct Share {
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
