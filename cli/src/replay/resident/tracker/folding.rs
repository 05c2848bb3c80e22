//! Turns what is known of resident memory into its folded form, and back.

use super::{Counting, RssTracker};
use crate::folded::{self, code_of};
use crate::model::rss_parts::{RssPart, RssShares};
use crate::replay::heaps::BuiltInUsage;
use crate::replay::resident::division::{Divider, Division, Levels};
use crate::replay::resident::sample::Sample;
use crate::replay::series::SlotWidth;
use hashbrown::HashMap;
use std::sync::Arc;

const PARTS: [RssPart; 9] = {
    use RssPart::{File, Inherited, Malloc, MallocOverhead, Mmap, Recorder, Stack, Static, Unexplained};
    [Malloc, MallocOverhead, Mmap, Stack, Static, Inherited, File, Unexplained, Recorder]
};

fn fold_parts(shares: RssShares) -> folded::Parts {
    folded::Parts { bytes: PARTS.map(|part| shares[part]) }
}

fn unfold_parts(parts: folded::Parts) -> RssShares {
    RssShares::from_fn(|part| parts.bytes.get(code_of(&PARTS, part) as usize).copied().unwrap_or(0))
}

fn fold_sizes(Levels { rss_bytes, file_bytes, recorder_bytes }: Levels) -> folded::Sizes {
    folded::Sizes { rss_bytes, file_bytes, recorder_bytes }
}

fn unfold_sizes(folded::Sizes { rss_bytes, file_bytes, recorder_bytes }: folded::Sizes) -> Levels {
    Levels { rss_bytes, file_bytes, recorder_bytes }
}

fn fold_usage(BuiltInUsage { malloc_bytes, malloc_blocks, mmap_bytes }: BuiltInUsage) -> folded::Usage {
    folded::Usage { malloc_bytes, malloc_blocks, mmap_bytes }
}

fn unfold_usage(folded::Usage { malloc_bytes, malloc_blocks, mmap_bytes }: folded::Usage) -> BuiltInUsage {
    BuiltInUsage { malloc_bytes, malloc_blocks, mmap_bytes }
}

fn fold_division(division: &Division) -> folded::Division {
    folded::Division {
        parts: fold_parts(division.shares),
        sizes: fold_sizes(division.levels),
        live: fold_usage(division.live),
        untouched_bytes: division.untouched_bytes,
        growth: fold_parts(division.growth),
    }
}

fn unfold_division(division: &folded::Division) -> Division {
    Division {
        shares: unfold_parts(division.parts),
        levels: unfold_sizes(division.sizes),
        live: unfold_usage(division.live),
        untouched_bytes: division.untouched_bytes,
        growth: unfold_parts(division.growth),
    }
}

/// The divisions that some sample refers to, each once.
#[derive(Default)]
struct Divisions {
    list: Vec<folded::Division>,
    numbers: HashMap<*const Division, u32>,
}

impl Divisions {
    fn number(&mut self, division: &Option<Arc<Division>>) -> u32 {
        let Some(division) = division else { return 0 };
        *self.numbers.entry(Arc::as_ptr(division)).or_insert_with(|| {
            self.list.push(fold_division(division));
            self.list.len() as u32
        })
    }

    fn fold(&mut self, sample: &Sample) -> folded::Sample {
        folded::Sample {
            time_us: sample.time_us,
            sizes: fold_sizes(sample.levels),
            held: fold_usage(sample.held),
            high_water: fold_usage(sample.high_water),
            before: self.number(&sample.before),
            after: self.number(&sample.after),
        }
    }
}

impl RssTracker {
    pub fn fold(&self) -> folded::Resident {
        let mut divisions = Divisions::default();
        folded::Resident {
            timeline: self.timeline.iter().map(|sample| divisions.fold(sample)).collect(),
            latest: self.latest.as_ref().map(|sample| divisions.fold(sample)),
            highest: self.highest.as_ref().map(|sample| divisions.fold(sample)),
            highest_own: self.highest_own.as_ref().map(|sample| divisions.fold(sample)),
            latest_division: divisions.number(&self.latest_division),
            divisions: divisions.list,
            pending: self.pending.as_ref().map(fold_division),
            pending_peak_bytes: self.pending_peak_bytes,
            slot_us: self.width.us(),
            held_after_highest: self.held_after_highest.map(fold_usage),
            high_water: fold_usage(self.high_water),
            plateau_bytes: self.plateau_bytes,
            highest_ever_bytes: self.highest_ever_bytes,
            kernel_peak_bytes: self.kernel_peak_bytes,
            ticked_after: self.ticked_after,
            inherited_by_tick: self.inherited_bytes,
            inherited_by_reading: self.divider.inherited_bytes,
            allocator_ranges: self.divider.allocator_ranges.iter().cloned().map(Into::into).collect(),
            previous: fold_parts(self.divider.previous),
            held_unread: self.held_unread.map(fold_usage),
        }
    }

    /// The fold's peaks count only if the window is open already.
    pub fn unfold(&mut self, stored: &folded::Resident) -> Option<()> {
        let divisions: Vec<_> = stored.divisions.iter().map(|it| Arc::new(unfold_division(it))).collect();
        let division = |number: u32| divisions.get((number as usize).wrapping_sub(1)).cloned();
        let sample = |sample: &folded::Sample| Sample {
            time_us: sample.time_us,
            levels: unfold_sizes(sample.sizes),
            held: unfold_usage(sample.held),
            high_water: unfold_usage(sample.high_water),
            before: division(sample.before),
            after: division(sample.after),
        };
        *self = Self {
            counting: self.counting,
            divider: Divider {
                allocator_ranges: stored.allocator_ranges.iter().map(|&range| range.into()).collect(),
                inherited_bytes: stored.inherited_by_reading,
                previous: unfold_parts(stored.previous),
            },
            pending: stored.pending.as_ref().map(unfold_division),
            pending_peak_bytes: stored.pending_peak_bytes,
            latest_division: division(stored.latest_division),
            latest: stored.latest.as_ref().map(sample),
            ticked_after: stored.ticked_after,
            held_unread: stored.held_unread.map(unfold_usage),
            inherited_bytes: stored.inherited_by_tick,
            highest_ever_bytes: stored.highest_ever_bytes,
            high_water: unfold_usage(stored.high_water),
            width: SlotWidth::unfold(stored.slot_us)?,
            ..Self::default()
        };
        if !stored.timeline.is_sorted_by_key(|sample| sample.time_us) {
            return None;
        }
        stored.timeline.iter().for_each(|stored| self.add_point(sample(stored)));
        if self.counting == Counting::Yes {
            self.highest = stored.highest.as_ref().map(sample);
            self.highest_own = stored.highest_own.as_ref().map(sample);
            self.held_after_highest = stored.held_after_highest.map(unfold_usage);
            self.plateau_bytes = stored.plateau_bytes;
            self.kernel_peak_bytes = stored.kernel_peak_bytes;
        }
        Some(())
    }
}
