//! Follows one process's resident memory: its peak in the window, and its parts over time.

mod folding;

use super::division::{BLOCK_OVERHEAD, Circumstances, Divider, Division, Knowledge, Levels, bytes};
use super::estimate::estimate;
use super::sample::Sample;
use crate::model::ids::Birth;
use crate::model::rss_parts::{RssPart, RssShares};
use crate::replay::boundary::Boundary;
use crate::replay::clock::Clock;
use crate::replay::heaps::{BuiltInUsage, Heaps};
use crate::replay::series::{MAX_POINTS, PeakRss, RssBasis, RssHistory, SlotWidth};
use std::sync::Arc;
use track_format::event::Tick;
use track_format::resident::Reading;

/// Which ticks count towards the peak.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Counting {
    NotYet,
    Yes,
    /// The window has closed between two ticks, at a moment that only the next can show.
    NextTick,
    NoMore,
}

pub(crate) struct RssTracker {
    counting: Counting,
    divider: Divider,
    /// The division and the unseen peak that wait for their tick.
    pending: Option<Division>,
    pending_peak_bytes: u64,
    latest_division: Option<Arc<Division>>,
    latest: Option<Sample>,
    ticked_after: Birth,
    /// What the first tick shows to be older than the recording.
    inherited_bytes: Option<u64>,
    /// The highest sample in the window, and the highest less the recorder's share.
    highest: Option<Sample>,
    highest_own: Option<Sample>,
    /// What the heaps held in the interval after the highest sample, whose calls it may already reflect.
    held_after_highest: Option<BuiltInUsage>,
    /// The most that they held over the latest ticks, if those did not read the RSS.
    held_unread: Option<BuiltInUsage>,
    /// The program's own resident memory when it last rose by more than a twentieth.
    plateau_bytes: u64,
    /// The highest sample of the whole run, and the kernel's peak if that counts.
    highest_ever_bytes: u64,
    kernel_peak_bytes: u64,
    high_water: BuiltInUsage,
    /// The highest sample in each slot of time.
    timeline: Vec<Sample>,
    width: SlotWidth,
}

impl Default for RssTracker {
    fn default() -> Self {
        Self {
            counting: Counting::NotYet,
            divider: Divider::default(),
            pending: None,
            pending_peak_bytes: 0,
            latest_division: None,
            latest: None,
            ticked_after: 0,
            inherited_bytes: None,
            highest: None,
            highest_own: None,
            held_after_highest: None,
            held_unread: None,
            plateau_bytes: 0,
            highest_ever_bytes: 0,
            kernel_peak_bytes: 0,
            high_water: BuiltInUsage::default(),
            timeline: Vec::new(),
            width: SlotWidth::from_us(1000),
        }
    }
}

/// What the heaps may have held when so many more bytes were resident, given the most that they ever held.
fn raised(usage: BuiltInUsage, bytes: u64, most: BuiltInUsage) -> BuiltInUsage {
    BuiltInUsage {
        malloc_bytes: usage.malloc_bytes.saturating_add(bytes).min(most.malloc_bytes),
        malloc_blocks: usage.malloc_blocks.saturating_add(bytes / BLOCK_OVERHEAD).min(most.malloc_blocks),
        mmap_bytes: usage.mmap_bytes.saturating_add(bytes).min(most.mmap_bytes),
    }
}

impl RssTracker {
    /// Takes a reading, which belongs to the next tick.
    pub fn read(&mut self, reading: &Reading, heaps: &Heaps, knowledge: Knowledge) {
        let now = Circumstances {
            heaps,
            knowledge,
            ticked_after: self.ticked_after,
            most_blocks: self.high_water.malloc_blocks,
            inherited_bytes: self.inherited_bytes,
        };
        self.pending = Some(self.divider.divide(reading, &now));
    }

    /// Takes a peak that came before the next tick.
    pub fn note_unseen_peak(&mut self, kib: u64) {
        self.pending_peak_bytes = bytes(kib);
    }

    /// Takes the kernel's peak of the whole run. It is put down to the window only if the highest sample lies there.
    pub fn note_final_peak(&mut self, kib: u64) {
        let highest_bytes = self.highest.as_ref().map_or(0, |highest| highest.levels.rss_bytes);
        if self.counting == Counting::Yes && highest_bytes >= self.highest_ever_bytes {
            self.kernel_peak_bytes = self.kernel_peak_bytes.max(bytes(kib));
        }
    }

    /// Takes a tick, before the heaps end their interval. The clock has its time.
    pub fn tick(&mut self, tick: Tick, clock: &Clock, heaps: &Heaps) {
        let (levels, most) = (Levels::from(tick), heaps.usage());
        self.high_water = self.high_water.max(most);
        self.held_after_highest.get_or_insert(most);
        let most = self.held_unread.take().map_or(most, |earlier| earlier.max(most));
        if levels.rss_bytes == 0 {
            self.held_unread = Some(most);
            return;
        }
        self.ticked_after = clock.birth;
        self.inherited_bytes.get_or_insert(levels.anonymous_bytes().saturating_sub(most.malloc_bytes));
        let sample = |rss_bytes, held, tracker: &Self| Sample {
            time_us: clock.time_us,
            levels: Levels { rss_bytes, ..levels },
            held,
            high_water: tracker.high_water,
            before: tracker.latest_division.clone(),
            after: None,
        };
        let unseen_bytes = std::mem::take(&mut self.pending_peak_bytes);
        // The recorder may notice such a peak some ticks late, when the blocks that made it are gone.
        let lacking_bytes = unseen_bytes.saturating_sub(levels.rss_bytes);
        let shown_bytes = most.malloc_bytes.saturating_sub(heaps.live_usage().malloc_bytes);
        self.count(sample(
            unseen_bytes,
            raised(most, lacking_bytes.saturating_sub(shown_bytes), self.high_water),
            self,
        ));
        if let Some(division) = self.pending.take() {
            self.add_division(Arc::new(Division { levels, ..division }));
        }
        self.count(sample(levels.rss_bytes, most, self));
        if self.counting == Counting::NextTick {
            self.counting = Counting::NoMore;
        }
        let latest = sample(levels.rss_bytes, heaps.live_usage(), self);
        self.add_point(latest.clone());
        self.latest = Some(latest);
    }

    pub fn open_window(&mut self) {
        self.counting = Counting::Yes;
        if let Some(latest) = self.latest.clone() {
            self.count(latest);
        }
    }

    pub fn close_window(&mut self, at: &Boundary) {
        let is_seen = match at {
            Boundary::Birth(birth) => *birth == 0,
            // The recorder puts a tick before a mark, but did not always.
            Boundary::Mark(_) => self.latest.is_some(),
            Boundary::Time(_) | Boundary::End => true,
        };
        self.counting = if is_seen { Counting::NoMore } else { Counting::NextTick };
    }

    fn add_division(&mut self, division: Arc<Division>) {
        let waiting = self.timeline.iter_mut().rev().take_while(|sample| sample.after.is_none());
        for sample in waiting.chain(&mut self.highest).chain(&mut self.highest_own) {
            sample.after.get_or_insert_with(|| Arc::clone(&division));
        }
        self.latest_division = Some(division);
    }

    fn count(&mut self, mut sample: Sample) {
        let levels = sample.levels;
        self.highest_ever_bytes = self.highest_ever_bytes.max(levels.rss_bytes);
        if !matches!(self.counting, Counting::Yes | Counting::NextTick) {
            return;
        }
        if levels.own_bytes() > self.highest_own.as_ref().map_or(0, |highest| highest.levels.own_bytes()) {
            self.highest_own = Some(sample.clone());
        }
        if levels.rss_bytes > self.highest.as_ref().map_or(0, |highest| highest.levels.rss_bytes) {
            // RSS may creep on while the heap is torn down. What raised it to this level explains it better.
            let anonymous_bytes = levels.anonymous_bytes();
            match self.highest.as_ref().filter(|_| anonymous_bytes - anonymous_bytes / 20 <= self.plateau_bytes) {
                Some(earlier) if earlier.held.malloc_bytes > sample.held.malloc_bytes => sample.held = earlier.held,
                Some(_) => {}
                None => self.plateau_bytes = anonymous_bytes,
            }
            self.highest = Some(sample);
            self.held_after_highest = None;
        }
    }

    fn add_point(&mut self, sample: Sample) {
        match self.timeline.last_mut() {
            Some(last) if self.width.is_same_slot(last.time_us, sample.time_us) => {
                if sample.levels.rss_bytes >= last.levels.rss_bytes {
                    *last = sample;
                }
            }
            _ => self.timeline.push(sample),
        }
        if self.timeline.len() > MAX_POINTS {
            self.width = self.width.doubled();
            for sample in std::mem::take(&mut self.timeline) {
                self.add_point(sample);
            }
        }
    }

    /// The most that the heaps have held.
    pub fn high_water(&self, heaps: &Heaps) -> BuiltInUsage {
        self.high_water.max(heaps.usage())
    }

    /// The highest RSS in the window, or 0 if none is known.
    pub fn peak_bytes(&self) -> u64 {
        self.highest.as_ref().map_or(0, |highest| highest.levels.rss_bytes).max(self.kernel_peak_bytes)
    }

    pub fn history(&self, heaps: &Heaps, knowledge: Knowledge) -> RssHistory {
        let point = |sample: &Sample| (sample.time_us, self.shares(sample, knowledge));
        RssHistory { peak: self.peak(heaps, knowledge), points: self.timeline.iter().map(point).collect() }
    }

    fn shares(&self, sample: &Sample, knowledge: Knowledge) -> RssShares {
        let inherited_bytes = self.inherited_bytes.filter(|_| knowledge.inherits).unwrap_or(0);
        let estimated = || estimate(sample.levels, sample.held, sample.high_water, inherited_bytes);
        sample.explain().map_or_else(estimated, |explained| explained.shares)
    }

    fn peak(&self, heaps: &Heaps, knowledge: Knowledge) -> Option<PeakRss> {
        let mut peak = self.highest.clone()?;
        if self.latest_division.is_none() {
            let held_after = self.held_after_highest.unwrap_or_else(|| heaps.usage());
            peak.held = peak.held.max(held_after);
            peak.high_water = peak.high_water.max(held_after);
        }
        // The kernel's peak may have come between two ticks, when the heaps held that much more.
        let unseen_bytes = self.peak_bytes() - peak.levels.rss_bytes;
        let most = self.high_water(heaps);
        peak.levels.rss_bytes += unseen_bytes;
        peak.held = raised(peak.held, unseen_bytes, most);
        peak.high_water = raised(peak.high_water, unseen_bytes, most);

        let shares = self.shares(&peak, knowledge);
        let explained = peak.explain();
        let basis = explained.as_ref().map_or(RssBasis::Estimate, |explained| explained.basis);
        let headers = peak.held.malloc_blocks.saturating_mul(BLOCK_OVERHEAD);
        let knows_free = basis == RssBasis::Readings && knowledge.uses_glibc && !knowledge.has_gaps;
        let own_bytes = |shares: RssShares| shares.total() - shares[RssPart::Recorder];
        let other_own = self.highest_own.as_ref().map_or(0, |sample| own_bytes(self.shares(sample, knowledge)));
        Some(PeakRss {
            shares,
            basis,
            free_bytes: knows_free.then(|| shares[RssPart::MallocOverhead].saturating_sub(headers)),
            stray_bytes: explained.map(|explained| explained.stray_bytes.min(shares[RssPart::Unexplained])),
            own_bytes: own_bytes(shares).max(other_own),
        })
    }
}
