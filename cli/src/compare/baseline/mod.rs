//! A summary as text. `docs/baselines.md` specifies the format.

mod read;
mod write;

pub use read::{is_baseline, parse};
pub use write::write;

use super::tolerance::Measure;
use crate::model::figures::Figure;

const SIGNATURE: &str = "tracker baseline";
const VERSION: u32 = 1;
/// Ends a path that stands for all that begin like it.
const CUT: &str = "...";

/// One figure of a measure: its value, low, high and error.
type Cell = [i64; 4];

fn cell(measure: &Measure, figure: Figure) -> Cell {
    [measure.value, measure.low, measure.high, measure.error].map(|figures| figures[figure])
}

/// What a figure is when it is not written. It depends only on figures before it. For a whole run, these leave out four.
fn implied(measure: &Measure, figure: Figure) -> Cell {
    let mut sum = Cell::default();
    for &part in figure.info().implied_by {
        for (total, value) in sum.iter_mut().zip(cell(measure, part)) {
            *total = total.wrapping_add(value);
        }
    }
    sum
}
