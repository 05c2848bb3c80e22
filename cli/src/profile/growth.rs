//! Finds the stacks whose live bytes keep rising. `docs/running-server.md` says what counts.

use super::trend::{self, LEAST_BYTES, LEAST_SLOTS, Noise, Rise};
use super::{Ended, NodeId, Site};
use crate::model::figures::{Errors, Figure, Figures};
use crate::replay::{Course, HeapSummary, History, ProcessFacts, Row};
use hashbrown::HashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// About a second, at the finest.
const SLOTS_TO_JUDGE: usize = 2 * LEAST_SLOTS - 1;
/// Further stacks are judged only together with the rest of their site.
const MAX_OWN_SERIES: usize = 8192;

/// How a site keeps growing, summed over the processes.
#[derive(Debug, Clone, PartialEq)]
pub struct Growth {
    pub bytes_per_second: f64,
    /// The standard error of that, in a sampled heap.
    pub error: Option<f64>,
    /// What it gained between the two times, which span the evidence.
    pub bytes: i64,
    pub from_us: u64,
    pub until_us: u64,
    /// It was seen only until its process went idle.
    pub until_idle: bool,
    /// The fastest first. They add up to the site.
    pub stacks: Vec<GrowingStack>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GrowingStack {
    pub node: NodeId,
    pub bytes_per_second: f64,
    /// The rate is of several stacks that rise only together, and this is the one that gained most.
    pub with_others: bool,
}

/// What the search for growth could see.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct GrowthSurvey {
    /// Some process was recorded for long enough.
    pub judged: bool,
    /// The stacks that were left out because they rise only as blocks from before the recording are freed.
    pub replacing_stacks: usize,
}

/// A row of a process, and where it went in the profile.
pub(super) struct Placed<'a> {
    pub row: &'a Row,
    pub site: u32,
    /// Its position among the site's stacks.
    pub stack: u32,
    pub node: NodeId,
}

/// Of one stack, or of several in one site.
#[derive(Clone, Default)]
struct Series {
    site: u32,
    /// The stack that gained most, and how much.
    node: NodeId,
    gained: f64,
    stacks: usize,
    levels: Vec<f64>,
    replacing: Vec<f64>,
    figures: Figures,
    errors: Errors,
}

impl Series {
    fn absorb(&mut self, other: &Self) {
        if self.stacks == 0 || other.gained > self.gained {
            (self.site, self.node, self.gained) = (other.site, other.node, other.gained);
        }
        for (own, more) in [(&mut self.levels, &other.levels), (&mut self.replacing, &other.replacing)] {
            own.resize(own.len().max(more.len()), 0.0);
            own.iter_mut().zip(more).for_each(|(level, more)| *level += more);
        }
        self.stacks += other.stacks;
        self.figures += other.figures;
        self.errors += &other.errors;
    }

    /// Its live blocks, if they stand where older ones did.
    fn settled_replacements(&self) -> f64 {
        let took_their_place = self.replacing.last().is_some_and(|&bytes| bytes > self.figures.live_bytes as f64 / 3.0);
        if took_their_place { self.figures.live_allocations as f64 } else { 0.0 }
    }

    fn noise(&self) -> Noise {
        let per_byte = |figure| self.errors.variance(figure) / self.figures[figure].max(1) as f64;
        Noise {
            variance_per_byte: per_byte(Figure::AllocatedBytes).max(per_byte(Figure::LiveBytes)),
            freed_bytes: self.figures.allocated_bytes as f64 - self.figures.growth_bytes as f64,
        }
    }
}

impl GrowthSurvey {
    pub(super) fn can_judge(heap: &HeapSummary) -> bool {
        heap.history.slots.len() >= SLOTS_TO_JUDGE
    }

    /// Adds the growth in one process to the sites.
    pub(super) fn add(&mut self, facts: &ProcessFacts, heap: &HeapSummary, rows: &[Placed], sites: &mut [Site]) {
        self.judged = true;
        let (own, mut rests) = series(&heap.history, rows, sites);
        let judge = Judge::new(facts, heap);
        let (mut rising, mut unexplained_frees) = (Vec::new(), heap.history.older_frees as f64);
        for series in &own {
            match judge.rise(series) {
                Some(rise) => rising.push((series, rise)),
                None => {
                    unexplained_frees -= series.settled_replacements();
                    rests.entry(series.site).or_default().absorb(series);
                }
            }
        }
        rising.extend(rests.values().filter_map(|rest| Some((rest, judge.rise(rest)?))));
        rising.sort_by_key(|(series, _)| Reverse(series.figures.live_bytes));
        rising.retain(|&(series, rise)| {
            // A leak may fill the holes too. But it frees nothing, and the older frees are too few to account for it.
            let Figures { allocations, live_allocations, live_bytes, growth_bytes, .. } = series.figures;
            let blocks = if !heap.sampled && live_bytes == growth_bytes { live_allocations as f64 } else { 0.0 };
            let is_leak = blocks > 0.9 * allocations as f64 && blocks > 2.0 * unexplained_frees;
            let replaces = judge.seems_to_replace(series, rise) && !is_leak;
            if replaces {
                self.replacing_stacks += series.stacks;
                unexplained_frees -= blocks;
            }
            !replaces
        });
        rising.sort_by(|(_, one), (_, other)| other.per_slot.total_cmp(&one.per_slot));

        let mut declines = HashMap::new();
        for (series, rise) in rising {
            let declines = declines.entry(rise.until).or_insert_with(|| Declines::of(&own, rise.until));
            if !declines.offset(series.site, trend::pace(&series.levels[..rise.until])) {
                judge.record(&mut sites[series.site as usize].growth, series, rise);
            }
        }
    }
}

/// A stack whose live bytes have changed.
struct Mover {
    site: u32,
    node: NodeId,
    gained: f64,
    range: f64,
}

impl Mover {
    /// The widest range first.
    fn order(&self, other: &Self) -> std::cmp::Ordering {
        other.range.total_cmp(&self.range).then((self.site, self.node).cmp(&(other.site, other.node)))
    }
}

/// The stacks that have changed since the run's beginnings, and the position among them of each account's.
fn movers(history: &History, rows: &[Placed], sites: &[Site]) -> (Vec<Mover>, Vec<Option<u32>>) {
    let accounts = rows.iter().map(|placed| placed.row.account as usize + 1).max().unwrap_or(0);
    // Each account's change since the run's beginnings: the latest, the highest and the lowest.
    let mut ranges = vec![[0.0_f64; 3]; accounts];
    for change in history.slots[history.slots.len() / 16..].iter().flat_map(|slot| &*slot.changes) {
        if let Some([now, most, least]) = ranges.get_mut(change.account() as usize)
            && change.course() == Course::Live
        {
            *now += change.bytes as f64;
            (*most, *least) = (most.max(*now), least.min(*now));
        }
    }
    let (mut movers, mut of_account) = (Vec::new(), vec![None; accounts]);
    let mut of_stack = vec![Vec::new(); sites.len()];
    for &Placed { row, site, stack, node } in rows {
        let [_, most, least] = ranges[row.account as usize];
        if most == least {
            continue;
        }
        let of_site = &mut of_stack[site as usize];
        if of_site.is_empty() {
            *of_site = vec![None; sites[site as usize].stacks.len()];
        }
        let position = *of_site[stack as usize].get_or_insert_with(|| {
            movers.push(Mover { site, node, gained: 0.0, range: 0.0 });
            movers.len() as u32 - 1
        });
        let Mover { gained, range, .. } = &mut movers[position as usize];
        (*gained, *range) = (*gained + most, *range + most - least);
        of_account[row.account as usize] = Some(position);
    }
    (movers, of_account)
}

/// A series for each stack that has changed much, and one for the other stacks of each site that have changed at all.
fn series(history: &History, rows: &[Placed], sites: &[Site]) -> (Vec<Series>, BTreeMap<u32, Series>) {
    let (movers, mut of_account) = movers(history, rows, sites);
    let mut leaders: Vec<_> = (0..movers.len()).filter(|&mover| movers[mover].range >= LEAST_BYTES / 2.0).collect();
    leaders.sort_unstable_by(|&one, &other| movers[one].order(&movers[other]));
    leaders.truncate(MAX_OWN_SERIES);

    // Each series is led by the stack that gained most.
    let own = leaders.len();
    let (mut of_mover, mut rest_of_site) = (vec![None; movers.len()], vec![None; sites.len()]);
    leaders.iter().enumerate().for_each(|(position, &mover)| of_mover[mover] = Some(position as u32));
    let mut stacks = vec![1; own];
    for (index, mover) in movers.iter().enumerate() {
        of_mover[index].get_or_insert_with(|| {
            let position = *rest_of_site[mover.site as usize].get_or_insert_with(|| {
                leaders.push(index);
                stacks.push(0);
                leaders.len() - 1
            });
            let leader = &movers[leaders[position]];
            if leader.gained.total_cmp(&mover.gained).then_with(|| mover.order(leader)).is_lt() {
                leaders[position] = index;
            }
            stacks[position] += 1;
            position as u32
        });
    }
    let empty = |(leader, stacks): (usize, usize)| {
        let Mover { site, node, gained, .. } = movers[leader];
        Series { site, node, gained, stacks, levels: vec![0.0; history.slots.len()], ..Series::default() }
    };
    let mut all: Vec<_> = leaders.into_iter().zip(stacks).map(empty).collect();
    for Placed { row, .. } in rows {
        let place = &mut of_account[row.account as usize];
        *place = place.and_then(|mover| of_mover[mover as usize]);
        if let Some(position) = *place {
            all[position as usize].figures += row.figures;
            all[position as usize].errors += &row.errors;
        }
    }
    for (slot, change) in history.changes() {
        if let Some(&Some(position)) = of_account.get(change.account() as usize) {
            let Series { levels, replacing, .. } = &mut all[position as usize];
            if change.course() == Course::Live {
                change.add_to_steps(levels, slot);
            } else {
                replacing.resize(levels.len(), 0.0);
                change.add_to_steps(replacing, slot);
            }
        }
    }
    all.iter_mut().flat_map(|series| [&mut series.levels, &mut series.replacing]).for_each(|steps| accumulate(steps));
    let rests = all.split_off(own).into_iter().map(|rest| (rest.site, rest)).collect();
    (all, rests)
}

fn accumulate(steps: &mut [f64]) {
    (1..steps.len()).for_each(|slot| steps[slot] += steps[slot - 1]);
}

/// What the series of one process are held against.
struct Judge<'a> {
    facts: &'a ProcessFacts,
    heap: &'a HeapSummary,
    /// The slots before its shutdown, if it has had one.
    until: usize,
    /// The slots before it went idle, if it has.
    busy_until: Option<usize>,
}

impl<'a> Judge<'a> {
    fn new(facts: &'a ProcessFacts, heap: &'a HeapSummary) -> Self {
        let count = heap.history.slots.len();
        let mut totals = vec![0.0; count];
        let live = heap.history.changes().filter(|(_, change)| change.course() == Course::Live);
        live.for_each(|(slot, change)| change.add_to_steps(&mut totals, slot));
        accumulate(&mut totals);

        let most = totals[count / 2..].iter().copied().fold(0.0, f64::max);
        let is_torn_down = facts.ended != Ended::Running && totals[count - 1] < most / 10.0;
        let last_full = totals.iter().rposition(|&total| total >= most * 0.9).filter(|_| is_torn_down);
        let mut judge = Self { facts, heap, until: last_full.map_or(count, |slot| slot + 1), busy_until: None };
        judge.busy_until = judge.end_of_load(&totals);
        judge
    }

    /// A server that leaks under load has not stopped leaking because the load has. A program that has merely filled
    /// its heap is another matter, so the heap must have been steady, and turned over, before the pause.
    fn end_of_load(&self, totals: &[f64]) -> Option<usize> {
        let slots = &self.heap.history.slots[..self.until];
        let calls = |until: usize| slots[until / 2..until].iter().map(|slot| slot.allocations).sum::<u64>();
        let idles_from =
            |&until: &usize| slots[until..].iter().all(|slot| slot.allocations * 25 * (until as u64) < calls(until));
        // The last busy slot is only partly so.
        let until = (LEAST_SLOTS + 1..slots.len()).find(idles_from)? - 1;
        let unseen = if self.facts.has_older_blocks() { slots[until].rss_bytes as f64 } else { 0.0 };
        let was_steady = totals[until - 1] - totals[until / 2] < totals[until - 1].max(unseen) / 4.0;
        (was_steady && calls(until) >= self.heap.recorded_live_blocks).then_some(until)
    }

    fn rise(&self, series: &Series) -> Option<Rise> {
        let mut levels = &series.levels[..self.until];
        if self.facts.ended != Ended::Running {
            // A shutdown may free this and little else.
            let falling = levels.windows(2).rev().take_while(|pair| pair[1] <= pair[0]).count();
            let top = levels[levels.len() - 1 - falling];
            let fallen = levels.iter().rev().take(falling).take_while(|&&level| level < top).count();
            levels = &levels[..levels.len() - if fallen <= levels.len() / 8 { fallen } else { 0 }];
        }
        trend::rise(levels, series.noise()).or_else(|| {
            let rise = trend::rise(levels.get(..self.busy_until?)?, series.noise())?;
            (levels[rise.until - 1] - levels[levels.len() - 1] < rise.bytes / 4.0).then_some(rise)
        })
    }

    /// The frees of blocks from before the recording take nothing off any series, so what replaces them seems to grow.
    fn seems_to_replace(&self, series: &Series, rise: Rise) -> bool {
        if !self.facts.has_older_blocks() {
            return false;
        }
        let gain = |levels: &[f64]| levels.get(rise.until - 1).map_or(0.0, |last| last - levels[rise.until / 2]);
        let took_their_addresses = gain(&series.replacing) > gain(&series.levels).max(0.0) / 3.0;

        let slots = &self.heap.history.slots[rise.from..rise.until];
        let mean_size = series.figures.allocated_bytes as f64 / series.figures.allocations.max(1) as f64;
        let older_frees = slots.iter().map(|slot| slot.older_frees as f64).sum::<f64>();
        // A sample has no trace of those frees.
        let may_have_freed_as_much = self.heap.sampled || older_frees * mean_size >= rise.bytes / 2.0;
        let (before, after) = (slots[0].rss_bytes as f64, slots[slots.len() - 1].rss_bytes as f64);
        let rss_stayed = before != 0.0 && after - before < rise.bytes / 2.0 && rise.bytes >= f64::from(256 << 10);
        took_their_addresses || may_have_freed_as_much && rss_stayed
    }

    fn record(&self, growth: &mut Option<Growth>, series: &Series, rise: Rise) {
        let History { start_us, slot_us, .. } = self.heap.history;
        let (time_us, per_second) = (|slot: usize| start_us + slot as u64 * slot_us, 1e6 / slot_us as f64);
        let (from_us, until_us, bytes_per_second) =
            (time_us(rise.from), time_us(rise.until), rise.per_slot * per_second);
        let growth = growth.get_or_insert(Growth {
            bytes_per_second: 0.0,
            error: None,
            bytes: 0,
            from_us,
            until_us,
            until_idle: true,
            stacks: Vec::new(),
        });
        growth.bytes_per_second += bytes_per_second;
        if self.heap.sampled {
            growth.error = Some(growth.error.unwrap_or(0.0).hypot(rise.error * per_second));
        }
        growth.bytes = growth.bytes.saturating_add(rise.bytes.round() as i64);
        (growth.from_us, growth.until_us) = (growth.from_us.min(from_us), growth.until_us.max(until_us));
        growth.until_idle &= self.busy_until == Some(rise.until);
        let stack = GrowingStack { node: series.node, bytes_per_second, with_others: series.stacks > 1 };
        match growth.stacks.iter_mut().find(|known| (known.node, known.with_others) == (stack.node, stack.with_others))
        {
            Some(known) => known.bytes_per_second += bytes_per_second,
            None => growth.stacks.push(stack),
        }
        growth.stacks.sort_by(|one, other| other.bytes_per_second.total_cmp(&one.bytes_per_second));
    }
}

/// What each site keeps losing. A working set that one path loaded and another replaces moves between their stacks.
struct Declines(BTreeMap<u32, f64>);

impl Declines {
    fn of(all: &[Series], until: usize) -> Self {
        let mut sites = BTreeMap::new();
        for series in all {
            if let Some(pace) = trend::decline(&series.levels[..until]) {
                *sites.entry(series.site).or_default() += pace;
            }
        }
        Self(sites)
    }

    /// Whether a rise is made up for, by its own site or by one that loses just as much. Each loss serves once.
    fn offset(&mut self, site: u32, pace: f64) -> bool {
        let covers =
            |(&other, &mut loss): (&u32, &mut f64)| loss >= pace * 0.8 && (other == site || loss <= pace * 1.25);
        let mut losses = self.0.iter_mut().filter(|_| pace > 0.0);
        losses.find_map(|(other, loss)| covers((other, loss)).then(|| *loss -= pace)).is_some()
    }
}
