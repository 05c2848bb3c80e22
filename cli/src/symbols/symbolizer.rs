//! Remembers every answer, and decides between stored names and the files on disk.

use super::debuginfod::Debuginfod;
use super::demangle;
use super::locate::{Locator, SymbolOptions};
use super::location::{Detail, Location, ModuleFile, Resolved, Status};
use super::sources::Sources;
use super::stored;
use crate::parallel;
use std::collections::BTreeMap;

pub struct Symbolizer {
    locator: Locator,
    modules: BTreeMap<ModuleFile, Module>,
}

#[derive(Default)]
struct Module {
    answers: BTreeMap<u64, Answer>,
    /// Some stored answer has a line, so whoever stored them had the debug information.
    stored_lines: bool,
    /// `None` until an address needs the files.
    sources: Option<Result<Sources, Status>>,
}

struct Answer {
    locations: Vec<Location>,
    in_trace: bool,
    looked_up: bool,
}

impl Symbolizer {
    /// Asks the servers in `DEBUGINFOD_URLS`, if that is set, for what is not on this machine.
    pub fn new(options: SymbolOptions) -> Self {
        Self::with_debuginfod(options, Debuginfod::from_variables(|name| std::env::var(name).ok()))
    }

    pub fn with_debuginfod(options: SymbolOptions, debuginfod: Option<Debuginfod>) -> Self {
        Self { locator: Locator::new(options, debuginfod), modules: BTreeMap::new() }
    }

    /// What went wrong with downloads since the last call, a sentence each.
    pub fn take_problems(&mut self) -> Vec<String> {
        self.locator.debuginfod.as_ref().map(Debuginfod::take_problems).unwrap_or_default()
    }

    /// Takes in the body of a `SYMBOLS` member. Of two answers for one address, the more detailed is kept.
    pub fn add_stored(&mut self, body: &[u8]) -> anyhow::Result<()> {
        let (file, entries) = stored::decode(body)?;
        let module = self.modules.entry(file).or_default();
        for (address, locations) in entries {
            let detail = Detail::of(&locations);
            module.stored_lines |= detail >= Detail::Line;
            let known = module.answers.get(&address);
            if known.is_none_or(|known| detail >= Detail::of(&known.locations)) {
                let looked_up = known.is_some_and(|known| known.looked_up);
                module.answers.insert(address, Answer { locations, in_trace: true, looked_up });
            }
        }
        Ok(())
    }

    /// One result for each request. Addresses are those of the ELF file, and lie inside the call instruction.
    pub fn resolve(&mut self, requests: &[(ModuleFile, Vec<u64>)]) -> Vec<Resolved> {
        let new_places = self.locator.has_own_places();
        let mut wanted: BTreeMap<&ModuleFile, Vec<u64>> = BTreeMap::new();
        for (file, addresses) in requests {
            let module = self.modules.entry(file.clone()).or_default();
            let open = addresses.iter().filter(|&&address| !file.is_vdso() && module.needs(address, new_places));
            wanted.entry(file).or_default().extend(open);
        }

        let jobs: Vec<_> = (self.modules.iter_mut())
            .filter_map(|(file, module)| Some((file, module, wanted.remove(file).filter(|list| !list.is_empty())?)))
            .collect();
        parallel::for_each_with_stack(
            demangle::STACK_BYTES,
            jobs,
            |(_, _, addresses)| addresses.len() as u64,
            |(file, module, addresses)| module.look_up(file, addresses, &self.locator),
        );

        requests.iter().map(|(file, addresses)| self.modules[file].answer(file, addresses)).collect()
    }

    /// Bodies of `SYMBOLS` members for all that was found and the trace lacks. They count as stored from here on.
    pub fn unstored(&mut self) -> Vec<Vec<u8>> {
        let mut bodies = Vec::new();
        for (file, module) in &mut self.modules {
            let fresh = module.answers.iter().filter(|(_, answer)| !answer.in_trace);
            bodies.extend(stored::encode(file, fresh.map(|(&address, answer)| (address, &answer.locations[..]))));
            module.answers.values_mut().for_each(|answer| answer.in_trace = true);
        }
        bodies
    }
}

impl Module {
    /// A stored answer is looked up again only where the files could add to it.
    fn needs(&self, address: u64, new_places: bool) -> bool {
        !matches!(self.sources, Some(Err(_)))
            && self.answers.get(&address).is_none_or(|answer| {
                !answer.looked_up
                    && Detail::of(&answer.locations) < Detail::Inlining
                    && (new_places || !self.stored_lines)
            })
    }

    fn look_up(&mut self, file: &ModuleFile, mut addresses: Vec<u64>, locator: &Locator) {
        addresses.sort_unstable();
        addresses.dedup();
        self.sources.take_if(|sources| sources.as_ref().is_ok_and(Sources::were_overwritten));
        let Ok(sources) = self.sources.get_or_insert_with(|| Sources::open(file, locator)) else { return };
        for (&address, locations) in addresses.iter().zip(sources.look_up(&addresses, locator)) {
            match self.answers.get_mut(&address) {
                Some(stored) if Detail::of(&stored.locations) >= Detail::of(&locations) => stored.looked_up = true,
                _ => drop(self.answers.insert(address, Answer { locations, in_trace: false, looked_up: true })),
            }
        }
    }

    fn answer(&self, file: &ModuleFile, addresses: &[u64]) -> Resolved {
        let unknown = Location { function: file.is_vdso().then(|| "[vdso]".into()), ..Location::default() };
        let known = |address| self.answers.get(address).map(|answer| &answer.locations);
        let locations: Vec<_> =
            addresses.iter().map(|address| known(address).cloned().unwrap_or_else(|| vec![unknown.clone()])).collect();
        let status = match (&self.sources, locations.iter().map(|locations| Detail::of(locations)).max()) {
            (Some(Err(fault)), _) if addresses.iter().any(|address| known(address).is_none()) => *fault,
            (_, Some(Detail::Nothing)) => Status::NoSymbols,
            (_, Some(Detail::Name) | None) => Status::NamesOnly,
            (_, Some(Detail::Line | Detail::Inlining)) => Status::Lines,
        };
        Resolved { status, locations }
    }
}
