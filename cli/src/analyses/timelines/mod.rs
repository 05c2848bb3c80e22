//! Each stack's bytes over time, for the web page. An observer collects them, so a report pays nothing for them.

mod breakdown;
mod grid;
mod interval_matrix;
mod merged_series;
mod observer;
mod peak_series;

pub use breakdown::Breakdown;
pub use grid::Step;
pub use interval_matrix::{IntervalFigures, IntervalMatrix};
pub use observer::StackTimelines;
pub use peak_series::PeakSeries;
