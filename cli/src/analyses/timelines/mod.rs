//! Each stack's bytes over time, for the web page. An observer collects them, so a report pays nothing for them.

mod breakdown;
mod cuts;
mod grid;
mod interval_matrix;
mod merged_series;
mod observer;
mod peak_series;
mod segment_flows;

pub use breakdown::Breakdown;
pub(crate) use cuts::{Cut, CutPlan, Segment};
pub use grid::Step;
pub use interval_matrix::{IntervalFigures, IntervalMatrix};
pub use observer::StackTimelines;
pub use peak_series::PeakSeries;
pub(crate) use segment_flows::RunFlows;
