//! The counters of one heap of one process: an account for each stack, and the totals.

use super::blocks::{Birth, Block};
use super::summary::{HeapKind, HeapSummary, Row};
use super::timeline::{Point, Timeline};
use crate::figures::Figures;
use hashbrown::HashMap;
use track_format::event::{StackId, ThreadId};

/// All that an event touches, in one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Account {
    allocations: i64,
    allocated_bytes: i64,
    temporary_allocations: i64,
    live_bytes: i64,
    live_allocations: i64,
    /// What `live_bytes` was at the peak numbered `epoch`. It is copied only on the first change after a peak.
    peak_bytes: i64,
    epoch: u64,
    stack: StackId,
    thread: ThreadId,
}

/// The first instant at which the most bytes were live.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Peak {
    pub bytes: i64,
    /// The latest allocation at that instant.
    pub birth: Birth,
    pub time_us: u64,
}

/// Where a process's replay stands.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    /// The latest allocation.
    pub birth: Birth,
    /// Since the start of the run.
    pub time_us: u64,
    pub rss_bytes: u64,
}

pub struct Ledger {
    pub name: String,
    pub kind: HeapKind,
    /// The heap had an operation that replay does not model, so its figures must not be shown.
    pub unsupported: bool,
    accounts: Vec<Account>,
    /// One more than each stack's account, or 0. Used for the malloc heap, unless threads are kept apart.
    by_stack: Vec<u32>,
    by_stack_and_thread: HashMap<(StackId, ThreadId), u32>,
    live_bytes: i64,
    peak: Peak,
    epoch: u64,
    /// The most that was live since the latest tick.
    interval_peak: i64,
    timeline: Timeline,
    /// Each account's live bytes when the window opened.
    live_at_opening: Vec<i64>,
    allocated_before: i64,
    /// The figures as they stood when the window closed.
    closed: Option<(Vec<Figures>, Peak)>,
}

impl Ledger {
    pub fn new(name: String, kind: HeapKind, clock: &Clock) -> Self {
        Self {
            name,
            kind,
            unsupported: false,
            accounts: Vec::new(),
            by_stack: Vec::new(),
            by_stack_and_thread: HashMap::new(),
            live_bytes: 0,
            peak: Peak { bytes: 0, birth: clock.birth, time_us: clock.time_us },
            epoch: 0,
            interval_peak: 0,
            timeline: Timeline::default(),
            live_at_opening: Vec::new(),
            allocated_before: 0,
            closed: None,
        }
    }

    /// `thread` is 0 unless threads are kept apart.
    #[inline]
    pub fn account(&mut self, stack: StackId, thread: ThreadId) -> u32 {
        match self.by_stack.get(stack as usize) {
            Some(&known) if known != 0 && thread == 0 => known - 1,
            _ => self.find_or_open_account(stack, thread),
        }
    }

    #[inline(never)]
    fn find_or_open_account(&mut self, stack: StackId, thread: ThreadId) -> u32 {
        let new = self.accounts.len() as u32;
        if thread == 0 && self.kind == HeapKind::Malloc {
            self.by_stack.resize(self.by_stack.len().max(stack as usize + 1), 0);
            self.by_stack[stack as usize] = new + 1;
        } else {
            let account = *self.by_stack_and_thread.entry((stack, thread)).or_insert(new);
            if account != new {
                return account;
            }
        }
        self.accounts.push(Account { stack, thread, ..Account::default() });
        new
    }

    #[inline]
    fn change_live(&mut self, account: u32, bytes: i64, blocks: i64) -> &mut Account {
        let account = &mut self.accounts[account as usize];
        if account.epoch != self.epoch {
            (account.peak_bytes, account.epoch) = (account.live_bytes, self.epoch);
        }
        account.live_bytes = account.live_bytes.wrapping_add(bytes);
        account.live_allocations += blocks;
        self.live_bytes = self.live_bytes.wrapping_add(bytes);
        account
    }

    /// Counts a new block.
    #[inline]
    pub fn allocate(&mut self, block: Block, clock: &Clock) {
        let account = &mut self.accounts[block.account as usize];
        account.allocations += 1;
        account.allocated_bytes = account.allocated_bytes.wrapping_add(block.size as i64);
        self.hold(block, clock);
    }

    /// Makes a block live without counting an allocation.
    #[inline]
    pub fn hold(&mut self, block: Block, clock: &Clock) {
        self.change_live(block.account, block.size as i64, 1);
        self.interval_peak = self.interval_peak.max(self.live_bytes);
        if self.live_bytes > self.peak.bytes {
            self.set_peak(clock);
        }
    }

    #[inline]
    fn set_peak(&mut self, clock: &Clock) {
        self.peak = Peak { bytes: self.live_bytes, birth: clock.birth, time_us: clock.time_us };
        self.epoch += 1;
    }

    #[inline]
    pub fn release(&mut self, block: Block) {
        self.change_live(block.account, -(block.size as i64), -1);
    }

    /// Takes back a part of a block that was just released, which cannot make a new peak.
    pub fn keep(&mut self, part: Block) {
        self.change_live(part.account, part.size as i64, 1);
    }

    /// The most that was live since the latest tick.
    pub fn interval_peak(&self) -> u64 {
        self.interval_peak.max(0) as u64
    }

    /// In the whole run, whatever the window.
    pub fn allocated_bytes(&self) -> i64 {
        self.accounts.iter().map(|account| account.allocated_bytes).fold(self.allocated_before, i64::wrapping_add)
    }

    #[inline]
    pub fn count_temporary(&mut self, block: Block) {
        self.accounts[block.account as usize].temporary_allocations += 1;
    }

    fn current_point(&self, clock: &Clock) -> Point {
        Point {
            time_us: clock.time_us,
            most_bytes: self.interval_peak,
            last_bytes: self.live_bytes,
            rss_bytes: clock.rss_bytes,
            survivor_bytes: 0,
            last_birth: clock.birth,
        }
    }

    /// Ends the interval that began at `clock`'s time.
    pub fn end_interval(&mut self, clock: &Clock) {
        self.timeline.push(self.current_point(clock));
        self.interval_peak = self.live_bytes;
    }

    /// Counts, and looks for the peak, from here on.
    pub fn open_window(&mut self, clock: &Clock) {
        self.allocated_before = self.allocated_bytes();
        self.live_at_opening = self.accounts.iter().map(|account| account.live_bytes).collect();
        for account in &mut self.accounts {
            (account.allocations, account.allocated_bytes, account.temporary_allocations) = (0, 0, 0);
        }
        self.set_peak(clock);
    }

    /// Fixes all figures but the leaks. `survivors` are the live blocks that were born inside the window.
    pub fn close_window(&mut self, survivors: impl Iterator<Item = Block>, clock: &Clock) {
        let (rows, timeline) = self.measure(survivors, clock);
        self.timeline = timeline;
        self.closed = Some((rows.into_iter().map(|row| row.figures).collect(), self.peak));
    }

    fn timeline_until(&self, clock: &Clock) -> Timeline {
        let mut timeline = self.timeline.clone();
        timeline.push(self.current_point(clock));
        timeline
    }

    /// A row for each account, as if the window closed now.
    fn measure(&self, survivors: impl Iterator<Item = Block>, clock: &Clock) -> (Vec<Row>, Timeline) {
        let at_opening = self.live_at_opening.iter().copied().chain(std::iter::repeat(0));
        let row = |(account, at_opening): (&Account, i64)| {
            account.row(Figures {
                allocations: account.allocations,
                allocated_bytes: account.allocated_bytes,
                temporary_allocations: account.temporary_allocations,
                peak_bytes: if account.epoch == self.epoch { account.peak_bytes } else { account.live_bytes },
                live_bytes: account.live_bytes,
                live_allocations: account.live_allocations,
                growth_bytes: account.live_bytes.wrapping_sub(at_opening),
                ..Figures::default()
            })
        };
        let mut rows: Vec<_> = self.accounts.iter().zip(at_opening).map(row).collect();
        let mut timeline = self.timeline_until(clock);
        timeline.add_survivors(survivors.inspect(|block| {
            let bytes = &mut rows[block.account as usize].figures.survivor_bytes;
            *bytes = bytes.wrapping_add(block.size as i64);
        }));
        (rows, timeline)
    }

    /// The figures so far. What is live counts as leaked if the process `has_ended`.
    pub fn summary(&self, survivors: impl Iterator<Item = Block>, clock: &Clock, has_ended: bool) -> HeapSummary {
        let ((mut rows, timeline), peak) = match &self.closed {
            None => (self.measure(survivors, clock), self.peak),
            Some((figures, peak)) => {
                let figures = figures.iter().copied().chain(std::iter::repeat(Figures::default()));
                let rows = self.accounts.iter().zip(figures).map(|(account, figures)| account.row(figures));
                ((rows.collect(), self.timeline_until(clock)), *peak)
            }
        };
        if has_ended {
            for (row, account) in rows.iter_mut().zip(&self.accounts) {
                row.figures.leaked_bytes = account.live_bytes;
                row.figures.leaked_allocations = account.live_allocations;
            }
        }
        rows.retain(|row| !row.figures.is_zero());
        HeapSummary { name: self.name.clone(), kind: self.kind, unsupported: self.unsupported, peak, rows, timeline }
    }
}

impl Account {
    fn row(&self, figures: Figures) -> Row {
        Row { stack: self.stack, thread: self.thread, figures }
    }
}
