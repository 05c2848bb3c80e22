//! A verdict for a terminal or a job's log. What failed comes first.

use super::{Page, changed, focus, most, only_renamed, wording};
use crate::compare::{Notice, Verdict};
use crate::model::units;
use crate::views::escape::printable;
use crate::views::text::{FAINT, HEADING, PLACE, STRONG, WARNING};
use anstyle::{AnsiColor, Style};
use std::io::{self, Write};

const BAD: Style = AnsiColor::Red.on_default().bold();
const SITES: usize = 10;
const PATHS: usize = 2;
const BREACHES_OF_A_RULE: usize = 5;

pub fn write(out: &mut dyn Write, verdict: &Verdict, page: &Page) -> io::Result<()> {
    let style = if verdict.passed() { STRONG } else { BAD };
    writeln!(out, "{style}{}{style:#}", wording::headline(verdict))?;
    verdict.gaps.iter().try_for_each(|gap| writeln!(out, "{BAD}error:{BAD:#} {}", printable(&gap.message)))?;
    write_breaches(out, verdict, page)?;
    wording::scope(verdict).iter().try_for_each(|scope| writeln!(out, "{}", printable(scope)))?;

    let mut sites = changed(verdict, focus(verdict));
    sites.truncate(most(page.top, SITES));
    let columns = wording::columns(verdict, &sites);
    let name_width = columns.iter().map(|figure| figure.name().len()).max().unwrap_or(0);
    for heap in wording::heaps(verdict) {
        let titles = if verdict.base.is_some() { aligned(["base", "new", "change"]) } else { String::new() };
        let name = format!("Heap {}", printable(&heap.heap));
        let gap = if titles.is_empty() { 0 } else { (name_width + 2).saturating_sub(name.chars().count()) };
        writeln!(out, "\n{HEADING}{name}{HEADING:#}{:gap$}{FAINT}{titles}{FAINT:#}", "")?;
        for row in columns.iter().map(|&figure| wording::totals(verdict, heap, figure)) {
            let (numbers, remark) = row[1..].split_at(row[1..].len().min(3));
            writeln!(
                out,
                "{}",
                format!("  {:name_width$}{}  {}", row[0], aligned(numbers), remark.concat()).trim_end()
            )?;
        }
    }

    let others = wording::others(verdict, &columns, &sites);
    let cells = |delta| aligned(wording::cells(verdict, &columns, &delta));
    if !(sites.is_empty() && others.is_empty()) {
        writeln!(out, "\n{FAINT}{}  site{FAINT:#}", aligned(columns.iter().map(|&figure| figure.info().label)))?;
    }
    for (heap, site) in &sites {
        let (function, place) = (printable(&site.key.function), wording::place(site, focus(verdict), page));
        let remarks = wording::remarks(verdict, heap, site).join("; ");
        let remarks = if remarks.is_empty() { remarks } else { format!("  ({})", printable(&remarks)) };
        writeln!(
            out,
            "{}  {STRONG}{function}{STRONG:#}  {PLACE}{}{PLACE:#}{remarks}",
            cells(site.delta()),
            printable(&place)
        )?;
        for path in site.changed_paths(focus(verdict)).into_iter().take(most(page.stacks, PATHS)) {
            let Some(callers) = wording::callers(path) else { continue };
            let (numbers, whole) = (cells(path.delta()), path.delta() == site.delta());
            let numbers = if whole { " ".repeat(numbers.len()) } else { numbers };
            writeln!(out, "{FAINT}{numbers}    < {}{FAINT:#}", printable(&callers))?;
        }
    }
    others
        .iter()
        .try_for_each(|(name, delta)| writeln!(out, "{FAINT}{}  {}{FAINT:#}", cells(*delta), printable(name)))?;

    let renamed = only_renamed(verdict);
    if !renamed.is_empty() {
        writeln!(out, "\n{HEADING}Otherwise unchanged{HEADING:#}")?;
    }
    for (heap, site) in renamed.iter().take(most(page.top, SITES)) {
        let (place, remarks) = (wording::place(site, None, page), wording::remarks(verdict, heap, site).join("; "));
        writeln!(out, "  {}", printable(&format!("{}  {place}  ({remarks})", site.key.function)))?;
    }
    write_rest(out, renamed.len(), most(page.top, SITES))?;
    if !verdict.warnings.is_empty() {
        writeln!(out)?;
    }
    write_warnings(out, &verdict.warnings)
}

fn aligned(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    cells.into_iter().map(|cell| format!(" {:>13}", cell.as_ref())).collect()
}

fn write_rest(out: &mut dyn Write, count: usize, shown: usize) -> io::Result<()> {
    match count.saturating_sub(shown) {
        0 => Ok(()),
        rest => writeln!(out, "  {FAINT}and {}{FAINT:#}", units::counted(rest as i64, "more site")),
    }
}

pub fn write_breaches(out: &mut dyn Write, verdict: &Verdict, page: &Page) -> io::Result<()> {
    let shown = most(page.top, BREACHES_OF_A_RULE);
    for outcome in &verdict.outcomes {
        for breach in outcome.breaches.iter().take(shown) {
            writeln!(out, "{BAD}FAIL{BAD:#} {}", printable(&wording::breach(outcome, breach)))?;
            wording::culprit(outcome, breach, page)
                .iter()
                .try_for_each(|line| writeln!(out, "     {}", printable(line)))?;
        }
        write_rest(out, outcome.breaches.len(), shown)?;
    }
    Ok(())
}

pub fn write_warnings(out: &mut dyn Write, warnings: &[Notice]) -> io::Result<()> {
    warnings
        .iter()
        .try_for_each(|warning| writeln!(out, "{WARNING}warning:{WARNING:#} {}", printable(&warning.message)))
}
