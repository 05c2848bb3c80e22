//! The terminal view: its state and its keys. It is given profiles, and says which it wants next.

mod draw;
mod graph;
mod pages;
mod table;

use crate::profile::{Ended, Profile};
use crate::replay::ProcessKey;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Line;
use regex::Regex;
use table::{Column, Rates};

/// What the profile is to be of.
#[derive(Clone, Default)]
pub struct Choice {
    /// Counts the changes, so that a reading can be told from one that is out of date.
    revision: u32,
    pub heap: String,
    /// `None` is all of them.
    pub process: Option<ProcessKey>,
    pub filter: Option<Regex>,
    /// A new number asks to count from now; `None` counts from the start.
    pub count_from: Option<u32>,
}

pub struct Reading {
    pub profile: Profile,
    pub choice: Choice,
    /// All that can be chosen, with their labels.
    /// The last field says that it was detached.
    pub processes: Vec<(ProcessKey, String, Ended, bool)>,
    pub counted_from_us: Option<u64>,
    pub is_recording: bool,
}

pub enum Action {
    None,
    /// [`Top::choice`] has changed.
    Fetch,
    Repaint,
    Suspend,
    Quit,
}

#[derive(Default, PartialEq)]
enum Page {
    #[default]
    Sites,
    /// Of the site with this id.
    Stacks(String),
    Processes,
    Warnings,
    Help,
}

/// A place in a list, and the part of the list that is in view.
#[derive(Default, Clone, Copy)]
struct Cursor {
    position: usize,
    first_shown: usize,
}

#[derive(Default)]
pub struct Top {
    choice: Choice,
    reading: Option<Reading>,
    replayed_percent: u64,
    rates: Rates,
    sort: Column,
    reversed: bool,
    /// Positions in the profile's sites, in the table's order.
    order: Vec<usize>,
    site: Cursor,
    page: Page,
    /// The text of any page but the sites, and the place in it.
    lines: Vec<Line<'static>>,
    line: Cursor,
    shows_plumbing: bool,
    /// A filter that is being typed.
    prompt: Option<String>,
    complaint: Option<String>,
    /// Of the list or text, when it was last drawn.
    width: usize,
    height: usize,
}

impl Top {
    pub fn new(heap: String, filter: Option<Regex>) -> Self {
        Self { choice: Choice { heap, filter, ..Choice::default() }, ..Self::default() }
    }

    pub fn choice(&self) -> &Choice {
        &self.choice
    }

    pub fn show_progress(&mut self, percent: u64) {
        self.replayed_percent = percent;
    }

    pub fn show(&mut self, reading: Reading) {
        // A cursor that was moved stays on its site; one at the top stays at the top.
        let followed = self.selected_id().filter(|_| self.site.position != 0 || self.page != Page::Sites);
        match &self.reading {
            None => self.sort = Column::first_for(&reading.profile),
            Some(last) if reading.choice.count_from > last.choice.count_from => {
                (self.sort, self.reversed) = (Column::GROWTH, false);
            }
            Some(_) => {}
        }
        self.rates.update(&reading);
        self.reading = Some(reading);
        self.arrange(followed);
        self.write_page();
    }

    fn selected_id(&self) -> Option<String> {
        Some(self.reading.as_ref()?.profile.sites[*self.order.get(self.site.position)?].id.clone())
    }

    fn arrange(&mut self, followed: Option<String>) {
        let Some(reading) = &self.reading else { return };
        if !Column::shown_for(reading).contains(&self.sort) {
            self.sort = Column::first_for(&reading.profile);
        }
        self.order = self.sort.order(&reading.profile, &self.rates, self.reversed);
        let position_of = |id| self.order.iter().position(|&site| reading.profile.sites[site].id == id);
        self.site.position = followed.and_then(position_of).unwrap_or(0);
    }

    fn write_page(&mut self) {
        self.lines = match (&self.page, &self.reading) {
            (Page::Help, _) => pages::help(),
            (Page::Stacks(id), Some(reading)) => pages::stacks(reading, id, self.sort.figure(), self.shows_plumbing),
            (Page::Processes, Some(reading)) => pages::processes(reading),
            (Page::Warnings, Some(reading)) => pages::warnings(&reading.profile, self.width),
            (Page::Sites, _) | (_, None) => Vec::new(),
        };
    }

    /// Opening the page that is open closes it.
    fn open(&mut self, page: Page) {
        self.page = if self.page == page { Page::Sites } else { page };
        self.line = Cursor::default();
        self.write_page();
    }

    fn choose(&mut self, change: impl FnOnce(&mut Choice)) -> Action {
        self.choice.revision += 1;
        change(&mut self.choice);
        Action::Fetch
    }

    fn step(&mut self, lines: isize) {
        let (cursor, length) = match self.page {
            Page::Sites => (&mut self.site, self.order.len()),
            _ => (&mut self.line, self.lines.len()),
        };
        cursor.position = cursor.position.saturating_add_signed(lines).min(length.saturating_sub(1));
    }

    fn sort_by_next(&mut self, step: isize) {
        let Some(columns) = self.reading.as_ref().map(Column::shown_for) else { return };
        let current = columns.iter().position(|&column| column == self.sort).unwrap_or(0);
        self.sort = columns[(current as isize + step).rem_euclid(columns.len() as isize) as usize];
        self.arrange(self.selected_id().filter(|_| self.page != Page::Sites));
        self.write_page();
    }

    pub fn press(&mut self, key: KeyEvent) -> Action {
        self.complaint = None;
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        // A line feed is how some terminals send Enter.
        let code = if control && key.code == KeyCode::Char('j') { KeyCode::Enter } else { key.code };
        match code {
            KeyCode::Char('c' | '\\' | '4') if control => return Action::Quit,
            KeyCode::Char('z') if control => return Action::Suspend,
            KeyCode::Char('l') if control => return Action::Repaint,
            KeyCode::Char('u') if control => self.prompt.iter_mut().for_each(String::clear),
            KeyCode::Char('h') if control => return self.type_filter(KeyCode::Backspace),
            KeyCode::Char(_) if control => {}
            _ if self.prompt.is_some() => return self.type_filter(code),
            KeyCode::Char('q') => return Action::Quit,
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::PageUp => self.step(-(self.height.max(1) as isize)),
            KeyCode::PageDown | KeyCode::Char(' ') => self.step(self.height.max(1) as isize),
            KeyCode::Home | KeyCode::Char('g') => self.step(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.step(isize::MAX),
            KeyCode::Right | KeyCode::Char('s' | '>') => self.sort_by_next(1),
            KeyCode::Left | KeyCode::Char('S' | '<') => self.sort_by_next(-1),
            KeyCode::Char('r') => {
                self.reversed = !self.reversed;
                self.sort_by_next(0);
            }
            KeyCode::Char('a') => {
                self.shows_plumbing = !self.shows_plumbing;
                self.write_page();
            }
            KeyCode::Char('/') => self.prompt = Some(self.choice.filter.iter().map(Regex::as_str).collect()),
            KeyCode::Char('?') | KeyCode::F(1) => self.open(Page::Help),
            KeyCode::Char('w') => self.open(Page::Warnings),
            KeyCode::Char('p') => self.open(Page::Processes),
            KeyCode::Char('h') => return self.next_heap(),
            KeyCode::Char('n') => return self.count_from_now(),
            KeyCode::Char('N') => return self.choose(|choice| choice.count_from = None),
            KeyCode::Enter => return self.enter(),
            KeyCode::Esc if self.page == Page::Sites => return self.choose(|choice| choice.filter = None),
            KeyCode::Esc | KeyCode::Backspace => self.open(Page::Sites),
            _ => {}
        }
        Action::None
    }

    fn enter(&mut self) -> Action {
        match (&self.page, &self.reading) {
            (Page::Sites, _) => self.selected_id().into_iter().for_each(|id| self.open(Page::Stacks(id))),
            (Page::Processes, Some(reading)) => {
                // The first line stands for all of them.
                let process = self.line.position.checked_sub(1).and_then(|position| reading.processes.get(position));
                let key = process.map(|process| process.0);
                self.open(Page::Sites);
                return self.choose(|choice| choice.process = key);
            }
            _ => self.open(Page::Sites),
        }
        Action::None
    }

    fn next_heap(&mut self) -> Action {
        let Some(Reading { profile: Profile { heaps, .. }, .. }) = &self.reading else { return Action::None };
        if heaps.len() == 1 {
            self.complaint = Some("There is no other heap.".to_owned());
            return Action::None;
        }
        let current = heaps.iter().position(|heap| heap.name == self.choice.heap).unwrap_or(0);
        let next = heaps[(current + 1) % heaps.len()].name.clone();
        self.choose(|choice| choice.heap = next)
    }

    fn count_from_now(&mut self) -> Action {
        if !self.reading.as_ref().is_some_and(|reading| super::overview::is_running(&reading.profile)) {
            self.complaint = Some("Nothing is running. For a part of a finished run, pass --since.".to_owned());
            return Action::None;
        }
        self.choose(|choice| choice.count_from = Some(choice.revision))
    }

    fn type_filter(&mut self, code: KeyCode) -> Action {
        let Some(typed) = &mut self.prompt else { return Action::None };
        match code {
            KeyCode::Char(character) => typed.push(character),
            KeyCode::Backspace => _ = typed.pop(),
            KeyCode::Esc => self.prompt = None,
            KeyCode::Enter => match Regex::new(typed) {
                Ok(filter) => {
                    (self.prompt, self.site) = (None, Cursor::default());
                    return self.choose(|choice| choice.filter = (!filter.as_str().is_empty()).then_some(filter));
                }
                // The lines before the last draw the pattern again.
                Err(error) => self.complaint = error.to_string().lines().last().map(str::to_owned),
            },
            _ => {}
        }
        Action::None
    }
}

impl Cursor {
    /// The positions to draw, which include the cursor's.
    fn window(&mut self, length: usize, height: usize) -> std::ops::Range<usize> {
        self.position = self.position.min(length.saturating_sub(1));
        let lowest = (self.position + 1).saturating_sub(height.max(1));
        self.first_shown = self.first_shown.clamp(lowest, self.position).min(length.saturating_sub(height));
        self.first_shown..length.min(self.first_shown + height)
    }
}
