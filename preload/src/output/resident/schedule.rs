//! When a reading is worth its cost.

use track_format::event::Tick;

/// Below this RSS there is too little to explain.
const LEAST_RSS_KIB: u64 = 6 << 10;
/// A reading holds up the program's `mmap` calls while the kernel walks a mapping, which here would take too long.
const MOST_RSS_KIB: u64 = 8 << 20;
const LEAST_CHANGE_KIB: u64 = 512;
/// Each microsecond of readings is earned by so many of the run.
const EARNED_IN_US: u64 = 200;
/// The most that can be saved up, and what a process starts with.
const MOST_CREDIT_US: u64 = 8000;
/// The least that a reading is charged, and the charge for each byte, so that cheap ones do not fill the trace.
const LEAST_COST_US: u64 = 1000;
const US_PER_BYTE: u64 = 2;
/// The growth that earns each microsecond of a reading beyond that credit. Touching it takes the program far longer.
const GROWTH_KIB_PER_US: u64 = 12;
/// The least time between two looks at the kernel's peak.
const PEAK_INTERVAL_US: u64 = 5000;

/// The reason for a tick.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Interval,
    /// A moment that users can name, such as a mark.
    Moment,
    End,
}

#[derive(Default)]
pub struct Schedule {
    previous: Tick,
    /// The tick of the latest reading, and the highest RSS of any.
    read: Tick,
    highest_read_kib: u64,
    /// Whether the RSS was changing at the latest reading, which may so have met a call that was not yet recorded.
    was_moving: bool,
    /// The processor time of the latest reading, which grows with the number of mappings as well as with the RSS.
    last_cost_us: u64,
    /// The time at which the readings so far are paid for.
    paid_at_us: u64,
    /// The highest RSS that the trace knows of, or that is older than the trace.
    known_peak_kib: u64,
    next_peak_us: u64,
    /// Whether the program has done anything since the last look at the peak.
    has_stirred: bool,
}

/// How far the program's own memory has moved between two ticks.
fn distance_kib(one: Tick, other: Tick) -> u64 {
    let anonymous = |tick: Tick| tick.rss_kib.saturating_sub(tick.file_kib + tick.recorder_kib);
    anonymous(one).abs_diff(anonymous(other)) + one.file_kib.abs_diff(other.file_kib)
}

impl Schedule {
    /// Tells whether this tick gets a reading.
    pub fn is_due(&mut self, tick: Tick, occasion: Occasion) -> bool {
        let previous = std::mem::replace(&mut self.previous, tick);
        self.has_stirred |= previous.rss_kib != tick.rss_kib;
        let change = distance_kib(tick, self.read);
        if tick.rss_kib > MOST_RSS_KIB || tick.rss_kib.max(self.highest_read_kib) < LEAST_RSS_KIB {
            return false;
        }
        let is_steady = occasion != Occasion::Interval || distance_kib(tick, previous) <= tick.rss_kib / 256;
        // These need no credit: there are few of them, and the fewer the more they cost.
        let is_new_high = tick.rss_kib >= self.highest_read_kib + self.growth_step_kib(is_steady);
        let is_last_change = occasion == Occasion::End && change >= tick.rss_kib / 32;
        let has_credit = self.paid_at_us < tick.time_us + MOST_CREDIT_US * EARNED_IN_US;
        let is_affordable = has_credit && change >= tick.rss_kib / if is_steady { 64 } else { 4 };
        let has_settled = self.was_moving && is_steady && (has_credit || tick.rss_kib > self.highest_read_kib);
        let is_due = has_settled || change >= LEAST_CHANGE_KIB && (is_new_high || is_last_change || is_affordable);
        if is_due {
            self.was_moving = !is_steady;
        }
        is_due
    }

    /// The growth beyond the highest reading that earns another.
    fn growth_step_kib(&self, is_steady: bool) -> u64 {
        let least = self.highest_read_kib / if is_steady { 8 } else { 1 };
        (self.last_cost_us.saturating_sub(MOST_CREDIT_US) * GROWTH_KIB_PER_US).clamp(least, self.highest_read_kib)
    }

    /// Charges a reading, or a failed attempt at one.
    pub fn charge(&mut self, tick: Tick, cost_us: u64, bytes: usize) {
        self.last_cost_us = cost_us;
        let cost_us = (cost_us + bytes as u64 * US_PER_BYTE).max(LEAST_COST_US);
        self.paid_at_us = self.paid_at_us.max(tick.time_us) + cost_us * EARNED_IN_US;
        self.read = tick;
        self.highest_read_kib = self.highest_read_kib.max(tick.rss_kib);
    }

    pub fn note_events(&mut self) {
        self.has_stirred = true;
    }

    pub fn ignore_peaks_up_to(&mut self, kib: u64) {
        self.known_peak_kib = self.known_peak_kib.max(kib);
    }

    /// Gives the kernel's peak, if it has risen between ticks to where none of them saw it.
    pub fn unseen_peak(&mut self, tick: Tick, occasion: Occasion, read_peak: impl FnOnce() -> u64) -> Option<u64> {
        self.ignore_peaks_up_to(tick.rss_kib);
        if occasion == Occasion::Interval && !(self.has_stirred && tick.time_us >= self.next_peak_us) {
            return None;
        }
        self.has_stirred = false;
        self.next_peak_us = tick.time_us + PEAK_INTERVAL_US;
        let peak_kib = Some(read_peak()).filter(|&kib| kib > self.known_peak_kib + LEAST_CHANGE_KIB)?;
        self.known_peak_kib = peak_kib;
        Some(peak_kib)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers of readings and of looks at the peak, in so many ticks of 10 ms.
    fn counts(ticks: u64, cost_us: u64, rss_mib: impl Fn(u64) -> u64) -> (u64, u64) {
        let mut schedule = Schedule::default();
        let (mut readings, mut looks) = (0, 0);
        for number in 0..ticks {
            let tick = Tick { time_us: number * 10_000, rss_kib: rss_mib(number) << 10, ..Tick::default() };
            if schedule.is_due(tick, Occasion::Interval) {
                schedule.charge(tick, cost_us, 100);
                readings += 1;
            }
            schedule.unseen_peak(tick, Occasion::Interval, || {
                looks += 1;
                0
            });
        }
        (readings, looks)
    }

    #[test]
    fn an_idle_process_is_read_until_it_has_settled_and_a_small_or_a_huge_one_never() {
        assert_eq!(counts(100_000, 500, |_| 100), (2, 1));
        assert_eq!([3, 20_000].map(|mib| counts(1000, 500, |_| mib).0), [0, 0]);
    }

    #[test]
    fn readings_back_off_with_their_cost() {
        let swinging = |number: u64| 100 + 100 * (number / 2 % 2);
        assert!((400..=520).contains(&counts(10_000, 100, swinging).0));
        assert!((8..=15).contains(&counts(10_000, 50_000, swinging).0));
    }

    #[test]
    fn slow_growth_is_read_less_often_where_many_mappings_make_readings_dear() {
        let from_512_mib_to_4_gib = |number: u64| 512 + number;
        assert!(counts(3600, 8000, from_512_mib_to_4_gib).0 >= 18);
        assert_eq!(counts(3600, 300_000, from_512_mib_to_4_gib).0, 5);
    }

    #[test]
    fn growth_is_read_as_it_doubles_when_no_credit_is_left() {
        assert_eq!(counts(100, 1_000_000, |number| 8 + 10 * number).0, 7);
    }
}
