//! Functions that a linker or a compiler folded into one copy, because their code was the same.
//!
//! An address in such a copy has several candidates. Its caller may tell which one was meant; otherwise the frame has
//! the names of them all.

use super::alternatives::SEPARATOR;
use super::demangle;
use super::location::Location;
use super::origin::is_standard_code;
use super::shorten::shorten;
use super::symtab::ElfSymbol;
use std::sync::Arc;

/// A frame shows no more names than this.
const MAX_SHOWN: usize = 8;

/// A C name without the marks by which libraries spell one function in several ways.
fn stem(name: &str) -> &str {
    let mut name = name.trim_matches('_');
    for prefix in ["GI_", "IA__", "libc_"] {
        name = name.strip_prefix(prefix).unwrap_or(name).trim_start_matches('_');
    }
    ["64", "_alias", "_internal"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// The sorted names of the functions that may be meant by these symbols, which share an address. There are none if
/// the symbols are aliases of one function, or if the choice is only among the standard library's.
///
/// DWARF tells C's aliases for sure, so they are guessed from their names only without it.
pub fn candidates(symbols: &[ElfSymbol<'_>], has_dwarf: bool) -> Vec<Arc<str>> {
    let is_alias = |(position, symbol): &(usize, &ElfSymbol<'_>)| {
        let stem_of = |symbol: &ElfSymbol<'_>| stem(&demangle::display_name(symbol.name)).to_owned();
        !has_dwarf
            && !demangle::is_mangled(symbol.name)
            && ((symbol.weak && symbols.iter().any(|other| !other.weak))
                || symbols[..*position].iter().any(|other| stem_of(other) == stem_of(symbol)))
    };
    let functions = symbols.iter().enumerate().filter(|symbol| !is_alias(symbol));
    let mut names: Vec<_> = functions.map(|(_, symbol)| demangle::display_name(symbol.name)).collect();
    names.sort_unstable();
    names.dedup();
    let is_standard =
        |name: &Arc<str>| is_standard_code(&Location { function: Some(name.clone()), ..Location::default() });
    if names.len() < 2 || names.iter().all(is_standard) { Vec::new() } else { names }
}

/// Whether two spellings, from DWARF and from a symbol, name one function, or instances of one template.
pub fn is_alike(one: &str, other: &str) -> bool {
    one == other || shorten(one) == shorten(other)
}

/// The locations of an address in folded code. `surviving` are those of the copy that was kept, `candidates` have
/// each function's name and definition, and `callee` is the function that the caller meant, if that is known.
pub fn locations(surviving: &[Location], candidates: &[Location], callee: Option<&str>) -> Vec<Location> {
    let name = |location: &Location| location.function.clone().unwrap_or_else(|| "".into());
    let matching = |test: &dyn Fn(&str, &str) -> bool| {
        let found = candidates.iter().filter(|one| callee.is_some_and(|callee| test(&name(one), callee)));
        Some(found.collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    let left = matching(&|one, other| one == other).or_else(|| matching(&is_alike));
    let left = left.unwrap_or_else(|| candidates.iter().collect());

    let mut names: Vec<_> = left.iter().take(MAX_SHOWN).map(|one| name(one).to_string()).collect();
    if left.len() > MAX_SHOWN {
        names.push("others".to_owned());
    }
    let function = Some(demangle::truncated_name(&names.join(SEPARATOR)));

    // The lines and the inlined frames are those of one function's source.
    let owner = surviving.last().map(name).unwrap_or_else(|| "".into());
    let owners = candidates.iter().filter(|one| is_alike(&name(one), &owner));
    let has_overloads = owners.clone().any(|one| owners.clone().any(|other| one.line != other.line));
    if left.iter().all(|one| name(one) == owner || (!has_overloads && is_alike(&name(one), &owner))) {
        let mut locations = surviving.to_vec();
        if let Some(outermost) = locations.last_mut() {
            outermost.function = function;
        }
        return locations;
    }
    let file = left[0].file.clone().filter(|_| left.iter().all(|one| one.file == left[0].file));
    let line = left[0].line.filter(|_| left.len() == 1);
    vec![Location { function, file, line, inlined: false }]
}
