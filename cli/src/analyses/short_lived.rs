//! Puts the replay's counts of short-lived blocks down to the profile's sites and stacks.

use crate::model::metrics::Metric;
use crate::profile::{Analysis, PlacedRow, Report, Site, StackCounts};
use crate::replay::{HeapSummary, ProcessFacts};

#[derive(Default)]
pub(super) struct ShortLived(StackCounts);

impl Analysis for ShortLived {
    fn add_process(&mut self, _: &ProcessFacts, heap: &HeapSummary, rows: &[PlacedRow], _: &mut [Site]) {
        for placed in rows {
            self.0.add(placed.site, placed.stack, heap.shapes.short_lived(placed.row.account));
        }
    }

    fn finish(&mut self, report: &mut Report) {
        let (metric, metrics) = (Metric::ShortLivedAllocations, &mut report.findings.metrics);
        if report.profile.sample_bytes.is_some() {
            metrics.set_unknown(metric, "a sample cannot tell it; record without --sample".to_owned());
        } else {
            metrics.set_counts(metric, std::mem::take(&mut self.0));
        }
    }
}
