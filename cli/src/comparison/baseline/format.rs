//! The parts of the format that reading and writing share.

use crate::comparison::tolerance::Measurement;
use crate::model::metrics::Metric;

pub const SIGNATURE: &str = "tracker baseline";
pub const VERSION: u32 = 1;
/// The word that ends a path which stands for all that begin like it.
pub const CUT: &str = "...";

/// One figure of a measure: its value, low, high and error.
pub type FigureCell = [i64; 4];

pub fn cell(measure: &Measurement, metric: Metric) -> FigureCell {
    [measure.value, measure.low, measure.high, measure.error].map(|figures| figures[metric])
}

/// The value of a figure that is not written. It depends only on the figures before it.
pub fn implied(measure: &Measurement, metric: Metric) -> FigureCell {
    let mut sum = FigureCell::default();
    for &part in metric.info().implied_by {
        for (total, value) in sum.iter_mut().zip(cell(measure, part)) {
            *total = total.wrapping_add(value);
        }
    }
    sum
}
