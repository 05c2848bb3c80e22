//! When a reading is worth its cost.

use crate::output::pace::Pace;
use track_format::event::Tick;

/// Below this RSS there is too little to explain.
const LEAST_RSS_KIB: u64 = 6 << 10;
/// A reading holds up the program's `mmap` calls while the kernel walks a mapping, which here would take too long.
const MOST_RSS_KIB: u64 = 8 << 20;
const LEAST_CHANGE_KIB: u64 = 512;
/// Each microsecond of readings is earned by so many of the program's work.
const EARNED_IN_US: u64 = 400;
/// The most that can be saved up, and what a process starts with.
const MOST_CREDIT_US: u64 = 8000;
/// The least that a reading is charged, and the charge for each byte, so that cheap ones do not fill the trace.
const LEAST_COST_US: u64 = 1000;
const US_PER_BYTE: u64 = 2;
/// The growth that earns each microsecond of a reading beyond that credit. Touching it takes the program far longer.
const GROWTH_KIB_PER_US: u64 = 12;
/// How long a level RSS must last. On a busy machine a program may not run at all for a tick.
const LEAST_REST_US: u64 = 28_000;
const LEVEL_FOR_READINGS: u64 = 50;
/// A look at the kernel's peak costs more than a tick, so only one in so many has it, unless they are this far apart.
const TICKS_PER_PEAK: u64 = 10;
const MOST_PEAK_US: u64 = 100_000;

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
    pace: Pace,
    /// The tick since which the RSS has been level.
    level: (Tick, Pace),
    /// The tick of the latest reading, and the highest RSS of any.
    read: Tick,
    highest_read_kib: u64,
    /// Whether the RSS was changing at the latest reading, which may so have met a call that was not yet recorded.
    was_moving: bool,
    /// The processor time of the latest reading, which grows with the number of mappings as well as with the RSS.
    last_cost_us: u64,
    /// The work by which the readings so far are paid for.
    paid_at_us: u64,
    /// The highest RSS that the trace knows of, or that is older than the trace.
    known_peak_kib: u64,
    last_look_us: u64,
    peak_interval_us: u64,
    /// Whether the program has done anything since the last look at the peak.
    has_stirred: bool,
}

/// How far the program's own memory has moved between two ticks.
fn distance_kib(one: Tick, other: Tick) -> u64 {
    let anonymous = |tick: Tick| tick.rss_kib.saturating_sub(tick.file_kib + tick.recorder_kib);
    anonymous(one).abs_diff(anonymous(other)) + one.file_kib.abs_diff(other.file_kib)
}

impl Schedule {
    /// Tells whether this tick gets a reading. The processor time is read only if that depends on it.
    pub fn is_due(&mut self, tick: Tick, occasion: Occasion, read_pace: impl FnOnce() -> Pace) -> bool {
        let previous = std::mem::replace(&mut self.previous, tick);
        self.has_stirred |= previous.rss_kib != tick.rss_kib;
        self.peak_interval_us = (tick.time_us.saturating_sub(previous.time_us) * TICKS_PER_PEAK).min(MOST_PEAK_US);
        let change = distance_kib(tick, self.read);
        if tick.rss_kib > MOST_RSS_KIB
            || tick.rss_kib.max(self.highest_read_kib) < LEAST_RSS_KIB
            || !self.was_moving && change < LEAST_CHANGE_KIB.max(tick.rss_kib / 64)
        {
            return false;
        }
        self.pace = read_pace();
        let is_steady = self.is_steady(tick) || occasion != Occasion::Interval;
        // These need no credit: there are few of them, and the fewer the more they cost.
        let is_new_high = tick.rss_kib >= self.highest_read_kib + self.growth_step_kib(is_steady);
        let is_last_change = occasion == Occasion::End && change >= tick.rss_kib / 32;
        // A reading in passing says less, so it leaves the savings alone.
        let credit_us = if is_steady { MOST_CREDIT_US } else { 0 };
        let has_credit = self.paid_at_us < self.pace.work_us() + credit_us * EARNED_IN_US;
        let is_affordable = has_credit && change >= tick.rss_kib / if is_steady { 64 } else { 4 };
        let has_settled = self.was_moving && is_steady && (has_credit || tick.rss_kib > self.highest_read_kib);
        let is_due = has_settled || change >= LEAST_CHANGE_KIB && (is_new_high || is_last_change || is_affordable);
        if is_due {
            self.was_moving = !is_steady;
        }
        is_due
    }

    /// Tells whether the RSS has stayed level while the program rested, or while it did far more work than a reading.
    fn is_steady(&mut self, tick: Tick) -> bool {
        if distance_kib(tick, self.level.0) > tick.rss_kib / 256 {
            self.level = (tick, self.pace);
        }
        let level_for = self.pace.since(self.level.1);
        level_for.wall_us >= LEAST_REST_US && level_for.is_idle()
            || level_for.processor_us >= LEAST_REST_US.max(self.last_cost_us * LEVEL_FOR_READINGS)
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
        self.paid_at_us = self.paid_at_us.max(self.pace.work_us()) + cost_us * EARNED_IN_US;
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
        let is_time = tick.time_us >= self.last_look_us + self.peak_interval_us;
        if occasion == Occasion::Interval && !(self.has_stirred && is_time) {
            return None;
        }
        self.has_stirred = false;
        self.last_look_us = tick.time_us;
        let peak_kib = Some(read_peak()).filter(|&kib| kib > self.known_peak_kib + LEAST_CHANGE_KIB)?;
        self.known_peak_kib = peak_kib;
        Some(peak_kib)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers of readings and of looks at the peak, in so many ticks of 10 ms. The program runs for `busy_us` of each.
    fn counts(ticks: u64, busy_us: u64, cost_us: u64, rss_mib: impl Fn(u64) -> u64) -> (u64, u64) {
        let mut schedule = Schedule::default();
        let (mut readings, mut looks) = (0, 0);
        for number in 0..ticks {
            let tick = Tick { time_us: number * 10_000, rss_kib: rss_mib(number) << 10, ..Tick::default() };
            let pace = Pace { wall_us: tick.time_us, processor_us: number * busy_us };
            if schedule.is_due(tick, Occasion::Interval, || pace) {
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
        assert_eq!(counts(100_000, 0, 500, |_| 100), (2, 1));
        assert_eq!([3, 20_000].map(|mib| counts(1000, 0, 500, |_| mib).0), [0, 0]);
    }

    #[test]
    fn readings_back_off_with_their_cost() {
        let swinging = |number: u64| 100 + 100 * (number / 2 % 2);
        assert!((200..=290).contains(&counts(10_000, 10_000, 100, swinging).0));
        assert!((4..=8).contains(&counts(10_000, 10_000, 50_000, swinging).0));
    }

    #[test]
    fn a_program_that_waits_for_a_core_is_hardly_read_more_often() {
        let readings = |slowed: u64| counts(400 * slowed, 10_000 / slowed, 4000, |number| 8 + number / slowed / 2).0;
        assert!(readings(10) <= readings(1) + 2 && readings(1) < 10, "{} and {}", readings(1), readings(10));
    }

    #[test]
    fn a_busy_programs_plateau_is_read() {
        assert_eq!(counts(300, 10_000, 50_000, |number| if number < 5 { 2000 } else { 3000 }).0, 2);
    }

    #[test]
    fn slow_growth_is_read_less_often_where_many_mappings_make_readings_dear() {
        let from_512_mib_to_4_gib = |number: u64| 512 + number / 2;
        assert!(counts(7200, 0, 8000, from_512_mib_to_4_gib).0 >= 18);
        assert!((4..=6).contains(&counts(7200, 0, 300_000, from_512_mib_to_4_gib).0));
    }

    #[test]
    fn growth_is_read_as_it_doubles_when_no_credit_is_left() {
        let (readings, looks) = counts(100, 10_000, 1_000_000, |number| 8 + 10 * number);
        assert_eq!((readings, looks), (7, 10));
    }
}
