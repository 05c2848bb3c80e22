//! The counters of one heap of one process: an account for each stack, and the totals.

mod measure;

use super::backing::Fullness;
use super::blocks::{Birth, Block};
use super::chains::Reallocs;
use super::history::{Chronicle, Course};
use super::observer::{Began, Ending};
use super::sample::{Past, Sample};
use super::shapes::{AGES_US, Counters, Shapes};
use super::summary::HeapKind;
use super::timeline::{Point, Timeline};
use super::vacancies::Vacancies;
use crate::model::figures::{Figure, Figures};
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
    /// What `live_bytes` was at the latest peak before `epoch`. It is copied only on the first change after a peak.
    peak_bytes: i64,
    /// The ledger's, at the latest change.
    epoch: u64,
    counters: Counters,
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
    /// For each of [`AGES_US`], the latest allocation that is so old.
    pub aged: [Birth; AGES_US.len()],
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
    owners: Vec<(StackId, ThreadId)>,
    /// If the heap is sampled. The accounts then have rounded weights for bytes, and count the samples for blocks.
    sample: Option<Sample>,
    /// One more than each stack's account, or 0. Used for the malloc heap, unless threads are kept apart.
    by_stack: Vec<u32>,
    by_stack_and_thread: HashMap<(StackId, ThreadId), u32>,
    by_name: HashMap<(StackId, ThreadId, Arc<str>), u32>,
    names: HashMap<u32, Arc<str>>,
    /// What was done to each account's blocks inside the window, such as transfers.
    charges: HashMap<u32, Figures>,
    live_bytes: i64,
    peak: Peak,
    /// Rises at each peak and at each reading for the history, so that one comparison notices both.
    epoch: u64,
    peak_epoch: u64,
    reading_epoch: u64,
    /// The accounts that were changed since the latest reading, and their live bytes then.
    changed: Vec<(u32, i64)>,
    chronicle: Chronicle,
    vacancies: Vacancies,
    shapes: Shapes,
    /// The births above this count for the shapes: those inside the window, until it closes.
    shaped_after: Birth,
    keeps_shapes: bool,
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
    pub fn new(name: String, kind: HeapKind, keeps_shapes: bool, clock: &Clock) -> Self {
        Self {
            name,
            kind,
            fullness: Fullness::default(),
            accounts: Vec::new(),
            owners: Vec::new(),
            sample: None,
            by_stack: Vec::new(),
            by_stack_and_thread: HashMap::new(),
            by_name: HashMap::new(),
            names: HashMap::new(),
            charges: HashMap::new(),
            live_bytes: 0,
            peak: Peak { birth: clock.birth, time_us: clock.time_us, ..Peak::default() },
            epoch: 1,
            peak_epoch: 0,
            reading_epoch: 1,
            changed: Vec::new(),
            chronicle: Chronicle::new(clock),
            vacancies: Vacancies::default(),
            shapes: Shapes::default(),
            shaped_after: if keeps_shapes { 0 } else { Birth::MAX },
            keeps_shapes,
            interval_peak: 0,
            timeline: Timeline::default(),
            live_at_opening: Vec::new(),
            allocated_before: 0,
            opened_at: 0,
            closed: None,
        }
    }

    /// Must come before any event.
    pub fn weigh_samples(&mut self, mean_bytes: u64) {
        self.sample = Some(Sample::new(mean_bytes));
    }

    pub fn sample(&self) -> Option<&Sample> {
        self.sample.as_ref()
    }

    /// How many accounts there are, and about how many bytes they take, up to the report.
    pub fn footprint(&self) -> (usize, usize) {
        let each = if self.sample.is_some() { 1536 } else { 384 };
        (self.accounts.len(), self.accounts.len() * each + 2 * self.shapes.table_bytes() + 32 * self.chronicle.count())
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
        self.open_account(stack, thread);
        new
    }

    fn open_account(&mut self, stack: StackId, thread: ThreadId) {
        self.accounts.push(Account::default());
        self.owners.push((stack, thread));
        self.sample.iter_mut().for_each(Sample::open_account);
    }

    /// The stack, the thread and the name of an account's blocks.
    pub fn owner_of(&self, account: u32) -> (StackId, ThreadId, Option<&Arc<str>>) {
        let (stack, thread) = self.owners[account as usize];
        (stack, thread, self.names.get(&account))
    }

    /// Moves a live block to the account of this name, and gives that. If it had no name and `kept_size` all its life,
    /// its past goes with it.
    pub fn rename(&mut self, block: Block, name: Arc<str>, kept_size: bool) -> u32 {
        let (stack, thread, old_name) = self.owner_of(block.account);
        let with_past = kept_size && old_name.is_none();
        let new = self.accounts.len() as u32;
        let named = *self.by_name.entry((stack, thread, Arc::clone(&name))).or_insert(new);
        if named == new {
            self.names.insert(named, name);
            self.open_account(stack, thread);
        }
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
        let inside = i64::from(block.birth > self.opened_at);
        let at = |peak: Peak| if block.birth <= peak.birth { bytes } else { 0 };
        let closed = self.closed.as_ref();
        let past = Past {
            inside_window: inside,
            at_peak: i64::from(block.birth <= self.peak.birth),
            at_closing: i64::from(closed.is_none_or(|closed| block.birth <= closed.birth)),
            at_closed_peak: i64::from(closed.is_some_and(|closed| block.birth <= closed.peak.birth)),
        };
        self.sample.iter_mut().for_each(|sample| sample.add_past(block, sign, past));
        let (blocks, account) = (self.blocks_for(block), &mut self.accounts[position]);
        if inside * past.at_closing != 0 && self.keeps_shapes {
            self.shapes.count_size(&mut account.counters, block.size, sign as f64 * blocks);
        }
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

    /// The block with the bytes that it stands for as its size.
    #[inline]
    fn weighed(&self, block: Block) -> Block {
        self.sample.as_ref().map_or(block, |sample| Block { size: sample.bytes_for(block.size), ..block })
    }

    #[inline]
    fn blocks_for(&self, block: Block) -> f64 {
        self.sample.as_ref().map_or(1.0, |sample| sample.blocks_for(block.size))
    }

    /// Tells the sample, if there is one, that a block begins or ends; and weighs it.
    fn weigh_change(&mut self, block: Block, sign: i64) -> Block {
        self.sample.iter_mut().for_each(|sample| sample.change_live(block, sign, self.peak_epoch));
        self.weighed(block)
    }

    #[inline(always)]
    fn change_live(&mut self, position: u32, bytes: i64, blocks: i64) {
        let account = &mut self.accounts[position as usize];
        if account.epoch != self.epoch {
            if account.epoch < self.peak_epoch {
                account.peak_bytes = account.live_bytes;
            }
            if account.epoch < self.reading_epoch {
                self.changed.push((position, account.live_bytes));
            }
            account.epoch = self.epoch;
        }
        account.live_bytes = account.live_bytes.wrapping_add(bytes);
        account.live_allocations += blocks;
        self.live_bytes = self.live_bytes.wrapping_add(bytes);
    }

    /// Makes a block live.
    pub fn hold(&mut self, block: Block, how: Began, clock: &Clock) {
        if let Some(sample) = self.sample.as_mut().filter(|_| how == Began::Allocated) {
            sample.count_allocation(block);
        }
        let bytes = self.weigh_change(block, 1).size;
        self.hold_as(block, (bytes, self.blocks_for(block)), how, clock);
    }

    /// The same, in a heap that is known not to be sampled.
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
            if block.birth > self.shaped_after {
                self.shapes.count_size(&mut account.counters, block.size, blocks);
            }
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
        self.peak_epoch = self.epoch;
    }

    pub fn release(&mut self, block: Block, how: Ending, clock: &Clock) {
        let bytes = self.weigh_change(block, -1).size;
        self.release_as(block, (bytes, self.blocks_for(block)), how, clock);
    }

    /// The same, in a heap that is known not to be sampled.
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
        if block.birth > self.shaped_after {
            self.shapes.count_lifetime(&mut self.accounts[block.account as usize].counters, block.birth, clock, blocks);
        }
    }

    /// A block that was passed to `realloc` will not come back.
    pub fn end_realloc(&mut self, old: Block, clock: &Clock) {
        self.count_lifetime(old, self.blocks_for(old), clock);
    }

    pub fn follows_chains(&self) -> bool {
        self.keeps_shapes && self.sample.is_none()
    }

    pub fn count_growth(&mut self, new: Block, call: &Reallocs) {
        if new.birth > self.shaped_after {
            self.shapes.reallocs.entry(new.account).or_default().add(call);
        }
    }

    /// The most that was live since the latest tick.
    pub fn interval_peak(&self) -> u64 {
        self.interval_peak.max(0) as u64
    }

    /// Notes the free of a block that is not in the trace.
    #[cold]
    pub fn vacate(&mut self, address: u64) {
        if self.kind == HeapKind::Malloc && self.closed.is_none() {
            self.chronicle.count_older_free();
            self.vacancies.add(address);
        }
    }

    /// Brings the history up to the clock's time. `live_at` finds the block that starts at an address.
    pub fn follow(&mut self, clock: &Clock, live_at: impl Fn(u64) -> Option<Block>) {
        self.vacancies.tick(&live_at);
        if self.closed.is_some() || !self.chronicle.begin_reading(clock) {
            return;
        }
        for (account, before) in self.changed.drain(..) {
            self.chronicle.add(account, Course::Live, self.accounts[account as usize].live_bytes.wrapping_sub(before));
        }
        for (account, bytes) in self.vacancies.read(&live_at) {
            self.chronicle.add(account, Course::Replacing, bytes);
        }
        self.forget_changes();
    }

    fn forget_changes(&mut self) {
        self.changed.clear();
        self.epoch += 1;
        self.reading_epoch = self.epoch;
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
}

fn grown_to<T: Clone + Default>(items: &mut Vec<T>, position: usize) -> &mut T {
    items.resize(items.len().max(position + 1), T::default());
    &mut items[position]
}
