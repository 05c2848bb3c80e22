//! The table of sites: its columns, their order, and its rows as lines.

use super::spans::{FAINT, PLACE, amount, text};
use super::update::ProfileUpdate;
use crate::model::figures::Figure;
use crate::model::metrics::Metric;
use crate::model::units;
use crate::profile::{Profile, Reachability, Site};
use crate::views::escape::{cut_in_middle, length};
use crate::views::names;
use crate::views::overview::{is_running, main_figures};
use crate::views::own_code::Callers;
use hashbrown::HashMap;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::cmp::Reverse;
use std::collections::VecDeque;

const COLUMN_WIDTH: usize = 12;
const ERROR_WIDTH: usize = 11;
/// The room that names need. Columns are dropped, last first, until they have it.
const NAME_WIDTH: usize = 44;
/// About how long a time the rate of allocation is taken over.
const RATE_SPAN_US: u64 = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum SiteColumn {
    Figure(Figure),
    AllocationRate,
    /// How fast a site keeps growing.
    GrowthRate,
    /// What the last scan found lost.
    Lost,
}

/// What the table knows of the sites besides their profile.
#[derive(Default)]
pub struct SiteFindings {
    pub rates: AllocationRates,
    /// The findings of the scans, if any process was judged.
    pub verdict: Option<Reachability>,
}

impl Default for SiteColumn {
    fn default() -> Self {
        Self::LIVE
    }
}

impl SiteColumn {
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

    /// The columns that suit a profile, the most telling first.
    pub fn shown_for(
        ProfileUpdate { profile, counted_from_us, .. }: &ProfileUpdate,
        found: &SiteFindings,
    ) -> Vec<Self> {
        let running = is_running(profile);
        let first = Self::first_for(profile);
        let columns = [
            (Self::LIVE, first != Self::PEAK),
            (Self::GROWTH, first == Self::GROWTH || counted_from_us.is_some()),
            (Self::PEAK, !running),
            (Self::Figure(Figure::LeakedBytes), !running),
            (Self::GrowthRate, running || !profile.growing().is_empty()),
            (Self::Lost, found.verdict.as_ref().is_some_and(|verdict| verdict.lost.blocks != 0)),
            (Self::AllocationRate, running),
            (Self::Figure(Figure::Allocations), true),
            (Self::Figure(Figure::LiveAllocations), first != Self::PEAK),
            (Self::PEAK, running && counted_from_us.is_none()),
            (Self::Figure(Figure::AllocatedBytes), true),
            (Self::Figure(Figure::TemporaryAllocations), profile.knows(Figure::TemporaryAllocations)),
        ];
        columns.into_iter().filter_map(|(column, shown)| shown.then_some(column)).collect()
    }

    /// The figure that a site's stacks are ordered by.
    pub fn figure(self) -> Figure {
        match self {
            Self::Figure(figure) => figure,
            Self::AllocationRate => Figure::Allocations,
            Self::GrowthRate => Figure::GrowthBytes,
            Self::Lost => Figure::LiveBytes,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Figure(figure) => figure.info().top_title,
            Self::AllocationRate => "Allocs/s",
            Self::GrowthRate => "Rising/min",
            Self::Lost => Metric::LostBytes.info().top_title,
        }
    }

    fn value(self, site: &Site, found: &SiteFindings) -> Option<i64> {
        match self {
            Self::Figure(figure) => Some(site.figures[figure]),
            Self::AllocationRate => found.rates.of(site),
            Self::Lost => Some(found.verdict.as_ref()?.lost_by_site.get(&site.id).copied().unwrap_or(0)),
            Self::GrowthRate => site.growth.as_ref().map(|growth| (growth.bytes_per_second * 60.0).round() as i64),
        }
    }

    /// One standard error of the value, where that is known.
    fn error(self, site: &Site) -> Option<String> {
        match self {
            Self::Figure(figure) => units::marked(figure, 0, &site.errors).into_iter().next_back(),
            Self::AllocationRate | Self::Lost => None,
            Self::GrowthRate => {
                Some(format!("±{}", units::bytes((site.growth.as_ref()?.error? * 60.0).round() as i64)))
            }
        }
    }

    /// The positions of the profile's sites, the largest first.
    pub fn order(self, profile: &Profile, found: &SiteFindings, reversed: bool) -> Vec<usize> {
        let mut order: Vec<_> = (0..profile.sites.len()).collect();
        order.sort_by_cached_key(|&position| {
            let site = &profile.sites[position];
            (Reverse((self.value(site, found), site.figures.live_bytes, site.figures.allocated_bytes)), &site.id)
        });
        if reversed {
            order.reverse();
        }
        order
    }
}

/// Each site's count of allocations in the latest updates for one request.
#[derive(Default)]
pub struct AllocationRates {
    revision: u32,
    counts: VecDeque<(u64, HashMap<String, i64>)>,
}

impl AllocationRates {
    pub fn update(&mut self, ProfileUpdate { profile, choice, .. }: &ProfileUpdate) {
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

    /// A site's allocations per second, or `None` until there are two updates.
    fn of(&self, site: &Site) -> Option<i64> {
        let (then_us, counts) = self.counts.front()?;
        let (now_us, _) = self.counts.back()?;
        let made = site.figures.allocations.wrapping_sub(counts.get(&site.id).copied().unwrap_or(0));
        (now_us > then_us).then(|| (made as f64 * 1e6 / (now_us - then_us) as f64).round() as i64)
    }
}

pub struct SiteTable<'a> {
    profile: &'a Profile,
    found: &'a SiteFindings,
    columns: Vec<SiteColumn>,
    sort: SiteColumn,
    /// The width of the errors that follow the column that sorts.
    error_width: usize,
    /// The width that the numbers leave for names.
    room: usize,
}

impl<'a> SiteTable<'a> {
    /// A table with as many columns as fit. The column that sorts is never dropped.
    pub fn fitting(update: &'a ProfileUpdate, found: &'a SiteFindings, sort: SiteColumn, width: usize) -> Self {
        let mut columns = SiteColumn::shown_for(update, found);
        let error_width = if update.profile.errors.is_estimate() && width > NAME_WIDTH { ERROR_WIDTH } else { 0 };
        let width = width - error_width;
        let mut others = (width.saturating_sub(NAME_WIDTH.max(width * 2 / 5)) / COLUMN_WIDTH).max(1) - 1;
        columns.retain(|&column| {
            let fits = column != sort && others > 0;
            others -= usize::from(fits);
            fits || column == sort
        });
        let room = width.saturating_sub(columns.len() * COLUMN_WIDTH + 2);
        Self { profile: &update.profile, found, columns, sort, error_width, room }
    }

    pub fn heading(&self, reversed: bool) -> Line<'static> {
        let title = |&column: &SiteColumn| {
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

    fn error_cell(&self, column: SiteColumn, error: impl FnOnce() -> Option<String>) -> Span<'static> {
        if column != self.sort || self.error_width == 0 {
            return Span::default();
        }
        Span::styled(format!(" {:<1$}", error().unwrap_or_default(), self.error_width - 1), FAINT)
    }

    pub fn row(&self, site: &Site, name_width: usize) -> Line<'static> {
        let cell = |&column: &SiteColumn| {
            let value = column.value(site, self.found);
            let shown = value.map(|value| amount(self.profile, column.figure(), value)).unwrap_or_default();
            let style = if value == Some(0) { FAINT } else { Style::new() };
            [
                Span::styled(format!(" {shown:>0$}", COLUMN_WIDTH - 1), style),
                self.error_cell(column, || column.error(site)),
            ]
        };
        let mut line: Line = self.columns.iter().flat_map(cell).collect();
        let mut name = names::site(site);
        let Callers { mut own, outer } = Callers::of_site(self.profile, site, self.sort.figure());
        let aligned = name_width.max(length(&name.what) + 2) + length(&name.place) + 1;
        let cramped = own.as_mut().filter(|own| aligned + own.width() > self.room);
        let is_aligned = cramped.is_none();
        if let Some(own) = cramped {
            (name, *own) = own.fit(&name, self.room);
        } else if names::is_rust(&name) {
            name.what =
                cut_in_middle(&name.what, self.room.saturating_sub(2 + length(&name.place)).max(NAME_WIDTH / 2));
        }
        let what = text(&format!("  {}", name.what));
        let padding = " ".repeat(if is_aligned { name_width.saturating_sub(what.width()) } else { 0 });
        line.extend([what, padding.into()]);
        if is_aligned || !name.place.is_empty() {
            line.push_span(text(&format!("  {}{}", name.place, if is_aligned { " " } else { "" })).style(PLACE));
        }
        if let Some(own) = own {
            let place = text(&format!(" {}", own.name.place)).style(PLACE);
            line.extend([text(&own.lead()).style(FAINT), text(&own.name.what), place]);
        }
        line.push_span(text(&String::from_iter(outer.iter().map(|caller| format!(" < {caller}")))).style(FAINT));
        line
    }

    /// The width that lines up the places of these sites. A rare long name runs over.
    pub fn name_width<'s>(&self, sites: impl Iterator<Item = &'s Site>, width: usize) -> usize {
        let limit = width.saturating_sub(self.columns.len() * COLUMN_WIDTH + self.error_width) / 2;
        let widths = sites.map(|site| text(&names::site(site).what).width() + 2);
        widths.filter(|&width| width <= limit).max().unwrap_or(0)
    }
}
