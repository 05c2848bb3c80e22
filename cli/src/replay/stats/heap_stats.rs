//! The figures of one heap of one process, kept up to date event by event.

use super::accounts::{Account, AccountIndex};
use super::histograms::HistogramCollector;
use super::live_bytes::LiveBytes;
use super::realloc_chains::Reallocs;
use super::sample::{PastCounts, SampleEstimator};
use super::summary::Peak;
use super::window::{HeapWindow, grown_to};
use crate::model::figures::{Figure, Figures};
use crate::model::heap_kind::HeapKind;
use crate::replay::blocks::{Began, Block, Ending, Fullness};
use crate::replay::clock::Clock;
use crate::replay::series::{HeapSeries, Point, SeriesKind};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::{StackId, ThreadId};

/// The figures of all the heaps of one name in one process: an account for each stack, and the totals.
pub struct HeapStats {
    pub name: String,
    pub kind: HeapKind,
    pub fullness: Fullness,
    pub(super) accounts: Vec<Account>,
    pub(super) index: AccountIndex,
    pub(super) live: LiveBytes,
    pub(super) window: HeapWindow,
    pub(super) histograms: HistogramCollector,
    pub(super) series: HeapSeries,
    /// The estimates of a sampled heap. Its accounts have rounded weights for bytes, and count the samples for blocks.
    pub(super) sample: Option<SampleEstimator>,
    /// What was done to each account's blocks inside the window, such as transfers.
    pub(super) charges: HashMap<u32, Figures>,
    /// How many blocks were still live when another took their place.
    pub(crate) overwritten: u64,
}

impl HeapStats {
    pub fn new(name: String, kind: HeapKind, keeps_histograms: bool, clock: &Clock) -> Self {
        Self {
            name,
            kind,
            fullness: Fullness::default(),
            accounts: Vec::new(),
            index: AccountIndex::default(),
            live: LiveBytes::new(clock),
            window: HeapWindow::default(),
            histograms: HistogramCollector::new(keeps_histograms),
            series: HeapSeries::new(clock),
            sample: None,
            charges: HashMap::new(),
            overwritten: 0,
        }
    }

    /// The account for a new block. `thread` is 0 unless threads are kept apart.
    #[inline]
    pub fn account(&mut self, stack: StackId, thread: ThreadId) -> u32 {
        match self.index.find_directly(stack, thread) {
            Some(account) => account,
            None => self.find_or_open_account(stack, thread),
        }
    }

    #[inline(never)]
    fn find_or_open_account(&mut self, stack: StackId, thread: ThreadId) -> u32 {
        let account = self.index.find_or_add(stack, thread, self.kind);
        self.open_if_new(account);
        account
    }

    pub(super) fn open_if_new(&mut self, account: u32) {
        if account as usize == self.accounts.len() {
            self.accounts.push(Account::default());
            if let Some(sample) = &mut self.sample {
                sample.open_account();
            }
        }
    }

    #[inline(always)]
    fn change_live(&mut self, position: u32, bytes: i64, blocks: i64) {
        self.live.change(&mut self.accounts[position as usize], position, bytes, blocks);
    }

    /// Makes the figures estimates from a sample. It must come before any event.
    pub fn weigh_samples(&mut self, mean_bytes: u64) {
        self.sample = Some(SampleEstimator::new(mean_bytes));
    }

    pub fn sample(&self) -> Option<&SampleEstimator> {
        self.sample.as_ref()
    }

    /// How many accounts there are, and about how many bytes they take, up to the report.
    pub fn footprint(&self) -> (usize, usize) {
        let each = if self.sample.is_some() { 1536 } else { 384 };
        (
            self.accounts.len(),
            self.accounts.len() * each + 2 * self.histograms.tables.table_bytes() + 32 * self.series.history.count(),
        )
    }

    /// The stack, the thread and the name of an account's blocks.
    pub fn owner_of(&self, account: u32) -> (StackId, ThreadId, Option<&Arc<str>>) {
        let (stack, thread) = self.index.owner(account);
        (stack, thread, self.index.name(account))
    }

    /// Moves a live block to the account of this name, and gives that. If it had no name and `kept_size` all its life,
    /// its past goes with it.
    pub fn rename(&mut self, block: Block, name: Arc<str>, kept_size: bool) -> u32 {
        let (stack, thread, old_name) = self.owner_of(block.account);
        let with_past = kept_size && old_name.is_none();
        let named = self.index.find_or_add_named(stack, thread, name);
        self.open_if_new(named);
        for (account, sign) in [(block.account, -1), (named, 1)] {
            let weighed = self.weigh_change(Block { account, ..block }, sign);
            self.change_live(account, sign * weighed.size as i64, sign);
            if with_past {
                self.add_past(Block { account, ..block }, sign);
            }
        }
        named
    }

    /// Adds to its account, or takes from it, all that a live block has counted for so far.
    fn add_past(&mut self, block: Block, sign: i64) {
        let (position, bytes) = (block.account as usize, sign * self.weighed(block).size as i64);
        let inside = i64::from(block.birth > self.window.opened_at);
        let at = |peak: Peak| if block.birth <= peak.birth { bytes } else { 0 };
        let closed = self.window.closed.as_ref();
        let past = PastCounts {
            inside_window: inside,
            at_peak: i64::from(block.birth <= self.live.peak.birth),
            at_closing: i64::from(closed.is_none_or(|closed| block.birth <= closed.birth)),
            at_closed_peak: i64::from(closed.is_some_and(|closed| block.birth <= closed.peak.birth)),
        };
        if let Some(sample) = &mut self.sample {
            sample.add_past(block, sign, past);
        }
        let (blocks, account) = (self.blocks_for(block), &mut self.accounts[position]);
        if inside * past.at_closing != 0 && self.histograms.enabled {
            self.histograms.tables.count_size(&mut account.counters, block.size, sign as f64 * blocks);
        }
        account.allocations += inside * sign;
        account.allocated_bytes = account.allocated_bytes.wrapping_add(inside * bytes);
        account.peak_bytes = account.peak_bytes.wrapping_add(at(self.live.peak));
        if inside == 0 {
            let at_opening = grown_to(&mut self.window.live_at_opening, position);
            *at_opening = at_opening.wrapping_add(bytes);
        }
        if let Some(closed) = self.window.closed.as_mut().filter(|closed| block.birth <= closed.birth) {
            *grown_to(&mut closed.figures, position) += Figures {
                allocations: inside * sign,
                allocated_bytes: inside * bytes,
                peak_bytes: at(closed.peak),
                live_bytes: bytes,
                live_allocations: sign,
                growth_bytes: inside * bytes,
                survivor_bytes: inside * bytes,
                ..Figures::default()
            };
        }
    }

    /// The caller judges whether it happened inside the window, which may have closed since.
    pub fn charge(&mut self, account: u32, figure: Figure, amount: u64) {
        let total = &mut self.charges.entry(account).or_default()[figure];
        *total = total.wrapping_add(amount as i64);
    }

    /// The block with the bytes that it stands for as its size.
    #[inline]
    pub(super) fn weighed(&self, block: Block) -> Block {
        self.sample.as_ref().map_or(block, |sample| Block { size: sample.bytes_for(block.size), ..block })
    }

    #[inline]
    fn blocks_for(&self, block: Block) -> f64 {
        self.sample.as_ref().map_or(1.0, |sample| sample.blocks_for(block.size))
    }

    /// Tells the sample, if there is one, that a block begins or ends; and weighs it.
    fn weigh_change(&mut self, block: Block, sign: i64) -> Block {
        if let Some(sample) = &mut self.sample {
            sample.change_live(block, sign, self.live.peak_epoch);
        }
        self.weighed(block)
    }

    /// Makes a block live.
    pub fn hold(&mut self, block: Block, how: Began, clock: &Clock) {
        if let Some(sample) = self.sample.as_mut().filter(|_| how == Began::Allocated) {
            sample.count_allocation(block);
        }
        let bytes = self.weigh_change(block, 1).size;
        self.hold_as(block, (bytes, self.blocks_for(block)), how, clock);
    }

    /// Like [`Self::hold`], in a heap that is known not to be sampled.
    #[inline(always)]
    pub fn hold_exact(&mut self, block: Block, how: Began, clock: &Clock) {
        self.hold_as(block, (block.size, 1.0), how, clock);
    }

    #[inline(always)]
    fn hold_as(&mut self, block: Block, (bytes, blocks): (u64, f64), how: Began, clock: &Clock) {
        self.change_live(block.account, bytes as i64, 1);
        if how == Began::Allocated {
            let account = &mut self.accounts[block.account as usize];
            account.allocations += 1;
            account.allocated_bytes = account.allocated_bytes.wrapping_add(bytes as i64);
            if self.histograms.counts(block.birth) {
                self.histograms.tables.count_size(&mut account.counters, block.size, blocks);
            }
        }
        self.live.note_rise(&self.fullness, clock);
    }

    pub fn release(&mut self, block: Block, how: Ending, clock: &Clock) {
        self.overwritten += u64::from(matches!(how, Ending::Overwritten));
        let bytes = self.weigh_change(block, -1).size;
        self.release_as(block, (bytes, self.blocks_for(block)), how, clock);
    }

    /// Like [`Self::release`], in a heap that is known not to be sampled.
    #[inline(always)]
    pub fn release_exact(&mut self, block: Block, how: Ending, clock: &Clock) {
        self.release_as(block, (block.size, 1.0), how, clock);
    }

    #[inline(always)]
    fn release_as(&mut self, block: Block, (bytes, blocks): (u64, f64), how: Ending, clock: &Clock) {
        self.change_live(block.account, -(bytes as i64), -1);
        // After the others the block may live on.
        if matches!(how, Ending::Freed | Ending::Cleared | Ending::Overwritten) {
            self.count_lifetime(block, blocks, clock);
        }
    }

    #[inline(always)]
    fn count_lifetime(&mut self, block: Block, blocks: f64, clock: &Clock) {
        if self.histograms.counts(block.birth) {
            self.histograms.tables.count_lifetime(
                &mut self.accounts[block.account as usize].counters,
                block.birth,
                clock,
                blocks,
            );
        }
    }

    /// A block that was passed to `realloc` will not come back.
    pub fn end_realloc(&mut self, old: Block, clock: &Clock) {
        self.count_lifetime(old, self.blocks_for(old), clock);
    }

    #[inline(always)]
    pub fn follows_chains(&self) -> bool {
        self.histograms.enabled && self.sample.is_none()
    }

    pub fn count_growth(&mut self, new: Block, call: &Reallocs) {
        if self.histograms.counts(new.birth) {
            self.histograms.tables.reallocs.entry(new.account).or_default().add(call);
        }
    }

    /// Whether growth by copying is followed. Only malloc's blocks are.
    #[inline(always)]
    pub fn follows_copies(&self) -> bool {
        self.follows_chains() && self.kind == HeapKind::Malloc
    }

    pub fn count_copy(&mut self, new: Block, step: &Reallocs) {
        if self.histograms.counts(new.birth) {
            self.histograms.tables.copies.entry(new.account).or_default().add(step);
        }
    }

    pub fn live_bytes(&self) -> u64 {
        self.live.total.max(0) as u64
    }

    /// The most that was live since the latest tick.
    pub fn interval_peak(&self) -> u64 {
        self.live.interval_peak.max(0) as u64
    }

    /// Notes the free of a block that is not in the trace.
    #[cold]
    pub fn count_unknown_free(&mut self, address: u64) {
        if self.kind == HeapKind::Malloc && self.window.closed.is_none() {
            self.series.history.count_older_free();
            self.series.reused.add(address);
        }
    }

    /// Brings the history up to the clock's time. `live_at` finds the block that starts at an address.
    pub fn update_history(&mut self, clock: &Clock, live_at: impl Fn(u64) -> Option<Block>) {
        self.series.reused.tick(&live_at);
        if self.window.closed.is_some() || !self.series.history.begin_reading(clock) {
            return;
        }
        for (account, before) in self.live.take_changes() {
            self.series.history.add(
                account,
                SeriesKind::Live,
                self.accounts[account as usize].live_bytes.wrapping_sub(before),
            );
        }
        for (account, bytes) in self.series.reused.read(&live_at) {
            self.series.history.add(account, SeriesKind::Replacing, bytes);
        }
    }

    /// The bytes that were allocated in the whole run, whatever the window.
    pub fn allocated_bytes(&self) -> i64 {
        self.accounts
            .iter()
            .map(|account| account.allocated_bytes)
            .fold(self.window.allocated_before, i64::wrapping_add)
    }

    #[inline]
    pub fn count_temporary(&mut self, block: Block) {
        self.accounts[block.account as usize].temporary_allocations += i64::from(block.birth > self.window.opened_at);
    }

    #[inline(always)]
    pub fn count_short_lived(&mut self, block: Block) {
        if block.birth > self.window.opened_at && !self.is_closed() {
            self.histograms.tables.count_short_lived(block.account);
        }
    }

    pub(super) fn current_point(&self, clock: &Clock) -> Point {
        Point {
            time_us: clock.time_us,
            most_bytes: self.live.interval_peak,
            last_bytes: self.live.total,
            rss_bytes: clock.rss_bytes,
            survivor_bytes: 0,
            last_birth: clock.birth,
        }
    }

    /// Ends the interval that began at `clock`'s time.
    pub fn end_interval(&mut self, clock: &Clock) {
        self.series.timeline.push(self.current_point(clock));
        self.live.interval_peak = self.live.total;
    }
}
