//! A process's modules, read from its memory: the files may have been upgraded since it started.

use crate::process::attach::arch::{
    CODE_ALIGNMENT, MUTEX_KIND_OFFSET, MUTEX_OWNER_OFFSET, PAGE_BYTES, STUB_FUNCTIONS, StubFunctions, WORD_BYTES,
};
use crate::process::attach::procfs::Mapping;
use crate::symbols::{SectionAt, UnwindTables};
use anyhow::{Context, Result, bail, ensure};
use std::cell::OnceCell;
use std::ops::Range;
use track_format::image::{Image, Memory};

const MUTEX_BYTES: usize = size_of::<libc::pthread_mutex_t>();
/// No more than this is copied of an unwind section, or of the loader's state, whatever size the process claims.
const MAX_SECTION_BYTES: u64 = 256 << 20;
const MAX_LOADER_STATE_BYTES: u64 = 1 << 16;

/// Functions of the C library that hold, or may hold, something that loading a library needs.
#[rustfmt::skip]
const LOCKING_FUNCTIONS: &[&str] = &[
    "malloc", "free", "calloc", "realloc", "memalign", "posix_memalign", "valloc", "pvalloc", "malloc_trim",
    "malloc_stats", "malloc_info", "mallinfo", "mallinfo2", "mallopt", "fork", "exit", "quick_exit", "pthread_create",
];
/// More such functions, which also read their return address first of all.
const LOADER_FUNCTIONS: &[&str] = &["dlopen", "dlmopen", "dlclose", "dlsym", "dlvsym", "dl_iterate_phdr"];

/// Functions of the C library in which a signal finds its thread holding nothing of that library's.
#[rustfmt::skip]
const QUIET_FUNCTIONS: &[&str] = &[
    "select", "pselect", "poll", "ppoll", "epoll_wait", "epoll_pwait", "accept", "accept4", "read", "wait", "waitpid",
    "wait4", "pause", "sigsuspend", "sleep", "usleep", "nanosleep", "clock_nanosleep", "sigprocmask", "pthread_sigmask",
];

/// What a module is to the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ModuleRole {
    CLibrary,
    Loader,
    /// Another module that defines `malloc`, as the recorder does too.
    Allocator,
    Other,
}

/// An executable or a library in the target process.
pub struct TargetModule {
    image: Image,
    pub role: ModuleRole,
    code: Vec<Range<u64>>,
    /// Copies of `.eh_frame_hdr` and `.eh_frame`, made when a frame is first found in the module.
    unwind_sections: OnceCell<Option<[CopiedSection; 2]>>,
}

/// Bytes of the target process, with the address that they have there.
struct CopiedSection {
    address: u64,
    bytes: Vec<u8>,
}

/// What injection needs to know of a process's code.
pub struct AddressSpace {
    /// The executable mappings. All else here holds for as long as they stay the same.
    code_mappings: Vec<Mapping>,
    modules: Vec<TargetModule>,
    pub stub_functions: StubFunctions,
    /// The code of [`LOCKING_FUNCTIONS`] and [`LOADER_FUNCTIONS`].
    pub locking_functions: Vec<Range<u64>>,
    /// The code of [`LOADER_FUNCTIONS`].
    pub loader_functions: Vec<Range<u64>>,
    /// The code of [`QUIET_FUNCTIONS`].
    pub quiet_functions: Vec<Range<u64>>,
    /// The code of the one locking function through which a program may throw.
    pub dl_iterate_phdr: Range<u64>,
    /// The code of the C library's `syscall`.
    pub syscall_function: Range<u64>,
    /// The addresses of the loader's mutexes: the one for loading, and the one for its list of modules.
    pub loader_locks: [u64; 2],
    /// Executable bytes that belong to nothing and are never unmapped, where the stub can go.
    pub code_padding: Range<u64>,
}

impl CopiedSection {
    fn read(memory: &impl Memory, range: Range<u64>) -> Option<Self> {
        let mut bytes = vec![0; range.end.checked_sub(range.start)?.min(MAX_SECTION_BYTES) as usize];
        memory.read(range.start, &mut bytes)?;
        Some(Self { address: range.start, bytes })
    }

    fn borrowed(&self) -> SectionAt<'_> {
        SectionAt { address: self.address, bytes: &self.bytes }
    }
}

impl TargetModule {
    /// Reads the module whose ELF header is at `start`.
    fn read(memory: &impl Memory, start: u64) -> Option<Self> {
        let image = Image::at(memory, start)?;
        let role = if image.is_c_library(memory) {
            ModuleRole::CLibrary
        } else if image.is_loader(memory) {
            ModuleRole::Loader
        } else if image.definition(memory, b"malloc").is_some() {
            ModuleRole::Allocator
        } else {
            ModuleRole::Other
        };
        let code = image.segments(memory).filter(|segment| segment.kind == libc::PT_LOAD && segment.executable);
        let code = code.map(|segment| segment.range).collect();
        Some(Self { image, role, code, unwind_sections: OnceCell::new() })
    }

    /// The module's unwind tables, if it has any.
    pub fn unwind_tables(&self, memory: &impl Memory) -> Option<UnwindTables<'_>> {
        let [header, frames] = self.unwind_sections.get_or_init(|| self.copy_unwind_sections(memory)).as_ref()?;
        UnwindTables::new(header.borrowed(), frames.borrowed(), WORD_BYTES as u8)
    }

    fn copy_unwind_sections(&self, memory: &impl Memory) -> Option<[CopiedSection; 2]> {
        let header = self.image.segments(memory).find(|segment| segment.kind == libc::PT_GNU_EH_FRAME)?;
        let header = CopiedSection::read(memory, header.range)?;
        let start = UnwindTables::frames_address(header.borrowed(), WORD_BYTES as u8)?;
        // Nothing in memory has the length of `.eh_frame`, so the copy runs to the end of its segment.
        let end = self.image.segment_at(memory, start)?.range.end;
        Some([header, CopiedSection::read(memory, start..end)?])
    }

    /// The rest of the last page of the module's code, unless another segment uses it.
    fn code_padding(&self, memory: &impl Memory) -> Option<Range<u64>> {
        let end = self.code.last()?.end;
        let padding = end.next_multiple_of(CODE_ALIGNMENT)..end.next_multiple_of(PAGE_BYTES);
        let mut loaded = self.image.segments(memory).filter(|segment| segment.kind == libc::PT_LOAD);
        loaded.all(|other| other.range.end <= end || other.range.start >= padding.end).then_some(padding)
    }
}

impl AddressSpace {
    /// Reads the process that has these mappings. Returns `None` while the loader has yet to load the C library.
    pub fn read(memory: &impl Memory, mappings: &[Mapping]) -> Result<Option<Self>> {
        let code_mappings: Vec<_> = mappings.iter().filter(|mapping| mapping.executable).cloned().collect();
        let modules = read_modules(memory, mappings, &code_mappings);
        let Some(loader) = modules.iter().find(|module| module.role == ModuleRole::Loader) else {
            bail!("it is statically linked, or is no 64-bit program of glibc; link it dynamically");
        };
        let listed = listed_until_c_library(memory, loader, &modules);
        let [program, .., c_library] = listed[..] else { return Ok(None) };
        ensure!(
            program.role == ModuleRole::Other,
            "its malloc is linked into the executable, whose calls cannot be redirected; \
             link the allocator as a shared library"
        );
        let code_of = |name: &&str| {
            let symbol = c_library.image.definition(memory, name.as_bytes())?;
            Some(symbol.address..symbol.address + symbol.size)
        };
        let mut stub_functions = StubFunctions::default();
        for (address, name) in stub_functions.iter_mut().zip(&STUB_FUNCTIONS) {
            *address = code_of(name).context("its C library is older than glibc 2.34; use `tracker run`")?.start;
        }
        let loader_locks =
            find_loader_locks(memory, loader).context("its loader is of a kind that tracker does not know")?;
        let paddings = [loader, c_library, program].into_iter().filter_map(|module| module.code_padding(memory));
        Ok(Some(Self {
            stub_functions,
            locking_functions: LOCKING_FUNCTIONS.iter().chain(LOADER_FUNCTIONS).filter_map(code_of).collect(),
            loader_functions: LOADER_FUNCTIONS.iter().filter_map(code_of).collect(),
            quiet_functions: QUIET_FUNCTIONS.iter().filter_map(code_of).collect(),
            dl_iterate_phdr: code_of(&"dl_iterate_phdr").unwrap_or_default(),
            syscall_function: code_of(&"syscall").unwrap_or_default(),
            loader_locks,
            code_padding: paddings.max_by_key(|padding| padding.end - padding.start).unwrap_or_default(),
            code_mappings,
            modules,
        }))
    }

    /// Whether this still describes a process that now has these mappings.
    pub fn is_current(&self, mappings: &[Mapping]) -> bool {
        self.code_mappings.iter().eq(mappings.iter().filter(|mapping| mapping.executable))
    }

    /// The module that has code at `address`.
    pub fn module_at(&self, address: u64) -> Option<&TargetModule> {
        self.modules.iter().find(|module| module.code.iter().any(|code| code.contains(&address)))
    }

    /// The thread that holds each of the loader's locks, by its id in its own pid namespace, or 0.
    pub fn loader_lock_owners(&self, memory: &impl Memory) -> [u64; 2] {
        self.loader_locks.map(|lock| memory.number(lock + MUTEX_OWNER_OFFSET, size_of::<libc::pid_t>()).unwrap_or(0))
    }
}

fn read_modules(memory: &impl Memory, mappings: &[Mapping], code_mappings: &[Mapping]) -> Vec<TargetModule> {
    let is_mapped = |code: &Range<u64>| code_mappings.iter().any(|mapping| mapping.range.contains(&code.start));
    let mut modules = Vec::new();
    for start in mappings {
        let starts_file = start.offset == 0 && (start.inode != 0 || start.path.as_os_str() == "[vdso]");
        if starts_file
            && code_mappings.iter().any(|code| code.inode == start.inode && code.path == start.path)
            && let Some(module) = TargetModule::read(memory, start.range.start)
            // A module's first page may be mapped again, as part of its next segment.
            && module.code.iter().all(is_mapped)
        {
            modules.push(module);
        }
    }
    modules
}

/// The loader's list of modules from the program to the C library, a part that never changes. It is empty if the list
/// does not have the C library yet.
fn listed_until_c_library<'a>(
    memory: &impl Memory,
    loader: &TargetModule,
    modules: &'a [TargetModule],
) -> Vec<&'a TargetModule> {
    // The positions, in words, of a field of `struct r_debug` and of two of `struct link_map`.
    const R_MAP: u64 = 1;
    const L_LD: u64 = 2;
    const L_NEXT: u64 = 3;
    let pointer = |record: u64, field: u64| {
        memory.number(record.wrapping_add(field * WORD_BYTES as u64), WORD_BYTES).filter(|&word| word != 0)
    };
    let first = loader.image.definition(memory, b"_r_debug").and_then(|debug| pointer(debug.address, R_MAP));
    let mut listed = Vec::new();
    for record in std::iter::successors(first, |&record| pointer(record, L_NEXT)).take(2 * modules.len()) {
        let Some(dynamic) = pointer(record, L_LD) else { continue };
        let Some(module) = modules.iter().find(|module| module.image.dynamic == dynamic) else { continue };
        listed.push(module);
        if module.role == ModuleRole::CLibrary {
            return listed;
        }
    }
    Vec::new()
}

/// Finds the loader's locks. They have no symbols, but are the first two recursive mutexes in a row in its state.
fn find_loader_locks(memory: &impl Memory, loader: &TargetModule) -> Option<[u64; 2]> {
    let state = loader.image.definition(memory, b"_rtld_global")?;
    let mut bytes = vec![0; state.size.min(MAX_LOADER_STATE_BYTES) as usize];
    memory.read(state.address, &mut bytes)?;
    let is_recursive = |mutex: &[u8]| {
        i32::from(mutex[MUTEX_KIND_OFFSET]) == libc::PTHREAD_MUTEX_RECURSIVE
            && mutex[MUTEX_KIND_OFFSET + 1..].iter().all(|&byte| byte == 0)
    };
    let mut pairs = bytes.windows(2 * MUTEX_BYTES).step_by(WORD_BYTES);
    let words = pairs.position(|pair| pair.chunks(MUTEX_BYTES).all(is_recursive))?;
    let first = state.address + (words * WORD_BYTES) as u64;
    Some([first, first + MUTEX_BYTES as u64])
}
