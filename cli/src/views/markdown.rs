//! The report for a pull request or a job summary.

use super::escape::markdown;
use super::outline::{self, Headline, Section};
use super::{Listing, heaps, names, processes, units};
use crate::profile::{Profile, Site};
use std::io::{self, Write};

const SITES_PER_SECTION: usize = 10;
const CALLERS: usize = 3;

pub fn write(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    writeln!(out, "## Heap profile of {}\n", markdown(&outline::command(profile)))?;
    writeln!(out, "{}.\n", markdown(&outline::run_facts(profile)))?;
    if let Some(scope) = outline::scope(profile) {
        writeln!(out, "{}.\n", markdown(&scope))?;
    }
    let more = outline::resident(profile).into_iter().chain(outline::transfers(profile));
    for Headline { before, value, after } in outline::headlines(profile).into_iter().chain(more) {
        writeln!(out, "- {before}**{value}**{}", markdown(&after))?;
    }
    for warning in &profile.warnings {
        writeln!(out, "\n> **Warning:** {}", markdown(&warning.message))?;
    }
    write_heaps(out, profile, listing)?;
    write_processes(out, profile)?;
    for section in outline::sections(profile, listing, SITES_PER_SECTION) {
        write_table(out, profile, &section)?;
        if let Some(count) = listing.stacks {
            section.sites.top.iter().try_for_each(|site| write_stacks(out, profile, &section, site, count))?;
        }
    }
    Ok(())
}

fn write_heaps(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    let Some(table) = heaps::table(profile, listing) else { return Ok(()) };
    writeln!(out, "\n### Heaps\n\n| {} | heap | |\n| ---: | ---: | ---: | --- | --- |", table.titles.join(" | "))?;
    table.rows.iter().try_for_each(|row| {
        writeln!(out, "| {} | {} | {} |", row.cells.join(" | "), markdown(&row.name), markdown(&row.remarks))
    })
}

fn write_processes(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let rows = processes::rows(profile);
    if !rows.is_empty() {
        writeln!(out, "\n### Processes\n\n| peak | peak RSS | allocations | process | |")?;
        writeln!(out, "| ---: | ---: | ---: | --- | --- |")?;
    }
    rows.iter().try_for_each(|row| {
        let branch = if row.depth == 0 { String::new() } else { format!("{}└ ", "&emsp;".repeat(row.depth - 1)) };
        writeln!(out, "| {} | {branch}{} | {} |", row.cells().join(" | "), markdown(&row.name), markdown(&row.remarks))
    })
}

fn write_table(out: &mut dyn Write, profile: &Profile, section: &Section) -> io::Result<()> {
    let (figure, noun) = (section.figure, profile.group_by.noun());
    writeln!(out, "\n### {}\n", markdown(&section.title))?;
    writeln!(out, "| {} | share | {noun} | where | called from |", if figure.is_bytes() { "size" } else { "count" })?;
    writeln!(out, "| ---: | ---: | --- | --- | --- |")?;
    let mut write_row = |value, words: [&str; 3]| {
        let (amount, share) = (units::figure(figure, value), markdown(&section.share(profile, value)));
        writeln!(out, "| {amount} | {share} | {} |", words.map(markdown).join(" | "))
    };
    for site in &section.sites.top {
        let (name, mut callers) = (names::site(site), names::callers(profile, site, figure));
        callers.truncate(CALLERS);
        write_row(site.figures[figure], [&name.what, &name.place, &callers.join(" < ")])?;
    }
    section.others(profile).map_or(Ok(()), |(value, name)| write_row(value, [&name, "", ""]))
}

fn write_stacks(
    out: &mut dyn Write,
    profile: &Profile,
    section: &Section,
    site: &Site,
    count: usize,
) -> io::Result<()> {
    let by = section.figure;
    writeln!(out, "\nStacks of {}:\n", markdown(&names::site(site).what))?;
    let site = site.with_plumbing_joined(&profile.tree);
    let stacks = site.ranked_nonzero(by, count);
    for stack in stacks.top {
        let frames = names::frames_from_site(&profile.tree, stack.node).into_iter().map(names::frame);
        let mut frames: Vec<_> =
            frames.map(|name| format!("{} {}", name.what, name.place).trim_end().to_owned()).collect();
        frames.extend(profile.tree.truncation(stack.node).map(|why| names::truncation(why).to_owned()));
        writeln!(out, "- **{}** {}", units::figure(by, stack.figures[by]), markdown(&frames.join(" < ")))?;
    }
    if stacks.others != 0 {
        let others = units::counted(stacks.others as i64, "other stack");
        writeln!(out, "- **{}** {others}", units::figure(by, stacks.other_figures[by]))?;
    }
    Ok(())
}
