//! A flame graph as one SVG file, as wide as its window. Its script adds zooming and searching.

use super::captions::{caveat, remarks};
use super::paths::FrameDetail;
use super::weighted::{PathVisit, WeightedStacks};
use crate::model::metrics::Metric;
use crate::profile::Report;
use crate::symbols::shorten;
use crate::views::escape::xml;
use crate::views::frame_tree::ROOT;
use std::io::{self, Write};

#[doc(hidden)]
pub use crate::aliases::flamegraph::*;

const ROW: usize = 18;
/// The least share of a frame that is drawn. The callers of narrower frames keep their weight.
const NARROWEST_SHARE: f64 = 0.0002;

const SCRIPT: &str = include_str!("../../../web/flamegraph/script.js");
const STYLE: &str = "
:root { background: #fff }
text { font: 12px system-ui, sans-serif; fill: #1b1b1b }
#heading { font-size: 16px; font-weight: 600 }
.warning { fill: #9a4d00 }
.frame, #search { cursor: pointer }
.frame rect { width: 100%; height: 17px; stroke: #fff; stroke-width: 0.5 }
.frame:hover rect { stroke: #000; stroke-width: 1 }
.caller { opacity: 0.5 }
.match rect { fill: #c9a0ff }
#search { fill: #0b57d0; text-anchor: end }
";

/// A warm colour that a function has wherever it appears.
fn colour(name: &str) -> String {
    let hash = crc32fast::hash(name.as_bytes());
    format!("hsl({},{}%,{}%)", 8 + hash % 42, 75 + (hash >> 8) % 20, 64 + (hash >> 16) % 12)
}

pub(crate) fn write_report(out: &mut dyn Write, report: &Report, metric: Metric) -> io::Result<()> {
    let weighted = WeightedStacks::of(report, metric, FrameDetail::Name, false);
    let whole = report.total_metrics()[metric];
    let share = |weight: i64| weight as f64 / whole.max(1) as f64;
    let visits: Vec<_> = weighted.walk().filter(|visit| share(visit.total) >= NARROWEST_SHARE).collect();
    let amount = |weight| metric.marked(weight, &report.errors).into_iter().next().unwrap_or_default();
    let remarks = remarks(report, &report.findings);
    let top = (remarks.len() + 3) * ROW;
    let height = top + (visits.iter().map(|visit| visit.depth).max().unwrap_or(0) + 2) * ROW;

    let caveat = caveat(report).map(|caveat| format!(" ({caveat})")).unwrap_or_default();
    let heading = format!("{metric}: {}{caveat}", metric.estimate(whole, &report.errors));
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">"#)?;
    writeln!(out, "<title>{heading}</title>\n<style>{STYLE}</style>")?;
    writeln!(out, r#"<text id="heading" x="1%" y="24">{heading}</text><text id="search" x="99%" y="24"/>"#)?;
    for (line, remark) in remarks.iter().enumerate() {
        let class = if remark.starts_with("warning") { "warning" } else { "remark" };
        writeln!(out, r#"<text class="{class}" x="1%" y="{}">{}</text>"#, 44 + line * ROW, xml(remark))?;
    }
    // The root is at the top, so that the file opens on it however deep the stacks are.
    writeln!(out, r#"<svg x="1%" y="{top}" width="98%">"#)?;
    for PathVisit { path, depth, total, start } in visits {
        let name = if path == ROOT { "all" } else { &weighted.tree.label(path).function };
        let x = 100.0 * share(start);
        let y = depth * ROW;
        let width = 100.0 * share(total);
        let short = shorten(name);
        // An inner svg element clips its own text.
        write!(out, r#"<svg class="frame" x="{x:.4}%" y="{y}" width="{width:.4}%" height="{ROW}" "#)?;
        write!(out, r#"data-start="{start}" data-weight="{total}">"#)?;
        write!(out, "<title>{}\n{}, {width:.2}%</title>", xml(name), amount(total))?;
        writeln!(
            out,
            r#"<rect width="100%" height="17" fill="{}"/><text x="4" y="13">{}</text></svg>"#,
            colour(&short),
            xml(&short)
        )?;
    }
    writeln!(out, "</svg>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}
