//! Turns a heap's figures into their folded form, and back.

use super::accounts::Account;
use super::heap_stats::HeapStats;
use super::live_bytes::LiveBytes;
use super::summary::Peak;
use crate::folded::{self, code_of};
use crate::model::figures::Figure;
use crate::model::heap_kind::HeapKind;
use crate::replay::blocks::Fullness;
use crate::replay::clock::Clock;
use crate::replay::series::{HistoryBuilder, ReusedAddresses, Timeline};
use std::sync::Arc;

const KINDS: [HeapKind; 8] = {
    use HeapKind::{Arena, Device, Gc, Malloc, Managed, Mmap, Pages, Pinned};
    [Malloc, Mmap, Arena, Gc, Pages, Device, Managed, Pinned]
};

/// What a replay wants of a fold, and what the fold's numbers must fit.
pub(crate) struct Unfolding {
    pub clock: Clock,
    pub stacks: usize,
    pub by_thread: bool,
    pub keeps_histograms: bool,
    /// Whether the window opened at the process's start. Otherwise it opens after the fold.
    pub is_counting: bool,
}

impl From<Fullness> for folded::Fullness {
    fn from(Fullness { held_bytes, backing_bytes }: Fullness) -> Self {
        Self { held_bytes, backing_bytes }
    }
}

impl From<folded::Fullness> for Fullness {
    fn from(folded::Fullness { held_bytes, backing_bytes }: folded::Fullness) -> Self {
        Self { held_bytes, backing_bytes }
    }
}

impl HeapStats {
    /// The window must be the whole run.
    pub(crate) fn fold(&self) -> folded::Heap {
        let Peak { bytes, birth, time_us, fullness } = self.live.peak;
        let mut heap = folded::Heap {
            name: self.name.clone(),
            kind: code_of(&KINDS, self.kind),
            peak: folded::Peak { bytes, birth, time_us, fullness: fullness.into() },
            fullness: self.fullness.into(),
            interval_peak: self.live.interval_peak,
            overwritten: self.overwritten,
            estimates: self.sample.as_ref().map(|sample| sample.fold(self.live.peak_epoch)).unwrap_or_default(),
            slot_us: self.series.timeline.slot_us(),
            timeline: self.series.timeline.fold(),
            history: self.series.history.fold(),
            reused: self.series.reused.fold(),
            ..folded::Heap::default()
        };
        let mut names = hashbrown::HashMap::new();
        for (number, account) in (0..).zip(&self.accounts) {
            let (stack, thread, name) = self.owner_of(number);
            let name = name.map_or(0, |name| {
                *names.entry(name).or_insert_with(|| {
                    heap.names.push(name.to_string());
                    heap.names.len() as u32
                })
            });
            heap.accounts.push(folded::Account {
                stack,
                thread,
                name,
                allocations: account.allocations,
                allocated_bytes: account.allocated_bytes,
                temporary_allocations: account.temporary_allocations,
                short_lived_allocations: self.histograms.tables.short_lived(number),
                live_bytes: account.live_bytes,
                live_allocations: account.live_allocations,
                peak_bytes: self.live.share_of_peak(account),
                unread_bytes: 0,
            });
            self.histograms.tables.fold(number, account.counters, &mut heap);
            for (traffic, figure) in (0..).zip(Figure::TRAFFIC) {
                let amount = self.charges.get(&number).map_or(0, |charges| charges[figure]);
                heap.charges.extend((amount != 0).then_some(folded::Charge { account: number, traffic, amount }));
            }
        }
        for &(number, before) in self.live.changes() {
            let account = &mut heap.accounts[number as usize];
            account.unread_bytes = account.live_bytes.wrapping_sub(before);
        }
        heap
    }

    /// Gives the figures, and their number for each of the fold's accounts.
    pub(crate) fn unfold(
        heap: &folded::Heap,
        names: &[Arc<str>],
        sample_bytes: Option<u64>,
        how: &Unfolding,
    ) -> Option<(Self, Vec<u32>)> {
        let mut stats = Self::new(heap.name.clone(), *KINDS.get(heap.kind as usize)?, how.keeps_histograms, &how.clock);
        if let Some(mean_bytes) = sample_bytes {
            stats.weigh_samples(mean_bytes);
        }
        let (mut numbers, mut unread) = (Vec::new(), Vec::new());
        for stored in &heap.accounts {
            let stack = Some(stored.stack).filter(|&stack| (stack as usize) < how.stacks)?;
            let thread = if how.by_thread { stored.thread } else { 0 };
            let number = match stored.name.checked_sub(1) {
                None => stats.account(stack, thread),
                Some(name) => stats.index.find_or_add_named(stack, thread, Arc::clone(names.get(name as usize)?)),
            };
            stats.open_if_new(number);
            add_account(&mut stats.accounts[number as usize], stored);
            stats.histograms.tables.add_short_lived(number, stored.short_lived_allocations);
            unread.resize(stats.accounts.len(), 0_i64);
            unread[number as usize] = unread[number as usize].wrapping_add(stored.unread_bytes);
            numbers.push(number);
        }
        let account = |stored: u32| numbers.get(stored as usize).copied();
        let folded::Peak { bytes, birth, time_us, fullness } = heap.peak;
        let peak = Peak { bytes, birth, time_us, fullness: fullness.into() };
        stats.live = LiveBytes::unfold(&mut stats.accounts, &unread, peak, heap.interval_peak);
        stats.fullness = heap.fullness.into();
        stats.overwritten = heap.overwritten;
        if let Some(sample) = &mut stats.sample {
            sample.unfold(&heap.estimates, account, stats.live.peak_epoch)?;
        }
        if how.keeps_histograms {
            for class in &heap.classes {
                let counters = &mut stats.accounts[account(class.account)? as usize].counters;
                stats.histograms.tables.add_class(counters, class)?;
            }
            for growth in &heap.growths {
                stats.histograms.tables.add_growth(account(growth.account)?, growth);
            }
        }
        for charge in heap.charges.iter().filter(|_| how.is_counting) {
            let figure = *Figure::TRAFFIC.get(charge.traffic as usize)?;
            stats.charge(account(charge.account)?, figure, charge.amount as u64);
        }
        stats.series.timeline = Timeline::unfold(heap.slot_us, &heap.timeline, &how.clock)?;
        stats.series.history = HistoryBuilder::unfold(&heap.history, account, &how.clock)?;
        stats.series.reused = ReusedAddresses::unfold(&heap.reused, account)?;
        Some((stats, numbers))
    }
}

fn add_account(account: &mut Account, stored: &folded::Account) {
    for (sum, more) in [
        (&mut account.allocations, stored.allocations),
        (&mut account.allocated_bytes, stored.allocated_bytes),
        (&mut account.temporary_allocations, stored.temporary_allocations),
        (&mut account.live_bytes, stored.live_bytes),
        (&mut account.live_allocations, stored.live_allocations),
        (&mut account.peak_bytes, stored.peak_bytes),
    ] {
        *sum = sum.wrapping_add(more);
    }
}
