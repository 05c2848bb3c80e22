//! Combines what one module's DWARF and symbol tables say about its addresses.

use super::demangle;
use super::dwarf::DebugInfo;
use super::elf::Elf;
use super::locate::FileLocator;
use super::location::{Location, ModuleFile, Status};
use super::origin::library_name;
use super::symtab::{self, ElfSymbol};
use super::tail_calls;
use std::collections::HashMap;
use std::sync::Arc;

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
    pub fn look_up(&mut self, addresses: &[u64], locator: &FileLocator) -> Vec<Vec<Location>> {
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
            && symbols.iter().any(Option::is_none)
        {
            for (code, name) in tail_calls::hidden_functions(binary) {
                let inside = symbols.iter_mut().zip(addresses).filter(|(_, address)| code.contains(address));
                for (symbol, _) in inside {
                    symbol.get_or_insert(ElfSymbol { name: name.as_bytes(), exported: false, start: code.start });
                }
            }
        }

        let mut names: HashMap<&[u8], Arc<str>> = HashMap::new();
        for (locations, symbol) in found.iter_mut().zip(symbols) {
            if locations.is_empty() {
                locations.push(Location::default());
            }
            if let (Some(outermost), Some(symbol)) = (locations.last_mut(), symbol)
                && outermost.function.as_deref().is_none_or(|name| is_better(&symbol, name))
            {
                let name = names.entry(symbol.name).or_insert_with(|| demangle::display_name(symbol.name));
                outermost.function = Some(name.clone());
            }
        }
        found
    }
}

/// Whether a symbol says more than the name that DWARF has for the same function.
fn is_better(symbol: &ElfSymbol<'_>, from_dwarf: &str) -> bool {
    if from_dwarf.contains([':', '(']) {
        return false;
    }
    // Minimal debug information (`-g1`) has bare names, and glibc's has internal ones such as `__strdup`.
    demangle::is_mangled(symbol.name) || (symbol.exported && from_dwarf.starts_with('_'))
}
