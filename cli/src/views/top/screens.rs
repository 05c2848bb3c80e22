//! The text of the screens that take the table's place.

use super::spans::{FAINT, PLACE, STRONG, WARNING, text};
use super::update::ProfileUpdate;
use crate::model::figures::Figure;
use crate::model::units;
use crate::profile::{Ended, Notice, Profile};
use crate::views::escape::printable;
use crate::views::folded_stack::{self, StackLine};
use crate::views::{histograms, names, overview};
use ratatui::text::{Line, Span};

const STACKS_SHOWN: usize = 50;

const KEYS: [(&str, &str); 13] = [
    ("↑ ↓ j k", "Move; also PgUp, PgDn, Home and End"),
    ("Enter", "Open the site's stacks"),
    ("a", "In stacks, show or hide allocator plumbing and dependencies"),
    ("← → s", "Sort by another column"),
    ("r", "Reverse the order"),
    ("/", "Keep the stacks that match a regular expression"),
    ("n", "Count allocations and growth from now"),
    ("N", "Count from the start again"),
    ("h", "Show the next heap"),
    ("p", "Choose a process"),
    ("w", "Read the warnings"),
    ("Esc", "Go back, or clear the filter"),
    ("q", "Quit; the traced program goes on"),
];

pub fn help() -> Vec<Line<'static>> {
    let key = |(key, meaning)| Line::from_iter([Span::styled(format!("{key:>9}  "), STRONG), Span::raw(meaning)]);
    let estimates = ("~", "Marks an estimate; ± is one standard error");
    KEYS.into_iter().chain([("", ""), estimates]).map(key).collect()
}

pub fn stacks(
    ProfileUpdate { profile, counted_from_us, .. }: &ProfileUpdate,
    id: &str,
    by: Figure,
    with_plumbing: bool,
) -> Vec<Line<'static>> {
    let Some(site) = profile.sites.iter().find(|site| site.id == id) else {
        return vec!["Nothing is counted for this site now.".into()];
    };
    let tree = &profile.tree;
    let name = names::site(site);
    let place = site.file.as_deref().map(|file| format!("{file}:{}", site.line.unwrap_or(0))).unwrap_or(name.place);
    let figures = [
        Figure::LiveBytes,
        Figure::PeakBytes,
        Figure::Allocations,
        Figure::AllocatedBytes,
        Figure::TemporaryAllocations,
    ];
    let known = figures.into_iter().filter(|&figure| profile.knows(figure));
    let in_words = |figure: Figure| {
        format!("{} {}", units::estimate(figure, site.figures[figure], &site.errors), figure.info().phrase)
    };
    let figures: Vec<_> = known.map(in_words).collect();
    let mut lines = vec![
        Line::from_iter([text(&name.what).style(STRONG), "  ".into(), text(&place).style(PLACE)]),
        figures.join(", ").into(),
    ];
    // Sizes and lifetimes are always of the whole window.
    for (title, words) in histograms::lines(site).into_iter().filter(|_| counted_from_us.is_none()) {
        lines.push(Line::from_iter([Span::styled(format!("{title}: "), FAINT), words.into()]));
    }
    let joined = (!with_plumbing).then(|| site.with_plumbing_joined(tree));
    let ranked = joined.as_ref().unwrap_or(site).ranked(by, STACKS_SHOWN);
    let what = by.info().label;
    let heading = |value, errors, what: String| {
        let value = Span::styled(units::estimate(by, value, errors), STRONG);
        [Line::default(), Line::from_iter([value, format!(" {what}").into()])]
    };
    for (position, stack) in ranked.top.iter().enumerate() {
        let count = ranked.top.len() + ranked.others;
        lines.extend(heading(stack.figures[by], &stack.errors, format!("{what} in stack {} of {count}", position + 1)));
        let frames = if with_plumbing {
            tree.frames_with_guesses(stack.node).map(|(frame, is_guess)| StackLine::Frame { frame, is_guess }).collect()
        } else {
            folded_stack::lines(tree, stack.node)
        };
        lines.extend(frames.into_iter().map(|line| {
            let frame = match line {
                StackLine::Frame { frame, .. } => frame,
                StackLine::Folded(words) => return text(&format!("    {words}")).style(FAINT).into(),
            };
            let name = names::frame(frame);
            let what = if frame.plumbing { text(&name.what).style(FAINT) } else { text(&name.what) };
            let inlined = Span::styled(if frame.inlined { "  inlined" } else { "" }, FAINT);
            Line::from_iter(["    ".into(), what, "  ".into(), text(&name.place).style(PLACE), inlined])
        }));
        lines.extend(tree.truncation(stack.node).map(|why| format!("    {}", names::truncation(why)).into()));
    }
    if ranked.others != 0 {
        let others = units::counted(ranked.others as i64, "other stack");
        lines.extend(heading(ranked.other_figures[by], &ranked.other_errors, format!("{what} in {others}")));
    }
    lines
}

/// The menu of processes, whose first line stands for all of them.
pub fn processes(update: &ProfileUpdate) -> Vec<Line<'static>> {
    let process = |(_, label, ended, detached): &(_, String, Ended, bool)| {
        let state = match ended {
            Ended::Running if *detached => "detached",
            Ended::Running => "running",
            Ended::Exit => "exited",
            Ended::Exec => "replaced by an exec",
            Ended::Killed => "killed",
        };
        Line::from_iter([text(label), Span::styled(format!("  {state}"), FAINT)])
    };
    ["All processes".into()].into_iter().chain(update.processes.iter().map(process)).collect()
}

pub fn warnings(profile: &Profile, all: &[Notice], width: usize) -> Vec<Line<'static>> {
    let notes = overview::caveats(profile).into_iter().map(|note| (Span::styled("note:", STRONG), note));
    let warnings = all.iter().map(|warning| (Span::styled("warning:", WARNING), warning.message.as_str()));
    let mut lines = Vec::from_iter(all.is_empty().then(|| "There are no warnings.".into()));
    for (kind, message) in warnings.chain(notes) {
        let mut line = Line::from(kind);
        // A word that is wider than the screen, such as a path, is broken.
        let message: Vec<_> = printable(message).chars().collect();
        for word in message.split(|&letter| letter == ' ').flat_map(|word| word.chunks(width.max(8) - 3)) {
            let word = Span::raw(format!(" {}", String::from_iter(word)));
            if line.width() + word.width() > width {
                lines.push(std::mem::replace(&mut line, " ".into()));
            }
            line.push_span(word);
        }
        lines.push(line);
    }
    lines
}
