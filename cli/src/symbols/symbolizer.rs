//! Caches every look-up, and decides between the names stored in a trace and the files on disk.

mod allocators;
pub(super) mod data;
mod extents;

use super::debuginfod::Debuginfod;
use super::demangle;
use super::facts::{self, Fact};
use super::locate::{FileLocator, SymbolOptions};
use super::location::{DetailLevel, Location, ModuleFile, Resolved, Status};
use super::machine_code::MachineCode;
use super::sources::{AddressNames, SymbolSources};
use super::stored;
use crate::parallel;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Looks up code addresses. It keeps every result and every file that it opens, so asking again is cheap.
pub struct Symbolizer {
    locator: FileLocator,
    modules: BTreeMap<ModuleFile, ModuleCache>,
}

/// All that is known about the addresses of one module.
#[derive(Default)]
struct ModuleCache {
    cache: BTreeMap<u64, CachedAddress>,
    facts: BTreeMap<Fact, CachedAddress>,
    /// The binary has been searched for suppressions.
    searched: bool,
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
    /// Has `announce` told the name of each debuginfod server, before the first request to it.
    pub(crate) fn announce_downloads(&mut self, announce: fn(&str)) {
        if let Some(debuginfod) = &mut self.locator.debuginfod {
            debuginfod.announce = Some(announce);
        }
    }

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
        for (address, mut locations) in entries {
            if let Some(fact) = Fact::from_key(address) {
                for location in &mut locations {
                    location.inlined = false;
                }
                module.facts.insert(fact, CachedAddress { locations, in_trace: true, looked_up: false });
                continue;
            }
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

    /// The functions that were folded into the one at an address that has been resolved, if any were.
    pub(crate) fn candidates(&self, file: &ModuleFile, address: u64) -> Option<&[Location]> {
        Some(&self.modules.get(file)?.facts.get(&Fact::Candidates(address))?.locations)
    }

    /// Returns, for each of the sorted addresses, the function that the call there names. The code tells it for an
    /// imported function. For another it takes DWARF, which is slow, and is read only `with_dwarf`.
    pub(crate) fn callees(&mut self, file: &ModuleFile, addresses: &[u64], with_dwarf: bool) -> Vec<Option<Arc<str>>> {
        let module = self.modules.entry(file.clone()).or_default();
        let new_places = self.locator.has_own_places();
        let is_missing = |&address: &u64| {
            let known = module.facts.get(&Fact::Callee(address));
            known.is_none_or(|known| new_places && !known.looked_up && known.text().is_none())
        };
        let missing: Vec<_> = addresses.iter().copied().filter(is_missing).collect();
        if !missing.is_empty() {
            parallel::for_each_with_stack(
                demangle::STACK_BYTES,
                vec![&mut *module],
                |_| 1,
                |module| module.find_callees(file, &missing, with_dwarf, &self.locator),
            );
        }
        addresses.iter().map(|&address| module.facts.get(&Fact::Callee(address))?.text()).collect()
    }

    /// The text of the suppressions that a module has for LeakSanitizer, if it has any. The inner `None` is for a text
    /// that cannot be read.
    pub(crate) fn suppressions(&mut self, file: &ModuleFile) -> Option<Option<Arc<str>>> {
        let module = self.modules.entry(file.clone()).or_default();
        if !std::mem::replace(&mut module.searched, true)
            && !module.facts.contains_key(&Fact::Suppressions)
            && let Ok(binary) = self.locator.binary(file)
        {
            let sources = module.sources.as_ref().and_then(|sources| sources.as_ref().ok());
            let in_debug_file = || sources.filter(|it| !it.were_overwritten())?.suppressions_function();
            if let Some(address) = facts::suppressions_function(&binary).or_else(in_debug_file) {
                module.learn(Fact::Suppressions, facts::suppressions_text(&binary, address));
            }
        }
        module.facts.get(&Fact::Suppressions).map(CachedAddress::text)
    }

    /// Returns the bodies of `SYMBOLS` members for all that was found and the trace lacks. That counts as stored from
    /// here on.
    pub fn unstored(&mut self) -> Vec<Vec<u8>> {
        let mut bodies = Vec::new();
        for (file, module) in &mut self.modules {
            let facts = module.facts.iter().map(|(fact, cached)| (fact.key(), cached));
            let all = module.cache.iter().map(|(&address, cached)| (address, cached)).chain(facts);
            let fresh = all.filter(|(_, cached)| !cached.in_trace);
            bodies.extend(stored::encode(file, fresh.map(|(key, cached)| (key, &cached.locations[..]))));
            for cached in module.cache.values_mut().chain(module.facts.values_mut()) {
                cached.in_trace = true;
            }
        }
        bodies
    }
}

impl CachedAddress {
    fn fresh(locations: Vec<Location>) -> Self {
        Self { locations, in_trace: false, looked_up: true }
    }

    /// The answer of a fact that is one text.
    fn text(&self) -> Option<Arc<str>> {
        self.locations.first()?.function.clone()
    }
}

impl ModuleCache {
    fn learn(&mut self, fact: Fact, text: Option<Arc<str>>) {
        self.facts.insert(fact, CachedAddress::fresh(vec![Location { function: text, ..Location::default() }]));
    }

    fn open(&mut self, file: &ModuleFile, locator: &FileLocator) -> Option<&mut SymbolSources> {
        if matches!(&self.sources, Some(Ok(sources)) if sources.were_overwritten()) {
            self.sources = None;
        }
        self.sources.get_or_insert_with(|| SymbolSources::open(file, locator)).as_mut().ok()
    }

    fn find_callees(&mut self, file: &ModuleFile, addresses: &[u64], with_dwarf: bool, locator: &FileLocator) {
        let binary = locator.binary(file).ok();
        let code = binary.as_ref().and_then(|binary| MachineCode::new(binary.parse()?));
        let sources = if with_dwarf { self.open(file, locator) } else { None };
        if code.is_none() && sources.is_none() {
            return;
        }
        let described = sources.map_or(vec![None; addresses.len()], |sources| sources.callees(addresses, locator));
        for (&address, described) in addresses.iter().zip(described) {
            let imported = || code.as_ref()?.imported_callee(address.checked_add(1)?).map(demangle::display_name);
            self.learn(Fact::Callee(address), described.or_else(imported));
        }
    }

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
        let Some(sources) = self.open(file, locator) else { return };
        let found = sources.look_up(&addresses, locator);
        for (&address, AddressNames { locations, candidates }) in addresses.iter().zip(found) {
            let fact = Fact::Candidates(address);
            let is_better =
                |known: &CachedAddress| DetailLevel::of(&candidates[..1]) > DetailLevel::of(&known.locations[..1]);
            if !candidates.is_empty() && self.facts.get(&fact).is_none_or(is_better) {
                self.facts.insert(fact, CachedAddress::fresh(candidates));
            }
            match self.cache.get_mut(&address) {
                Some(stored) if DetailLevel::of(&stored.locations) >= DetailLevel::of(&locations) => {
                    stored.looked_up = true
                }
                _ => {
                    self.cache.insert(address, CachedAddress::fresh(locations));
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
