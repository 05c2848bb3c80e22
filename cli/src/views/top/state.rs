//! The view's state, and what each key does to it.

use super::screens;
use super::table::{SiteColumn, SiteFindings};
use super::update::{ProfileRequest, ProfileUpdate};
use crate::profile::{Findings, Notice, Profile};
use crate::views::overview;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Line;
use regex::Regex;

/// What the caller must do after a key.
pub enum TopAction {
    None,
    /// [`Top::choice`] has changed.
    Fetch,
    Repaint,
    Suspend,
    Quit,
}

#[derive(Default, PartialEq)]
pub(super) enum TopScreen {
    #[default]
    Sites,
    /// The stacks of the site with this id.
    Stacks(String),
    Processes,
    Warnings,
    Help,
}

/// A place in a list, and the part of the list that is in view.
#[derive(Default, Clone, Copy)]
pub(super) struct Cursor {
    pub(super) position: usize,
    pub(super) first_shown: usize,
}

/// The state of the view.
#[derive(Default)]
pub struct Top {
    pub(super) choice: ProfileRequest,
    pub(super) update: Option<ProfileUpdate>,
    pub(super) warnings: Vec<Notice>,
    pub(super) replayed_percent: u64,
    /// Why there is no run to show yet.
    pub(super) waiting: Option<String>,
    pub(super) found: SiteFindings,
    pub(super) sort: SiteColumn,
    pub(super) reversed: bool,
    /// Positions in the profile's sites, in the table's order.
    pub(super) order: Vec<usize>,
    pub(super) site: Cursor,
    pub(super) screen: TopScreen,
    /// The text of any screen but the sites, and the place in it.
    pub(super) lines: Vec<Line<'static>>,
    pub(super) line: Cursor,
    pub(super) shows_plumbing: bool,
    /// A filter that is being typed.
    pub(super) prompt: Option<String>,
    pub(super) complaint: Option<String>,
    /// The size of the list or the text when it was last drawn.
    pub(super) width: usize,
    pub(super) height: usize,
}

impl Top {
    pub fn new(heap: String, filter: Option<Regex>) -> Self {
        Self { choice: ProfileRequest { heap, filter, ..ProfileRequest::default() }, ..Self::default() }
    }

    pub fn choice(&self) -> &ProfileRequest {
        &self.choice
    }

    pub fn show_progress(&mut self, percent: u64) {
        self.replayed_percent = percent;
        self.waiting = None;
    }

    pub(crate) fn show_waiting(&mut self, why: String) {
        self.waiting = Some(why);
    }

    /// Forgets the run that was shown, and says so until the next key.
    pub(crate) fn start_over(&mut self) {
        let complaint = Some("A new run has replaced the one that was shown".to_owned());
        *self = Self { choice: self.choice.clone().for_new_run(), complaint, ..Self::default() };
    }

    pub(crate) fn show_with(&mut self, update: ProfileUpdate, findings: &Findings) {
        self.warnings = findings.all_warnings(&update.profile);
        // A cursor that was moved stays on its site; one at the top stays at the top.
        let followed = self.selected_id().filter(|_| self.site.position != 0 || self.screen != TopScreen::Sites);
        match &self.update {
            None => self.sort = SiteColumn::first_for(&update.profile),
            Some(last) if update.choice.count_from > last.choice.count_from => {
                self.sort = SiteColumn::GROWTH;
                self.reversed = false;
            }
            Some(_) => {}
        }
        self.found.rates.update(&update);
        self.found.verdict = findings.reachability.clone().filter(|found| found.has_verdict);
        self.update = Some(update);
        self.arrange(followed);
        self.write_screen();
    }

    fn selected_id(&self) -> Option<String> {
        Some(self.update.as_ref()?.profile.sites[*self.order.get(self.site.position)?].id.clone())
    }

    fn arrange(&mut self, followed: Option<String>) {
        let Some(update) = &self.update else { return };
        if !SiteColumn::shown_for(update, &self.found).contains(&self.sort) {
            self.sort = SiteColumn::first_for(&update.profile);
        }
        self.order = self.sort.order(&update.profile, &self.found, self.reversed);
        let position_of = |id| self.order.iter().position(|&site| update.profile.sites[site].id == id);
        self.site.position = followed.and_then(position_of).unwrap_or(0);
    }

    pub(super) fn write_screen(&mut self) {
        self.lines = match (&self.screen, &self.update) {
            (TopScreen::Help, _) => screens::help(),
            (TopScreen::Stacks(id), Some(update)) => {
                screens::stacks(update, id, self.sort.figure(), self.shows_plumbing)
            }
            (TopScreen::Processes, Some(update)) => screens::processes(update),
            (TopScreen::Warnings, Some(update)) => screens::warnings(&update.profile, &self.warnings, self.width),
            (TopScreen::Sites, _) | (_, None) => Vec::new(),
        };
    }

    /// Opens a screen, or closes it if it is open.
    fn open(&mut self, screen: TopScreen) {
        self.screen = if self.screen == screen { TopScreen::Sites } else { screen };
        self.line = Cursor::default();
        self.write_screen();
    }

    fn choose(&mut self, change: impl FnOnce(&mut ProfileRequest)) -> TopAction {
        self.choice.revision += 1;
        change(&mut self.choice);
        TopAction::Fetch
    }

    fn step(&mut self, lines: isize) {
        let (cursor, length) = match self.screen {
            TopScreen::Sites => (&mut self.site, self.order.len()),
            _ => (&mut self.line, self.lines.len()),
        };
        cursor.position = cursor.position.saturating_add_signed(lines).min(length.saturating_sub(1));
    }

    fn sort_by_next(&mut self, step: isize) {
        let Some(columns) = self.update.as_ref().map(|update| SiteColumn::shown_for(update, &self.found)) else {
            return;
        };
        let current = columns.iter().position(|&column| column == self.sort).unwrap_or(0);
        self.sort = columns[(current as isize + step).rem_euclid(columns.len() as isize) as usize];
        self.arrange(self.selected_id().filter(|_| self.screen != TopScreen::Sites));
        self.write_screen();
    }

    pub fn press(&mut self, key: KeyEvent) -> TopAction {
        self.complaint = None;
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        // A line feed is how some terminals send Enter.
        let code = if control && key.code == KeyCode::Char('j') { KeyCode::Enter } else { key.code };
        match code {
            KeyCode::Char('c' | '\\' | '4') if control => return TopAction::Quit,
            KeyCode::Char('z') if control => return TopAction::Suspend,
            KeyCode::Char('l') if control => return TopAction::Repaint,
            KeyCode::Char('u') if control => {
                if let Some(typed) = &mut self.prompt {
                    typed.clear();
                }
            }
            KeyCode::Char('h') if control => return self.type_filter(KeyCode::Backspace),
            KeyCode::Char(_) if control => {}
            _ if self.prompt.is_some() => return self.type_filter(code),
            KeyCode::Char('q') => return TopAction::Quit,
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
                self.write_screen();
            }
            KeyCode::Char('/') => self.prompt = Some(self.choice.filter.iter().map(Regex::as_str).collect()),
            KeyCode::Char('?') | KeyCode::F(1) => self.open(TopScreen::Help),
            KeyCode::Char('w') => self.open(TopScreen::Warnings),
            KeyCode::Char('p') => self.open(TopScreen::Processes),
            KeyCode::Char('h') => return self.next_heap(),
            KeyCode::Char('n') => return self.count_from_now(),
            KeyCode::Char('N') => return self.choose(|choice| choice.count_from = None),
            KeyCode::Enter => return self.enter(),
            KeyCode::Esc if self.screen == TopScreen::Sites => return self.choose(|choice| choice.filter = None),
            KeyCode::Esc | KeyCode::Backspace => self.open(TopScreen::Sites),
            _ => {}
        }
        TopAction::None
    }

    fn enter(&mut self) -> TopAction {
        match (&self.screen, &self.update) {
            (TopScreen::Sites, _) => {
                if let Some(id) = self.selected_id() {
                    self.open(TopScreen::Stacks(id));
                }
            }
            (TopScreen::Processes, Some(update)) => {
                // The first line stands for all of them.
                let process = self.line.position.checked_sub(1).and_then(|position| update.processes.get(position));
                let key = process.map(|process| process.0);
                self.open(TopScreen::Sites);
                return self.choose(|choice| choice.process = key);
            }
            _ => self.open(TopScreen::Sites),
        }
        TopAction::None
    }

    fn next_heap(&mut self) -> TopAction {
        let Some(ProfileUpdate { profile: Profile { heaps, .. }, .. }) = &self.update else { return TopAction::None };
        if heaps.len() == 1 {
            self.complaint = Some("There is no other heap.".to_owned());
            return TopAction::None;
        }
        let current = heaps.iter().position(|heap| heap.name == self.choice.heap).unwrap_or(0);
        let next = heaps[(current + 1) % heaps.len()].name.clone();
        self.choose(|choice| choice.heap = next)
    }

    fn count_from_now(&mut self) -> TopAction {
        if !self.update.as_ref().is_some_and(|update| overview::is_running(&update.profile)) {
            self.complaint = Some("Nothing is running. For a part of a finished run, pass --since.".to_owned());
            return TopAction::None;
        }
        self.choose(|choice| choice.count_from = Some(choice.revision))
    }

    fn type_filter(&mut self, code: KeyCode) -> TopAction {
        let Some(typed) = &mut self.prompt else { return TopAction::None };
        match code {
            KeyCode::Char(character) => typed.push(character),
            KeyCode::Backspace => _ = typed.pop(),
            KeyCode::Esc => self.prompt = None,
            KeyCode::Enter => match Regex::new(typed) {
                Ok(filter) => {
                    self.prompt = None;
                    self.site = Cursor::default();
                    return self.choose(|choice| choice.filter = (!filter.as_str().is_empty()).then_some(filter));
                }
                // The lines before the last draw the pattern again.
                Err(error) => self.complaint = error.to_string().lines().last().map(str::to_owned),
            },
            _ => {}
        }
        TopAction::None
    }
}

impl Cursor {
    /// The positions to draw, which include the cursor's.
    pub(super) fn window(&mut self, length: usize, height: usize) -> std::ops::Range<usize> {
        self.position = self.position.min(length.saturating_sub(1));
        let lowest = (self.position + 1).saturating_sub(height.max(1));
        self.first_shown = self.first_shown.clamp(lowest, self.position).min(length.saturating_sub(height));
        self.first_shown..length.min(self.first_shown + height)
    }
}
