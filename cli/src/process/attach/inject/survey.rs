//! A process's modules, read from its memory: the files may have been upgraded since it started.

use super::stub::{FUNCTIONS, Functions};
use crate::process::attach::process::Mapping;
use anyhow::{Context, Result, bail, ensure};
use std::cell::OnceCell;
use std::ops::Range;
use track_format::image::{Image, Memory, PT_LOAD};

const PAGE: u64 = 4096;
const MUTEX_BYTES: usize = size_of::<libc::pthread_mutex_t>();

/// Functions of the C library that hold, or may hold, something that loading a library needs.
#[rustfmt::skip]
const DELICATE: &[&str] = &[
    "malloc", "free", "calloc", "realloc", "memalign", "posix_memalign", "valloc", "pvalloc", "malloc_trim",
    "malloc_stats", "malloc_info", "mallinfo", "mallinfo2", "mallopt", "fork", "exit", "quick_exit", "pthread_create",
];
/// So do these, which also look at their return address first of all.
const OF_THE_LOADER: &[&str] = &["dlopen", "dlmopen", "dlclose", "dlsym", "dlvsym", "dl_iterate_phdr"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    CLibrary,
    Loader,
    /// Another module that defines `malloc`, as the recorder does too.
    Allocator,
    Other,
}

/// The addresses and bytes of `.eh_frame_hdr` and `.eh_frame`.
pub type UnwindTables = [(u64, Vec<u8>); 2];

pub struct Module {
    pub image: Image,
    pub role: Role,
    code: Vec<Range<u64>>,
    pub unwind_tables: OnceCell<Option<UnwindTables>>,
}

pub struct Survey {
    /// The executable ones, for which this holds.
    pub mappings: Vec<Mapping>,
    modules: Vec<Module>,
    pub functions: Functions,
    pub delicate: Vec<Range<u64>>,
    /// The one of those through which a program may throw.
    pub iterator: Range<u64>,
    pub of_the_loader: Vec<Range<u64>>,
    /// The C library's `syscall`.
    pub bare_syscall: Range<u64>,
    /// The loader's, on loading and on its list.
    pub locks: [u64; 2],
    /// Executable bytes that belong to nothing, and are never unmapped.
    pub room: Range<u64>,
}

impl Module {
    fn at(memory: &impl Memory, start: u64) -> Option<Self> {
        let image = Image::at(memory, start)?;
        let role = match () {
            () if image.is_c_library(memory) => Role::CLibrary,
            () if image.is_loader(memory) => Role::Loader,
            () if image.definition(memory, b"malloc").is_some() => Role::Allocator,
            () => Role::Other,
        };
        let code = image.segments(memory).filter(|it| it.kind == PT_LOAD && it.executable).map(|it| it.range).collect();
        Some(Self { image, role, code, unwind_tables: OnceCell::new() })
    }

    /// What follows its code in the last page of that, unless another segment does.
    fn room(&self, memory: &impl Memory) -> Option<Range<u64>> {
        let end = self.code.last()?.end;
        let room = end.next_multiple_of(16)..end.next_multiple_of(PAGE);
        let mut loaded = self.image.segments(memory).filter(|it| it.kind == PT_LOAD);
        loaded.all(|other| other.range.end <= end || other.range.start >= room.end).then_some(room)
    }
}

impl Survey {
    /// `None` while the loader has yet to load the C library.
    pub fn take(memory: &impl Memory, all: &[Mapping]) -> Result<Option<Self>> {
        let mappings: Vec<_> = all.iter().filter(|it| it.executable).cloned().collect();
        let has_code = |start: &&Mapping| mappings.iter().any(|it| (it.inode, &it.path) == (start.inode, &start.path));
        let starts = all.iter().filter(|it| it.offset == 0 && (it.inode != 0 || it.path.as_os_str() == "[vdso]"));
        let mut modules: Vec<_> = starts.filter(has_code).filter_map(|it| Module::at(memory, it.range.start)).collect();
        // A module's first page may be mapped again, as part of its next segment.
        modules
            .retain(|module| module.code.iter().all(|code| mappings.iter().any(|it| it.range.contains(&code.start))));
        let Some(loader) = modules.iter().find(|module| module.role == Role::Loader) else {
            bail!("it is statically linked, or is no 64-bit program of glibc; link it dynamically");
        };
        let listed = listed_until_c_library(memory, loader, &modules);
        let [program, .., c_library] = listed[..] else { return Ok(None) };
        ensure!(
            program.role == Role::Other,
            "its malloc is linked into the executable, whose calls cannot be redirected; \
             link the allocator as a shared library"
        );
        let function = |name: &&str| {
            c_library.image.definition(memory, name.as_bytes()).map(|it| it.address..it.address + it.size)
        };
        let mut functions = Functions::default();
        for (address, name) in functions.iter_mut().zip(&FUNCTIONS) {
            *address = function(name).context("its C library is older than glibc 2.34; use `tracker run`")?.start;
        }
        let rooms = [loader, c_library, program].into_iter().filter_map(|module| module.room(memory));
        Ok(Some(Self {
            functions,
            delicate: DELICATE.iter().chain(OF_THE_LOADER).filter_map(function).collect(),
            of_the_loader: OF_THE_LOADER.iter().filter_map(function).collect(),
            iterator: function(&"dl_iterate_phdr").unwrap_or_default(),
            bare_syscall: function(&"syscall").unwrap_or_default(),
            locks: find_locks(memory, loader).context("its loader is of a kind that tracker does not know")?,
            room: rooms.max_by_key(|room| room.end - room.start).unwrap_or_default(),
            mappings,
            modules,
        }))
    }

    pub fn module_at(&self, address: u64) -> Option<&Module> {
        self.modules.iter().find(|module| module.code.iter().any(|code| code.contains(&address)))
    }

    /// The thread that holds each lock, as it knows itself, or 0.
    pub fn lock_owners(&self, memory: &impl Memory) -> [u64; 2] {
        self.locks.map(|lock| memory.number(lock + 8, 4).unwrap_or(0))
    }
}

/// The start of the loader's list, which begins with the program and never changes; empty if it ends before.
fn listed_until_c_library<'a>(memory: &impl Memory, loader: &Module, modules: &'a [Module]) -> Vec<&'a Module> {
    let field = |of: u64, position: u64| memory.number(of.wrapping_add(position * 8), 8).filter(|&word| word != 0);
    let first = loader.image.definition(memory, b"_r_debug").and_then(|debug| field(debug.address, 1));
    let records = std::iter::successors(first, |&record| field(record, 3)).take(2 * modules.len());
    let dynamics = records.filter_map(|record| field(record, 2));
    let mut listed = Vec::new();
    for module in dynamics.filter_map(|dynamic| modules.iter().find(|module| module.image.dynamic == dynamic)) {
        listed.push(module);
        if module.role == Role::CLibrary {
            return listed;
        }
    }
    Vec::new()
}

/// They have no symbols, but are the first two recursive mutexes in a row in the loader's state.
fn find_locks(memory: &impl Memory, loader: &Module) -> Option<[u64; 2]> {
    let state = loader.image.definition(memory, b"_rtld_global")?;
    let mut bytes = vec![0; state.size.min(1 << 16) as usize];
    memory.read(state.address, &mut bytes)?;
    // Its kind follows four counters, and nothing after that is used.
    let is_recursive = |mutex: &[u8]| mutex[16] == 1 && mutex[17..].iter().all(|&byte| byte == 0);
    let position =
        bytes.windows(2 * MUTEX_BYTES).step_by(8).position(|two| two.chunks(MUTEX_BYTES).all(is_recursive))?;
    Some([0, MUTEX_BYTES].map(|offset| state.address + (position * 8 + offset) as u64))
}
