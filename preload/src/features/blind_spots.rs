//! Telling the trace of code that may allocate without passing the hooks.
//!
//! To search a module for an allocator takes milliseconds, so that is left to the reader, which does it once for all
//! processes. Here only the modules' imports are read, and those rule out nearly all.

use crate::base::arch::Caller;
use crate::base::cold::Cold;
use crate::base::inherited::{Inherited, cold_between_forks};
use crate::base::loader::{self, LoadedModule, ModuleRange};
use crate::base::own_memory::OwnMemory;
use crate::base::real;
use crate::core::events;
use crate::core::recorder::{self, Recorder};
use crate::stack::ON_MODULE;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use track_format::blind_spot::{Allocators, BlindSpotNote};
use track_format::extra_note::ExtraNote;
use track_format::image::Memory;
use track_format::note::MAX_TEXT;

/// What a process has found so far. A forked child has the same modules, and says the same.
#[derive(Default)]
struct Findings {
    /// The notes, encoded.
    told: BTreeSet<Vec<u8>>,
    /// Whether the program came with a shared allocator that has an interface of its own.
    has_other_allocator: bool,
}

static FINDINGS: Inherited<Findings> = Inherited::new();

/// The modules that have reported blocks to the malloc heap, and how many times one has been added.
static ANNOTATING: [ModuleRange; 8] = [const { ModuleRange::new() }; 8];
static ANNOTATING_COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn register() {
    events::ON_START.add(|recorder| {
        // SAFETY: the program has one thread.
        crate::base::cold::cold(|cold| unsafe { examine_all(recorder, cold) });
    });
    events::ON_LOAD.add(examine);
    events::ON_FORK.add(tell_again);
    // A program with a `calloc` of its own hides its loads. An allocator still shows in the stacks of its mappings.
    ON_MODULE.add(|_, module, cold| {
        if let Some(recorder) = recorder::current() {
            examine(recorder, module, cold);
        }
    });
}

/// Examines every module, for a recording that begins.
///
/// # Safety
/// No module is loaded or unloaded meanwhile.
pub unsafe fn examine_all(recorder: &Recorder, cold: &Cold) {
    let suspects = Vec::from_iter(loader::all().filter(is_suspect));
    let has_other_allocator = suspects.iter().any(exports_own_interface);
    FINDINGS.with(cold, |findings| *findings = Findings { has_other_allocator, ..Findings::default() });
    let examined = if has_other_allocator { loader::all().collect() } else { suspects };
    examined.iter().for_each(|module| examine(recorder, module, cold));
}

fn examine(recorder: &Recorder, module: &LoadedModule, cold: &Cold) {
    if module.range.contains(&real::own_module().start) {
        return;
    }
    if is_suspect(module) {
        let note = recorder.modules.describe(module, cold, |described, will_last| {
            let found = (!will_last).then(|| Allocators::search(&module.read_only_segments()));
            encode(BlindSpotNote::Suspect { module: described, found })
        });
        tell(recorder, note, cold);
    }
    if FINDINGS.with(cold, |findings| findings.has_other_allocator)
        && module.range != real::allocator_module()
        && let Some(function) = find_import(module, is_of_own_interface)
    {
        tell_of(recorder, module, cold, |path| encode(BlindSpotNote::Imports { path, function: &function }));
    }
}

/// Tells whether the module needs what jemalloc, mimalloc and tcmalloc all need.
fn is_suspect(module: &LoadedModule) -> bool {
    module.program_headers().iter().any(|header| header.p_type == libc::PT_TLS)
        && find_import(module, |name| name == b"madvise").is_some()
}

fn exports_own_interface(module: &LoadedModule) -> bool {
    // SAFETY: the module stays loaded, and the loader reads the same tables.
    let memory = unsafe { OwnMemory::new() };
    let image = module.image(&memory);
    ["mallocx", "mi_malloc", "tc_malloc"].iter().any(|name| image.definition(&memory, name.as_bytes()).is_some())
}

/// Tells whether a function of this name allocates or frees for one of the allocators, and is none of the standard ones.
fn is_of_own_interface(name: &[u8]) -> bool {
    let has = |part: &&str| name.windows(part.len()).any(|window| window == part.as_bytes());
    if name.starts_with(b"mi_") || name.starts_with(b"tc_") {
        let only_asks = ["_size", "nallocx", "_mode"].iter().any(|end| name.ends_with(end.as_bytes()));
        return ["alloc", "free", "new", "delete", "dup"].iter().any(has) && !only_asks;
    }
    ["mallocx", "rallocx", "xallocx", "dallocx"].iter().any(|end| name.ends_with(end.as_bytes()))
}

/// Gives the first wanted name that the module imports. A long name is cut.
fn find_import(module: &LoadedModule, is_wanted: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    // SAFETY: the module stays loaded, and the loader reads the same tables.
    let memory = unsafe { OwnMemory::new() };
    let mut name = [0; 48];
    module.image(&memory).imports(&memory).find_map(|address| {
        // Mangled names are long and many, and none is wanted.
        let mut text = memory.text(address).peekable();
        text.peek().filter(|&&first| first != b'_')?;
        let length = name.iter_mut().zip(text).map(|(slot, byte)| *slot = byte).count();
        is_wanted(&name[..length]).then(|| name[..length].to_vec())
    })
}

/// Notes that the caller reports a block to the malloc heap, as an allocator that is annotated does.
#[inline(always)]
pub fn notice_annotation(caller: Caller) {
    #[cold]
    #[inline(never)]
    fn add(address: usize) {
        // Code in no module, or more modules than there is room for, must not take the slow path for ever.
        let Some(recorder) = recorder::current().filter(|_| ANNOTATING_COUNT.load(Ordering::Relaxed) < 64) else {
            return;
        };
        cold_between_forks(|cold| {
            ANNOTATING[ANNOTATING_COUNT.fetch_add(1, Ordering::Relaxed) % ANNOTATING.len()].set_to_module_of(address);
            if let Some(module) = loader::find(address) {
                tell_of(recorder, &module, cold, |path| encode(BlindSpotNote::Annotates { path }));
            }
        });
    }

    let address = caller.return_address();
    if !ANNOTATING.iter().any(|module| module.get().contains(&address)) {
        add(address);
    }
}

/// Notes that `dlmopen` is about to load a file into another namespace, where the hooks are unknown.
pub fn notice_namespace(file: &[u8]) {
    let file = &file[..file.len().min(MAX_TEXT)];
    recorder::with_recorder(|recorder, cold| tell(recorder, encode(BlindSpotNote::Namespace { file }), cold));
}

fn encode(note: BlindSpotNote) -> Vec<u8> {
    let note = ExtraNote::BlindSpot(note);
    let mut bytes = vec![0; note.encoded_len()];
    note.encode_into(&mut bytes);
    bytes
}

/// Tells a note that is made of the module's path.
fn tell_of(recorder: &Recorder, module: &LoadedModule, cold: &Cold, make: impl Fn(&[u8]) -> Vec<u8>) {
    tell(recorder, recorder.modules.describe(module, cold, |described, _| make(described.path)), cold);
}

/// Writes a note unless it has been. It is written at once, since the process may be killed.
fn tell(recorder: &Recorder, note: Vec<u8>, cold: &Cold) {
    if FINDINGS.with(cold, |findings| findings.told.insert(note.clone())) {
        recorder.writer.call(cold, |writer| {
            ExtraNote::decode(&note).iter().for_each(|note| writer.extra_note(note));
            writer.write_out();
        });
    }
}

fn tell_again(recorder: &'static Recorder, cold: &Cold) {
    let notes = FINDINGS.with(cold, |findings| Vec::from_iter(findings.told.iter().cloned()));
    if !notes.is_empty() {
        recorder.writer.call(cold, |writer| {
            notes.iter().filter_map(|bytes| ExtraNote::decode(bytes)).for_each(|note| writer.extra_note(&note));
        });
    }
}
