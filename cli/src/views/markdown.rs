//! The report for a pull request or a job summary.

use super::escape::markdown;
use super::outline::{self, Headline, Section};
use super::{Listing, growth, heaps, names, processes, shape, traffic, units};
use crate::profile::{NodeId, Profile, Site};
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
        writeln!(out, "- {before}**{}**{}", markdown(&value), markdown(&after))?;
    }
    outline::caveats(profile).into_iter().try_for_each(|caveat| writeln!(out, "\n{}.", markdown(caveat)))?;
    outline::elsewhere(profile).iter().try_for_each(|advice| writeln!(out, "\n{}.", markdown(advice)))?;
    for warning in &profile.warnings {
        writeln!(out, "\n> **Warning:** {}", markdown(&warning.message))?;
    }
    write_heaps(out, profile, listing)?;
    write_processes(out, profile)?;
    write_traffic(out, profile, listing)?;
    write_growth(out, profile, listing)?;
    for section in outline::sections(profile, listing, SITES_PER_SECTION) {
        write_table(out, profile, &section)?;
        if let Some(count) = listing.stacks {
            section.sites.top.iter().try_for_each(|site| write_stacks(out, profile, &section, site, count))?;
        }
    }
    let chains = shape::long_chains(profile);
    if listing.stacks.is_some() && !chains.is_empty() {
        writeln!(out, "\n### {}\n", shape::CHAINS_TITLE)?;
        for site in chains.into_iter().take(SITES_PER_SECTION) {
            let (name, text) = (names::site(site), shape::reallocs(site).unwrap_or_default());
            writeln!(out, "- **{}** {}: {}", markdown(&name.what), markdown(&name.place), markdown(&text))?;
        }
    }
    Ok(())
}

fn write_growth(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    let Some(section) = growth::section(profile, listing, SITES_PER_SECTION) else { return Ok(()) };
    let rate = |rate, error| markdown(format!("{} {}", section.rate(profile, rate), section.error(error)).trim_end());
    writeln!(out, "\n### {}", growth::TITLE)?;
    if !section.sites.is_empty() {
        writeln!(out, "\n| rate | {} | where | called from |\n| ---: | --- | --- | --- |", profile.group_by.noun())?;
    }
    for (site, growth) in &section.sites {
        let (name, mut callers) = (names::site(site), names::callers_in(profile, growth.stacks[0].node));
        callers.truncate(2 * CALLERS);
        let words = [&name.what, &name.place, &callers.join(" < ")].map(|words| markdown(words));
        writeln!(out, "| {} | {} |", rate(growth.bytes_per_second, growth.error), words.join(" | "))?;
    }
    if let Some((bytes_per_second, error, name)) = section.others(profile) {
        writeln!(out, "| {} | {name} |  |  |", rate(bytes_per_second, error))?;
    }
    writeln!(out, "\n*{}*", markdown(&section.remarks(profile).join("; ")))?;
    let Some(count) = listing.stacks else { return Ok(()) };
    for (site, growth) in &section.sites {
        write_stacks_heading(out, site)?;
        let (stacks, others) = growth::stacks(&profile.tree, growth, count);
        for stack in stacks {
            let remark = if stack.with_others { format!(" {}", growth::WITH_OTHERS) } else { String::new() };
            writeln!(out, "- **{}** {}{remark}", rate(stack.bytes_per_second, None), frames(profile, stack.node))?;
        }
        if !others.is_empty() {
            let sum = rate(others.iter().map(|stack| stack.bytes_per_second).sum(), None);
            writeln!(out, "- **{sum}** {}", units::counted(others.len() as i64, "other stack"))?;
        }
    }
    Ok(())
}

fn cells(cells: &[String; 3]) -> String {
    cells.each_ref().map(|cell| markdown(cell)).join(" | ")
}

fn write_heaps(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    let Some(table) = heaps::table(profile, listing) else { return Ok(()) };
    writeln!(out, "\n### Heaps\n\n| {} | heap | |\n| ---: | ---: | ---: | --- | --- |", table.titles.join(" | "))?;
    table.rows.iter().try_for_each(|row| {
        writeln!(out, "| {} | {} | {} |", cells(&row.cells), markdown(&row.name), markdown(&row.remarks))
    })
}

fn write_traffic(out: &mut dyn Write, profile: &Profile, listing: &Listing) -> io::Result<()> {
    for list in traffic::lists(profile, listing, SITES_PER_SECTION) {
        writeln!(out, "\n### {}\n\n| amount | share | name | site | where | heap |", list.title)?;
        writeln!(out, "| ---: | ---: | --- | --- | --- | --- |")?;
        for row in &list.rows {
            let cells = [&row.amount, &row.share, &row.name, &row.site.what, &row.site.place, &row.heap];
            writeln!(out, "| {} |", cells.map(|cell| markdown(cell)).join(" | "))?;
        }
        list.more.iter().try_for_each(|more| writeln!(out, "\n*{}*", markdown(more)))?;
    }
    Ok(())
}

fn write_processes(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let rows = processes::rows(profile);
    if !rows.is_empty() {
        writeln!(out, "\n### Processes\n\n| peak | peak RSS | allocations | process | |")?;
        writeln!(out, "| ---: | ---: | ---: | --- | --- |")?;
    }
    rows.iter().try_for_each(|row| {
        let branch = if row.depth == 0 { String::new() } else { format!("{}└ ", "&emsp;".repeat(row.depth - 1)) };
        writeln!(out, "| {} | {branch}{} | {} |", cells(&row.cells()), markdown(&row.name), markdown(&row.remarks))
    })
}

fn write_table(out: &mut dyn Write, profile: &Profile, section: &Section) -> io::Result<()> {
    let (figure, noun) = (section.figure, profile.group_by.noun());
    writeln!(out, "\n### {}\n", markdown(&section.title))?;
    writeln!(out, "| {} | share | {noun} | where | called from |", if figure.is_bytes() { "size" } else { "count" })?;
    writeln!(out, "| ---: | ---: | --- | --- | --- |")?;
    let mut write_row = |value, errors, words: [&str; 3]| {
        let (amount, share) =
            (markdown(&units::estimate(figure, value, errors)), markdown(&section.share(profile, value)));
        writeln!(out, "| {amount} | {share} | {} |", words.map(markdown).join(" | "))
    };
    for site in &section.sites.top {
        let (name, mut callers) = (names::site(site), names::callers(profile, site, figure));
        callers.truncate(CALLERS);
        write_row(site.figures[figure], &site.errors, [&name.what, &name.place, &callers.join(" < ")])?;
    }
    section
        .others(profile)
        .map_or(Ok(()), |(value, name)| write_row(value, &section.sites.other_errors, [&name, "", ""]))
}

fn write_stacks_heading(out: &mut dyn Write, site: &Site) -> io::Result<()> {
    writeln!(out, "\nStacks of {}:\n", markdown(&names::site(site).what))?;
    shape::lines(site).into_iter().try_for_each(|(title, text)| writeln!(out, "- *{title}:* {}", markdown(&text)))
}

fn frames(profile: &Profile, node: NodeId) -> String {
    let frames = names::frames_from_site(&profile.tree, node).into_iter().map(names::frame);
    let mut frames: Vec<_> = frames.map(|name| format!("{} {}", name.what, name.place).trim_end().to_owned()).collect();
    frames.extend(profile.tree.truncation(node).map(|why| names::truncation(why).to_owned()));
    markdown(&frames.join(" < "))
}

fn write_stacks(
    out: &mut dyn Write,
    profile: &Profile,
    section: &Section,
    site: &Site,
    count: usize,
) -> io::Result<()> {
    let by = section.figure;
    write_stacks_heading(out, site)?;
    let site = site.with_plumbing_joined(&profile.tree);
    let stacks = site.ranked_nonzero(by, count);
    for stack in stacks.top {
        let amount = markdown(&units::estimate(by, stack.figures[by], &stack.errors));
        writeln!(out, "- **{amount}** {}", frames(profile, stack.node))?;
    }
    if stacks.others != 0 {
        let others = units::counted(stacks.others as i64, "other stack");
        writeln!(
            out,
            "- **{}** {others}",
            markdown(&units::estimate(by, stacks.other_figures[by], &stacks.other_errors))
        )?;
    }
    Ok(())
}
