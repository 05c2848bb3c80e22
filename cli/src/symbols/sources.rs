//! Combines what one module's DWARF and symbol tables say about its addresses.

use super::allocator_frames::is_runtime_library;
use super::demangle;
use super::dwarf::DebugInfo;
use super::elf::{Elf, raw_section};
use super::facts;
use super::folded;
use super::locate::FileLocator;
use super::location::{Location, ModuleFile, Status};
use super::origin::library_name;
use super::shorten::shorten;
use super::symtab::{self, ElfSymbol};
use super::tail_calls;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

const MAX_SEARCHED_DWARF_BYTES: u64 = 32 << 20;

/// The open files that can name one module's addresses.
pub struct SymbolSources {
    module: ModuleFile,
    /// The files that have symbol tables and no DWARF.
    without_dwarf: Vec<Elf>,
    debug_info: Option<DebugInfo>,
    /// The unpacked `.gnu_debugdata`, which is needed only where there is no DWARF.
    mini_debug_info: Option<Vec<u8>>,
}

impl SymbolSources {
    /// Finds and opens the module's files. The error says why none can be used.
    pub fn open(module: &ModuleFile, locator: &FileLocator) -> Result<Self, Status> {
        let mut without_dwarf = match locator.binary(module) {
            Ok(binary) if binary.has_dwarf() => vec![binary],
            Ok(binary) => locator.debug_file(module, Some(&binary)).into_iter().chain([binary]).collect(),
            Err(status) => vec![locator.debug_file(module, None).ok_or(status)?],
        };
        let debug_info = without_dwarf[0].has_dwarf().then(|| {
            let supplement = locator.supplement(&without_dwarf[0]);
            DebugInfo::new(without_dwarf.remove(0), supplement)
        });
        let mini_debug_info =
            if debug_info.is_none() { without_dwarf.iter().find_map(Elf::mini_debug_info) } else { None };
        Ok(Self { module: module.clone(), without_dwarf, debug_info, mini_debug_info })
    }

    /// Whether any of the files has been written to since it was opened.
    pub fn were_overwritten(&self) -> bool {
        self.without_dwarf.iter().chain(self.debug_info.iter().flat_map(DebugInfo::files)).any(Elf::was_overwritten)
    }

    /// Returns at least one location for each of the sorted, distinct addresses, innermost first.
    pub fn look_up(&mut self, addresses: &[u64], locator: &FileLocator) -> Vec<AddressNames> {
        let mut found = match &mut self.debug_info {
            Some(info) => {
                let owner = info.file().path.clone();
                info.look_up(addresses, &|name| locator.split_files(&self.module, &owner, name))
            }
            None => vec![Vec::new(); addresses.len()],
        };
        let files = self.without_dwarf.iter().chain(self.debug_info.as_ref().map(DebugInfo::file));
        let mut symbols = symtab::look_up(files.map(Elf::bytes).chain(self.mini_debug_info.as_deref()), addresses);
        if self.debug_info.is_none()
            && let [binary] = &self.without_dwarf[..]
            && library_name(&self.module.path) == "libc"
            && symbols.iter().any(Vec::is_empty)
        {
            for (code, name) in tail_calls::hidden_functions(binary) {
                let inside = symbols.iter_mut().zip(addresses).filter(|(_, address)| code.contains(address));
                for (symbols, _) in inside.filter(|(symbols, _)| symbols.is_empty()) {
                    symbols.push(ElfSymbol { name: name.as_bytes(), exported: false, weak: false, start: code.start });
                }
            }
        }

        let mut names: HashMap<&[u8], Arc<str>> = HashMap::new();
        for (locations, symbols) in found.iter_mut().zip(&symbols) {
            if locations.is_empty() {
                locations.push(Location::default());
            }
            if let (Some(outermost), Some(symbol)) = (locations.last_mut(), symbols.first())
                && outermost.function.as_deref().is_none_or(|name| is_better(symbol, name))
            {
                let name = names.entry(symbol.name).or_insert_with(|| demangle::display_name(symbol.name));
                outermost.function = Some(name.clone());
            }
        }

        // A stripped library's several exported names are nearly always aliases.
        let may_be_folded = !is_runtime_library(&self.module.path)
            && (self.debug_info.is_some() || self.without_dwarf.iter().any(|file| file.has_section(".symtab")));
        let has_dwarf = self.has_searchable_dwarf();
        let start_of = |symbols: &Vec<ElfSymbol<'_>>| symbols.first().map(|symbol| symbol.start);
        let starts: Vec<_> = symbols.iter().map(start_of).collect();
        let mut shared = BTreeMap::new();
        for symbols in symbols.iter().filter(|symbols| may_be_folded && symbols.len() > 1) {
            shared.entry(start_of(symbols)).or_insert_with(|| folded::candidates(symbols, has_dwarf));
        }
        let candidates = self.with_definitions(shared, locator);
        let names = |(locations, start)| AddressNames {
            locations,
            candidates: candidates.get(&start).cloned().unwrap_or_default(),
        };
        found.into_iter().zip(starts).map(names).collect()
    }

    /// Whether there is DWARF, and little enough to be searched whole for the definitions of folded functions.
    fn has_searchable_dwarf(&self) -> bool {
        let size = |info: &DebugInfo| Some(raw_section(&info.file().parse()?, ".debug_info")?.uncompressed_size);
        self.debug_info.as_ref().and_then(size).is_some_and(|bytes| bytes <= MAX_SEARCHED_DWARF_BYTES)
    }

    /// Adds to each list of folded functions where they are defined, and drops the names that are only aliases.
    fn with_definitions<K: Ord>(
        &mut self,
        lists: BTreeMap<K, Vec<Arc<str>>>,
        locator: &FileLocator,
    ) -> BTreeMap<K, Vec<Location>> {
        let names: Vec<&str> = lists.values().flatten().map(|name| &**name).collect();
        let mut definitions = HashMap::<String, Vec<Location>>::new();
        let searches = !names.is_empty() && self.has_searchable_dwarf();
        if let Some(info) = self.debug_info.as_mut().filter(|_| searches) {
            let owner = info.file().path.clone();
            for found in info.definitions(&names, &|name| locator.split_files(&self.module, &owner, name)) {
                definitions.entry(shorten(found.function.as_deref().unwrap_or_default())).or_default().push(found);
            }
        }
        let is_rust = |name: &Arc<str>| {
            let mut alike = definitions.get(&shorten(name)).into_iter().flatten();
            alike.any(|it| it.file.as_deref().is_some_and(|file| file.ends_with(".rs")))
        };
        let candidate = |name: Arc<str>, has_aliases: bool| {
            let alike = definitions.get(&shorten(&name)).map_or(&[][..], Vec::as_slice);
            let definition = alike.iter().find(|it| it.function.as_ref() == Some(&name)).or(alike.first());
            // An alias in C has a symbol and no body.
            let is_alias = has_aliases && definition.is_none() && !name.contains([':', '(']);
            (!is_alias).then(|| Location { function: Some(name), ..definition.cloned().unwrap_or_default() })
        };
        let lists = lists.into_iter().map(|(key, names)| {
            // Rust has no aliases, and drops the DWARF of a function that it merges.
            let has_aliases = searches && !names.iter().any(is_rust);
            (key, Vec::from_iter(names.into_iter().filter_map(|name| candidate(name, has_aliases))))
        });
        lists.filter(|(_, candidates)| candidates.len() > 1).collect()
    }

    /// Returns, for each of the sorted addresses, the function that DWARF says is called there.
    pub fn callees(&mut self, addresses: &[u64], locator: &FileLocator) -> Vec<Option<Arc<str>>> {
        let Some(info) = &mut self.debug_info else { return vec![None; addresses.len()] };
        let owner = info.file().path.clone();
        info.callees(addresses, &|name| locator.split_files(&self.module, &owner, name))
    }

    /// The address of the function that returns the module's suppressions, which only a debug file may know.
    pub fn suppressions_function(&self) -> Option<u64> {
        let mut files = self.without_dwarf.iter().chain(self.debug_info.as_ref().map(DebugInfo::file));
        files.find_map(facts::suppressions_function)
    }
}

/// What a module's files say about one address.
pub struct AddressNames {
    pub locations: Vec<Location>,
    /// The functions that were folded into the one that holds the address; none if it stands alone.
    pub candidates: Vec<Location>,
}

/// Whether a symbol says more than the name that DWARF has for the same function.
fn is_better(symbol: &ElfSymbol<'_>, from_dwarf: &str) -> bool {
    if from_dwarf.contains([':', '(']) {
        return false;
    }
    // Minimal debug information (`-g1`) has bare names, and glibc's has internal ones such as `__strdup`.
    demangle::is_mangled(symbol.name) || (symbol.exported && from_dwarf.starts_with('_'))
}
