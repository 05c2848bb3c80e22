//! Each part's share of a total's peak, without a copy of all the parts at every new peak.

/// One part of a total, which remembers its value at the total's latest peak.
///
/// The owner of the total counts its peaks, and passes that count as `peaks`. A part copies its value only on its first
/// change after a peak, so a new peak costs the same however many parts there are.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PeakTracked<T> {
    now: T,
    /// The value at the peak numbered `peaks_seen`.
    at_peak: T,
    peaks_seen: u64,
}

impl<T: Copy> PeakTracked<T> {
    /// A part that has changed since the peak numbered `peaks`.
    pub fn new(now: T, at_peak: T, peaks: u64) -> Self {
        Self { now, at_peak, peaks_seen: peaks }
    }

    pub fn now(&self) -> T {
        self.now
    }

    /// The value at the latest peak.
    pub fn at_peak(&self, peaks: u64) -> T {
        if self.peaks_seen == peaks { self.at_peak } else { self.now }
    }

    /// Gives the value to be changed. Call it before counting the peak that the change may make.
    #[inline]
    pub fn change(&mut self, peaks: u64) -> &mut T {
        if self.peaks_seen != peaks {
            self.at_peak = self.now;
            self.peaks_seen = peaks;
        }
        &mut self.now
    }
}
