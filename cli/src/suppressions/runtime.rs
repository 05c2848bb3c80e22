//! The blocks that the C, C++ and Rust runtimes keep for the life of the process, and that no caller can free.
//!
//! A rule sees only the frames between the allocation and the first frame of the program. Each names exported
//! functions, so that it holds when the runtime has no debug symbols. A function whose result the caller must free,
//! such as `strdup` or `fopen`, never belongs in [`PERMANENT`].

use super::libraries::LibraryRole;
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

/// More such functions, which the first edition lacks: the extensions of `printf`.
const PERMANENT_LATER: &[&str] = &["register_printf_*"];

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
    /// Code of one of the [further libraries](super::libraries).
    Library(LibraryRole),
}

/// Why the blocks of a stack are not leaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cover {
    Pattern,
    Runtime,
    /// They are pages of GLib's slice allocator, which keeps them whether or not the slices were freed.
    Slices,
}

impl FrameRole {
    pub fn of(location: &Location, module: &Path, is_first_edition: bool) -> Self {
        let library = library_name(module);
        let is_converter = module.parent().is_some_and(|folder| folder.ends_with("gconv"));
        let name = shorten(location.function.as_deref().unwrap_or_default());
        if let Some(role) = LibraryRole::of(&name, library, module).filter(|_| !is_first_edition) {
            return if role == LibraryRole::Permanent { Self::Permanent } else { Self::Library(role) };
        }
        let is_linked_in = || listed(LINKED_IN, name.trim_start_matches(['<', '&'])) || is_standard_code(location);
        match &*name {
            _ if listed(LOADERS, library) => Self::Loader,
            // Also where libstdc++ is linked into the program.
            EXCEPTION_POOL_SETUP => Self::Permanent,
            _ if !(listed(LIBRARIES, library) || is_converter || is_linked_in()) => Self::Program,
            "" if library == "libstdc++" => Self::UnnamedCpp,
            name if listed(PERMANENT, name) => Self::Permanent,
            name if listed(PERMANENT_LATER, name) && !is_first_edition => Self::Permanent,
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
    /// What covers the blocks unless a later frame decides otherwise.
    so_far: Option<Cover>,
    has_glib_malloc: bool,
    /// Some frame may have made an object, where the others only grow tables.
    has_maker: bool,
}

impl RuntimeRules {
    /// Takes the next frame, and tells whether further frames can change the [verdict](Self::verdict).
    pub fn take(&mut self, role: FrameRole, inlined: bool) -> bool {
        let is_permanent = match role {
            FrameRole::Permanent => true,
            FrameRole::PermanentCallees if self.calls > 0 => true,
            FrameRole::Library(LibraryRole::SetsUpState) if self.calls > 1 => true,
            FrameRole::Library(LibraryRole::GrowsTables) if !self.has_maker && self.so_far.is_none() => true,
            // The loader keeps all its own blocks, the libraries keep those of their constructors, and libstdc++'s
            // makes the emergency exception pool. All else that the loader calls is the program's constructors, even
            // where a tail call hides their frames.
            FrameRole::Loader => match self.callee {
                None | Some(FrameRole::Library(_)) => true,
                Some(callee) => self.calls == 1 && callee == FrameRole::UnnamedCpp,
            },
            FrameRole::Library(LibraryRole::OpenMpResult) => {
                self.so_far = None;
                false
            }
            FrameRole::Program => false,
            _ => {
                self.pass(role, inlined);
                return true;
            }
        };
        if is_permanent {
            self.so_far = Some(Cover::Runtime);
        }
        false
    }

    fn pass(&mut self, role: FrameRole, inlined: bool) {
        match role {
            FrameRole::Library(LibraryRole::OpenMp) if self.calls == 0 => self.so_far = Some(Cover::Runtime),
            FrameRole::Library(LibraryRole::Slices) if !self.has_glib_malloc => self.so_far = Some(Cover::Slices),
            FrameRole::Library(LibraryRole::GlibMalloc) => self.has_glib_malloc = true,
            FrameRole::Library(LibraryRole::Helper) => {}
            _ => self.has_maker = true,
        }
        if !inlined {
            self.calls += 1;
            self.callee = Some(role);
        }
    }

    pub fn verdict(&self) -> Option<Cover> {
        self.so_far
    }
}
