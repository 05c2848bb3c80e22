//! A line for each stack, as flame graph tools read it: `main;parse;grow 4096`.

use super::paths::FrameDetail;
use super::weighted::WeightedStacks;
use crate::model::metrics::Metric;
use crate::profile::Report;
use std::io::{self, Write};

#[doc(hidden)]
pub use crate::aliases::folded::*;

pub(crate) fn write_report(out: &mut dyn Write, report: &Report, metric: Metric) -> io::Result<()> {
    let weighted = WeightedStacks::of(report, metric, FrameDetail::Name, true);
    // Rust's array types have the separator in them.
    let names: Vec<_> = weighted.tree.labels().iter().map(|label| label.function.replace(';', ",")).collect();
    for (labels, weight) in weighted.stacks() {
        let frames: Vec<_> = labels.into_iter().map(|label| names[label as usize].as_str()).collect();
        writeln!(out, "{} {weight}", frames.join(";"))?;
    }
    Ok(())
}
