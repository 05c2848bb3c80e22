//! Writes a baseline.

use super::format::{CUT, SIGNATURE, VERSION, cell, implied};
use crate::comparison::summary::{SiteSummary, SpanSummary, Summary};
use crate::comparison::tolerance::Measurement;
use crate::model::metrics::Metric;
use crate::symbols::SiteRules;
use std::collections::BTreeSet;
use std::io::{self, Write};

pub fn write(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    writeln!(out, "{SIGNATURE} {VERSION}\nruns {}", summary.runs)?;
    if let Some(bytes) = summary.sample_bytes {
        writeln!(out, "sample_bytes {bytes}")?;
    }
    for option in &summary.options {
        writeln!(out, "option {}", word(option))?;
    }
    if let Some(fingerprint) = summary.suppressions {
        writeln!(out, "suppressions {fingerprint}")?;
    }
    for span in &summary.spans {
        write_span(out, span)?;
    }
    if summary.rules >= SiteRules::Second {
        writeln!(out, "\nrules {}", summary.rules.number())?;
    }
    writeln!(out, "\nend")
}

fn write_span(
    out: &mut dyn Write,
    SpanSummary { span, harness, flaws, peak_rss, heaps, .. }: &SpanSummary,
) -> io::Result<()> {
    let words = [span.window.since.to_string(), span.window.at.to_string()].into_iter().chain(span.process.clone());
    writeln!(out, "\nspan {}", words.map(|text| word(&text)).collect::<Vec<_>>().join(" "))?;
    if let Some(name) = harness {
        writeln!(out, "harness {}", word(name))?;
    }
    let kinds: BTreeSet<_> = flaws.iter().map(|flaw| flaw.kind).collect();
    for kind in kinds {
        writeln!(out, "flaw {}", kind.code())?;
    }
    for (name, heap) in heaps {
        writeln!(out, "\nheap {}{}", word(name), figures(&heap.totals))?;
        if !heap.found.is_empty() {
            writeln!(out, "knows {}", Vec::from_iter(heap.found.iter().map(|metric| metric.name())).join(" "))?;
        }
        for (label, bytes) in &heap.roots {
            writeln!(out, "root {} {bytes}", word(label))?;
        }
        for (key, site) in &heap.sites {
            writeln!(out, "site {} {}{}", word(&key.place), word(&key.function), figures(&site.measure))?;
            write_parts(out, site)?;
        }
    }
    if let Some(peak_rss) = peak_rss {
        writeln!(out, "\nresident{}", figures(peak_rss))?;
    }
    Ok(())
}

/// Writes a site's calls and paths. An only call, and the figures of an only path, are left out.
fn write_parts(out: &mut dyn Write, site: &SiteSummary) -> io::Result<()> {
    for call in site.calls.iter().filter(|_| site.calls.len() > 1) {
        writeln!(out, "  call{}", figures(&Measurement::exact(call.figures)))?;
    }
    for (path, flow) in &site.paths {
        let callers = path.callers.iter().map(|caller| word(caller)).chain(path.cut.then(|| CUT.to_owned()));
        let callers = callers.collect::<Vec<_>>().join(" < ");
        let figures = if site.paths.len() > 1 { figures(&Measurement::exact(flow.figures)) } else { String::new() };
        writeln!(out, "  from{}{callers}{figures}", if callers.is_empty() { "" } else { " " })?;
    }
    Ok(())
}

/// The figures that are not implied, each with a space before it.
fn figures(measure: &Measurement) -> String {
    let mut text = String::new();
    for &metric in Metric::ALL.iter().filter(|&&metric| cell(measure, metric) != implied(measure, metric)) {
        let [value, low, high, error] = cell(measure, metric);
        text += &format!(" {metric}={value}");
        if (low, high) != (value, value) {
            text += &format!("({low}..{high})");
        }
        if error != 0 {
            text += &format!("~{error}");
        }
    }
    text
}

/// A text as one word: bare if it can be, and otherwise a JSON string in ASCII, which no change of encoding can harm.
fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_graphic() && !matches!(c, '"' | '=' | '\\');
    if text.chars().all(is_plain) && !["", "<", CUT].contains(&text) && !text.starts_with('#') {
        return text.to_owned();
    }
    let spell = |unit: u16| match u8::try_from(unit).map(char::from) {
        Ok(c @ ('"' | '\\')) => format!("\\{c}"),
        Ok(c @ ' '..='~') => c.to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    format!("\"{}\"", text.encode_utf16().map(spell).collect::<String>())
}
