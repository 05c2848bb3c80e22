//! Lays the screen out. On a small terminal the graphs give way first, then the totals.

use super::graph;
use super::spans::{FAINT, SELECTED, STRONG, WARNING, amount, put, text};
use super::state::{Top, TopScreen};
use super::table::SiteTable;
use super::update::ProfileUpdate;
use crate::model::figures::Figure;
use crate::model::units;
use crate::profile::Reachability;
use crate::views::escape::{clipped, printable};
use crate::views::{holders, overview};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

/// The shortest time that a rate of growth is taken over.
const LEAST_RATE_SPAN_US: u64 = 1_000_000;

fn cut_top(area: &mut Rect, height: u16) -> Rect {
    let part = Rect { height: height.min(area.height), ..*area };
    area.y = part.bottom();
    area.height -= part.height;
    part
}

fn cut_last_line(area: &mut Rect) -> Rect {
    let above = cut_top(area, area.height.saturating_sub(1));
    std::mem::replace(area, above)
}

impl Top {
    pub fn draw(&mut self, frame: &mut Frame) {
        let mut area = frame.area();
        let width = usize::from(area.width);
        let height = area.height;
        if std::mem::replace(&mut self.width, width) != width {
            self.write_screen();
        }
        if height >= 3 || self.prompt.is_some() {
            put(frame, self.last_line(), cut_last_line(&mut area));
        }
        let Some(update) = &self.update else {
            let replaying = format!("Replaying… {}%", self.replayed_percent);
            return put(frame, Line::from(text(self.waiting.as_ref().unwrap_or(&replaying))), area);
        };
        let profile = &update.profile;
        put(frame, title(update, width), cut_top(&mut area, 1));
        if let Some(first) = self.warnings.first().filter(|_| height >= 5 && self.screen != TopScreen::Warnings) {
            let count = format!("{} (w): ", units::counted(self.warnings.len() as i64, "warning"));
            let line = Line::from_iter([Span::styled(count, WARNING), text(&first.message)]);
            put(frame, line, cut_last_line(&mut area));
        }
        if height >= 6 {
            put(frame, scope(update, self.choice.revision), cut_top(&mut area, 1));
        }
        if height >= 8 {
            put(frame, totals(update), cut_top(&mut area, 1));
        }
        if let Some(found) = self.found.verdict.as_ref().filter(|_| height >= 10) {
            put(frame, verdict(found), cut_top(&mut area, 1));
        }
        if height >= 14 && width >= 30 && self.screen == TopScreen::Sites {
            graph::draw(frame, cut_top(&mut area, (height / 5).min(8)), profile, update.counted_from_us);
        }
        cut_top(&mut area, u16::from(height >= 14));
        if self.screen == TopScreen::Sites { self.draw_sites(frame, area) } else { self.draw_lines(frame, area) }
    }

    fn draw_sites(&mut self, frame: &mut Frame, mut area: Rect) {
        let Some(update) = &self.update else { return };
        let table = SiteTable::fitting(update, &self.found, self.sort, self.width);
        if area.height > 1 {
            put(frame, table.heading(self.reversed), cut_top(&mut area, 1));
        }
        if self.order.is_empty() {
            return put(frame, overview::why_empty(&update.profile).into(), area);
        }
        self.height = area.height.into();
        let shown = self.site.window(self.order.len(), self.height);
        let site = |position: usize| &update.profile.sites[self.order[position]];
        let name_width = table.name_width(shown.clone().map(site), self.width);
        for (position, row) in shown.zip(area.rows()) {
            let mut line = table.row(site(position), name_width);
            if position == self.site.position {
                for span in &mut line.spans {
                    span.style = Style::new();
                }
                line.style = SELECTED;
            }
            put(frame, line, row);
        }
    }

    fn draw_lines(&mut self, frame: &mut Frame, area: Rect) {
        self.height = area.height.into();
        let is_menu = self.screen == TopScreen::Processes;
        if !is_menu {
            // Text has no cursor to show, so each step scrolls it.
            self.line.position = self.line.position.min(self.lines.len().saturating_sub(self.height));
            self.line.first_shown = self.line.position;
        }
        for (position, row) in self.line.window(self.lines.len(), self.height).zip(area.rows()) {
            let style = if is_menu && position == self.line.position { SELECTED } else { Style::new() };
            put(frame, self.lines[position].clone().style(style), row);
        }
    }

    fn last_line(&self) -> Line<'static> {
        let complaint = self.complaint.as_deref().map(|complaint| text(complaint).style(WARNING));
        if let Some(typed) = &self.prompt {
            let hint = Span::styled("a regular expression for a function, file or module", FAINT);
            let cursor = Span::styled(" ", SELECTED);
            let prompt = [Span::styled("Filter: ", STRONG), text(typed), cursor, "  ".into()];
            return prompt.into_iter().chain([complaint.unwrap_or(hint)]).collect();
        }
        let keys: &[_] = match self.screen {
            TopScreen::Sites => &["Enter stacks", "s sort", "/ filter", "n from now", "h heap", "p process"],
            TopScreen::Stacks(_) => &["Esc back", "↑↓ scroll", "s sort", "a plumbing"],
            TopScreen::Processes => &["Enter choose", "Esc back"],
            TopScreen::Warnings | TopScreen::Help => &["Esc back", "↑↓ scroll"],
        };
        let mut line = Line::default();
        for (key, meaning) in ["q quit", "? help"].iter().chain(keys).filter_map(|hint| hint.split_once(' ')) {
            let hint = Line::from_iter([Span::styled(key, STRONG), Span::styled(format!(" {meaning}"), FAINT)]);
            if line.width() + hint.width() <= self.width {
                line.extend(hint.into_iter().chain([Span::raw("  ")]));
            }
        }
        complaint.map_or(line, Line::from)
    }
}

/// The top line. The state comes first in it, so that no width hides it.
fn title(ProfileUpdate { profile, is_recording, .. }: &ProfileUpdate, width: usize) -> Line<'static> {
    let state = match (overview::is_running(profile), is_recording) {
        (true, true) => Span::styled(" RUNNING ", SELECTED.green()),
        (true, false) => Span::styled(" DETACHED ", SELECTED),
        (false, _) => Span::styled(" ENDED ", SELECTED),
    };
    let facts = overview::run_facts(profile).replace(", still running", "");
    let facts = Span::styled(format!(" {facts}  "), if profile.complete { Style::new() } else { WARNING });
    let room = width.saturating_sub(state.width() + facts.width());
    let command = clipped(&printable(&overview::command(profile)), room);
    Line::from_iter([state, facts, Span::styled(command, STRONG)])
}

fn scope(
    ProfileUpdate { profile, choice, counted_from_us, .. }: &ProfileUpdate,
    wanted_revision: u32,
) -> Line<'static> {
    let window = &profile.window;
    let process = &profile.processes[0].label;
    let is_one = choice.process.is_some() || profile.processes.len() == 1;
    let parts = [
        Some(("Heap ", profile.heap.clone())),
        Some(("Process ", if is_one { process.clone() } else { "all".to_owned() })),
        profile.filter.clone().map(|filter| ("Filter ", filter)),
        (!window.is_whole_run()).then(|| ("From ", format!("{} to {}", window.since, window.at))),
        counted_from_us.map(|time_us| ("Counting from ", units::duration(time_us))),
        (choice.revision != wanted_revision).then(|| ("updating…", String::new())),
    ];
    let spans = |(label, value): (&'static str, String)| [Span::styled(label, FAINT), text(&value), "   ".into()];
    parts.into_iter().flatten().flat_map(spans).collect()
}

fn totals(ProfileUpdate { profile, counted_from_us, .. }: &ProfileUpdate) -> Line<'static> {
    let at_end = !overview::is_running(profile) && profile.window.is_whole_run();
    let parts = [
        Some(if at_end { Figure::LeakedBytes } else { Figure::LiveBytes }),
        counted_from_us.map(|_| Figure::GrowthBytes),
        Some(Figure::PeakBytes),
        Some(Figure::Allocations),
        Some(Figure::AllocatedBytes),
    ];
    let spans = |figure: Figure| {
        let value = Span::styled(units::estimate(figure, profile.totals[figure], &profile.errors), STRONG);
        let elapsed_us = counted_from_us.map_or(0, |from_us| profile.duration_us.saturating_sub(from_us));
        let mut rest = "   ".to_owned();
        if figure == Figure::GrowthBytes && elapsed_us >= LEAST_RATE_SPAN_US {
            let per_minute = profile.totals[figure] as f64 * 60e6 / elapsed_us as f64;
            rest = format!(" ({}/min){rest}", amount(profile, figure, per_minute.round() as i64));
        }
        [Span::styled(format!("{} ", figure.info().title), FAINT), value, rest.into()]
    };
    parts.into_iter().flatten().flat_map(spans).collect()
}

/// What the last scans found, and when.
fn verdict(found: &Reachability) -> Line<'static> {
    let moment = match &found.scans[..] {
        _ if found.why_no_verdict.is_some() => "in the scanned processes only".to_owned(),
        scans if scans.iter().all(|scan| scan.at_exit) => "at exit".to_owned(),
        [scan] => format!("as of the scan at {}", units::duration(scan.time_us)),
        _ => "as of each process's last scan".to_owned(),
    };
    let spans =
        |(title, amount)| [Span::styled(title, FAINT), Span::styled(holders::amount(amount), STRONG), "   ".into()];
    let amounts = [("Lost ", found.lost), ("Still reachable ", found.reachable)].into_iter().flat_map(spans);
    amounts.chain([Span::styled(moment, FAINT)]).collect()
}
