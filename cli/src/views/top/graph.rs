//! The heap and the RSS over the run, side by side, each on its own scale.

use super::spans::{FAINT, STRONG, amount, put};
use crate::model::figures::Figure;
use crate::model::units;
use crate::profile::Profile;
use crate::views::overview::{columns_over_time, is_running};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Draws both graphs. What came before `counted_from_us` is faint.
pub fn draw(frame: &mut Frame, area: Rect, profile: &Profile, counted_from_us: Option<u64>) {
    let width = area.width.saturating_sub(2) / 2;
    let first_us = profile.timeline.first().map_or(0, |point| point.time_us);
    let share = |time_us: u64| time_us.saturating_sub(first_us) as f64;
    let first_counted = counted_from_us.map_or(0.0, |from_us| share(from_us) / share(profile.duration_us).max(1.0));
    let first_counted = (first_counted * f64::from(width)) as usize;

    let heap = columns_over_time(profile, width.into(), |point| point.live_bytes);
    let highest = amount(profile, Figure::LiveBytes, heap.iter().copied().max().unwrap_or(0));
    let unfiltered = if profile.filter.is_some() { ", unfiltered" } else { "" };
    let title = [Span::styled("Heap", STRONG), Span::styled(format!(" up to {highest}{unfiltered}"), FAINT)];
    bars(frame, Rect { width, ..area }, Line::from_iter(title), &heap, (Color::Green, first_counted));

    let rss = columns_over_time(profile, width.into(), |point| point.rss_bytes.unwrap_or(0) as i64);
    let mut title = Line::from(Span::styled("RSS", STRONG));
    let now = profile.timeline.last().and_then(|point| point.rss_bytes).filter(|_| is_running(profile));
    title.extend(now.map(|bytes| Span::raw(format!(" {} now,", units::bytes(bytes as i64)))));
    let highest = rss.iter().copied().max().filter(|&bytes| bytes > 0);
    let scale = highest.map_or(" not read yet".to_owned(), |bytes| format!(" up to {}", units::bytes(bytes)));
    title.push_span(Span::styled(scale, FAINT));
    bars(frame, Rect { x: area.right() - width, width, ..area }, title, &rss, (Color::Blue, first_counted));
}

fn bars(frame: &mut Frame, area: Rect, title: Line, values: &[i64], (color, first_counted): (Color, usize)) {
    let mut rows = area.rows();
    let height = usize::from(area.height.saturating_sub(1));
    put(frame, title, rows.next().unwrap_or_default());
    let highest = values.iter().copied().max().unwrap_or(0).max(1);
    for (row, below) in rows.zip((0..height).rev()) {
        let bar = |&value: &i64| {
            let eighths = (value as f64 / highest as f64 * (8 * height) as f64).ceil() as usize;
            BARS[eighths.saturating_sub(8 * below).min(8)]
        };
        let (before, counted) = values.split_at(first_counted.min(values.len()));
        let part = |values: &[i64], style| Span::styled(values.iter().map(bar).collect::<String>(), style);
        frame.render_widget(Line::from_iter([part(before, FAINT), part(counted, Style::new().fg(color))]), row);
    }
}
