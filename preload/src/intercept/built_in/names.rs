//! The allocators' entry points, and how they are told among a module's functions.

use super::shape::Shape::{self, *};
use super::symbols::{Function, Symbols};
use crate::base::loader::LoadedModule;
use crate::base::real;
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use track_format::blind_spot::Allocators;
use track_format::built_in::Allocator::{self, Jemalloc, Mimalloc, Tcmalloc};

type Table = &'static [(Shape, &'static str)];

/// The C library's functions. Each allocator may have them under their own names, and under its prefix.
const STANDARD: Table = &[
    (Size0, "malloc valloc pvalloc"),
    (Size1, "memalign aligned_alloc"),
    (Product0, "calloc"),
    (PosixMemalign, "posix_memalign"),
    (Resize0, "realloc"),
    (ResizeProduct0, "reallocarray"),
    (ResizeOrFree0, "reallocf"),
    (Free, "free cfree free_sized free_aligned_sized"),
];

const JEMALLOC: Table =
    &[(Size0, "mallocx"), (Resize0, "rallocx"), (Xallocx, "xallocx"), (Free, "dallocx sdallocx"), (Mallctl, "mallctl")];

/// The functions by which jemalloc's prefix is known.
const JEMALLOC_ONLY: &str = "mallocx rallocx xallocx sallocx dallocx sdallocx nallocx mallctl";
const JEMALLOC_PREFIXES: [&str; 3] = ["", "je_", "_rjem_"];

/// These follow `mi_`.
const MIMALLOC: Table = &[
    (
        Size0,
        "zalloc malloc_small zalloc_small malloc_aligned malloc_aligned_at zalloc_aligned zalloc_aligned_at umalloc \
         umalloc_small umalloc_aligned uzalloc uzalloc_small uzalloc_aligned",
    ),
    (
        Size1,
        "heap_malloc heap_zalloc heap_malloc_small heap_zalloc_small heap_malloc_aligned heap_malloc_aligned_at \
         heap_zalloc_aligned heap_zalloc_aligned_at theap_malloc theap_zalloc theap_malloc_small theap_zalloc_small \
         theap_malloc_aligned",
    ),
    (Product0, "mallocn calloc_aligned calloc_aligned_at ucalloc"),
    (Product1, "heap_calloc heap_mallocn heap_calloc_aligned heap_calloc_aligned_at theap_calloc"),
    (Resize0, "rezalloc realloc_aligned realloc_aligned_at rezalloc_aligned rezalloc_aligned_at urealloc"),
    (
        Resize1,
        "heap_realloc heap_rezalloc heap_realloc_aligned heap_realloc_aligned_at heap_rezalloc_aligned \
         heap_rezalloc_aligned_at theap_realloc",
    ),
    (ResizeProduct0, "reallocn recalloc recalloc_aligned recalloc_aligned_at aligned_recalloc aligned_offset_recalloc"),
    (ResizeProduct1, "heap_reallocn heap_recalloc heap_recalloc_aligned heap_recalloc_aligned_at"),
    (ResizeOrFree1, "heap_reallocf"),
    (Reallocarr, "reallocarr"),
    (Expand, "expand _expand"),
    (Text, "strdup strndup mbsdup heap_strdup heap_strndup"),
    (New0, "new new_nothrow new_aligned new_aligned_nothrow"),
    (New1, "heap_alloc_new"),
    (NewProduct0, "new_n"),
    (NewProduct1, "heap_alloc_new_n"),
    (Renew, "new_realloc"),
    (RenewProduct, "new_reallocn"),
    (Free, "free_size free_aligned free_size_aligned free_small ufree"),
    (FreesUnseen, "heap_destroy subproc_destroy register_deferred_free"),
    (Upkeep, "heap_new heap_new_ex heap_new_in_arena heap_delete thread_init thread_done process_init process_done"),
];

/// The further functions of other C libraries that mimalloc has if it replaces `malloc`.
const MIMALLOC_REPLACING: Table = &[
    (Size0, "__libc_malloc __libc_valloc __libc_pvalloc"),
    (Size1, "__libc_memalign _aligned_malloc"),
    (Product0, "__libc_calloc"),
    (PosixMemalign, "__posix_memalign"),
    (Resize0, "__libc_realloc"),
    (Reallocarr, "reallocarr"),
    (Text, "strdup strndup"),
    (Free, "vfree __libc_free __libc_cfree"),
];

/// The function that frees a thread's tables as it ends. It follows `_mi_`.
const MIMALLOC_INNER: Table = &[(Upkeep, "thread_done")];

/// These follow `tc_`.
const TCMALLOC: Table = &[
    (Size0, "malloc_skip_new_handler"),
    (
        New0,
        "new new_nothrow new_aligned new_aligned_nothrow newarray newarray_nothrow newarray_aligned \
         newarray_aligned_nothrow",
    ),
    (
        Free,
        "delete delete_sized delete_nothrow delete_aligned delete_sized_aligned delete_aligned_nothrow deletearray \
         deletearray_sized deletearray_nothrow deletearray_aligned deletearray_sized_aligned \
         deletearray_aligned_nothrow",
    ),
];

/// What may follow the size or the pointer in the name of a replaceable `operator new` or `operator delete`.
const OPERATOR_ENDS: [&str; 6] =
    ["", "m", "RKSt9nothrow_t", "St11align_val_t", "mSt11align_val_t", "St11align_val_tRKSt9nothrow_t"];

/// Parts of the names of functions that the allocators' own code has, and no wrapper of theirs.
const MARKS: [(Allocator, &str); 3] =
    [(Jemalloc, "arena_malloc_hard"), (Mimalloc, "mi_malloc_generic"), (Tcmalloc, "TCMalloc_SystemAlloc")];

/// Parts of the names of the functions in which jemalloc maps memory.
const JEMALLOC_MAPPING: &str =
    "pages_map pages_unmap pages_boot pages_commit pages_decommit pages_purge extent_alloc_mmap base_block_alloc";

pub struct Entry {
    pub name: String,
    pub size: usize,
    pub shape: Shape,
    pub may_lack_arguments: bool,
}

/// One allocator in one module.
pub struct Interface {
    pub allocator: Allocator,
    /// Its entry points by their addresses, since many names may share one.
    pub entries: BTreeMap<usize, Entry>,
    /// False if the names leave its frees or its allocations out.
    pub is_complete: bool,
    /// Whether the exported hooks forward to code that is patched, or that calls such code.
    pub serves_hooks: bool,
    /// Whether it replaces `malloc`, and only its exports have names.
    pub is_stripped_malloc: bool,
    /// The functions in which it maps memory, also outside any call of the program's.
    pub mapping_code: Vec<Range<usize>>,
}

/// Tells whether a function of this name may matter here. It is asked of every function of a module.
pub fn is_of_interest(name: &str) -> bool {
    if name.starts_with("_R") || name.starts_with("_ZN") {
        return false;
    }
    let parts = ["alloc", "free", "mi_", "tc_", "align", "mallctl", "pages_", "mmap", "Alloc", "fallback_impl", "dup"];
    operator(name).is_some() || parts.iter().any(|part| name.contains(part))
}

fn operator(name: &str) -> Option<Shape> {
    let starts = [("_Znwm", New0), ("_Znam", New0), ("_ZdlPv", Free), ("_ZdaPv", Free)];
    let fits = |start| name.strip_prefix(start).is_some_and(|end| OPERATOR_ENDS.contains(&end));
    starts.into_iter().find_map(|(start, shape)| fits(start).then_some(shape))
}

/// Drops a suffix that only makes a name unique. Any other marks a part or a copy, which has other arguments.
fn plain(name: &str) -> &str {
    match name.split_once('.') {
        Some((plain, suffix))
            if ["llvm.", "lto_priv."].iter().any(|it| suffix.strip_prefix(it).is_some_and(is_number)) =>
        {
            plain
        }
        _ => name,
    }
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A module's functions, by their plain names. Local ones may share a name.
struct Functions<'a>(BTreeMap<&'a str, Vec<&'a Function>>);

impl<'a> Functions<'a> {
    fn has(&self, prefix: &str, name: &str) -> bool {
        self.0.contains_key([prefix, name].concat().as_str())
    }

    /// Gives what comes before `end` in any name, if that is nothing or ends with an underscore.
    fn prefixes(&self, end: &str) -> impl Iterator<Item = &'a str> {
        let prefixes = self.0.keys().filter_map(move |name| name.strip_suffix(end));
        prefixes.filter(|prefix| prefix.is_empty() || prefix.ends_with('_'))
    }

    fn listed(&self, prefix: &str, tables: &[Table]) -> Vec<(&'a Function, Shape)> {
        let rows = tables.iter().copied().flatten();
        let names = rows.flat_map(|&(shape, names)| names.split_whitespace().map(move |name| (name, shape)));
        let named = |name| self.0.get([prefix, name].concat().as_str()).into_iter().flatten();
        names.flat_map(|(name, shape)| named(name).map(move |&function| (function, shape))).collect()
    }

    /// Gives an allocator's entry points, other than by the standard names.
    fn own_entries(&self, allocator: Allocator) -> Vec<(&'a Function, Shape)> {
        let mut entries = Vec::new();
        if allocator == Jemalloc {
            let telling = || JEMALLOC_ONLY.split_whitespace();
            for prefix in
                telling().flat_map(|name| self.prefixes(name)).chain(JEMALLOC_PREFIXES).collect::<BTreeSet<_>>()
            {
                // One such name may be that of a wrapper, whose `free` takes other arguments.
                if JEMALLOC_PREFIXES.contains(&prefix) || telling().filter(|name| self.has(prefix, name)).count() > 1 {
                    entries.extend(
                        self.listed(prefix, if prefix.is_empty() { &[JEMALLOC] } else { &[JEMALLOC, STANDARD] }),
                    );
                }
            }
            return entries;
        }
        let (own, table) = if allocator == Mimalloc { ("mi_", MIMALLOC) } else { ("tc_", TCMALLOC) };
        for outer in self.prefixes(&[own, "free"].concat()).filter(|&outer| outer != "_").chain([""]) {
            let listed = self.listed(&[outer, own].concat(), &[table, STANDARD]);
            if outer.is_empty() || listed.iter().any(|(_, shape)| shape.allocates()) {
                entries.extend(listed);
            }
        }
        if allocator == Mimalloc {
            entries.extend(self.listed("_mi_", &[MIMALLOC_INNER]));
        }
        entries
    }

    fn operators(&self) -> impl Iterator<Item = (&'a Function, Shape)> {
        self.0.values().flatten().filter_map(|&function| Some((function, operator(plain(&function.name))?)))
    }
}

fn maps_memory(allocator: Allocator, name: &str) -> bool {
    match allocator {
        Jemalloc => JEMALLOC_MAPPING.split_whitespace().any(|part| name.contains(part)),
        Mimalloc => ["mi_prim_", "mi_os_", "unix_mmap"].iter().any(|part| name.contains(part)),
        _ => false,
    }
}

/// Finds the allocators that have an entry point among a module's functions.
pub fn interfaces(module: &LoadedModule, symbols: &Symbols) -> Vec<Interface> {
    let mut functions = Functions(BTreeMap::new());
    for function in &symbols.functions {
        functions.0.entry(plain(&function.name)).or_default().push(function);
    }
    let has_part = |part: &str| functions.0.keys().any(|name| name.contains(part));
    let malloc = functions.0.get("malloc").map(|named| named[0].address);
    let by_texts = LazyCell::new(|| Allocators::search(&module.read_only_segments()));
    let mut found = Vec::new();
    for (allocator, mark) in MARKS {
        let own = functions.own_entries(allocator);
        let may_be_there = !own.is_empty() || malloc.is_some() && symbols.is_stripped;
        if has_part(mark) || may_be_there && by_texts.iter().any(|it| it == allocator) {
            found.push((allocator, own));
        }
    }

    // The standard names go to the allocator that shares an address with them, or else to the first.
    let is_shared = module.range == real::allocator_module();
    let has_malloc = |(_, own): &(_, Vec<(&Function, _)>)| own.iter().any(|(it, _)| Some(it.address) == malloc);
    let replacing = found.iter().position(has_malloc).unwrap_or(0);
    let interface = |(position, (allocator, mut listed)): (usize, (Allocator, Vec<_>))| {
        // Those of a shared allocator have hooks already.
        if position == replacing && !is_shared {
            if malloc.is_some() || allocator == Jemalloc && functions.has("", "mallocx") {
                listed.extend(functions.listed("", &[STANDARD]));
            }
            if allocator == Mimalloc && malloc.is_some() {
                listed.extend(functions.listed("", &[MIMALLOC_REPLACING]));
            }
            // jemalloc has operators even if its other names have a prefix.
            if malloc.is_some() || allocator == Jemalloc && has_part("fallback_impl") {
                listed.extend(functions.operators());
            }
        }
        let has = |test: fn(Shape) -> bool| listed.iter().any(|&(_, shape)| test(shape));
        let mapping = symbols.functions.iter().filter(|function| maps_memory(allocator, &function.name));
        let entry = |&(function, shape): &(&Function, Shape)| {
            let may_lack_arguments = symbols.is_by_clang && function.is_local;
            (function.address, Entry { name: function.name.clone(), size: function.size, shape, may_lack_arguments })
        };
        Interface {
            allocator,
            // With a full table, a function that has no name was not linked.
            is_complete: has(Shape::allocates) && (has(|shape| shape == Free) || !symbols.is_stripped),
            // Reversed, so that an address keeps the first of its names.
            entries: listed.iter().rev().map(entry).collect(),
            serves_hooks: is_shared && allocator != Jemalloc,
            is_stripped_malloc: symbols.is_stripped && malloc.is_some() && !is_shared,
            mapping_code: mapping.map(|function| function.address..function.address + function.size).collect(),
        }
    };
    found.into_iter().enumerate().map(interface).filter(|interface| !interface.entries.is_empty()).collect()
}
