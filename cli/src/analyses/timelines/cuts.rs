//! The moments at which a saved page can begin or end a range, and where they fall in each process's events.

use crate::model::ids::{Birth, ProcessKey};
use crate::replay::{Moment, ProcessFacts, SlotWidth, Snapshot, highest_peak};
use hashbrown::HashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

const MOST_INTERVALS: u64 = 100;
const FEWEST_INTERVALS: u64 = 6;
/// The most labels of marks. The first ones are kept.
const MOST_MARKS: usize = 512;

/// How far a page has had to save room. Each step doubles the intervals and halves the marks.
pub(crate) type Coarseness = usize;
pub(crate) const COARSEST: Coarseness = 5;

/// The moments of one run. Each goes with the highest coarseness that keeps it.
#[derive(Default)]
pub(crate) struct CutPlan {
    interval_us: u64,
    /// How often the interval may double.
    doublings: usize,
    /// The ends of intervals, and the named times.
    times: BTreeMap<u64, Coarseness>,
    /// The times of marks, of peaks and of the page's own window.
    named_times: BTreeMap<u64, Coarseness>,
    marks: HashMap<String, Coarseness>,
    /// Each process's own peaks, the last one first.
    peaks: HashMap<ProcessKey, Vec<(Birth, Cut)>>,
    /// The position of the process in which each heap is highest.
    pub peak_processes: BTreeMap<String, usize>,
}

/// A place in a process's events. Without a mark or a peak, it is a reading of the clock.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Cut {
    pub time_us: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark: Option<String>,
    /// The heap that is at its peak.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<String>,
}

impl CutPlan {
    /// Plans from a replay of the whole run: for the peaks of these heaps, and for the times among these moments.
    pub fn new(survey: &Snapshot, heaps: &[String], moments: [&Moment; 2]) -> Self {
        let facts = || survey.processes.iter().map(|process| &process.facts);
        let duration_us = facts().map(|facts| facts.end_us).max().unwrap_or(0);
        let interval_us = SlotWidth::from_us(10_000).covering(duration_us, MOST_INTERVALS).us();
        let intervals = duration_us / interval_us;
        let doublings = (intervals / FEWEST_INTERVALS).max(1).ilog2() as usize;
        let mut plan = Self { interval_us, doublings, ..Self::default() };
        for count in 1..=intervals {
            let evenness = count.trailing_zeros() as usize;
            plan.times.insert(count * interval_us, if evenness < doublings { evenness } else { COARSEST });
        }

        let mut marks: Vec<_> = facts().flat_map(|facts| &facts.marks).collect();
        marks.sort_by_key(|mark| mark.time_us);
        for mark in marks {
            let rank = plan.marks.len() + 1;
            if rank <= MOST_MARKS && !plan.marks.contains_key(&mark.label) {
                let kept_until = COARSEST.min((MOST_MARKS / rank).ilog2() as usize);
                plan.marks.insert(mark.label.clone(), kept_until);
                plan.name_time(mark.time_us, kept_until);
            }
        }
        for moment in moments {
            if let Moment::Time(time_us) = moment {
                plan.name_time(*time_us, COARSEST);
            }
        }
        for heap in heaps {
            let Some((position, highest)) = highest_peak(&survey.processes, heap) else { continue };
            plan.peak_processes.insert(heap.clone(), position);
            plan.name_time(highest.time_us, COARSEST);
            for process in &survey.processes {
                let Some(peak) = process.heap(heap).map(|heap| heap.peak) else { continue };
                let cut = Cut { time_us: peak.time_us, peak: Some(heap.clone()), mark: None };
                plan.peaks.entry(process.facts.key).or_default().push((peak.birth, cut));
            }
        }
        plan.peaks.values_mut().for_each(|peaks| peaks.sort_by_key(|&(birth, _)| std::cmp::Reverse(birth)));
        plan
    }

    fn name_time(&mut self, time_us: u64, kept_until: Coarseness) {
        for times in [&mut self.times, &mut self.named_times] {
            let known = times.entry(time_us).or_default();
            *known = kept_until.max(*known);
        }
    }

    pub fn interval_us(&self, coarseness: Coarseness) -> u64 {
        self.interval_us << coarseness.min(self.doublings)
    }

    pub fn named_times(&self, coarseness: Coarseness) -> Vec<u64> {
        self.named_times.iter().filter(|&(_, &kept)| kept >= coarseness).map(|(&time_us, _)| time_us).collect()
    }
}

/// The number of the events between two cuts of a process. The first is 0, and each cut begins the next.
pub(crate) type Segment = u16;

#[derive(Clone)]
struct PlacedCut {
    cut: Cut,
    /// The latest allocation before it.
    birth: Birth,
    /// For each coarseness, the segment that its own has become a part of.
    joined: [Segment; COARSEST + 1],
}

/// Cuts one process's events as they come, at the very places at which `--since` and `--at` would.
#[derive(Clone)]
pub(crate) struct ProcessCuts {
    pub plan: Arc<CutPlan>,
    placed: Vec<PlacedCut>,
    peaks_ahead: Vec<(Birth, Cut)>,
    birth: Birth,
    time_us: u64,
}

impl ProcessCuts {
    pub fn new(plan: &Arc<CutPlan>, process: &ProcessFacts) -> Self {
        let peaks_ahead = plan.peaks.get(&process.key).cloned().unwrap_or_default();
        let mut cuts =
            Self { plan: plan.clone(), placed: Vec::new(), peaks_ahead, birth: 0, time_us: process.start_us };
        cuts.allocated(0);
        cuts
    }

    fn cut(&mut self, cut: Cut, kept_until: Coarseness) {
        let (before, own) = (self.placed.last().map(|last| last.joined).unwrap_or_default(), self.current() + 1);
        let joined = std::array::from_fn(|coarseness| if coarseness <= kept_until { own } else { before[coarseness] });
        self.placed.push(PlacedCut { cut, birth: self.birth, joined });
    }

    pub fn allocated(&mut self, birth: Birth) {
        self.birth = self.birth.max(birth);
        while let Some((_, cut)) = self.peaks_ahead.pop_if(|(peak, _)| *peak <= birth) {
            self.cut(cut, COARSEST);
        }
    }

    pub fn tick(&mut self, time_us: u64) {
        if time_us > self.time_us {
            let passed = self.plan.times.range(self.time_us + 1..=time_us).map(|(_, &kept)| kept).max();
            self.time_us = time_us;
            if let Some(kept_until) = passed {
                self.cut(Cut { time_us, ..Cut::default() }, kept_until);
            }
        }
    }

    pub fn mark(&mut self, label: &str, time_us: u64) {
        if let Some(&kept_until) = self.plan.marks.get(label)
            && self.placed.iter().all(|placed| placed.cut.mark.as_deref() != Some(label))
        {
            self.cut(Cut { time_us, mark: Some(label.to_owned()), peak: None }, kept_until);
        }
    }

    pub fn current(&self) -> Segment {
        self.placed.len() as Segment
    }

    /// The segment in which a block was allocated.
    pub fn segment_of(&self, birth: Birth) -> Segment {
        self.placed.partition_point(|placed| placed.birth < birth) as Segment
    }

    /// The first of the segments that this one is joined with.
    pub fn joined(&self, segment: Segment, coarseness: Coarseness) -> Segment {
        segment.checked_sub(1).map_or(0, |cut| self.placed[usize::from(cut)].joined[coarseness])
    }

    /// The cuts that are left at a coarseness, each with the segment that it begins.
    pub fn kept(&self, coarseness: Coarseness) -> Vec<(Segment, &Cut)> {
        let kept = (1..).zip(&self.placed).filter(|(segment, placed)| placed.joined[coarseness] == *segment);
        kept.map(|(segment, placed)| (segment, &placed.cut)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::{Mark, ProcessSummary};

    #[test]
    fn a_coarser_page_keeps_its_first_marks_and_every_time_that_it_names() {
        let marks = Vec::from_iter((0..600).map(|n| Mark { label: n.to_string(), time_us: 1500 * n + 7 }));
        let facts = ProcessFacts { end_us: 950_000, marks: marks.clone(), ..ProcessFacts::default() };
        let process = ProcessSummary { facts: facts.clone(), stacks: Arc::default(), heaps: Vec::new() };
        let survey = Snapshot { processes: vec![Arc::new(process)], ..Snapshot::default() };
        let plan = Arc::new(CutPlan::new(&survey, &[], [&Moment::Time(123_456), &Moment::End]));
        let mut cuts = ProcessCuts::new(&plan, &facts);
        for time_us in (0..=facts.end_us).step_by(500) {
            cuts.tick(time_us);
            if let Some(mark) = marks.iter().find(|mark| mark.time_us == time_us + 7) {
                cuts.mark(&mark.label, mark.time_us);
            }
        }

        for (coarseness, interval_ms, mark_count) in [(0, 10, 512), (1, 20, 256), (3, 80, 64), (COARSEST, 80, 16)] {
            let (marks, ticks): (Vec<_>, Vec<_>) =
                cuts.kept(coarseness).into_iter().partition(|it| it.1.mark.is_some());
            assert_eq!((plan.interval_us(coarseness), marks.len()), (interval_ms * 1000, mark_count));
            let grid = (0..=facts.end_us).step_by(interval_ms as usize * 1000).skip(1);
            let mut wanted =
                Vec::from_iter(grid.chain(plan.named_times(coarseness)).map(|us| us.next_multiple_of(500)));
            wanted.sort_unstable();
            wanted.dedup();
            assert!(wanted.contains(&123_500));
            assert_eq!(Vec::from_iter(ticks.iter().map(|it| it.1.time_us)), wanted);
            for (segment, _) in marks.into_iter().chain(ticks) {
                assert!(cuts.joined(segment - 1, coarseness) < segment);
            }
        }
    }
}
