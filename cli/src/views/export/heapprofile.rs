//! V8's sampling heap profile, for Chrome's developer tools: a nested tree of callees, and a sample for each stack.

use super::json_list::write_json_list;
use super::paths::{FrameDetail, FrameLabel};
use super::weighted::{PathVisit, WeightedStacks};
use crate::model::metrics::Metric;
use crate::profile::Report;
use crate::views::frame_tree::ROOT;
use serde_json::json;
use std::io::{self, Write};

#[doc(hidden)]
pub use crate::aliases::heapprofile::*;

/// A frame as V8's JSON, in which positions count from 0, and -1 is none.
fn call_frame(FrameLabel { function, file, line, module }: &FrameLabel) -> String {
    let url = if file.is_empty() { module } else { file };
    let line = i64::from(*line) - 1;
    json!({ "functionName": function, "scriptId": "0", "url": url, "lineNumber": line, "columnNumber": line.min(0) })
        .to_string()
}

pub(crate) fn write_report(out: &mut dyn Write, report: &Report, metric: Metric) -> io::Result<()> {
    let weighted = WeightedStacks::of(report, metric, FrameDetail::Line, true);
    let root = call_frame(&FrameLabel { function: "(root)".to_owned(), ..FrameLabel::default() });
    let frames: Vec<_> = weighted.tree.labels().iter().map(call_frame).collect();
    write!(out, r#"{{"head":"#)?;
    let mut open = 0;
    for PathVisit { path, depth, .. } in weighted.walk() {
        if depth < open {
            write!(out, "{},", "]}".repeat(open - depth))?;
        }
        open = depth + 1;
        let frame = if path == ROOT { &root } else { &frames[weighted.tree.label_id(path) as usize] };
        let size = weighted.own[path as usize];
        let id = path + 1;
        write!(out, r#"{{"callFrame":{frame},"selfSize":{size},"id":{id},"children":["#)?;
    }
    write!(out, r#"{},"samples":"#, "]}".repeat(open))?;
    let sizes = weighted.own.iter().zip(1..).filter(|&(&size, _)| size != 0);
    let sample = |((size, id), ordinal): ((&i64, u32), u32)| json!({ "size": size, "nodeId": id, "ordinal": ordinal });
    write_json_list(out, sizes.zip(1..).map(sample))?;
    writeln!(out, "}}")
}
