//! Finds in a binary the allocators that are built into it, and the calls to them that the compiler has inlined.

use super::elf::Elf;
use object::{Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind, SymbolKind};
use std::collections::BTreeSet;
use track_format::blind_spot::Allocators;
use track_format::built_in::Allocator;

/// The standard functions, which an allocator that replaces them may have inlined its own into.
const STANDARD: &str = "malloc calloc realloc reallocarray reallocf free cfree free_sized free_aligned_sized \
    posix_memalign aligned_alloc memalign valloc pvalloc strdup strndup reallocarr _aligned_malloc vfree realpath";

/// jemalloc's own entry points.
const JEMALLOC: &str = "mallocx rallocx xallocx dallocx sdallocx sdallocx_noflags";

/// The allocators whose texts the binary has.
pub fn allocators(binary: &Elf) -> Allocators {
    let Some(file) = binary.parse() else { return Allocators::default() };
    let parts = match file.section_by_name(".rodata").and_then(|section| section.data().ok()) {
        Some(constants) => vec![constants],
        None => file.segments().filter_map(|segment| segment.data().ok()).collect(),
    };
    let found = Allocators::search(&parts);
    // CPython has a copy for its objects, which are no part of the malloc heap.
    let is_python = || file.dynamic_symbols().any(|it| it.is_definition() && it.name() == Ok("PyObject_Malloc"));
    if found != Allocators::default() && is_python() { found.without(Allocator::Mimalloc) } else { found }
}

/// The entry point that Rust's crate for this allocator calls, if the binary has Rust code and does not export that.
pub fn unexported_for_rust(allocator: Allocator, binary: &Elf) -> Option<&'static str> {
    let function = match allocator {
        Allocator::Jemalloc => "sdallocx",
        Allocator::Mimalloc => "mi_malloc_aligned",
        _ => return None,
    };
    let file = binary.parse()?;
    // The standard library's messages name its sources by this path.
    memchr::memmem::find(file.section_by_name(".rodata")?.data().ok()?, b"/rustc/")?;
    let mut exports = file.dynamic_symbols().filter(|symbol| symbol.is_definition());
    (!exports.any(|symbol| symbol.name().is_ok_and(|name| is_named(name, function)))).then_some(function)
}

/// The name that a C function has in its source, also if it was compiled as C++, and what the compiler has appended.
fn source_name(symbol: &str) -> (&str, &str) {
    let (name, suffix) = symbol.split_once('.').unwrap_or((symbol, ""));
    let unmangled = || {
        let rest = name.strip_prefix("_Z")?.trim_start_matches('L');
        let (length, rest) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
        rest.get(..length.parse().ok()?)
    };
    (unmangled().unwrap_or(name), suffix)
}

/// Whether `name` is `function`, perhaps with a prefix.
fn is_named(name: &str, function: &str) -> bool {
    name.strip_suffix(function).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('_'))
}

fn is_jemallocs(name: &str) -> bool {
    JEMALLOC.split_whitespace().any(|function| is_named(name, function))
}

fn is_mimallocs(name: &str) -> bool {
    name.trim_start_matches('_').starts_with("mi_")
}

/// Whether only the allocator's entry points would call this function: it is a slow path, or a copy of one's own part.
/// tcmalloc has none, since it keeps its entry points from being inlined.
fn is_inner(allocator: Allocator, symbol: &str) -> bool {
    let (name, suffix) = source_name(symbol);
    let has = |text: &str, parts: &[&str]| parts.iter().any(|part| text.contains(part));
    let is_copy = has(suffix, &["constprop", "isra", "part"]);
    match allocator {
        Allocator::Jemalloc => {
            ["malloc_default", "free_default", "sdallocx_default"].iter().any(|it| is_named(name, it))
                || is_copy && is_jemallocs(name)
        }
        Allocator::Mimalloc if is_mimallocs(name) => {
            let is_private = name.starts_with('_') || name.contains("_generic");
            has(name, &["malloc", "calloc", "zalloc", "realloc", "mi_free"]) && (is_private || is_copy)
        }
        _ => false,
    }
}

/// Whether a function that calls an inner one is the allocator's own.
fn is_own(allocator: Allocator, symbol: &str) -> bool {
    let (name, _) = source_name(symbol);
    let is_operator = ["_Znw", "_Zna", "_Zdl", "_Zda"].iter().any(|start| name.starts_with(start));
    let is_standard = |prefixes: &[&str]| {
        let is_prefix = |prefix: &str| prefix.is_empty() || prefixes.iter().any(|end| prefix.ends_with(end));
        STANDARD.split_whitespace().any(|function| name.strip_suffix(function).is_some_and(is_prefix))
    };
    is_operator
        || is_inner(allocator, symbol)
        || match allocator {
            Allocator::Mimalloc => is_mimallocs(name) || is_standard(&["__libc_", "__"]),
            _ => is_standard(&["_"]) || is_jemallocs(name) || name == "fallback_impl",
        }
}

/// The symbol of a function of the program's into which one of the allocator's entry points has been inlined.
/// `names` is the binary, or its debug file.
pub fn inlining_function<'a>(allocator: Allocator, binary: &Elf, names: &'a Elf) -> Option<&'a str> {
    let (code, names) = (binary.parse().filter(|it| it.architecture() == Architecture::X86_64)?, names.parse()?);
    let functions = || {
        let functions = names.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
        functions.filter_map(|it| Some((it.name().ok()?, it.address()..it.address().checked_add(it.size())?)))
    };
    let inner: BTreeSet<_> =
        functions().filter(|(name, _)| is_inner(allocator, name)).map(|(_, it)| it.start).collect();
    inner.first()?;
    let mut calls = BTreeSet::new();
    for section in code.sections().filter(|section| section.kind() == SectionKind::Text) {
        let (start, bytes) = (section.address(), section.data().unwrap_or_default());
        // A direct call or jump. Other bytes hardly ever happen to lead to one of so few addresses.
        for at in memchr::memchr2_iter(0xe8, 0xe9, bytes) {
            let Some(&distance) = bytes[at + 1..].first_chunk() else { break };
            let address = start.wrapping_add(at as u64);
            if inner.contains(&super::machine_code::relative(address, 5, distance)) {
                calls.insert(address);
            }
        }
    }
    // A function may have several names, and is the allocator's if one of them says so.
    let callers: Vec<_> = functions().filter(|(_, code)| calls.range(code.clone()).next().is_some()).collect();
    let own: BTreeSet<_> = callers.iter().filter(|(name, _)| is_own(allocator, name)).map(|(_, it)| it.start).collect();
    callers.into_iter().filter(|(_, code)| !own.contains(&code.start)).map(|(name, _)| name).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inner_functions_and_own_callers_are_told_by_their_names() {
        use Allocator::{Jemalloc, Mimalloc};
        for (allocator, symbol, inner, own) in [
            (Mimalloc, "_mi_malloc_generic.lto_priv.0", true, true),
            (Mimalloc, "_Z18_mi_malloc_genericP9mi_heap_smbm", true, true),
            (Mimalloc, "mi_free_generic_local", true, true),
            (Mimalloc, "mi_malloc_aligned.constprop.0", true, true),
            (Mimalloc, "mi_malloc_aligned", false, true),
            (Mimalloc, "_ZdlPvm", false, true),
            (Mimalloc, "_aligned_malloc", false, true),
            (Mimalloc, "reallocarr", false, true),
            (Mimalloc, "my_malloc", false, false),
            (Jemalloc, "je_mallocx.constprop.0", true, true),
            (Jemalloc, "list_free.part.0", false, true),
            (Jemalloc, "_rjem_je_malloc_default", true, true),
            (Jemalloc, "je_arrow_sdallocx", false, true),
            (Jemalloc, "xmalloc", false, false),
            (Jemalloc, "main", false, false),
        ] {
            assert_eq!((is_inner(allocator, symbol), is_own(allocator, symbol)), (inner, own), "{symbol}");
        }
    }
}
