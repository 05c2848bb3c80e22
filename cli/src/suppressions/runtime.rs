//! The blocks that the C, C++ and Rust runtimes keep for the life of the process, and that no caller can free.
//!
//! A rule sees only the frames between the allocation and the first frame of the program. Each names exported
//! functions, so that it holds when the runtime has no debug symbols. A function whose result the caller must free,
//! such as `strdup` or `fopen`, never belongs in [`KEEPERS`].

use crate::symbols::{Location, is_standard_code, library_name, listed, shorten};
use std::path::Path;

const LOADERS: &[&str] = &["ld", "ld-linux*", "ld64"];

#[rustfmt::skip]
const LIBRARIES: &[&str] = &[
    "libc", "libc++", "libc++abi", "libdl", "libgcc_s", "libnsl", "libnss_*", "libpthread", "libresolv", "librt",
    "libstd-*", "libstdc++",
];

/// Code that the runtimes bring into the program itself, beyond their own namespaces.
const LINKED_IN: &[&str] = &["operator new*", "addr2line::*", "gimli::*", "miniz_oxide::*", "object::*"];

const EXCEPTION_POOL_SETUP: &str = "_GLOBAL__sub_I_eh_alloc.cc";

/// All that these functions allocate and leave is permanent. A `*` at the end stands for any ending.
#[rustfmt::skip]
const KEEPERS: &[&str] = &[
    // Stream buffers.
    "_IO_file_doallocate", "_IO_doallocbuf", "_IO_wdoallocbuf", "std::ios_base::sync_with_stdio",
    // The last error of the dynamic loader.
    "dlopen", "dlmopen", "dlclose", "dlsym", "dlvsym", "dlerror",
    // Thread data and unwinder tables.
    "pthread_setspecific", "__cxa_thread_atexit_impl", "__cxa_get_globals", "__emutls_get_address", "_Unwind_Find_FDE",
    // Exit and fork handlers.
    "__cxa_atexit", "__internal_atexit", "__cxa_at_quick_exit", "on_exit", "__register_atfork",
    // The environment.
    "setenv", "putenv", "__add_to_environ",
    // Locales, messages and character sets.
    "setlocale", "textdomain", "bindtextdomain", "bind_textdomain_codeset", "dcgettext", "__dcigettext", "strerror",
    "strerror_l", "strsignal", "btowc", "wctob", "mblen", "mbtowc", "wctomb", "mbrtowc", "wcrtomb", "mbsrtowcs",
    "wcsrtombs", "mbsnrtowcs", "wcsnrtombs", "mbstowcs", "wcstombs", "mbrtoc16", "c16rtomb", "fwide", "wprintf",
    "swprintf", "vswprintf", "getwc", "getwchar", "fgetwc", "fgetws", "putwchar",
    // Time zones.
    "tzset", "__tz_convert", "localtime", "localtime_r", "gmtime", "gmtime_r", "mktime", "timelocal", "strftime_l",
    // The name service, and the results that look-ups overwrite.
    "__nss_*", "_nss_files_init*", "__resolv_context_get*", "__res_init", "getpw*", "getgr*", "getsp*", "gethostby*",
    "getservby*", "getservent*", "getprotoby*", "getprotoent*", "getnetby*", "getlogin*", "initgroups", "getmntent",
    "ttyname",
    // Rust's standard library.
    "std::io::stdio::stdin", "std::io::stdio::stdout", "std::rt::init", "std::thread::current::init_current",
    "std::sys::pal::unix::stack_overflow::*", "std::sys::thread_local::destructors::*",
    "std::backtrace_rs::symbolize::gimli::Cache::*", "<std::backtrace_rs::symbolize::gimli::Cache>::*",
];

/// These allocate their result themselves. What the functions that they call allocate is permanent.
const KEEPERS_BENEATH: &[&str] = &["newlocale", "__gconv_open"];

/// What a frame means to these rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Program,
    Loader,
    Keeper,
    KeeperBeneath,
    /// A function of libstdc++ that has no name.
    HiddenCpp,
    /// Any other code of the runtimes.
    Runtime,
}

impl Role {
    pub fn of(location: &Location, module: &Path) -> Self {
        let library = library_name(module);
        let is_converter = module.parent().is_some_and(|folder| folder.ends_with("gconv"));
        let name = shorten(location.function.as_deref().unwrap_or_default());
        let is_linked_in = || listed(LINKED_IN, name.trim_start_matches(['<', '&'])) || is_standard_code(location);
        match &*name {
            _ if listed(LOADERS, library) => Self::Loader,
            // Also where libstdc++ is linked into the program.
            EXCEPTION_POOL_SETUP => Self::Keeper,
            _ if !(listed(LIBRARIES, library) || is_converter || is_linked_in()) => Self::Program,
            "" if library == "libstdc++" => Self::HiddenCpp,
            name if listed(KEEPERS, name) => Self::Keeper,
            name if listed(KEEPERS_BENEATH, name) => Self::KeeperBeneath,
            _ => Self::Runtime,
        }
    }
}

/// `stack` has each frame's role and whether it is inlined, innermost first.
pub fn is_permanent(stack: impl Iterator<Item = (Role, bool)>) -> bool {
    // The calls that were passed so far, and the role of the last.
    let (mut calls, mut callee) = (0, None);
    for (role, inlined) in stack {
        match role {
            Role::Keeper => return true,
            Role::KeeperBeneath if calls > 0 => return true,
            // The loader keeps all its own blocks, and libstdc++'s constructor makes the emergency exception pool.
            // All else that the loader calls is the program's constructors, even where a tail call hides their frames.
            Role::Loader => return calls == 0 || (calls, callee) == (1, Some(Role::HiddenCpp)),
            Role::Program => return false,
            _ if inlined => {}
            _ => (calls, callee) = (calls + 1, Some(role)),
        }
    }
    false
}
