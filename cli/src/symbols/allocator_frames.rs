//! Recognises allocator frames: those that only pass an allocation on. The innermost other frame is its site.

use super::allocators::is_allocator_library;
use super::alternatives::{SEPARATOR, alternatives};
use super::fortran;
use super::libraries::Libraries;
use super::location::Location;
use super::origin::{is_standard_code, library_name, listed};
use super::own_code::OwnCode;
use super::runtimes::is_cgo_call;
use super::shorten::shorten;
use super::site_rules::SiteRules;
use regex::Regex;
use std::path::Path;

/// Libraries that, like the allocators' own, allocate only for their callers. All their frames count, named or not, so
/// that a site does not depend on whether their debug files are installed.
#[rustfmt::skip]
const LIBRARIES: &[&str] = &[
    "ld", "ld-linux*", "ld-musl*", "ld64", "libc++", "libc++abi", "libdl", "libgcc_s", "libpthread", "libstd-*",
    "libstdc++", "libcuda", "libcudart*", "libcupti*",
];

/// Functions that allocate only for their callers, by their shortened names. A `*` at the end stands for any ending.
/// These two tables are the first rules, and never change: additions go into `libraries.txt`.
#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    // The allocator itself.
    "malloc", "calloc", "realloc", "reallocarray", "posix_memalign", "aligned_alloc", "memalign", "valloc", "pvalloc",
    "mmap", "mmap64", "mremap", "operator new", "operator new[]", "__cxa_allocate_*", "track_api::*",
    // Containers from outside the standard library.
    "absl::container_internal::*", "boost::container::*", "boost::unordered::*", "llvm::SmallVector*", "QArrayData::*",
    // The C library, where it is inlined or copied.
    "strdup", "strndup", "wcsdup", "asprintf", "vasprintf", "getline", "getdelim", "__strdup", "__strndup",
    // gnulib, libiberty, git and their many imitators.
    "xmalloc", "xcalloc", "xrealloc", "xreallocarray", "xzalloc", "xmallocz", "xnmalloc", "xnrealloc", "x2realloc",
    "x2nrealloc", "xpalloc", "ximalloc", "xicalloc", "xirealloc", "xcharalloc", "xmemdup", "xmemdupz", "xstrdup",
    "xstrndup", "xasprintf", "xvasprintf", "do_xmalloc", "rpl_malloc", "rpl_calloc", "rpl_realloc", "_obstack_begin*",
    "_obstack_newchunk", "call_chunkfun", "sh_xmalloc", "sh_xrealloc",
    // GLib.
    "g_malloc*", "g_realloc*", "g_try_malloc*", "g_try_realloc*", "g_slice_alloc*", "g_memdup*", "g_strdup*",
    "g_strndup", "g_vasprintf", "g_aligned_alloc*",
    // Redis.
    "zmalloc*", "zcalloc*", "zrealloc*", "ztrymalloc*", "ztrycalloc*", "ztryrealloc*", "zstrdup",
    // CUDA's runtime where it is linked in, and the overloads in its headers.
    "libcudart_static_*", "__cudart*", "cudart::*", "__cudaRegister*", "__cudaUnregister*", "__cudaInitModule",
    "cudaMalloc", "cudaMallocAsync", "cudaMallocFromPoolAsync", "cudaMallocHost", "cudaMallocManaged",
    "cudaMallocPitch", "cudaHostAlloc",
    // CPython.
    "PyMem_Malloc", "PyMem_Calloc", "PyMem_Realloc", "PyMem_Raw*", "_PyMem_Raw*", "_PyMem_Debug*", "_PyMem_ArenaAlloc",
    "PyObject_Malloc", "PyObject_Calloc", "PyObject_Realloc", "_PyObject_Malloc", "_PyObject_Calloc",
    "_PyObject_Realloc", "_PyObject_ArenaMmap", "pymalloc_alloc", "pymalloc_realloc",
    // SQLite.
    "sqlite3Malloc", "sqlite3MallocZero", "sqlite3Realloc", "sqlite3MemMalloc", "sqlite3MemRealloc", "mallocWithAlarm",
    "sqlite3_malloc*", "sqlite3_realloc*", "sqlite3DbMalloc*", "sqlite3DbRealloc*", "sqlite3DbStrDup",
    "sqlite3DbStrNDup", "dbMallocRawFinish", "dbReallocFinish",
    // OpenSSL, FFmpeg, libuv, Perl, Ruby, Lua, nginx, PostgreSQL's clients, LLVM.
    "CRYPTO_malloc", "CRYPTO_zalloc", "CRYPTO_realloc", "CRYPTO_strdup", "CRYPTO_strndup", "CRYPTO_memdup",
    "av_malloc*", "av_calloc", "av_realloc*", "av_strdup", "uv__malloc", "uv__calloc", "uv__realloc", "uv__strdup",
    "Perl_safesysmalloc", "Perl_safesyscalloc", "Perl_safesysrealloc", "ruby_xmalloc*", "ruby_xcalloc*",
    "ruby_xrealloc*", "objspace_xmalloc*", "l_alloc", "luaM_malloc_", "luaM_realloc_", "luaM_saferealloc_", "ngx_alloc",
    "ngx_calloc", "ngx_memalign", "pg_malloc*", "pg_realloc", "pg_strdup", "llvm::safe_malloc", "llvm::safe_calloc",
    "llvm::safe_realloc", "llvm::allocate_buffer",
];

/// The rules that say which frames are allocator frames, and so are skipped on the way to a site.
#[derive(Debug, Clone)]
pub struct AllocatorFrames {
    built_in: bool,
    extra: Vec<Regex>,
    rules: SiteRules,
    pub(crate) own: OwnCode,
    pub(crate) libraries: Libraries,
}

impl AllocatorFrames {
    /// Uses the built-in tables, and adds each function whose shortened or whole name matches one of `extra`.
    /// The edition is the first, until [`Self::with_rules`] sets another.
    pub fn new(extra: Vec<Regex>) -> Self {
        Self { built_in: true, extra, ..Self::none() }
    }

    /// Rules under which no frame is an allocator frame.
    pub fn none() -> Self {
        Self {
            built_in: false,
            extra: Vec::new(),
            rules: SiteRules::First,
            own: OwnCode::default(),
            libraries: Libraries::built_in(),
        }
    }

    /// The same, by another edition of the rules.
    pub fn with_rules(self, rules: SiteRules) -> Self {
        Self { rules, ..self }
    }

    /// The user's own patterns.
    pub(crate) fn patterns(&self) -> &[Regex] {
        &self.extra
    }

    pub fn rules(&self) -> SiteRules {
        self.rules
    }

    /// Whether any frame can be an allocator frame.
    pub(crate) fn skips_any(&self) -> bool {
        self.built_in
    }

    /// Whether `location`, in the module at `module_path`, is an allocator frame.
    pub fn matches(&self, location: &Location, module_path: &Path) -> bool {
        if !self.built_in {
            return false;
        }
        if let Some(function) = location.function.as_deref().filter(|name| name.contains(SEPARATOR)) {
            let alone = |name: &str| Location { function: Some(name.into()), ..location.clone() };
            return alternatives(function).all(|name| self.matches(&alone(name), module_path));
        }
        if is_runtime_library(module_path) || is_standard_code(location) {
            return true;
        }
        if self.libraries.allocates_for_callers(location, module_path, self.rules) {
            return true;
        }
        let Some(function) = location.function.as_deref() else { return false };
        let renamed = fortran::source_name(function).filter(|_| self.rules >= SiteRules::Second);
        let short = renamed.unwrap_or_else(|| shorten(function));
        listed(FUNCTIONS, &short)
            || short.ends_with("::operator new")
            || self.rules >= SiteRules::Second && is_cgo_call(function)
            || is_cuda_runtime(function, location)
            || self.extra.iter().any(|pattern| pattern.is_match(&short) || pattern.is_match(function))
    }
}

/// Whether all of the module at `path` allocates only for its callers.
pub fn is_runtime_library(path: &Path) -> bool {
    is_allocator_library(path) || listed(LIBRARIES, library_name(path))
}

/// Whether a function belongs to CUDA's runtime. Its hundreds of functions are all named alike, and unlike a program's
/// own `cudaHelper` they come without lines.
fn is_cuda_runtime(function: &str, location: &Location) -> bool {
    let rest = function.strip_prefix("cuda").unwrap_or_default();
    rest.starts_with(|c: char| c.is_ascii_uppercase()) && !rest.contains('(') && location.line.is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(function: &str) -> Location {
        Location { function: Some(function.into()), ..Location::default() }
    }

    fn is_allocator_frame(function: &str) -> bool {
        AllocatorFrames::new(Vec::new()).matches(&named(function), Path::new("/bin/app"))
    }

    #[test]
    fn allocators_containers_and_wrappers_are_allocator_frames() {
        for function in [
            "operator new[](unsigned long)",
            "void std::vector<app::Item>::_M_realloc_insert<app::Item>(app::Item&&)",
            "app::Item* std::make_unique<app::Item>()",
            "__gnu_cxx::new_allocator<int>::allocate(unsigned long, void const*)",
            "alloc::raw_vec::RawVec<T,A>::grow_one",
            "<alloc::vec::Vec<app::Item> as core::clone::Clone>::clone",
            "<T as alloc::string::ToString>::to_string",
            "<hashbrown::raw::RawTable<(u8, app::Item)>>::reserve_rehash::<app::Hasher>",
            "<app::Counting as core::alloc::global::GlobalAlloc>::alloc",
            "__rustc::__rdl_alloc",
            "__rust_realloc",
            "xmalloc",
            "xmalloc(unsigned long)",
            "g_malloc0_n",
            "sqlite3DbMallocRawNN",
            "cudaMalloc3D",
            "cudaError cudaMalloc<float>(float**, unsigned long)",
        ] {
            assert!(is_allocator_frame(function), "{function}");
        }
    }

    #[test]
    fn code_that_only_mentions_the_standard_library_is_not() {
        for function in [
            "load(std::string const&)",
            "std::vector<int, std::allocator<int> > app::load<int>(int)",
            "app::Cache<std::string>::grow()",
            "core::Engine::start()",
            "mystd::grow()",
            "<app::Item as core::clone::Clone>::clone",
            "<alloc::vec::Vec<u8> as app::Encode>::encode",
            "<app::Tree<alloc::string::String>>::insert",
            "malloc_trees",
            "cudaMakeGrid(int)",
            "PyObject_Call",
        ] {
            assert!(!is_allocator_frame(function), "{function}");
        }
    }

    #[test]
    fn runtime_libraries_need_no_names() {
        let matches = |path| AllocatorFrames::new(Vec::new()).matches(&Location::default(), Path::new(path));
        for path in ["/lib/libc.so.6", "/lib/libc-2.31.so", "/lib/libstdc++.so.6.0.30", "/lib/ld-linux-x86-64.so.2"] {
            assert!(matches(path), "{path}");
        }
        for path in ["/lib/libcurl.so.4", "/lib/libc-client.so.2007", "/usr/bin/ld", ""] {
            assert!(!matches(path), "{path}");
        }
    }

    #[test]
    fn patterns_add_to_the_tables_and_none_has_neither() {
        let pool = AllocatorFrames::new(vec![Regex::new("^Pool::get$").unwrap()]);
        assert!(pool.matches(&named("int* Pool::get<int>()"), Path::new("/bin/app")));
        assert!(!AllocatorFrames::none().matches(&named("strdup"), Path::new("/lib/libc.so.6")));
    }
}
