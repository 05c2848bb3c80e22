//! The position of one process's replay, in time and in allocations.

use crate::folded;
use crate::model::ids::Birth;
use std::collections::VecDeque;
use track_format::event::ThreadId;

/// The ages at which the classes of lifetimes end. The last class has no end.
pub const AGES_US: [u64; 6] = [10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];

/// Where a process's replay stands.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    /// The latest allocation.
    pub birth: Birth,
    /// The time since the start of the run.
    pub time_us: u64,
    pub rss_bytes: u64,
    /// Whose event is being applied.
    pub thread: ThreadId,
    /// For each of [`AGES_US`], the latest allocation that is so old.
    pub aged: [Birth; AGES_US.len()],
}

/// Keeps [`Clock::aged`] up to date, from a few dozen readings of the clock for each age.
#[derive(Default)]
pub(crate) struct Ages {
    /// The time and the last birth of the intervals that are not yet so old.
    younger: [VecDeque<(u64, Birth)>; AGES_US.len()],
}

impl Ages {
    /// The interval that began at `began_us` ends at the clock's time.
    pub fn tick(&mut self, began_us: u64, clock: &mut Clock) {
        const PRECISION: u64 = 64;
        for ((younger, aged), age_us) in self.younger.iter_mut().zip(&mut clock.aged).zip(AGES_US) {
            match younger.back_mut() {
                Some((time_us, birth)) if began_us - *time_us < age_us / PRECISION => *birth = clock.birth,
                _ => younger.push_back((began_us, clock.birth)),
            }
            while let Some((_, birth)) = younger.pop_front_if(|(time_us, _)| clock.time_us - *time_us >= age_us) {
                *aged = birth;
            }
        }
    }
}

impl Ages {
    pub fn fold(&self, clock: &Clock) -> folded::Clock {
        let Clock { birth, time_us, rss_bytes, aged, .. } = *clock;
        let younger = (0..).zip(&self.younger).flat_map(|(class, intervals)| {
            intervals.iter().map(move |&(time_us, last_birth)| folded::Interval { class, time_us, last_birth })
        });
        folded::Clock { birth, time_us, rss_bytes, aged: aged.into(), younger: younger.collect() }
    }

    pub fn unfold(stored: &folded::Clock) -> Option<(Self, Clock)> {
        let folded::Clock { birth, time_us, rss_bytes, .. } = *stored;
        let (mut ages, aged) = (Self::default(), std::array::from_fn(|class| *stored.aged.get(class).unwrap_or(&0)));
        for interval in &stored.younger {
            let younger = ages.younger.get_mut(interval.class as usize).filter(|_| interval.time_us <= time_us)?;
            younger.push_back((interval.time_us, interval.last_birth));
        }
        // A block has 48 bits for its birth.
        (birth >> 47 == 0).then_some((ages, Clock { birth, time_us, rss_bytes, thread: 0, aged }))
    }
}
