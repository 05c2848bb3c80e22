use super::{CUT, SIGNATURE, VERSION, cell, implied};
use crate::compare::summary::{Site, SpanSummary, Summary};
use crate::compare::tolerance::Measure;
use crate::model::figures::Figure;
use std::collections::BTreeSet;
use std::io::{self, Write};

pub fn write(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    writeln!(out, "{SIGNATURE} {VERSION}\nruns {}", summary.runs)?;
    summary.sample_bytes.iter().try_for_each(|bytes| writeln!(out, "sample_bytes {bytes}"))?;
    summary.options.iter().try_for_each(|option| writeln!(out, "option {}", word(option)))?;
    summary.suppressions.iter().try_for_each(|fingerprint| writeln!(out, "suppressions {fingerprint}"))?;
    summary.spans.iter().try_for_each(|span| write_span(out, span))?;
    writeln!(out, "\nend")
}

fn write_span(out: &mut dyn Write, SpanSummary { span, flaws, heaps, .. }: &SpanSummary) -> io::Result<()> {
    let words = [span.window.since.to_string(), span.window.at.to_string()].into_iter().chain(span.process.clone());
    writeln!(out, "\nspan {}", words.map(|text| word(&text)).collect::<Vec<_>>().join(" "))?;
    let kinds: BTreeSet<_> = flaws.iter().map(|flaw| flaw.kind).collect();
    kinds.iter().try_for_each(|kind| writeln!(out, "flaw {}", kind.code()))?;
    for (name, heap) in heaps {
        writeln!(out, "\nheap {}{}", word(name), figures(&heap.totals))?;
        for (key, site) in &heap.sites {
            writeln!(out, "site {} {}{}", word(&key.place), word(&key.function), figures(&site.measure))?;
            write_parts(out, site)?;
        }
    }
    Ok(())
}

/// A site's only call, and the figures of its only path, go without saying.
fn write_parts(out: &mut dyn Write, site: &Site) -> io::Result<()> {
    for call in site.calls.iter().filter(|_| site.calls.len() > 1) {
        writeln!(out, "  call{}", figures(&Measure::exact(call.figures)))?;
    }
    for (path, flow) in &site.paths {
        let callers = path.callers.iter().map(|caller| word(caller)).chain(path.cut.then(|| CUT.to_owned()));
        let callers = callers.collect::<Vec<_>>().join(" < ");
        let figures = if site.paths.len() > 1 { figures(&Measure::exact(flow.figures)) } else { String::new() };
        writeln!(out, "  from{}{callers}{figures}", if callers.is_empty() { "" } else { " " })?;
    }
    Ok(())
}

/// Each with a space before it.
fn figures(measure: &Measure) -> String {
    let mut text = String::new();
    for &figure in Figure::ALL.iter().filter(|&&figure| cell(measure, figure) != implied(measure, figure)) {
        let [value, low, high, error] = cell(measure, figure);
        text += &format!(" {figure}={value}");
        if (low, high) != (value, value) {
            text += &format!("({low}..{high})");
        }
        if error != 0 {
            text += &format!("~{error}");
        }
    }
    text
}

/// Bare if it can be, and otherwise a JSON string in ASCII, which no change of encoding can harm.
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
