//! Reads a baseline.

use super::format::{CUT, FigureCell, SIGNATURE, VERSION, implied};
use crate::comparison::names::SiteKey;
use crate::comparison::paths::{CallerPath, PathFigures};
use crate::comparison::summary::{Flaw, FlawKind, HeapSites, LineFigures, RunSpan, SiteSummary, SpanSummary, Summary};
use crate::comparison::tolerance::Measurement;
use crate::model::metrics::{Metric, Metrics};
use crate::profile::Window;
use crate::symbols::SiteRules;
use crate::user_text::{self, LineError, quoted};
use std::collections::HashMap;
use std::str::FromStr;

const KEYWORDS: [&str; 16] = [
    "runs",
    "rules",
    "sample_bytes",
    "option",
    "suppressions",
    "span",
    "harness",
    "flaw",
    "resident",
    "heap",
    "knows",
    "root",
    "site",
    "call",
    "from",
    "end",
];
const AGAIN: &str = "write the baseline again with `tracker baseline`";

/// Whether a file that starts with `head` is a baseline.
pub fn is_baseline(head: &[u8]) -> bool {
    user_text::decode(head).lines().any(|line| version(line).is_some())
}

fn version(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    SIGNATURE.split(' ').all(|word| words.next() == Some(word)).then(|| words.next().unwrap_or_default())
}

pub fn parse(bytes: &[u8]) -> Result<Summary, LineError> {
    let text = user_text::decode(bytes);
    let lines = text.lines().map(str::trim).zip(1..);
    let mut reader = BaselineReader::default();
    for (text, line) in lines.filter(|(text, _)| !text.is_empty() && !text.starts_with('#')) {
        reader.line = line;
        reader.take(text)?;
    }
    if !reader.ended {
        return Err(reader.fault(format!("the baseline is cut short here; {AGAIN}")));
    }
    Ok(reader.summary)
}

/// A site or a heap that is still being read, and the line that began it.
struct Unfinished<Name, T> {
    name: Name,
    value: T,
    line: usize,
}

#[derive(Default)]
struct BaselineReader {
    summary: Summary,
    heap: Option<Unfinished<String, HeapSites>>,
    site: Option<Unfinished<SiteKey, SiteSummary>>,
    line: usize,
    begun: bool,
    ended: bool,
}

impl BaselineReader {
    fn fault(&self, message: String) -> LineError {
        LineError { line: self.line, message }
    }

    fn take(&mut self, text: &str) -> Result<(), LineError> {
        if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| text.starts_with(marker)) {
            return Err(self.fault(format!("the baseline has a merge conflict; {AGAIN}")));
        }
        if !std::mem::replace(&mut self.begun, true) {
            return match version(text).map(str::parse::<u32>) {
                Some(Ok(1..=VERSION)) => Ok(()),
                Some(Ok(newer @ 1..)) => Err(self.fault(format!(
                    "this is a version {newer} baseline, and this release reads up to version {VERSION}; update tracker"
                ))),
                _ => Err(self.fault(format!("a baseline begins with `{SIGNATURE} {VERSION}`, not {}", quoted(text)))),
            };
        }
        if self.ended {
            return Err(self.fault(format!("there is more after `end`; {AGAIN}")));
        }
        let (keyword, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        if ["site", "heap", "span", "end"].contains(&keyword) {
            self.close_site()?;
        }
        if ["heap", "span", "end"].contains(&keyword) {
            self.close_heap()?;
        }
        LineFields::parse(rest).and_then(|fields| self.add(keyword, fields)).map_err(|message| self.fault(message))
    }

    fn add(&mut self, keyword: &str, LineFields { words, cut, measure }: LineFields) -> Result<(), String> {
        let misplaced = || format!("this `{keyword}` line is out of place or has the wrong fields; {AGAIN}");
        let summary = &mut self.summary;
        match (keyword, &words[..]) {
            ("runs", [count]) => summary.runs = number(count)?,
            ("rules", [edition]) => summary.rules = rules_numbered(number(edition)?)?,
            ("sample_bytes", [bytes]) => summary.sample_bytes = Some(number(bytes)?),
            ("option", [option]) => summary.options.push(option.clone()),
            ("suppressions", [fingerprint]) => summary.suppressions = Some(number(fingerprint)?),
            ("span", [since, at, process @ ..]) if process.len() < 2 => {
                let window = Window { since: since.parse()?, at: at.parse()? };
                let span = RunSpan { process: process.first().cloned(), window };
                summary.spans.push(SpanSummary { span, ..SpanSummary::default() });
            }
            ("harness", [name]) => summary.spans.last_mut().ok_or_else(misplaced)?.harness = Some(name.clone()),
            ("flaw", [code]) => {
                let known = FlawKind::ALL.iter().find(|known| known.1 == code);
                let kind = known.ok_or_else(|| user_text::unknown("flaw", code, FlawKind::ALL.map(|known| known.1)))?.0;
                summary.spans.last_mut().ok_or_else(misplaced)?.flaws.push(Flaw { kind, detail: None });
            }
            ("resident", []) => {
                let measure = measure.ok_or_else(misplaced)?.only(|metric| metric.info().is_of_process);
                summary.spans.last_mut().ok_or_else(misplaced)?.peak_rss = Some(measure);
            }
            ("heap", [name]) if summary.spans.last().is_some_and(|span| !span.heaps.contains_key(name)) => {
                let heap = HeapSites { totals: measure.unwrap_or_default(), ..HeapSites::default() };
                self.heap = Some(Unfinished { name: name.clone(), value: heap, line: self.line });
            }
            ("knows", names) => {
                summary.rules = summary.rules.max(SiteRules::FirstWithScans);
                let heap = &mut self.heap.as_mut().ok_or_else(misplaced)?.value;
                for name in names {
                    heap.found.extend(Some(metric_named(name)?).filter(|metric| Metric::FOUND.contains(metric)));
                }
            }
            ("root", [label, bytes]) => {
                self.heap.as_mut().ok_or_else(misplaced)?.value.roots.insert(label.clone(), number(bytes)?);
            }
            ("site", [place, function]) => {
                let key = SiteKey { place: place.as_str().into(), function: function.as_str().into() };
                self.heap.as_ref().filter(|heap| !heap.value.sites.contains_key(&key)).ok_or_else(misplaced)?;
                self.site = Some(Unfinished {
                    name: key,
                    value: SiteSummary { measure: measure.unwrap_or_default(), ..SiteSummary::default() },
                    line: self.line,
                });
            }
            ("call", []) => {
                let call = LineFigures { figures: measure.unwrap_or_default().value, spot: None };
                self.site.as_mut().ok_or_else(misplaced)?.value.calls.push(call);
            }
            ("from", callers) => {
                let site = &mut self.site.as_mut().ok_or_else(misplaced)?.value;
                let figures = measure.map_or(
                    if site.paths.is_empty() { site.measure.value.additive() } else { Metrics::default() },
                    |own| own.value,
                );
                let path = CallerPath { callers: callers.iter().map(|caller| caller.as_str().into()).collect(), cut };
                path.add_to(&mut site.paths, PathFigures { figures, ..PathFigures::default() });
            }
            ("end", []) => self.ended = true,
            _ if KEYWORDS.contains(&keyword) => return Err(misplaced()),
            _ => return Err(user_text::unknown("key", keyword, KEYWORDS)),
        }
        Ok(())
    }

    fn close_site(&mut self) -> Result<(), LineError> {
        let (Some(Unfinished { name: key, value: mut site, line }), Some(heap)) = (self.site.take(), &mut self.heap)
        else {
            return Ok(());
        };
        if site.calls.is_empty() && !site.paths.is_empty() {
            site.calls.push(LineFigures { figures: site.measure.value.additive(), spot: None });
        }
        check_sum(site.paths.values().map(|flow| flow.figures).sum(), &site.measure, "paths", line)?;
        heap.value.sites.insert(key, site);
        Ok(())
    }

    fn close_heap(&mut self) -> Result<(), LineError> {
        if let (Some(Unfinished { name, value: mut heap, line }), Some(span)) =
            (self.heap.take(), self.summary.spans.last_mut())
        {
            check_sum(heap.sites.values().map(|site| site.measure.value).sum(), &heap.totals, "sites", line)?;
            heap.keep_only(&heap.found.clone());
            span.heaps.insert(name, heap);
        }
        Ok(())
    }
}

/// Checks that parts add up. Two branches that each wrote the baseline can merge cleanly, and be wrong together.
fn check_sum(sum: Metrics, whole: &Measurement, parts: &str, line: usize) -> Result<(), LineError> {
    let is_wrong = |metric: Metric| metric.info().adds_up && sum[metric] != whole.value[metric];
    let Some(&metric) = Metric::ALL.iter().find(|&&metric| is_wrong(metric)) else { return Ok(()) };
    let whole = whole.value[metric];
    let sum = sum[metric];
    Err(LineError { line, message: format!("{metric} is {whole}, but the {parts} below add up to {sum}; {AGAIN}") })
}

fn rules_numbered(edition: u32) -> Result<SiteRules, String> {
    let latest = SiteRules::LATEST.number();
    SiteRules::numbered(edition).ok_or_else(|| {
        format!("its sites were chosen by rules {edition}, and this release has rules 1 to {latest}; update tracker")
    })
}

fn metric_named(name: &str) -> Result<Metric, String> {
    Metric::from_name(name).ok_or_else(|| user_text::unknown("figure", name, Metric::ALL.iter().map(|it| it.name())))
}

fn number<T: FromStr>(text: &str) -> Result<T, String> {
    text.replace('_', "").parse().map_err(|_| format!("{} is not a whole number", quoted(text)))
}

/// The words and the figures that follow a line's keyword.
#[derive(Default)]
struct LineFields {
    words: Vec<String>,
    cut: bool,
    measure: Option<Measurement>,
}

impl LineFields {
    fn parse(mut rest: &str) -> Result<Self, String> {
        let mut fields = Self::default();
        let mut cells = HashMap::new();
        loop {
            rest = rest.trim_start();
            if rest.starts_with('"') {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let word = strings.next().and_then(Result::ok);
                fields.words.push(word.ok_or_else(|| format!("{} is not a whole string", quoted(rest)))?);
                rest = &rest[strings.byte_offset()..];
                continue;
            }
            let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            rest = after;
            match (word, word.split_once('=')) {
                _ if word.is_empty() || word.starts_with('#') => break,
                ("<", _) => {}
                (CUT, _) => fields.cut = true,
                (_, None) => fields.words.push(word.to_owned()),
                (_, Some((name, text))) => {
                    cells.insert(metric_named(name)?, parse_cell(text)?);
                }
            }
        }
        if !cells.is_empty() {
            let measure = fields.measure.insert(Measurement::default());
            for &metric in Metric::ALL {
                let [value, low, high, error] = cells.get(&metric).copied().unwrap_or_else(|| implied(measure, metric));
                measure.value[metric] = value;
                measure.low[metric] = low;
                measure.high[metric] = high;
                measure.error[metric] = error;
            }
        }
        Ok(fields)
    }
}

/// Parses `VALUE`, then perhaps `(LOW..HIGH)`, then perhaps `~ERROR`.
fn parse_cell(text: &str) -> Result<FigureCell, String> {
    let (rest, error) = text.split_once('~').unwrap_or((text, "0"));
    let spread = rest.strip_suffix(')').and_then(|rest| rest.split_once('('));
    let (value, (low, high)) =
        spread.and_then(|(value, ends)| Some((value, ends.split_once("..")?))).unwrap_or((rest, (rest, rest)));
    let [value, low, high, error] = [number(value)?, number(low)?, number(high)?, number(error)?];
    let is_sound = (low..=high).contains(&value) && error >= 0;
    is_sound.then_some([value, low, high, error]).ok_or_else(|| format!("{} lies outside its own spread", quoted(text)))
}
