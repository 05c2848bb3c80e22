//! A verdict for a pull request or a job summary.

use super::{Page, changed, focus, most, only_renamed, wording};
use crate::compare::Verdict;
use crate::views::escape::markdown;
use crate::views::text::clipped;
use std::io::{self, Write};

/// GitHub refuses a comment of more than 65,536 characters.
const MOST_BYTES: usize = 60_000;
const LONGEST_TEXT: usize = 400;
const SITES: usize = 20;
const BREACHES_OF_A_RULE: usize = 5;

pub fn write(out: &mut dyn Write, verdict: &Verdict, page: &Page) -> io::Result<()> {
    let mut written = 0;
    for line in lines(verdict, page) {
        written += line.len() + 1;
        if written > MOST_BYTES {
            return writeln!(out, "\nThe rest is left out for its length; `--format json` has all of it.");
        }
        writeln!(out, "{line}")?;
    }
    Ok(())
}

fn text(words: &str) -> String {
    markdown(&clipped(words, LONGEST_TEXT))
}

fn row(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    cells.into_iter().map(|cell| format!("| {} ", text(cell.as_ref()))).collect::<String>() + "|"
}

fn lines(verdict: &Verdict, page: &Page) -> Vec<String> {
    let mut lines = vec![format!("## Memory: {}", wording::headline(verdict).to_lowercase())];
    lines.extend(verdict.gaps.iter().map(|gap| format!("- **Missing data:** {}", text(&gap.message))));
    for outcome in &verdict.outcomes {
        for breach in outcome.breaches.iter().take(BREACHES_OF_A_RULE) {
            lines.push(format!("- **Failed** {}", text(&wording::breach(outcome, breach))));
            lines.extend(wording::culprit(outcome, breach, page).map(|place| format!("  - See {}", text(&place))));
        }
        let rest = outcome.breaches.len().saturating_sub(BREACHES_OF_A_RULE);
        lines.extend((rest != 0).then(|| format!("- The same rule fails at {rest} more")));
    }
    lines.extend(verdict.warnings.iter().map(|warning| format!("\n> **Warning:** {}", text(&warning.message))));
    lines.extend(wording::scope(verdict).map(|scope| format!("\n{}", text(&scope))));

    let mut sites = changed(verdict, focus(verdict));
    sites.truncate(most(page.top, SITES));
    let columns = wording::columns(verdict, &sites);
    for heap in wording::heaps(verdict) {
        let (titles, rule) = match verdict.base {
            Some(_) => ("base | new | change | |", "---: | ---: | ---: | --- |"),
            None => ("total |", "---: |"),
        };
        lines.push(format!("\n| heap {} | {titles}\n| --- | {rule}", text(&heap.heap)));
        lines.extend(columns.iter().map(|&figure| row(wording::totals(verdict, heap, figure))));
    }

    let others = wording::others(verdict, &columns, &sites);
    if !(sites.is_empty() && others.is_empty()) {
        let titles = columns.iter().map(|&figure| figure.info().label).chain(["site", "where", "called from"]);
        lines.push(format!("\n{}\n{}| --- | --- | --- |", row(titles), "| ---: ".repeat(columns.len())));
    }
    let site_row = |delta, words: [String; 3]| row(wording::cells(verdict, &columns, &delta).into_iter().chain(words));
    for (heap, site) in &sites {
        let remarks = wording::remarks(verdict, heap, site).join("; ");
        let name = if remarks.is_empty() {
            site.key.function.to_string()
        } else {
            format!("{} ({remarks})", site.key.function)
        };
        let paths = site.changed_paths(focus(verdict)).into_iter().take(most(page.stacks, 1));
        let paths = paths.filter_map(wording::callers).collect::<Vec<_>>().join("; ");
        lines.push(site_row(site.delta(), [name, wording::place(site, focus(verdict), page), paths]));
    }
    lines.extend(others.into_iter().map(|(name, delta)| site_row(delta, [name, String::new(), String::new()])));

    let renamed = only_renamed(verdict);
    lines.extend((!renamed.is_empty()).then(|| format!("\nOtherwise unchanged ({}):\n", renamed.len())));
    for (heap, site) in renamed.into_iter().take(most(page.top, SITES)) {
        let remarks = wording::remarks(verdict, heap, site).join("; ");
        lines.push(format!("- Now {}", text(&format!("{} in {}, {remarks}", site.key.function, site.key.place))));
    }
    lines
}
