//! speedscope's own format, with one sampled profile in which a stack's weight is its figure.

use super::captions::title;
use super::json_list::write_json_list;
use super::paths::{FrameDetail, FrameLabel};
use super::weighted::WeightedStacks;
use crate::model::metrics::Metric;
use crate::profile::Report;
use crate::views::overview;
use serde_json::json;
use std::io::{self, Write};

#[doc(hidden)]
pub use crate::aliases::speedscope::*;

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

pub(crate) fn write_report(out: &mut dyn Write, report: &Report, metric: Metric) -> io::Result<()> {
    let weighted = WeightedStacks::of(report, metric, FrameDetail::File, false);
    let name = json!(format!("{metric} of {}", title(report, &overview::command(report))));
    let exporter = concat!("tracker@", env!("CARGO_PKG_VERSION"));
    write!(out, r#"{{"$schema":"{SCHEMA}","exporter":"{exporter}","name":{name},"shared":{{"frames":"#)?;
    let frame =
        |FrameLabel { function, file, module, .. }: &FrameLabel| match if file.is_empty() { module } else { file } {
            place if place.is_empty() => json!({ "name": function }),
            place => json!({ "name": function, "file": place }),
        };
    write_json_list(out, weighted.tree.labels().iter().map(frame))?;

    let unit = if metric.is_bytes() { "bytes" } else { "none" };
    let total = report.total_metrics()[metric];
    write!(out, r#"}},"profiles":[{{"type":"sampled","name":{name},"unit":"{unit}","#)?;
    write!(out, r#""startValue":0,"endValue":{total},"samples":"#)?;
    let mut weights = Vec::new();
    let samples = weighted.stacks().map(|(labels, weight)| {
        weights.push(weight);
        labels
    });
    write_json_list(out, samples)?;
    write!(out, r#","weights":"#)?;
    write_json_list(out, weights.iter())?;
    writeln!(out, "}}]}}")
}
