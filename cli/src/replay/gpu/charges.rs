//! Charges the GPU's copies, migrations and page faults to blocks.

use super::counted_spans::CountedSpans;
use super::facts::GpuFacts;
use super::managed_blocks::ManagedBlockHistory;
use super::transfers::{Share, Transfers};
use crate::model::figures::Figure;
use crate::model::heap_kind::HeapKind;
use std::cmp::Reverse;
use track_format::note::{GpuSpan, Paged, Route};

/// A fault tells only the page.
const PAGE: u64 = 4096;

/// What charging needs of a process's heaps.
pub(crate) trait ChargedHeaps {
    /// The blocks at one end of a copy. `on_host` says that they may be malloc's or mapped, though never several such.
    fn ends_of_copy(&mut self, span: GpuSpan, on_host: bool) -> Vec<Share>;
    /// Adds each share's bytes to a figure of its account.
    fn charge(&mut self, shares: &[Share], figure: Figure);
    fn kind_of(&self, layer: usize) -> HeapKind;
    fn managed_blocks(&self) -> &ManagedBlockHistory;
}

fn figure_of(route: Route) -> Figure {
    match route {
        Route::ToDevice => Figure::ToDeviceBytes,
        Route::ToHost => Figure::ToHostBytes,
        Route::ToPeer => Figure::PeerBytes,
    }
}

/// Both ends are charged, each in its own heaps.
pub(crate) fn charge_copy(
    heaps: &mut impl ChargedHeaps,
    route: Route,
    [from, to]: [GpuSpan; 2],
    bytes: u64,
) -> Transfers {
    let (on_device, other) = if route == Route::ToHost { (from, to) } else { (to, from) };
    let mut charged = Vec::<Share>::new();
    for (span, on_host) in [(on_device, false), (other, route != Route::ToPeer)] {
        let mut shares = if span.address == 0 { Vec::new() } else { heaps.ends_of_copy(span, on_host) };
        shares.retain(|share| charged.iter().all(|earlier| earlier.layer != share.layer));
        // The gaps between rows are taken to be evenly spread.
        let copied = |held| (u128::from(held) * u128::from(bytes) / u128::from(span.size.max(1))) as u64;
        charged.extend(shares.into_iter().map(|share| Share { bytes: copied(share.bytes), ..share }));
    }
    heaps.charge(&charged, figure_of(route));
    Transfers::of(figure_of(route), bytes, if charged.is_empty() { bytes } else { 0 })
}

pub(crate) struct PagingRecord {
    pub what: Paged,
    pub address: u64,
    pub amount: u64,
    pub time_ns: u64,
}

impl PagingRecord {
    pub fn charge(self, heaps: &mut impl ChargedHeaps, counted: &CountedSpans, facts: &mut GpuFacts) -> Transfers {
        let Self { what, address, amount, time_ns } = self;
        let counts = counted.has(time_ns);
        if !counted.remembers(time_ns) || counts && !heaps.managed_blocks().remembers(time_ns) {
            facts.overdue_records += 1;
        }
        if !counts {
            return Transfers::default();
        }
        let (figure, shares) = match what {
            Paged::Moved(route) => {
                (figure_of(route), heaps.managed_blocks().shares(address, address.saturating_add(amount), time_ns))
            }
            Paged::CpuFault | Paged::GpuFault => {
                let page = address - address % PAGE;
                let mut shares = heaps.managed_blocks().shares(page, page.saturating_add(PAGE), time_ns);
                // In each heap, the block that has most of the page.
                shares.sort_by_key(|share| (share.layer, Reverse(share.bytes)));
                shares.dedup_by_key(|share| share.layer);
                for share in &mut shares {
                    share.bytes = amount;
                }
                (if what == Paged::CpuFault { Figure::CpuFaults } else { Figure::GpuFaults }, shares)
            }
        };
        heaps.charge(&shares, figure);
        let managed = shares.iter().filter(|share| heaps.kind_of(share.layer) == HeapKind::Managed);
        Transfers::of(figure, amount, managed.fold(amount, |rest, share| rest.saturating_sub(share.bytes)))
    }
}
