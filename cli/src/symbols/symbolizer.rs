//! Caches every look-up, and decides between the names stored in a trace and the files on disk.

pub(super) mod data;

use super::debuginfod::Debuginfod;
use super::demangle;
use super::locate::{FileLocator, SymbolOptions};
use super::location::{DetailLevel, Location, ModuleFile, Resolved, Status};
use super::sources::SymbolSources;
use super::stored;
use crate::parallel;
use std::collections::BTreeMap;

/// Looks up code addresses. It keeps every result and every file that it opens, so asking again is cheap.
pub struct Symbolizer {
    locator: FileLocator,
    modules: BTreeMap<ModuleFile, ModuleCache>,
}

/// All that is known about the addresses of one module.
#[derive(Default)]
struct ModuleCache {
    cache: BTreeMap<u64, CachedAddress>,
    /// Some stored address has a line, so whoever stored the names had the debug information.
    stored_lines: bool,
    /// The module's files, or why they cannot be used. They are opened only when an address needs them.
    sources: Option<Result<SymbolSources, Status>>,
}

/// The best locations so far for one address.
struct CachedAddress {
    locations: Vec<Location>,
    /// The trace already stores these locations.
    in_trace: bool,
    /// The files have been asked about this address.
    looked_up: bool,
}

impl Symbolizer {
    /// Makes a symbolizer that asks the servers in `DEBUGINFOD_URLS`, if that is set, for what is not on this machine.
    pub fn new(options: SymbolOptions) -> Self {
        Self::with_debuginfod(options, Debuginfod::from_variables(|name| std::env::var(name).ok()))
    }

    /// Makes a symbolizer that asks these servers, or none, whatever the environment says.
    pub fn with_debuginfod(options: SymbolOptions, debuginfod: Option<Debuginfod>) -> Self {
        Self { locator: FileLocator::new(options, debuginfod), modules: BTreeMap::new() }
    }

    /// Returns what went wrong with downloads since the last call, a sentence each.
    pub fn take_problems(&mut self) -> Vec<String> {
        self.locator.debuginfod.as_ref().map(Debuginfod::take_problems).unwrap_or_default()
    }

    /// Takes in the body of a `SYMBOLS` member. Of two results for one address, the more detailed is kept.
    pub fn add_stored(&mut self, body: &[u8]) -> anyhow::Result<()> {
        let (file, entries) = stored::decode(body)?;
        let module = self.modules.entry(file).or_default();
        for (address, locations) in entries {
            let detail = DetailLevel::of(&locations);
            module.stored_lines |= detail >= DetailLevel::Line;
            let known = module.cache.get(&address);
            if known.is_none_or(|known| detail >= DetailLevel::of(&known.locations)) {
                let looked_up = known.is_some_and(|known| known.looked_up);
                module.cache.insert(address, CachedAddress { locations, in_trace: true, looked_up });
            }
        }
        Ok(())
    }

    /// Returns one result for each request. Addresses are those of the ELF file, and lie inside the call instruction.
    pub fn resolve(&mut self, requests: &[(ModuleFile, Vec<u64>)]) -> Vec<Resolved> {
        let new_places = self.locator.has_own_places();
        let mut wanted: BTreeMap<&ModuleFile, Vec<u64>> = BTreeMap::new();
        for (file, addresses) in requests {
            let module = self.modules.entry(file.clone()).or_default();
            let missing = addresses.iter().filter(|&&address| !file.is_vdso() && module.needs(address, new_places));
            wanted.entry(file).or_default().extend(missing);
        }

        let mut jobs = Vec::new();
        for (file, module) in &mut self.modules {
            if let Some(addresses) = wanted.remove(file)
                && !addresses.is_empty()
            {
                jobs.push((file, module, addresses));
            }
        }
        parallel::for_each_with_stack(
            demangle::STACK_BYTES,
            jobs,
            |(_, _, addresses)| addresses.len() as u64,
            |(file, module, addresses)| module.look_up(file, addresses, &self.locator),
        );

        requests.iter().map(|(file, addresses)| self.modules[file].resolved(file, addresses)).collect()
    }

    /// Returns the bodies of `SYMBOLS` members for all that was found and the trace lacks. That counts as stored from
    /// here on.
    pub fn unstored(&mut self) -> Vec<Vec<u8>> {
        let mut bodies = Vec::new();
        for (file, module) in &mut self.modules {
            let fresh = module.cache.iter().filter(|(_, cached)| !cached.in_trace);
            bodies.extend(stored::encode(file, fresh.map(|(&address, cached)| (address, &cached.locations[..]))));
            for cached in module.cache.values_mut() {
                cached.in_trace = true;
            }
        }
        bodies
    }
}

impl ModuleCache {
    /// Whether the files must be asked about `address`. One with stored names is looked up again only where the files
    /// could add to them. `new_places` says that the user has named further folders to search.
    fn needs(&self, address: u64, new_places: bool) -> bool {
        !matches!(self.sources, Some(Err(_)))
            && self.cache.get(&address).is_none_or(|cached| {
                !cached.looked_up
                    && DetailLevel::of(&cached.locations) < DetailLevel::Inlining
                    && (new_places || !self.stored_lines)
            })
    }

    fn look_up(&mut self, file: &ModuleFile, mut addresses: Vec<u64>, locator: &FileLocator) {
        addresses.sort_unstable();
        addresses.dedup();
        if matches!(&self.sources, Some(Ok(sources)) if sources.were_overwritten()) {
            self.sources = None;
        }
        let Ok(sources) = self.sources.get_or_insert_with(|| SymbolSources::open(file, locator)) else { return };
        for (&address, locations) in addresses.iter().zip(sources.look_up(&addresses, locator)) {
            match self.cache.get_mut(&address) {
                Some(stored) if DetailLevel::of(&stored.locations) >= DetailLevel::of(&locations) => {
                    stored.looked_up = true
                }
                _ => {
                    self.cache.insert(address, CachedAddress { locations, in_trace: false, looked_up: true });
                }
            }
        }
    }

    fn resolved(&self, file: &ModuleFile, addresses: &[u64]) -> Resolved {
        let unknown = Location { function: file.is_vdso().then(|| "[vdso]".into()), ..Location::default() };
        let known = |address| self.cache.get(address).map(|cached| &cached.locations);
        let locations: Vec<_> =
            addresses.iter().map(|address| known(address).cloned().unwrap_or_else(|| vec![unknown.clone()])).collect();
        let status = match (&self.sources, locations.iter().map(|locations| DetailLevel::of(locations)).max()) {
            (Some(Err(status)), _) if addresses.iter().any(|address| known(address).is_none()) => *status,
            (_, Some(DetailLevel::Nothing)) => Status::NoSymbols,
            (_, Some(DetailLevel::Name) | None) => Status::NamesOnly,
            (_, Some(DetailLevel::Line | DetailLevel::Inlining)) => Status::Lines,
        };
        Resolved { status, locations }
    }
}
