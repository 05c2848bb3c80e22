//! Charges the GPU's copies, migrations and page faults to blocks.

use super::heaps::Heaps;
use super::summary::{HeapKind, text};
use super::transfers::{Share, Transfers};
use crate::model::figures::Figure;
use std::cmp::Reverse;
use std::collections::VecDeque;
use track_format::note::{GpuSpan, GpuStage, Paged, Route};

/// A fault tells only the page.
const PAGE: u64 = 4096;
const MAX_TROUBLES: usize = 8;
const MAX_SPANS: usize = 4096;

/// How the recording of a process's GPU memory went.
#[derive(Debug, Clone, Default)]
pub struct GpuFacts {
    /// `None` if it was not asked for.
    pub stage: Option<GpuStage>,
    /// Each says whether events are missing, and why.
    pub troubles: Vec<(bool, String)>,
    pub dropped_records: u64,
    /// Records that came after their blocks may have been forgotten.
    pub overdue_records: u64,
}

impl GpuFacts {
    pub fn has_started(&self) -> bool {
        self.stage == Some(GpuStage::Started)
    }

    pub(super) fn add_trouble(&mut self, missing: bool, reason: &[u8]) {
        if self.troubles.len() < MAX_TROUBLES {
            self.troubles.push((missing, text(reason)));
        }
    }
}

/// The times at which the window was open and recording was on, so that a late record can be held against them.
#[derive(Default)]
pub(super) struct Counted {
    /// When each began and ended, in order.
    spans: VecDeque<(u64, u64)>,
    forgotten_until_ns: u64,
}

impl Counted {
    pub fn set(&mut self, counting: bool, now_ns: u64) {
        match (self.spans.back_mut(), counting) {
            (Some((_, until_ns @ u64::MAX)), false) => *until_ns = now_ns.min(u64::MAX - 1),
            (Some((_, u64::MAX)), true) | (_, false) => {}
            (_, true) => self.spans.push_back((now_ns, u64::MAX)),
        }
        if let Some((_, until_ns)) = (self.spans.len() > MAX_SPANS).then(|| self.spans.pop_front()).flatten() {
            self.forgotten_until_ns = until_ns;
        }
    }

    fn has(&self, time_ns: u64) -> bool {
        let next = self.spans.partition_point(|&(_, until_ns)| until_ns <= time_ns);
        self.spans.get(next).is_some_and(|&(from_ns, _)| from_ns <= time_ns)
    }
}

fn figure_of(route: Route) -> Figure {
    match route {
        Route::ToDevice => Figure::ToDeviceBytes,
        Route::ToHost => Figure::ToHostBytes,
        Route::ToPeer => Figure::PeerBytes,
    }
}

/// Both ends are charged, each in its own heaps.
pub(super) fn copy(heaps: &mut Heaps, route: Route, [from, to]: [GpuSpan; 2], bytes: u64) -> Transfers {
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

pub(super) struct Paging {
    pub what: Paged,
    pub address: u64,
    pub amount: u64,
    pub time_ns: u64,
}

impl Paging {
    pub fn charge(self, heaps: &mut Heaps, counted: &Counted, facts: &mut GpuFacts) -> Transfers {
        let Self { what, address, amount, time_ns } = self;
        let counts = counted.has(time_ns);
        if time_ns < counted.forgotten_until_ns || counts && !heaps.stays.remembers(time_ns) {
            facts.overdue_records += 1;
        }
        if !counts {
            return Transfers::default();
        }
        let (figure, shares) = match what {
            Paged::Moved(route) => {
                (figure_of(route), heaps.stays.shares(address, address.saturating_add(amount), time_ns))
            }
            Paged::CpuFault | Paged::GpuFault => {
                let page = address - address % PAGE;
                let mut shares = heaps.stays.shares(page, page.saturating_add(PAGE), time_ns);
                // In each heap, the block that has most of the page.
                shares.sort_by_key(|share| (share.layer, Reverse(share.bytes)));
                shares.dedup_by_key(|share| share.layer);
                shares.iter_mut().for_each(|share| share.bytes = amount);
                (if what == Paged::CpuFault { Figure::CpuFaults } else { Figure::GpuFaults }, shares)
            }
        };
        heaps.charge(&shares, figure);
        let managed = shares.iter().filter(|share| heaps.kind_of(share.layer) == HeapKind::Managed);
        Transfers::of(figure, amount, managed.fold(amount, |rest, share| rest.saturating_sub(share.bytes)))
    }
}
