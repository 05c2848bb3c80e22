//! Turns a heap's history into a series of live bytes for each stack that has changed.

use super::trend::{LEAST_BYTES, Noise};
use crate::model::figures::{Figure, Figures, Variances};
use crate::model::ids::NodeId;
use crate::profile::{PlacedRow, Site};
use crate::replay::{History, SeriesKind};
use std::collections::BTreeMap;

/// The most stacks that get a series of their own. Further stacks are judged only together with the rest of their site.
const MAX_OWN_SERIES: usize = 8192;

/// The live bytes over time of one stack, or of several in one site.
#[derive(Clone, Default)]
pub(super) struct StackSeries {
    pub site: u32,
    /// The stack that gained most, and how much.
    pub node: NodeId,
    pub gained: f64,
    pub stacks: usize,
    pub levels: Vec<f64>,
    pub replacing: Vec<f64>,
    pub figures: Figures,
    pub errors: Variances,
}

impl StackSeries {
    pub fn absorb(&mut self, other: &Self) {
        if self.stacks == 0 || other.gained > self.gained {
            self.site = other.site;
            self.node = other.node;
            self.gained = other.gained;
        }
        for (own, more) in [(&mut self.levels, &other.levels), (&mut self.replacing, &other.replacing)] {
            own.resize(own.len().max(more.len()), 0.0);
            for (level, more) in own.iter_mut().zip(more) {
                *level += more;
            }
        }
        self.stacks += other.stacks;
        self.figures += other.figures;
        self.errors += &other.errors;
    }

    /// The number of its live blocks if they have replaced older ones, and else 0.
    pub fn settled_replacements(&self) -> f64 {
        let took_their_place = self.replacing.last().is_some_and(|&bytes| bytes > self.figures.live_bytes as f64 / 3.0);
        if took_their_place { self.figures.live_allocations as f64 } else { 0.0 }
    }

    pub fn noise(&self) -> Noise {
        let per_byte = |figure| self.errors.variance(figure) / self.figures[figure].max(1) as f64;
        Noise {
            variance_per_byte: per_byte(Figure::AllocatedBytes).max(per_byte(Figure::LiveBytes)),
            freed_bytes: self.figures.allocated_bytes as f64 - self.figures.growth_bytes as f64,
        }
    }
}

/// A stack whose live bytes have changed.
struct ChangedStack {
    site: u32,
    node: NodeId,
    gained: f64,
    range: f64,
}

impl ChangedStack {
    /// The widest range first.
    fn order(&self, other: &Self) -> std::cmp::Ordering {
        other.range.total_cmp(&self.range).then((self.site, self.node).cmp(&(other.site, other.node)))
    }
}

/// The stacks that have changed since the run's beginnings, and the position among them of each account's.
fn find_changed_stacks(history: &History, rows: &[PlacedRow], sites: &[Site]) -> (Vec<ChangedStack>, Vec<Option<u32>>) {
    let accounts = rows.iter().map(|placed| placed.row.account as usize + 1).max().unwrap_or(0);
    // Each account's change since the run's beginnings: the latest, the highest and the lowest.
    let mut ranges = vec![[0.0_f64; 3]; accounts];
    for change in history.slots[history.slots.len() / 16..].iter().flat_map(|slot| &*slot.changes) {
        if let Some([now, most, least]) = ranges.get_mut(change.account() as usize)
            && change.course() == SeriesKind::Live
        {
            *now += change.bytes as f64;
            *most = most.max(*now);
            *least = least.min(*now);
        }
    }
    let (mut changed_stacks, mut of_account) = (Vec::new(), vec![None; accounts]);
    let mut of_stack = vec![Vec::new(); sites.len()];
    for &PlacedRow { row, site, stack, node } in rows {
        let [_, most, least] = ranges[row.account as usize];
        if most == least {
            continue;
        }
        let of_site = &mut of_stack[site as usize];
        if of_site.is_empty() {
            *of_site = vec![None; sites[site as usize].stacks.len()];
        }
        let position = *of_site[stack as usize].get_or_insert_with(|| {
            changed_stacks.push(ChangedStack { site, node, gained: 0.0, range: 0.0 });
            changed_stacks.len() as u32 - 1
        });
        let ChangedStack { gained, range, .. } = &mut changed_stacks[position as usize];
        *gained += most;
        *range = *range + most - least;
        of_account[row.account as usize] = Some(position);
    }
    (changed_stacks, of_account)
}

/// A series for each stack that has changed much, and one for the other stacks of each site that have changed at all.
pub(super) fn series_of(
    history: &History,
    rows: &[PlacedRow],
    sites: &[Site],
) -> (Vec<StackSeries>, BTreeMap<u32, StackSeries>) {
    let (changed_stacks, mut of_account) = find_changed_stacks(history, rows, sites);
    let mut leaders: Vec<_> =
        (0..changed_stacks.len()).filter(|&changed| changed_stacks[changed].range >= LEAST_BYTES / 2.0).collect();
    leaders.sort_unstable_by(|&one, &other| changed_stacks[one].order(&changed_stacks[other]));
    leaders.truncate(MAX_OWN_SERIES);

    // Each series is led by the stack that gained most.
    let own = leaders.len();
    let (mut of_changed, mut rest_of_site) = (vec![None; changed_stacks.len()], vec![None; sites.len()]);
    for (position, &changed) in leaders.iter().enumerate() {
        of_changed[changed] = Some(position as u32);
    }
    let mut stacks = vec![1; own];
    for (index, changed) in changed_stacks.iter().enumerate() {
        of_changed[index].get_or_insert_with(|| {
            let position = *rest_of_site[changed.site as usize].get_or_insert_with(|| {
                leaders.push(index);
                stacks.push(0);
                leaders.len() - 1
            });
            let leader = &changed_stacks[leaders[position]];
            if leader.gained.total_cmp(&changed.gained).then_with(|| changed.order(leader)).is_lt() {
                leaders[position] = index;
            }
            stacks[position] += 1;
            position as u32
        });
    }
    let empty = |(leader, stacks): (usize, usize)| {
        let ChangedStack { site, node, gained, .. } = changed_stacks[leader];
        StackSeries { site, node, gained, stacks, levels: vec![0.0; history.slots.len()], ..StackSeries::default() }
    };
    let mut all: Vec<_> = leaders.into_iter().zip(stacks).map(empty).collect();
    for PlacedRow { row, .. } in rows {
        let place = &mut of_account[row.account as usize];
        *place = place.and_then(|changed| of_changed[changed as usize]);
        if let Some(position) = *place {
            all[position as usize].figures += row.figures;
            all[position as usize].errors += &row.errors;
        }
    }
    for (slot, change) in history.changes() {
        if let Some(&Some(position)) = of_account.get(change.account() as usize) {
            let StackSeries { levels, replacing, .. } = &mut all[position as usize];
            if change.course() == SeriesKind::Live {
                change.add_to_steps(levels, slot);
            } else {
                replacing.resize(levels.len(), 0.0);
                change.add_to_steps(replacing, slot);
            }
        }
    }
    for steps in all.iter_mut().flat_map(|series| [&mut series.levels, &mut series.replacing]) {
        accumulate(steps);
    }
    let rests = all.split_off(own).into_iter().map(|rest| (rest.site, rest)).collect();
    (all, rests)
}

/// Turns the steps between slots into levels.
pub(super) fn accumulate(steps: &mut [f64]) {
    for slot in 1..steps.len() {
        steps[slot] += steps[slot - 1];
    }
}
