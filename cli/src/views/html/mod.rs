//! The web page: one file with the script of `cli/web` and the data. `cli/web/src/data.ts` describes the data.

mod figures;
mod pruning;
mod rows;
mod run;
mod sheet;
mod stacks;
mod verdict;

pub use sheet::{Sheet, Size};
pub use verdict::write as write_verdict;

use crate::excerpts::Excerpt;
use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

/// Built by `npm run build` in `cli/web`.
const TEMPLATE: &str = include_str!("../../../web/dist/page.html");

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Page {
    /// It asks its server for the data.
    Served,
    Saved {
        sheets: Vec<Sheet>,
        excerpts: Option<BTreeMap<String, Excerpt>>,
        /// The view to show if the URL names none, as the URL would have it.
        opening: String,
    },
    Verdict {
        sheets: Vec<Sheet>,
        verdict: verdict::Entry,
    },
}

/// The data goes in as base64, so nothing from a trace is ever parsed as markup.
pub fn write(out: &mut dyn Write, page: &Page) -> io::Result<()> {
    let (head, tail) =
        TEMPLATE.split_once("{{data}}").ok_or_else(|| io::Error::other("the page has no place for data"))?;
    let connect = if matches!(page, Page::Served) { "'self'" } else { "'none'" };
    out.write_all(head.replacen("{{connect}}", connect, 1).as_bytes())?;
    compress(EncoderWriter::new(&mut *out, &STANDARD), page, Compression::new(6))?.finish()?;
    out.write_all(tail.as_bytes())
}

/// Writes gzipped JSON.
pub fn compress<W: Write>(out: W, data: &impl Serialize, level: Compression) -> io::Result<W> {
    let mut gzip = BufWriter::with_capacity(64 << 10, GzEncoder::new(out, level));
    serde_json::to_writer(&mut gzip, data)?;
    gzip.into_inner()?.finish()
}
