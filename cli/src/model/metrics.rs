//! Every metric, whether the replay counts it or an analysis finds it, and a value for each.

use super::figures::{Figure, FigureUnit, Figures, Variances};
pub(crate) use super::table::Metric;
use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, Index, IndexMut, Sub};

impl Metric {
    /// The metrics that the replay counts, each of which is a [`Figure`].
    pub const COUNTED: &[Self] = Self::ALL.split_at(Figure::ALL.len()).0;
    /// The metrics that analyses find.
    pub const FOUND: &[Self] = Self::ALL.split_at(Figure::ALL.len()).1;
    /// The metrics that a scan's pointers give.
    pub const OF_POINTERS: [Self; 7] = [
        Self::LostBytes,
        Self::LostAllocations,
        Self::IndirectBytes,
        Self::ReachableBytes,
        Self::ReachableAllocations,
        Self::RetainedBytes,
        Self::OwnedBytes,
    ];
    /// The metrics that a scan's resident pages give.
    pub const OF_PAGES: [Self; 3] = [Self::ResidentBytes, Self::OverheadBytes, Self::PinnedBytes];

    /// The name in JSON, in rules, in baselines and on the command line.
    pub const fn name(self) -> &'static str {
        self.info().name
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|metric| metric.name() == name)
    }

    /// The field of [`Figures`] that has the metric, if the replay counts it.
    pub fn figure(self) -> Option<Figure> {
        Figure::ALL.get(self as usize).copied()
    }

    pub fn is_bytes(self) -> bool {
        self.info().unit == FigureUnit::Bytes
    }

    /// The standard error of a value with these variances, or `None` if it is exact.
    pub fn standard_error(self, errors: &Variances) -> Option<i64> {
        errors.of(self.figure()?)
    }

    /// Why a trace lacks the metric if no analysis has given a reason, and what to do about it.
    pub fn why_missing(self) -> &'static str {
        if self.info().needs_scan {
            "there is no scan; record with `tracker run --scan`, or scan a running program with `tracker ctl PID scan`"
        } else {
            "it was not recorded; record again with this release"
        }
    }
}

impl From<Figure> for Metric {
    fn from(figure: Figure) -> Self {
        figure.metric()
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A value for each metric. That of a metric which is not known is 0. Sums wrap, since a trace may claim any size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Metrics([i64; Metric::ALL.len()]);

impl Metrics {
    pub fn from_fn(value: impl Fn(Metric) -> i64) -> Self {
        Self(std::array::from_fn(|position| value(Metric::ALL[position])))
    }

    /// The values with 0 for the metrics that are not wanted.
    pub fn only(self, is_wanted: impl Fn(Metric) -> bool) -> Self {
        Self::from_fn(|metric| if is_wanted(metric) { self[metric] } else { 0 })
    }

    /// The values with 0 for the metrics that do not add up.
    pub fn additive(self) -> Self {
        self.only(|metric| metric.info().adds_up)
    }

    /// The values that the replay counts.
    pub fn counted(self) -> Figures {
        let mut figures = Figures::default();
        for &figure in Figure::ALL {
            figures[figure] = self[figure.metric()];
        }
        figures
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self([0; _])
    }
}

impl From<Figures> for Metrics {
    fn from(figures: Figures) -> Self {
        Self::from_fn(|metric| metric.figure().map_or(0, |figure| figures[figure]))
    }
}

impl Index<Metric> for Metrics {
    type Output = i64;

    fn index(&self, metric: Metric) -> &i64 {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for Metrics {
    fn index_mut(&mut self, metric: Metric) -> &mut i64 {
        &mut self.0[metric as usize]
    }
}

impl AddAssign for Metrics {
    fn add_assign(&mut self, other: Self) {
        for (sum, more) in self.0.iter_mut().zip(other.0) {
            *sum = sum.wrapping_add(more);
        }
    }
}

impl Sub for Metrics {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::from_fn(|metric| self[metric].wrapping_sub(other[metric]))
    }
}

impl Sum for Metrics {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        for part in parts {
            total += part;
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_filled_in_and_fits_its_columns() {
        for (position, figure) in Metric::ALL.iter().enumerate() {
            let info = figure.info();
            assert!(info.title != info.name && info.heading != info.name && !info.meaning.is_empty(), "{figure}");
            assert!(info.label.len() <= 13 && info.top_title.len() <= 11, "{figure}");
            assert!(info.implied_by.iter().all(|&part| (part as usize) < position), "{figure}");
            for earlier in Metric::ALL[..position].iter().map(|earlier| earlier.info()) {
                assert!(earlier.label != info.label && earlier.pprof_type != info.pprof_type, "{figure}");
            }
        }
    }

    #[test]
    fn a_heading_takes_the_labels_of_marks_as_text() {
        let heading = Metric::GrowthBytes.info().heading_for("mark:{at}", "mark:{since}");
        assert_eq!(heading, "Growth from mark:{at} to mark:{since}");
    }
}
