//! Downloads debug files by build id. The variables and the cache are those of elfutils, so gdb shares both.

mod cache;
mod server;
mod settings;

use super::elf::Elf;
use cache::Cache;
use server::{Failure, Server};
use settings::Settings;
use std::sync::Mutex;

/// A client for debuginfod servers, with its cache on disk.
pub struct Debuginfod {
    servers: Vec<Server>,
    cache: Cache,
    settings: Settings,
    /// Is told the name of each server before the first request to it.
    pub(super) announce: Option<fn(&str)>,
    problems: Mutex<Vec<String>>,
}

impl Debuginfod {
    /// Reads the settings through `variable`, which gives the value of an environment variable. Returns `None` if they
    /// name no server.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let variable = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let (urls, mut problems) = (variable("DEBUGINFOD_URLS")?, Vec::new());
        let mut servers = Vec::<Server>::new();
        for (word, position) in urls.split_whitespace().zip(1..).filter(|(word, _)| !word.starts_with("ima:")) {
            match Server::at(word) {
                Some(server) if servers.iter().any(|known| known.url == server.url) => {}
                Some(server) => servers.push(server),
                None => problems.push(format!("word {position} of DEBUGINFOD_URLS is no http, https or file URL")),
            }
        }
        let (cache, settings) = (Cache::locate(variable)?, Settings::read(variable, &mut problems));
        Some(Self { servers, cache, settings, announce: None, problems: problems.into() })
    }

    pub(super) fn take_problems(&self) -> Vec<String> {
        self.problems.lock().map(|mut problems| std::mem::take(&mut *problems)).unwrap_or_default()
    }

    /// Opens the debug file with this build id, from the cache or else from the first server that has it.
    pub(super) fn fetch(&self, build_id: &[u8]) -> Option<Elf> {
        if self.cache.is_recent_miss(build_id) {
            return None;
        }
        if let Some(file) = self.cache.open(build_id) {
            return Some(file);
        }
        let mut misses = 0;
        for server in self.servers.iter().filter(|server| server.is_reachable()) {
            match self.download(server, build_id) {
                Ok(()) => return self.cache.open(build_id),
                Err(Failure::Missing) => misses += 1,
                Err(Failure::Passing(error) | Failure::Lasting(error)) => {
                    self.problems.lock().ok()?.push(format!("debuginfod server {}: {error:#}", server.name()));
                }
            }
        }
        if misses != 0 && misses == self.servers.len() {
            self.cache.note_miss(build_id);
        }
        None
    }

    fn download(&self, server: &Server, build_id: &[u8]) -> Result<(), Failure> {
        let mut retries = 0..self.settings.retries;
        loop {
            let outcome = server.open(build_id, &self.settings, self.announce);
            match outcome.and_then(|body| self.cache.store(build_id, body)) {
                Err(Failure::Passing(_)) if retries.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }
}
