//! The blocks that the C, C++ and Rust runtimes keep for the life of the process, and that no caller can free.
//!
//! A rule sees only the frames between the allocation and the first frame of the program. Each names exported
//! functions, so that it holds when the runtime has no debug symbols. A function whose result the caller must free,
//! such as `strdup` or `fopen`, never belongs in [`PERMANENT`].

use crate::symbols::{Location, is_standard_code, library_name, listed, shorten};
use std::path::Path;

/// The names of dynamic loaders.
const LOADERS: &[&str] = &["ld", "ld-linux*", "ld64"];

/// The runtimes' own libraries.
#[rustfmt::skip]
const LIBRARIES: &[&str] = &[
    "libc", "libc++", "libc++abi", "libdl", "libgcc_s", "libnsl", "libnss_*", "libpthread", "libresolv", "librt",
    "libstd-*", "libstdc++",
];

/// Code that the runtimes bring into the program itself, beyond their own namespaces.
const LINKED_IN: &[&str] = &["operator new*", "addr2line::*", "gimli::*", "miniz_oxide::*", "object::*"];

/// The constructor that allocates libstdc++'s emergency pool for exceptions.
const EXCEPTION_POOL_SETUP: &str = "_GLOBAL__sub_I_eh_alloc.cc";

/// Functions whose blocks, and those of all that they call, are permanent. A `*` at the end stands for any ending.
#[rustfmt::skip]
const PERMANENT: &[&str] = &[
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

/// Functions that allocate their result themselves, so that only the blocks of what they call are permanent.
const PERMANENT_CALLEES: &[&str] = &["newlocale", "__gconv_open"];

/// What a frame means to these rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameRole {
    /// Code that is not the runtimes'.
    Program,
    /// The dynamic loader.
    Loader,
    /// A function in [`PERMANENT`].
    Permanent,
    /// A function in [`PERMANENT_CALLEES`].
    PermanentCallees,
    /// A function of libstdc++ that has no name.
    UnnamedCpp,
    /// Any other code of the runtimes.
    Runtime,
}

impl FrameRole {
    pub fn of(location: &Location, module: &Path) -> Self {
        let library = library_name(module);
        let is_converter = module.parent().is_some_and(|folder| folder.ends_with("gconv"));
        let name = shorten(location.function.as_deref().unwrap_or_default());
        let is_linked_in = || listed(LINKED_IN, name.trim_start_matches(['<', '&'])) || is_standard_code(location);
        match &*name {
            _ if listed(LOADERS, library) => Self::Loader,
            // Also where libstdc++ is linked into the program.
            EXCEPTION_POOL_SETUP => Self::Permanent,
            _ if !(listed(LIBRARIES, library) || is_converter || is_linked_in()) => Self::Program,
            "" if library == "libstdc++" => Self::UnnamedCpp,
            name if listed(PERMANENT, name) => Self::Permanent,
            name if listed(PERMANENT_CALLEES, name) => Self::PermanentCallees,
            _ => Self::Runtime,
        }
    }
}

/// Follows one stack outwards from the allocation, until it is clear whether the blocks are permanent.
#[derive(Default)]
pub struct RuntimeRules {
    /// The number of frames so far that were not inlined.
    calls: usize,
    /// The role of the last of those.
    callee: Option<FrameRole>,
}

impl RuntimeRules {
    /// Takes the next frame. Returns whether the blocks are permanent, or `None` if further frames must decide.
    pub fn judge(&mut self, role: FrameRole, inlined: bool) -> Option<bool> {
        match role {
            FrameRole::Permanent => Some(true),
            FrameRole::PermanentCallees if self.calls > 0 => Some(true),
            // The loader keeps all its own blocks, and libstdc++'s constructor makes the emergency exception pool.
            // All else that the loader calls is the program's constructors, even where a tail call hides their frames.
            FrameRole::Loader => {
                Some(self.calls == 0 || (self.calls == 1 && self.callee == Some(FrameRole::UnnamedCpp)))
            }
            FrameRole::Program => Some(false),
            _ if inlined => None,
            _ => {
                self.calls += 1;
                self.callee = Some(role);
                None
            }
        }
    }
}
