//! How much of a profile a report lists.

use super::{holders, overview};
use crate::model::metrics::Metric;
use crate::profile::{Profile, Report};

/// The order and the length of a report's lists. A field that is `None` is left to the format. A count of 0 means all.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Listing {
    pub sort: Option<Metric>,
    pub top: Option<usize>,
    pub stacks: Option<usize>,
}

impl Listing {
    /// The metric that a single list is ordered by.
    pub fn order(&self, profile: &Profile) -> Metric {
        self.sort.unwrap_or(overview::main_figures(profile)[0].metric())
    }

    /// Like [`Self::order`], of a report whose rows may be roots or types.
    pub(super) fn order_of(&self, report: &Report) -> Metric {
        if self.sort.is_none() && holders::grouping(report).is_some() {
            Metric::ReachableBytes
        } else {
            self.order(report)
        }
    }

    /// The count of rows in each list, or 0 for all. A list that stands alone is longer than the `usual` one.
    pub(super) fn rows(&self, usual: usize) -> usize {
        self.top.unwrap_or(if self.sort.is_some() { usual * 4 } else { usual })
    }
}
