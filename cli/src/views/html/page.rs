//! Puts the data into the page.

use super::data::PageData;
use crate::symbols::excerpts::Excerpt;
use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

/// The page without its data, as `npm run build` in `cli/web` makes it.
const TEMPLATE: &str = include_str!("../../../web/dist/page.html");

/// What a page shows. Each of its `sheets` is the data of one heap.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum PageContent {
    /// The page asks its server for the data.
    Served,
    Saved {
        sheets: Vec<PageData>,
        excerpts: Option<BTreeMap<String, Excerpt>>,
        /// The view to show if the URL names none, as the URL would have it.
        opening: String,
    },
    Verdict {
        sheets: Vec<PageData>,
        verdict: VerdictData,
    },
}

/// The result and the rules of a comparison or a check.
#[derive(Serialize)]
pub struct VerdictData {
    pub(super) title: String,
    pub(super) headline: String,
    pub(super) outcome: &'static str,
    pub(super) scope: Option<String>,
    pub(super) gaps: Vec<String>,
    pub(super) rules: Vec<RuleData>,
    pub(super) cut_paths: bool,
}

#[derive(Serialize)]
pub(super) struct RuleData {
    pub(super) rule: String,
    pub(super) breaches: Vec<String>,
    pub(super) matches_nothing: bool,
}

/// Writes the page. The data goes in as base64, so nothing from a trace is ever parsed as markup.
pub fn write(out: &mut dyn Write, page: &PageContent) -> io::Result<()> {
    let (head, tail) =
        TEMPLATE.split_once("{{data}}").ok_or_else(|| io::Error::other("the page has no place for data"))?;
    let connect = if matches!(page, PageContent::Served) { "'self'" } else { "'none'" };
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
