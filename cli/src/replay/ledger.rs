//! The counters of one heap of one process: an account for each stack, and the totals.

use super::backing::Fullness;
use super::blocks::{Birth, Block};
use super::observer::Began;
use super::summary::{HeapKind, HeapSummary, Row};
use super::timeline::{Point, Timeline};
use crate::figures::{Figure, Figures};
use hashbrown::HashMap;
use std::sync::Arc;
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
    pub fullness: Fullness,
}

/// Where a process's replay stands.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    /// The latest allocation.
    pub birth: Birth,
    /// Since the start of the run.
    pub time_us: u64,
    pub rss_bytes: u64,
    /// Whose event is being applied.
    pub thread: ThreadId,
}

/// A ledger as it stood when the window closed.
struct Closed {
    /// By account.
    figures: Vec<Figures>,
    peak: Peak,
    fullness: Fullness,
    birth: Birth,
}

pub struct Ledger {
    pub name: String,
    pub kind: HeapKind,
    pub fullness: Fullness,
    accounts: Vec<Account>,
    /// One more than each stack's account, or 0. Used for the malloc heap, unless threads are kept apart.
    by_stack: Vec<u32>,
    by_stack_and_thread: HashMap<(StackId, ThreadId), u32>,
    by_name: HashMap<(StackId, ThreadId, Arc<str>), u32>,
    names: HashMap<u32, Arc<str>>,
    /// What was done to each account's blocks inside the window, such as transfers.
    charges: HashMap<u32, Figures>,
    live_bytes: i64,
    peak: Peak,
    epoch: u64,
    /// The most that was live since the latest tick.
    interval_peak: i64,
    timeline: Timeline,
    /// Each account's live bytes when the window opened.
    live_at_opening: Vec<i64>,
    allocated_before: i64,
    /// The latest allocation before the window opened.
    opened_at: Birth,
    closed: Option<Closed>,
}

impl Ledger {
    pub fn new(name: String, kind: HeapKind, clock: &Clock) -> Self {
        Self {
            name,
            kind,
            fullness: Fullness::default(),
            accounts: Vec::new(),
            by_stack: Vec::new(),
            by_stack_and_thread: HashMap::new(),
            by_name: HashMap::new(),
            names: HashMap::new(),
            charges: HashMap::new(),
            live_bytes: 0,
            peak: Peak { birth: clock.birth, time_us: clock.time_us, ..Peak::default() },
            epoch: 0,
            interval_peak: 0,
            timeline: Timeline::default(),
            live_at_opening: Vec::new(),
            allocated_before: 0,
            opened_at: 0,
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

    /// The stack, the thread and the name of an account's blocks.
    pub fn owner_of(&self, account: u32) -> (StackId, ThreadId, Option<&Arc<str>>) {
        let Account { stack, thread, .. } = self.accounts[account as usize];
        (stack, thread, self.names.get(&account))
    }

    /// Moves a live block to the account of this name, and gives that. If it had no name and `kept_size` all its life,
    /// its past goes with it.
    pub fn rename(&mut self, block: Block, name: Arc<str>, kept_size: bool) -> u32 {
        let (stack, thread, old_name) = self.owner_of(block.account);
        let with_past = kept_size && old_name.is_none();
        let named = *self.by_name.entry((stack, thread, name)).or_insert_with_key(|(.., name)| {
            self.names.insert(self.accounts.len() as u32, Arc::clone(name));
            self.accounts.push(Account { stack, thread, ..Account::default() });
            self.accounts.len() as u32 - 1
        });
        for (account, sign) in [(block.account, -1), (named, 1)] {
            self.change_live(account, sign * block.size as i64, sign);
            if with_past {
                self.add_past(Block { account, ..block }, sign);
            }
        }
        named
    }

    /// Adds to its account, or takes from it, all that a live block has counted for so far.
    fn add_past(&mut self, block: Block, sign: i64) {
        let (position, bytes) = (block.account as usize, sign * block.size as i64);
        let inside = i64::from(block.birth > self.opened_at);
        let at = |peak: Peak| if block.birth <= peak.birth { bytes } else { 0 };
        let account = &mut self.accounts[position];
        account.allocations += inside * sign;
        account.allocated_bytes = account.allocated_bytes.wrapping_add(inside * bytes);
        account.peak_bytes = account.peak_bytes.wrapping_add(at(self.peak));
        if inside == 0 {
            let at_opening = grown_to(&mut self.live_at_opening, position);
            *at_opening = at_opening.wrapping_add(bytes);
        }
        if let Some(closed) = self.closed.as_mut().filter(|closed| block.birth <= closed.birth) {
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

    /// Makes a block live.
    #[inline(always)]
    pub fn hold(&mut self, block: Block, how: Began, clock: &Clock) {
        let account = self.change_live(block.account, block.size as i64, 1);
        if how == Began::Allocated {
            account.allocations += 1;
            account.allocated_bytes = account.allocated_bytes.wrapping_add(block.size as i64);
        }
        self.interval_peak = self.interval_peak.max(self.live_bytes);
        if self.live_bytes > self.peak.bytes {
            self.set_peak(clock);
        }
    }

    #[inline]
    fn set_peak(&mut self, clock: &Clock) {
        self.peak =
            Peak { bytes: self.live_bytes, birth: clock.birth, time_us: clock.time_us, fullness: self.fullness };
        self.epoch += 1;
    }

    #[inline]
    pub fn release(&mut self, block: Block) {
        self.change_live(block.account, -(block.size as i64), -1);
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
        self.accounts[block.account as usize].temporary_allocations += i64::from(block.birth > self.opened_at);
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
        self.opened_at = clock.birth;
        self.allocated_before = self.allocated_bytes();
        self.live_at_opening = self.accounts.iter().map(|account| account.live_bytes).collect();
        for account in &mut self.accounts {
            (account.allocations, account.allocated_bytes, account.temporary_allocations) = (0, 0, 0);
        }
        self.set_peak(clock);
    }

    /// Fixes all figures but the leaks. `live` are all the live blocks.
    pub fn close_window(&mut self, live: impl Iterator<Item = Block>, clock: &Clock) {
        let (rows, timeline) = self.measure(live, clock);
        self.timeline = timeline;
        let figures = rows.into_iter().map(|row| row.figures).collect();
        self.closed = Some(Closed { figures, peak: self.peak, fullness: self.fullness, birth: clock.birth });
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_some()
    }

    fn timeline_until(&self, clock: &Clock) -> Timeline {
        let mut timeline = self.timeline.clone();
        timeline.push(self.current_point(clock));
        timeline
    }

    /// A row for each account, as if the window closed now.
    fn measure(&self, live: impl Iterator<Item = Block>, clock: &Clock) -> (Vec<Row>, Timeline) {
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
        timeline.add_survivors(live.filter(|block| block.birth > self.opened_at).inspect(|block| {
            let bytes = &mut rows[block.account as usize].figures.survivor_bytes;
            *bytes = bytes.wrapping_add(block.size as i64);
        }));
        (rows, timeline)
    }

    /// The figures so far. What is live counts as leaked if the process `has_ended`.
    pub fn summary(&self, live: impl Iterator<Item = Block>, clock: &Clock, has_ended: bool) -> HeapSummary {
        let ((mut rows, timeline), peak, fullness) = match &self.closed {
            None => (self.measure(live, clock), self.peak, self.fullness),
            Some(closed) => {
                let figures = closed.figures.iter().copied().chain(std::iter::repeat(Figures::default()));
                let rows = self.accounts.iter().zip(figures).map(|(account, figures)| account.row(figures));
                ((rows.collect(), self.timeline_until(clock)), closed.peak, closed.fullness)
            }
        };
        self.names.iter().for_each(|(&account, name)| rows[account as usize].name = Some(Arc::clone(name)));
        self.charges.iter().for_each(|(&account, &charges)| rows[account as usize].figures += charges);
        if has_ended {
            for (row, account) in rows.iter_mut().zip(&self.accounts) {
                row.figures.leaked_bytes = account.live_bytes;
                row.figures.leaked_allocations = account.live_allocations;
            }
        }
        rows.retain(|row| !row.figures.is_zero());
        HeapSummary {
            name: self.name.clone(),
            kind: self.kind,
            peak,
            fullness,
            rows,
            timeline,
            faults: Default::default(),
        }
    }
}

fn grown_to<T: Clone + Default>(items: &mut Vec<T>, position: usize) -> &mut T {
    items.resize(items.len().max(position + 1), T::default());
    &mut items[position]
}

impl Account {
    fn row(&self, figures: Figures) -> Row {
        Row { stack: self.stack, thread: self.thread, name: None, figures }
    }
}
