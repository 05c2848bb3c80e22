//! The table of sites: its columns, their order, and its rows as lines.

use super::Reading;
use super::draw::{FAINT, PLACE, amount, text};
use crate::model::figures::Figure;
use crate::model::units;
use crate::profile::{Profile, Site};
use crate::views::names;
use crate::views::overview::{is_running, main_figures};
use hashbrown::HashMap;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::cmp::Reverse;
use std::collections::VecDeque;

const COLUMN_WIDTH: usize = 12;
const ERROR_WIDTH: usize = 11;
/// Columns are dropped, last first, until names have this much room.
const NAME_WIDTH: usize = 44;
/// The rate of allocation is taken over about this long.
const RATE_SPAN_US: u64 = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Figure(Figure),
    AllocationRate,
    /// How fast a site keeps growing.
    Rise,
}

impl Default for Column {
    fn default() -> Self {
        Self::LIVE
    }
}

impl Column {
    const LIVE: Self = Self::Figure(Figure::LiveBytes);
    const PEAK: Self = Self::Figure(Figure::PeakBytes);
    pub const GROWTH: Self = Self::Figure(Figure::GrowthBytes);

    pub fn first_for(profile: &Profile) -> Self {
        match main_figures(profile)[0] {
            Figure::GrowthBytes => Self::GROWTH,
            Figure::PeakBytes if !is_running(profile) => Self::PEAK,
            _ => Self::LIVE,
        }
    }

    /// The most telling first.
    pub fn shown_for(Reading { profile, counted_from_us, .. }: &Reading) -> Vec<Self> {
        let (running, first) = (is_running(profile), Self::first_for(profile));
        let columns = [
            (Self::LIVE, first != Self::PEAK),
            (Self::GROWTH, first == Self::GROWTH || counted_from_us.is_some()),
            (Self::PEAK, !running),
            (Self::Figure(Figure::LeakedBytes), !running),
            (Self::Rise, counted_from_us.is_none() && (running || !profile.growing().is_empty())),
            (Self::AllocationRate, running),
            (Self::Figure(Figure::Allocations), true),
            (Self::Figure(Figure::LiveAllocations), first != Self::PEAK),
            (Self::PEAK, running && counted_from_us.is_none()),
            (Self::Figure(Figure::AllocatedBytes), true),
            (Self::Figure(Figure::TemporaryAllocations), profile.knows(Figure::TemporaryAllocations)),
        ];
        columns.into_iter().filter_map(|(column, shown)| shown.then_some(column)).collect()
    }

    /// What a site's stacks are ordered by.
    pub fn figure(self) -> Figure {
        match self {
            Self::Figure(figure) => figure,
            Self::AllocationRate => Figure::Allocations,
            Self::Rise => Figure::GrowthBytes,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Figure(figure) => figure.info().top_title,
            Self::AllocationRate => "Allocs/s",
            Self::Rise => "Rising/min",
        }
    }

    fn value(self, site: &Site, rates: &Rates) -> Option<i64> {
        match self {
            Self::Figure(figure) => Some(site.figures[figure]),
            Self::AllocationRate => rates.of(site),
            Self::Rise => site.growth.as_ref().map(|growth| (growth.bytes_per_second * 60.0).round() as i64),
        }
    }

    /// One standard error of the value, where that is known.
    fn error(self, site: &Site) -> Option<String> {
        match self {
            Self::Figure(figure) => units::marked(figure, 0, &site.errors).into_iter().next_back(),
            Self::AllocationRate => None,
            Self::Rise => Some(format!("±{}", units::bytes((site.growth.as_ref()?.error? * 60.0).round() as i64))),
        }
    }

    /// The positions of the profile's sites, the largest first.
    pub fn order(self, profile: &Profile, rates: &Rates, reversed: bool) -> Vec<usize> {
        let mut order: Vec<_> = (0..profile.sites.len()).collect();
        order.sort_by_cached_key(|&position| {
            let site = &profile.sites[position];
            (Reverse((self.value(site, rates), site.figures.live_bytes, site.figures.allocated_bytes)), &site.id)
        });
        if reversed {
            order.reverse();
        }
        order
    }
}

/// Each site's count of allocations in the latest readings of one choice.
#[derive(Default)]
pub struct Rates {
    revision: u32,
    counts: VecDeque<(u64, HashMap<String, i64>)>,
}

impl Rates {
    pub fn update(&mut self, Reading { profile, choice, .. }: &Reading) {
        if std::mem::replace(&mut self.revision, choice.revision) != choice.revision {
            self.counts.clear();
        }
        let now_us = profile.duration_us;
        self.counts.retain(|&(time_us, _)| time_us < now_us);
        while self.counts.get(1).is_some_and(|&(time_us, _)| now_us - time_us >= RATE_SPAN_US) {
            self.counts.pop_front();
        }
        let counts = profile.sites.iter().map(|site| (site.id.clone(), site.figures.allocations));
        self.counts.push_back((now_us, counts.collect()));
    }

    /// `None` until there are two readings.
    fn of(&self, site: &Site) -> Option<i64> {
        let ((then_us, counts), (now_us, _)) = (self.counts.front()?, self.counts.back()?);
        let made = site.figures.allocations.wrapping_sub(counts.get(&site.id).copied().unwrap_or(0));
        (now_us > then_us).then(|| (made as f64 * 1e6 / (now_us - then_us) as f64).round() as i64)
    }
}

pub struct Table<'a> {
    profile: &'a Profile,
    rates: &'a Rates,
    columns: Vec<Column>,
    sort: Column,
    /// Of the errors that follow the column that sorts.
    error_width: usize,
}

impl<'a> Table<'a> {
    /// The column that sorts is never dropped.
    pub fn fitting(reading: &'a Reading, rates: &'a Rates, sort: Column, width: usize) -> Self {
        let mut columns = Column::shown_for(reading);
        let error_width = if reading.profile.errors.is_estimate() && width > NAME_WIDTH { ERROR_WIDTH } else { 0 };
        let width = width - error_width;
        let mut others = (width.saturating_sub(NAME_WIDTH.max(width * 2 / 5)) / COLUMN_WIDTH).max(1) - 1;
        columns.retain(|&column| column == sort || others.checked_sub(1).inspect(|&left| others = left).is_some());
        Self { profile: &reading.profile, rates, columns, sort, error_width }
    }

    pub fn heading(&self, reversed: bool) -> Line<'static> {
        let title = |&column: &Column| {
            let (arrow, style) = match (column == self.sort, reversed) {
                (false, _) => ("", Style::new()),
                (true, false) => ("▼", Style::new().yellow()),
                (true, true) => ("▲", Style::new().yellow()),
            };
            let title = Span::styled(format!("{:>COLUMN_WIDTH$}", format!("{arrow}{}", column.title())), style);
            [title, self.error_cell(column, || None)]
        };
        let sites = format!("  {}", units::counted(self.profile.sites.len() as i64, "site"));
        self.columns.iter().flat_map(title).chain([sites.into()]).collect::<Line>().style(Style::new().bold())
    }

    fn error_cell(&self, column: Column, error: impl FnOnce() -> Option<String>) -> Span<'static> {
        if column != self.sort || self.error_width == 0 {
            return Span::default();
        }
        Span::styled(format!(" {:<1$}", error().unwrap_or_default(), self.error_width - 1), FAINT)
    }

    pub fn row(&self, site: &Site, name_width: usize) -> Line<'static> {
        let cell = |&column: &Column| {
            let value = column.value(site, self.rates);
            let shown = value.map(|value| amount(self.profile, column.figure(), value)).unwrap_or_default();
            let style = if value == Some(0) { FAINT } else { Style::new() };
            [
                Span::styled(format!(" {shown:>0$}", COLUMN_WIDTH - 1), style),
                self.error_cell(column, || column.error(site)),
            ]
        };
        let mut line: Line = self.columns.iter().flat_map(cell).collect();
        let name = names::site(site);
        let (what, place) = (text(&format!("  {}", name.what)), text(&format!("  {}", name.place)).style(PLACE));
        let padding = " ".repeat(name_width.saturating_sub(what.width()));
        let callers = names::callers(self.profile, site, self.sort.figure());
        let callers: String = callers.iter().map(|caller| format!(" < {caller}")).collect();
        line.extend([what, padding.into(), place, " ".into(), text(&callers).style(FAINT)]);
        line
    }

    /// The width that lines up the places of these sites. A rare long name runs over.
    pub fn name_width<'s>(&self, sites: impl Iterator<Item = &'s Site>, width: usize) -> usize {
        let limit = width.saturating_sub(self.columns.len() * COLUMN_WIDTH + self.error_width) / 2;
        let widths = sites.map(|site| text(&names::site(site).what).width() + 2);
        widths.filter(|&width| width <= limit).max().unwrap_or(0)
    }
}
