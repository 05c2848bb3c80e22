//! How large each account's blocks are, and how long they live.
//!
//! Most stacks have one class of each, which a word in the account counts. Only the others get a table.

use super::realloc_chains::Reallocs;
use crate::folded;
use crate::model::figures::Rounder;
use crate::model::ids::Birth;
use crate::replay::clock::{AGES_US, Clock};
use hashbrown::HashMap;

/// Powers of two from 16 bytes up, and one for all that is larger.
const SIZE_CLASSES: usize = 32;
const SMALLEST_CLASS_BITS: u32 = 4;
const LIFETIME_CLASSES: usize = AGES_US.len() + 1;

#[inline(always)]
fn size_class(size: u64) -> usize {
    let bits = u64::BITS - (size.saturating_sub(1) >> SMALLEST_CLASS_BITS).leading_zeros();
    (bits as usize).min(SIZE_CLASSES - 1)
}

/// A count above a class; or, with the sign bit, the position of a table.
#[derive(Debug, Clone, Copy, Default)]
struct Counter(u32);

impl Counter {
    const CLASS_BITS: u32 = 5;
    const ONE: u32 = 1 << Self::CLASS_BITS;
    const TABLE: u32 = 1 << 31;
    /// The bit that is set once the count is too high for the word.
    const FULL: u32 = 1 << 30;

    #[inline]
    fn table(self) -> Option<usize> {
        (self.0 & Self::TABLE != 0).then_some((self.0 & !Self::TABLE) as usize)
    }
}

#[derive(Debug, Clone, Default)]
struct Tables<const N: usize>(Vec<[f64; N]>);

impl<const N: usize> Tables<N> {
    #[inline(always)]
    fn count(&mut self, counter: &mut Counter, class: usize, blocks: f64) {
        if blocks == 1.0 && counter.0 & (Counter::TABLE | Counter::FULL | (Counter::ONE - 1)) == class as u32 {
            counter.0 += Counter::ONE;
        } else if let Some(table) = counter.table() {
            self.0[table][class] += blocks;
        } else {
            self.count_anew(counter, class, blocks);
        }
    }

    #[cold]
    fn count_anew(&mut self, counter: &mut Counter, class: usize, blocks: f64) {
        if counter.0 == 0 && blocks == 1.0 {
            counter.0 = Counter::ONE | class as u32;
        } else {
            let mut table = [0.0; N];
            self.add_to(&mut table, *counter);
            table[class] += blocks;
            counter.0 = Counter::TABLE | self.0.len() as u32;
            self.0.push(table);
        }
    }

    fn absorb(&mut self, counter: &mut Counter, other: &Self, others: Counter) {
        let mut counts = [0.0; N];
        other.add_to(&mut counts, others);
        for (class, blocks) in counts.into_iter().enumerate().filter(|&(_, blocks)| blocks != 0.0) {
            self.count(counter, class, blocks);
        }
    }

    fn add_to(&self, sums: &mut [f64; N], counter: Counter) {
        match counter.table() {
            Some(table) => {
                for (sum, blocks) in sums.iter_mut().zip(&self.0[table]) {
                    *sum += blocks;
                }
            }
            None => sums[(counter.0 % Counter::ONE) as usize] += f64::from(counter.0 / Counter::ONE),
        }
    }
}

/// An account's own part of its heap's [`HeapHistograms`].
#[derive(Debug, Clone, Copy, Default)]
pub struct HistogramCounters {
    sizes: Counter,
    lifetimes: Counter,
}

#[derive(Debug, Clone, Default)]
pub struct HeapHistograms {
    sizes: Tables<SIZE_CLASSES>,
    lifetimes: Tables<LIFETIME_CLASSES>,
    /// The growing `realloc` calls of each account.
    pub(crate) reallocs: HashMap<u32, Reallocs>,
    /// The blocks of each account that seem to have taken the place of a smaller one.
    pub(crate) copies: HashMap<u32, Reallocs>,
    /// The short-lived blocks of each account, whether or not histograms are kept. An account's cache line is full.
    short_lived: Vec<i64>,
}

impl HeapHistograms {
    #[inline(always)]
    pub(crate) fn count_size(&mut self, counters: &mut HistogramCounters, size: u64, blocks: f64) {
        self.sizes.count(&mut counters.sizes, size_class(size), blocks);
    }

    #[inline(always)]
    pub(crate) fn count_lifetime(
        &mut self,
        counters: &mut HistogramCounters,
        birth: Birth,
        clock: &Clock,
        blocks: f64,
    ) {
        let class = if birth > clock.aged[0] { 0 } else { clock.aged.iter().filter(|&&aged| birth <= aged).count() };
        self.lifetimes.count(&mut counters.lifetimes, class, blocks);
    }

    #[inline(always)]
    pub(crate) fn count_short_lived(&mut self, account: u32) {
        let position = account as usize;
        if position >= self.short_lived.len() {
            self.short_lived.resize(position + 1, 0);
        }
        self.short_lived[position] += 1;
    }

    pub(crate) fn short_lived(&self, account: u32) -> i64 {
        self.short_lived.get(account as usize).copied().unwrap_or(0)
    }

    /// Adds an account of another heap to one of this. Each comes with its counters.
    pub(crate) fn absorb(
        &mut self,
        (account, counters): (u32, &mut HistogramCounters),
        other: &Self,
        (from, more): (u32, HistogramCounters),
    ) {
        self.sizes.absorb(&mut counters.sizes, &other.sizes, more.sizes);
        self.lifetimes.absorb(&mut counters.lifetimes, &other.lifetimes, more.lifetimes);
        if let Some(reallocs) = other.reallocs.get(&from) {
            self.reallocs.entry(account).or_default().add(reallocs);
        }
        if let Some(copies) = other.copies.get(&from) {
            self.copies.entry(account).or_default().add(copies);
        }
        self.short_lived.resize(self.short_lived.len().max(account as usize + 1), 0);
        self.short_lived[account as usize] += other.short_lived(from);
    }

    pub(crate) fn table_bytes(&self) -> usize {
        size_of_val(&self.sizes.0[..]) + size_of_val(&self.lifetimes.0[..])
    }

    pub fn add_to(&self, shape: &mut Histograms, account: u32, counters: HistogramCounters) {
        self.sizes.add_to(&mut shape.sizes, counters.sizes);
        self.lifetimes.add_to(&mut shape.lifetimes, counters.lifetimes);
        if let Some(reallocs) = self.reallocs.get(&account) {
            shape.reallocs.add(reallocs);
        }
        if let Some(copies) = self.copies.get(&account).filter(|copies| self.are_beyond_chance(copies, counters)) {
            shape.copies.add(copies);
        }
    }

    /// Of blocks with random sizes up to half follow a smaller one, but sixteen in a row hardly ever do.
    fn are_beyond_chance(&self, copies: &Reallocs, counters: HistogramCounters) -> bool {
        let mut sizes = [0.0; SIZE_CLASSES];
        self.sizes.add_to(&mut sizes, counters.sizes);
        let are_most = copies.count > 1 && copies.count as f64 >= 0.6 * sizes.iter().sum::<f64>();
        copies.longest_chain >= if are_most { 4 } else { 16 }
    }
}

/// What the blocks that were allocated between the window's moments were like.
#[derive(Debug, Clone, Default)]
pub struct Histograms {
    sizes: [f64; SIZE_CLASSES],
    lifetimes: [f64; LIFETIME_CLASSES],
    /// The `realloc` calls that grew a block. Nothing is counted in a sampled heap.
    pub reallocs: Reallocs,
    /// The steps by which buffers were grown without `realloc`, where chance cannot explain them.
    pub(crate) copies: Reallocs,
}

/// The blocks from `least` to `most`, both included. The last class has no `most`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HistogramBin {
    pub least: u64,
    pub most: Option<u64>,
    pub blocks: i64,
}

impl Histograms {
    /// The histogram of sizes, in bytes. Empty classes are left out.
    pub fn sizes(&self) -> Vec<HistogramBin> {
        classes(&self.sizes, |class| 1 << (class as u32 + SMALLEST_CLASS_BITS))
    }

    /// The histogram of lifetimes, in microseconds, of the blocks that ended before the window closed.
    pub fn lifetimes(&self) -> Vec<HistogramBin> {
        classes(&self.lifetimes, |class| AGES_US[class] - 1)
    }
}

fn classes(counts: &[f64], most: impl Fn(usize) -> u64) -> Vec<HistogramBin> {
    let mut rounder = Rounder::default();
    let class = |(class, &blocks): (usize, &f64)| HistogramBin {
        least: class.checked_sub(1).map_or(0, |lower| most(lower) + 1),
        most: (class + 1 < counts.len()).then(|| most(class)),
        blocks: rounder.round(blocks),
    };
    counts.iter().enumerate().map(class).filter(|class| class.blocks != 0).collect()
}

/// A heap's histograms, with the rule for which blocks count for them.
pub(super) struct HistogramCollector {
    pub tables: HeapHistograms,
    pub enabled: bool,
    /// The births above this one count: those inside the window, until it closes.
    counts_after: Birth,
}

impl HistogramCollector {
    pub fn new(enabled: bool) -> Self {
        Self { tables: HeapHistograms::default(), enabled, counts_after: if enabled { 0 } else { Birth::MAX } }
    }

    #[inline(always)]
    pub fn counts(&self, birth: Birth) -> bool {
        birth > self.counts_after
    }

    pub fn open_window(&mut self, clock: &Clock) {
        self.tables = HeapHistograms::default();
        self.counts_after = self.counts_after.max(clock.birth);
    }

    pub fn close_window(&mut self) {
        self.counts_after = Birth::MAX;
    }
}

impl<const N: usize> Tables<N> {
    fn fold(&self, counter: Counter, account: u32, is_lifetime: bool) -> impl Iterator<Item = folded::Class> {
        let mut counts = [0.0; N];
        self.add_to(&mut counts, counter);
        let classes = (0..).zip(counts).filter(|&(_, blocks)| blocks != 0.0);
        classes.map(move |(class, blocks)| folded::Class { account, is_lifetime, class, blocks })
    }

    fn unfold(&mut self, counter: &mut Counter, &folded::Class { class, blocks, .. }: &folded::Class) -> Option<()> {
        (class < N as u32).then_some(())?;
        if counter.0 == 0 && blocks.fract() == 0.0 && (1.0..f64::from(Counter::FULL / Counter::ONE)).contains(&blocks) {
            counter.0 = blocks as u32 * Counter::ONE + class;
        } else {
            self.count(counter, class as usize, blocks);
        }
        Some(())
    }
}

impl HeapHistograms {
    /// Adds one account's classes and growths to a fold.
    pub(super) fn fold(&self, account: u32, counters: HistogramCounters, heap: &mut folded::Heap) {
        heap.classes.extend(self.sizes.fold(counters.sizes, account, false));
        heap.classes.extend(self.lifetimes.fold(counters.lifetimes, account, true));
        for (is_copy, growths) in [(false, &self.reallocs), (true, &self.copies)] {
            if let Some(&Reallocs { count, moved_bytes, longest_chain, longest_chain_bytes: longest_bytes }) =
                growths.get(&account)
            {
                heap.growths.push(folded::Growth {
                    account,
                    is_copy,
                    count,
                    moved_bytes,
                    longest_chain,
                    longest_bytes,
                });
            }
        }
    }

    pub(super) fn add_class(&mut self, counters: &mut HistogramCounters, class: &folded::Class) -> Option<()> {
        if class.is_lifetime {
            self.lifetimes.unfold(&mut counters.lifetimes, class)
        } else {
            self.sizes.unfold(&mut counters.sizes, class)
        }
    }

    pub(super) fn add_growth(&mut self, account: u32, growth: &folded::Growth) {
        let folded::Growth { is_copy, count, moved_bytes, longest_chain, longest_bytes: longest_chain_bytes, .. } =
            *growth;
        let growths = if is_copy { &mut self.copies } else { &mut self.reallocs };
        growths.entry(account).or_default().add(&Reallocs { count, moved_bytes, longest_chain, longest_chain_bytes });
    }

    pub(super) fn add_short_lived(&mut self, account: u32, blocks: i64) {
        self.short_lived.resize(self.short_lived.len().max(account as usize + 1), 0);
        let sum = &mut self.short_lived[account as usize];
        *sum = sum.wrapping_add(blocks);
    }
}
