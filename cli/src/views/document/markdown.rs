//! Renders a document as Markdown for a pull request or a job summary.

use super::model::{
    AmountText, ChainRow, ChangeTable, ChangedSite, Document, DocumentHeader, Headline, HeapTotals, Quantity,
    RunHeader, Section, SiteDetails, SiteList, StackRow, SummaryTable, TrafficList, VerdictHeader,
};
use crate::views::escape::{self, clipped};
use crate::views::folded_stack::{self, StackLine};
use crate::views::names;
use std::io::{self, Write};

/// How much Markdown may be written.
#[derive(Clone, Copy)]
pub struct LengthLimits {
    /// The most bytes in all.
    pub document: usize,
    /// The most characters of one name or message.
    pub text: usize,
}

impl LengthLimits {
    pub const NONE: Self = Self { document: usize::MAX, text: usize::MAX };
    /// The limits of a comment on GitHub, which refuses more than 65,536 characters.
    pub const COMMENT: Self = Self { document: 60_000, text: 400 };
}

pub fn write(out: &mut dyn Write, document: &Document, limits: LengthLimits) -> io::Result<()> {
    let mut writer = MarkdownWriter { out, limits, written: 0 };
    match &document.header {
        DocumentHeader::Run(header) => writer.run_header(header)?,
        DocumentHeader::Verdict(header) => writer.verdict_header(header)?,
    }
    for warning in &document.warnings {
        writer.line(format!("\n> **Warning:** {}", writer.text(warning)))?;
    }
    for section in &document.body {
        writer.section(section)?;
    }
    if writer.written > limits.document {
        writeln!(writer.out, "\nThe rest is left out for its length; `--format json` has all of it.")?;
    }
    Ok(())
}

struct MarkdownWriter<'a> {
    out: &'a mut dyn Write,
    limits: LengthLimits,
    /// The bytes of all lines so far, including those that did not fit.
    written: usize,
}

impl MarkdownWriter<'_> {
    /// Writes a line of Markdown, unless the document is full.
    fn line(&mut self, line: String) -> io::Result<()> {
        self.written += line.len() + 1;
        if self.written <= self.limits.document {
            writeln!(self.out, "{line}")?;
        }
        Ok(())
    }

    /// Plain text as Markdown.
    fn text(&self, text: &str) -> String {
        escape::markdown(&clipped(text, self.limits.text))
    }

    fn heading(&mut self, title: &str) -> io::Result<()> {
        self.line(format!("\n### {}", self.text(title)))
    }

    fn sentence(&mut self, text: &str) -> io::Result<()> {
        self.line(format!("\n{}.", self.text(text)))
    }

    /// Writes the titles of a table, whose first `numbers` columns are set to the right.
    fn table_head(&mut self, titles: &[&str], numbers: usize) -> io::Result<()> {
        let rule = "| ---: ".repeat(numbers) + &"| --- ".repeat(titles.len() - numbers);
        let titles: String = titles.iter().map(|title| format!("| {title}").trim_end().to_owned() + " ").collect();
        self.line(format!("\n{titles}|\n{rule}|"))
    }

    fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        let cells: String = cells.into_iter().map(|cell| format!("| {} ", self.text(cell.as_ref()))).collect();
        self.line(cells + "|")
    }

    fn run_header(&mut self, header: &RunHeader) -> io::Result<()> {
        self.line(format!("## Heap profile of {}", self.text(&header.command)))?;
        self.sentence(&header.facts)?;
        if let Some(scope) = &header.scope {
            self.sentence(scope)?;
        }
        self.line(String::new())?;
        for Headline { before, value, after } in
            header.verdict.iter().chain(&header.heap_totals).chain(&header.run_totals)
        {
            self.line(format!("- {before}**{}**{}", self.text(value), self.text(after)))?;
        }
        for note in header.caveats.iter().chain(&header.advice) {
            self.sentence(note)?;
        }
        Ok(())
    }

    fn verdict_header(&mut self, header: &VerdictHeader) -> io::Result<()> {
        self.line(format!("## Memory: {}", header.headline.to_lowercase()))?;
        for message in &header.missing_data {
            self.line(format!("- **Missing data:** {}", self.text(message)))?;
        }
        for rule in &header.failures {
            for failure in &rule.listed {
                self.line(format!("- **Failed** {}", self.text(&failure.message)))?;
                if let Some(culprit) = &failure.culprit {
                    self.line(format!("  - See {}", self.text(culprit)))?;
                }
            }
            if rule.left_out != 0 {
                self.line(format!("- The same rule fails at {} more", rule.left_out))?;
            }
        }
        Ok(())
    }

    fn section(&mut self, section: &Section) -> io::Result<()> {
        match section {
            Section::Note(text) => self.line(format!("\n{}", self.text(text))),
            Section::Paragraph(text) => self.line(format!("\n{}", self.text(text))),
            Section::Graph(_) => Ok(()),
            Section::SummaryTable(table) => self.table(table),
            Section::Traffic(lists) => self.traffic(lists),
            Section::Sites(list) => self.sites(list),
            Section::ReallocChains { title, rows } => self.chains(title, rows),
            Section::Advice { findings, remedy, flags } => {
                for finding in findings {
                    self.line(format!("\n{}.", self.text(finding)))?;
                }
                // Nothing can end an indented block from within its line.
                self.line(format!("\n{remedy}:\n\n    {}", escape::printable(&flags.join(" "))))
            }
            Section::HeapTotals(totals) => self.heap_totals(totals),
            Section::Changes(table) => self.changes(table),
            Section::Renamed { title, rows, left_out } => {
                self.line(format!("\n{title} ({}):\n", rows.len() + left_out))?;
                for ChangedSite { function, file, remarks, .. } in rows {
                    self.line(format!("- Now {}", self.text(&format!("{function} in {file}, {remarks}"))))?;
                }
                Ok(())
            }
        }
    }

    fn table(&mut self, table: &SummaryTable) -> io::Result<()> {
        self.heading(table.title)?;
        self.table_head(&[&table.columns[..], &[table.noun, ""]].concat(), table.columns.len())?;
        for row in &table.rows {
            let cells = row.cells.each_ref().map(|cell| self.text(cell)).join(" | ");
            let branch = if row.depth == 0 { String::new() } else { format!("{}└ ", "&emsp;".repeat(row.depth - 1)) };
            self.line(format!("| {cells} | {branch}{} | {} |", self.text(&row.name), self.text(&row.remarks)))?;
        }
        Ok(())
    }

    fn traffic(&mut self, lists: &[TrafficList]) -> io::Result<()> {
        for list in lists {
            self.heading(&list.title)?;
            self.table_head(&["amount", "share", "name", "site", "where", "heap"], 2)?;
            for row in &list.rows {
                self.row([&row.amount, &row.share, &row.name, &row.site.what, &row.site.place, &row.heap])?;
            }
            if let Some(more) = &list.more {
                self.line(format!("\n*{}*", self.text(more)))?;
            }
        }
        Ok(())
    }

    fn sites(&mut self, list: &SiteList) -> io::Result<()> {
        // A rate has no share, which leaves room for more callers.
        let (numbers, most_callers): (&[_], _) = match list.quantity {
            Quantity::Size => (&["size", "share"], 3),
            Quantity::Count => (&["count", "share"], 3),
            Quantity::Rate => (&["rate"], 6),
        };
        let cells = |amount: &AmountText, words: [&str; 3]| {
            let amounts = [amount.with_error(), amount.share.clone()].into_iter().take(numbers.len());
            amounts.chain(words.map(str::to_owned))
        };
        self.heading(&list.title)?;
        if !list.rows.is_empty() || list.quantity != Quantity::Rate {
            self.table_head(&[numbers, &[list.noun, "where", "called from"]].concat(), numbers.len())?;
        }
        for row in &list.rows {
            let callers = row.site.callers.own_words().into_iter().chain(row.site.callers.outer.iter().cloned());
            let callers = Vec::from_iter(callers.take(most_callers)).join(" < ");
            self.row(cells(&row.amount, [&row.site.name.what, &row.site.name.place, &callers]))?;
            for (title, text) in &row.notes {
                self.row(cells(&AmountText::default(), [&format!("└ {title} {text}"), "", ""]))?;
            }
        }
        if let Some((amount, name)) = &list.others {
            self.row(cells(amount, [name, "", ""]))?;
        }
        if !list.remarks.is_empty() {
            self.line(format!("\n*{}*", self.text(&list.remarks.join("; "))))?;
        }
        for row in &list.rows {
            if let Some(details) = &row.details {
                self.details(&row.site.name.what, details)?;
            }
        }
        Ok(())
    }

    fn details(&mut self, site: &str, details: &SiteDetails) -> io::Result<()> {
        self.line(format!("\nStacks of {}:\n", self.text(site)))?;
        for (title, text) in &details.histograms {
            self.line(format!("- *{title}:* {}", self.text(text)))?;
        }
        for stack in &details.stacks {
            self.line(format!("- **{}** {}", self.text(&stack.amount), self.text(&stack_text(stack))))?;
        }
        if let Some((amount, name)) = &details.other_stacks {
            self.line(format!("- **{}** {name}", self.text(amount)))?;
        }
        Ok(())
    }

    fn chains(&mut self, title: &str, rows: &[ChainRow]) -> io::Result<()> {
        self.heading(title)?;
        self.line(String::new())?;
        for ChainRow { site, description, .. } in rows {
            let [what, place, description] = [&site.name.what, &site.name.place, description].map(|it| self.text(it));
            let own = site.callers.own_words().map(|own| self.text(&format!(" < {own}"))).unwrap_or_default();
            self.line(format!("- **{what}** {place}{own}: {description}"))?;
        }
        Ok(())
    }

    fn heap_totals(&mut self, totals: &HeapTotals) -> io::Result<()> {
        let titles = if totals.has_base { "base | new | change | |" } else { "total |" };
        let rule = if totals.has_base { "---: | ---: | ---: | --- |" } else { "---: |" };
        self.line(format!("\n| heap {} | {titles}\n| --- | {rule}", self.text(&totals.heap)))?;
        for row in &totals.rows {
            let cells = row.cells.iter().chain(totals.has_base.then_some(&row.remark));
            self.row([row.figure].into_iter().chain(cells.map(String::as_str)))?;
        }
        Ok(())
    }

    fn changes(&mut self, table: &ChangeTable) -> io::Result<()> {
        self.table_head(&[&table.columns[..], &["site", "where", "called from"]].concat(), table.columns.len())?;
        for row in &table.rows {
            let ChangedSite { function, place, remarks, .. } = &row.site;
            let name = if remarks.is_empty() { function.clone() } else { format!("{function} ({remarks})") };
            let paths: Vec<_> = row.paths.iter().map(|path| path.callers.as_str()).collect();
            self.row(row.cells.iter().chain([&name, place, &paths.join("; ")]))?;
        }
        for (cells, name) in &table.others {
            self.row(cells.iter().map(String::as_str).chain([name.as_str(), "", ""]))?;
        }
        Ok(())
    }
}

/// A stack on one line, from its site outwards.
fn stack_text(stack: &StackRow) -> String {
    let words = |line| match line {
        StackLine::Frame { frame, is_guess } => {
            let name = names::frame(frame);
            format!("{} {}", name.what, name.place).trim_end().to_owned() + if is_guess { names::GUESSED } else { "" }
        }
        StackLine::Folded(words) => words,
    };
    let mut frames: Vec<_> = folded_stack::lines(stack.tree, stack.node).into_iter().map(words).collect();
    frames.extend(stack.tree.truncation(stack.node).map(|why| names::truncation(why).to_owned()));
    match stack.remark {
        Some(remark) => format!("{} {remark}", frames.join(" < ")),
        None => frames.join(" < "),
    }
}
