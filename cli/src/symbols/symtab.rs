//! Looks up addresses in ELF symbol tables. One pass answers a whole batch, so the tables are never sorted or indexed.

use object::{Object, ObjectSymbol, SymbolKind};

/// A function's entry in a symbol table.
#[derive(Clone, Copy)]
pub struct ElfSymbol<'a> {
    /// The symbol's name, without its version.
    pub name: &'a [u8],
    pub exported: bool,
    pub weak: bool,
    pub start: u64,
}

impl ElfSymbol<'_> {
    /// A key by which the best symbol for an address sorts first: the one that programs call the function by.
    fn rank(&self) -> impl Ord {
        let underscores = self.name.iter().take_while(|&&byte| byte == b'_').count();
        (!self.exported, underscores, self.name.len(), self.name)
    }
}

/// Finds, for each of the sorted addresses, the symbols of the function whose extent holds it, the best first.
pub fn look_up<'a>(files: impl Iterator<Item = &'a [u8]>, addresses: &[u64]) -> Vec<Vec<ElfSymbol<'a>>> {
    let mut found: Vec<Vec<ElfSymbol<'a>>> = vec![Vec::new(); addresses.len()];
    for file in files.filter_map(|bytes| object::File::parse(bytes).ok()) {
        for entry in file.symbols().chain(file.dynamic_symbols()) {
            if !matches!(entry.kind(), SymbolKind::Text | SymbolKind::Unknown) || entry.section_index().is_none() {
                continue;
            }
            let start = entry.address();
            let first = addresses.partition_point(|&address| address < start);
            let inside = addresses[first..].partition_point(|&address| address - start < entry.size());
            if inside == 0 {
                continue;
            }
            let name = entry.name_bytes().ok().and_then(|name| name.split(|&byte| byte == b'@').next());
            let Some(name) = name.filter(|name| !name.is_empty()) else { continue };
            let symbol = ElfSymbol { name, exported: entry.is_global(), weak: entry.is_weak(), start };
            for symbols in &mut found[first..first + inside] {
                match symbols.first() {
                    Some(nearest) if nearest.start > start => {}
                    Some(nearest) if nearest.start == start => symbols.push(symbol),
                    _ => *symbols = vec![symbol],
                }
            }
        }
    }
    for symbols in &mut found {
        symbols.sort_by(|one, other| one.rank().cmp(&other.rank()));
    }
    found
}
