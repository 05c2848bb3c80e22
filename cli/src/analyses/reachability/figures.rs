//! Adds the scanned blocks to the figures of the profile's sites, or of sites that stand for roots or types.

use super::paths::PathId;
use crate::model::figures::{Figures, Variances};
use crate::model::ids::NodeId;
use crate::model::metrics::Metric;
use crate::profile::{Amount, FoundMetrics, Part, Site, Stack};
use hashbrown::HashMap;

/// A stack of one of the profile's sites.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub site: u32,
    pub stack: u32,
    /// The blocks' row, if each row's figures are wanted.
    pub row: Option<Part>,
}

/// The sums of all processes.
#[derive(Default)]
pub struct Sums {
    /// For each stack of a site, what is lost, how much of that indirectly, and what is reachable.
    stacks: HashMap<Place, (Amount, i64, Amount)>,
    owned: HashMap<Place, i64>,
    retained: HashMap<Part, i64>,
    /// What each path leads to, of each site.
    pub paths: HashMap<(PathId, u32), Amount>,
    /// The retained bytes of each root, by its number.
    pub retained_by_root: HashMap<u32, i64>,
    pub groups: Groups,
}

impl Sums {
    pub fn add_lost(&mut self, place: Place, amount: Amount, is_indirect: bool) {
        let (lost, indirect, _) = self.stacks.entry(place).or_default();
        *lost += amount;
        *indirect = indirect.wrapping_add(if is_indirect { amount.bytes } else { 0 });
    }

    pub fn add_owned(&mut self, place: Place, bytes: i64) {
        let sum = self.owned.entry(place).or_default();
        *sum = sum.wrapping_add(bytes);
    }

    pub fn add_reachable(&mut self, place: Place, amount: Amount) {
        self.stacks.entry(place).or_default().2 += amount;
    }

    pub fn add_retained(&mut self, part: Part, bytes: u64) {
        let sum = self.retained.entry(part).or_default();
        *sum = sum.wrapping_add(bytes as i64);
    }

    /// For each stack that has any, its site, what is lost and what is reachable.
    pub fn by_stack(&self) -> impl Iterator<Item = (u32, Amount, Amount)> {
        self.stacks.iter().map(|(place, &(lost, _, reachable))| (place.site, lost, reachable))
    }

    pub fn write(&self, metrics: &mut FoundMetrics) {
        let mut add = |place: &Place, metric, value| {
            metrics.add(place.site, place.stack, metric, value);
            if let Some(row) = place.row {
                metrics.add_to(row, metric, value);
            }
        };
        for (place, &(lost, indirect, reachable)) in &self.stacks {
            let values = [lost.bytes, lost.blocks, indirect, reachable.bytes, reachable.blocks];
            for (metric, value) in Metric::OF_POINTERS.into_iter().zip(values) {
                add(place, metric, value);
            }
        }
        for (place, &bytes) in &self.owned {
            add(place, Metric::OwnedBytes, bytes);
        }
        for (&part, &bytes) in &self.retained {
            metrics.set(part, Metric::RetainedBytes, bytes);
        }
    }
}

/// The sites that stand for roots or types. They have none of the figures that the replay counts.
#[derive(Default)]
pub struct Groups {
    pub sites: Vec<Site>,
    by_label: HashMap<String, u32>,
    stacks: HashMap<(u32, NodeId), u32>,
}

impl Groups {
    pub fn place(&mut self, label: String, node: NodeId) -> Place {
        let site = *self.by_label.entry(label).or_insert_with_key(|label| {
            self.sites.push(Site::labelled(label));
            self.sites.len() as u32 - 1
        });
        let stack = *self.stacks.entry((site, node)).or_insert_with(|| {
            let stacks = &mut self.sites[site as usize].stacks;
            stacks.push(Stack { node, figures: Figures::default(), errors: Variances::default() });
            stacks.len() as u32 - 1
        });
        Place { site, stack, row: None }
    }
}
