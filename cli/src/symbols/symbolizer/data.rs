//! Names addresses in a module's data: variables, thread-locals and vtables.
//!
//! They are cached and stored like code addresses, with a tag that no code address has. Of the addresses that were asked
//! about in one symbol only the first and the last are kept, so a large array takes two entries.

use super::{CachedAddress, ModuleCache, Symbolizer};
use crate::parallel;
use crate::symbols::demangle;
use crate::symbols::elf::Elf;
use crate::symbols::locate::FileLocator;
use crate::symbols::location::{Location, ModuleFile};
use object::{Object, ObjectSymbol, SymbolKind};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

const DATA_TAG: u64 = 1 << 63;
const TLS_TAG: u64 = 3 << 62;
const UNTAGGED: u64 = (1 << 56) - 1;

/// A place in a module's data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DataAddress(u64);

impl DataAddress {
    /// An address in the ELF file.
    pub fn in_file(address: u64) -> Self {
        Self(DATA_TAG | address & UNTAGGED)
    }

    /// An offset in the module's thread-locals.
    pub fn in_tls(offset: u64) -> Self {
        Self(TLS_TAG | offset & UNTAGGED)
    }
}

impl Symbolizer {
    /// Finds the symbols of these addresses for [`Self::data_name`], unless the trace stores them.
    pub(crate) fn look_up_data(&mut self, mut requests: BTreeMap<&ModuleFile, Vec<DataAddress>>) {
        for &file in requests.keys() {
            self.modules.entry(file.clone()).or_default();
        }
        let mut jobs = Vec::new();
        for (file, module) in &mut self.modules {
            let mut addresses = requests.remove(file).unwrap_or_default();
            addresses.retain(|&address| module.data_name(address).is_none());
            if !addresses.is_empty() && !file.is_vdso() {
                jobs.push((file, module, addresses));
            }
        }
        parallel::for_each_with_stack(
            demangle::STACK_BYTES,
            jobs,
            |(_, _, addresses)| addresses.len() as u64,
            |(file, module, addresses)| module.look_up_data(file, addresses, &self.locator),
        );
    }

    /// The demangled name of the symbol that an address lies in. That of a vtable is `vtable for TYPE`.
    pub(crate) fn data_name(&self, file: &ModuleFile, address: DataAddress) -> Option<&Arc<str>> {
        self.modules.get(file)?.data_name(address)
    }
}

impl ModuleCache {
    fn data_name(&self, DataAddress(address): DataAddress) -> Option<&Arc<str>> {
        let (_, below) = self.cache.range(DATA_TAG..=address).next_back()?;
        let (_, above) = self.cache.range(address..).next()?;
        below.locations.first()?.function.as_ref().filter(|_| below.locations == above.locations)
    }

    fn look_up_data(&mut self, file: &ModuleFile, mut addresses: Vec<DataAddress>, locator: &FileLocator) {
        addresses.sort_unstable();
        let binary = locator.binary(file).ok();
        let is_stripped = binary.as_ref().is_none_or(|binary| !binary.has_section(".symtab"));
        let debug_file = is_stripped.then(|| locator.debug_file(file, binary.as_ref())).flatten();
        let mut named = Vec::new();
        for elf in binary.iter().chain(&debug_file) {
            named.extend(symbols_holding(elf, &addresses));
        }
        // Of several names for one variable, the one that programs call it by comes last, and so stays.
        named.sort_by_key(|(_, name)| std::cmp::Reverse((name.starts_with('_'), name.len(), name.clone())));
        for (inside, name) in named {
            for DataAddress(address) in [addresses[inside.start], addresses[inside.end - 1]] {
                let locations = vec![Location { function: Some(Arc::clone(&name)), ..Location::default() }];
                self.cache.insert(address, CachedAddress { locations, in_trace: false, looked_up: true });
            }
        }
    }
}

/// The names of the data symbols that hold any of the sorted addresses, each with the positions of those.
fn symbols_holding(elf: &Elf, addresses: &[DataAddress]) -> Vec<(Range<usize>, Arc<str>)> {
    let Some(file) = elf.parse() else { return Vec::new() };
    let mut found = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.section_index().is_some()) {
        let start = match symbol.kind() {
            SymbolKind::Data => DataAddress::in_file(symbol.address()),
            SymbolKind::Tls => DataAddress::in_tls(symbol.address()),
            _ => continue,
        };
        let first = addresses.partition_point(|&address| address < start);
        let count = addresses[first..].partition_point(|address| address.0 - start.0 < symbol.size());
        let name = symbol.name_bytes().ok().and_then(|name| name.split(|&byte| byte == b'@').next());
        if let Some(name) = name.filter(|name| count != 0 && !name.is_empty()) {
            found.push((first..first + count, display_name(name)));
        }
    }
    found
}

fn display_name(symbol: &[u8]) -> Arc<str> {
    // A class's mangled name demangles alike after any prefix, and the demangler has its own words for a vtable.
    match symbol.strip_prefix(b"_ZTV").and_then(|class| demangle::demangle(&[b"_ZTS".as_slice(), class].concat())) {
        Some(name) => name.replacen("typeinfo name for", "vtable for", 1).into(),
        None => demangle::display_name(symbol),
    }
}
