//! Adds to a page's data what scans show.

use super::data::{FrameLimit, PageData};
use super::figures::FigureDescription;
use super::scans::ScanData;
use crate::analyses::timelines::Breakdown;
use crate::model::metrics::Metric;
use crate::profile::Findings;

impl PageData {
    /// Adds what the scans show. A page of a smaller `size` has shorter lists.
    pub(crate) fn with_scans(mut self, breakdown: &Breakdown, findings: &Findings, size: FrameLimit) -> Self {
        self.add_scan_columns(findings);
        self.scans = Some(ScanData::new(&breakdown.profile, findings, (FrameLimit::MAIN.0 / size.0.max(1)).max(1)));
        self
    }

    /// Why the page cannot tell what is lost or who holds the rest, if so.
    pub(crate) fn why_no_verdict(&self) -> Option<&str> {
        self.scans.as_ref()?.why_unknown.as_deref()
    }

    /// Adds the metrics of scans to the rows, so that every view of stacks has them.
    fn add_scan_columns(&mut self, findings: &Findings) {
        let is_known = |metric| findings.metrics.why_unknown(metric).is_none();
        let metrics = Metric::OF_POINTERS.into_iter().chain(Metric::OF_PAGES);
        let metrics = Vec::from_iter(metrics.filter(|&metric| metric.info().adds_up && is_known(metric)));
        let row_count = self.rows.figures.values().next().map_or(0, Vec::len);
        let mut columns = vec![vec![0_i64; row_count]; metrics.len()];
        for (&part, &row) in findings.details.rows.iter().zip(&self.part_rows).filter(|_| !metrics.is_empty()) {
            let values = findings.metrics.of(part);
            for (column, &metric) in columns.iter_mut().zip(&metrics) {
                column[row as usize] = column[row as usize].wrapping_add(values[metric]);
            }
        }
        self.figures.extend(metrics.iter().map(|metric| FigureDescription::new(metric.info())));
        self.rows.figures.extend(metrics.into_iter().map(Metric::name).zip(columns));

        let Some(found) = findings.reachability.as_ref().filter(|_| is_known(Metric::LostBytes)) else { return };
        let position = |metric: Metric| self.main.iter().position(|&name| name == metric.name());
        let [lost, reachable] = [Metric::LostBytes, Metric::ReachableBytes].map(Metric::name);
        match (position(Metric::LeakedBytes), position(Metric::LiveBytes)) {
            // At an exit the two add up to what was leaked.
            (Some(at), _) if found.scans.iter().all(|scan| scan.at_exit) => {
                self.main.splice(at..=at, [lost, reachable]);
            }
            (Some(at), _) | (_, Some(at)) => self.main.insert(at + 1, lost),
            (None, None) => {}
        }
    }
}
