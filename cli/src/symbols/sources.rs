//! All the files that can name one module's addresses, asked from the best to the poorest.

use super::demangle;
use super::dwarf::DebugInfo;
use super::elf::Elf;
use super::locate::SymbolOptions;
use super::location::{Location, ModuleFile, Status};
use super::symtab::{self, Symbol};
use std::collections::HashMap;
use std::sync::Arc;

pub struct Sources {
    /// `None` if the binary holds the DWARF itself, or is gone.
    binary: Option<Elf>,
    debug_info: Option<DebugInfo>,
}

impl Sources {
    pub fn open(module: &ModuleFile, options: &SymbolOptions) -> Result<Self, Status> {
        let (binary, debug_file) = match options.binary(module) {
            Ok(binary) if binary.has_dwarf() => (None, Some(binary)),
            Ok(binary) => (Some(binary), options.debug_file(module)),
            Err(fault) => (None, Some(options.debug_file(module).ok_or(fault)?)),
        };
        let debug_info = debug_file.map(|file| {
            let supplement = options.supplement(&file);
            DebugInfo::new(file, supplement)
        });
        Ok(Self { binary, debug_info })
    }

    pub fn were_overwritten(&self) -> bool {
        self.binary.iter().chain(self.debug_info.iter().flat_map(DebugInfo::files)).any(Elf::was_overwritten)
    }

    /// `addresses` are sorted and distinct.
    pub fn look_up(&self, addresses: &[u64], _options: &SymbolOptions) -> Vec<Vec<Location>> {
        let mut found = match &self.debug_info {
            Some(debug_info) => debug_info.look_up(addresses),
            None => vec![Vec::new(); addresses.len()],
        };
        let tables = self.binary.iter().chain(self.debug_info.as_ref().map(DebugInfo::file)).map(Elf::bytes);
        let mut names: HashMap<&[u8], Arc<str>> = HashMap::new();
        for (locations, symbol) in found.iter_mut().zip(symtab::look_up(tables, addresses)) {
            if locations.is_empty() {
                locations.push(Location::default());
            }
            if let (Some(outermost), Some(symbol)) = (locations.last_mut(), symbol)
                && outermost.function.as_deref().is_none_or(|name| is_better(&symbol, name))
            {
                let name = names.entry(symbol.name).or_insert_with(|| demangle::readable(symbol.name));
                outermost.function = Some(name.clone());
            }
        }
        found
    }
}

/// Whether a symbol says more than the name that DWARF has for the same function.
fn is_better(symbol: &Symbol<'_>, from_dwarf: &str) -> bool {
    if from_dwarf.contains([':', '(']) {
        return false;
    }
    // Minimal debug information (`-g1`) has bare names, and glibc's has internal ones such as `__strdup`.
    demangle::is_mangled(symbol.name) || (symbol.exported && from_dwarf.starts_with('_'))
}
