//! Recording jemalloc, mimalloc and tcmalloc where their calls pass no exported hook.
//!
//! A module that [`suspects`] lets through has its [`symbols`] read, and [`names`] picks each allocator's entry points.
//! [`patch`] puts a jump over each, which leads to one of the [`hooks`]. That is done only while no other thread can be
//! running the module's code: when the process has one thread, or inside the `dlopen` that brings the module.

pub mod annotated;
mod behind_hooks;
mod found;
mod hooks;
mod inside;
mod jumps;
mod names;
mod patch;
mod shape;
mod suspects;
mod symbols;

use crate::base::arch::Caller;
use crate::base::cold::{Cold, ColdCell};
use crate::base::loader::{self, LoadedModule};
use crate::base::local::{Inside, Role, local};
use crate::base::{glibc, real, status};
use crate::core::recorder::{Recorder, with_recorder};
use crate::core::{events, lifecycle};
use crate::features::{attach, scan};
use found::Found;
use names::Interface;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use track_format::built_in::Outcome;

/// Whether the library's constructor has yet to run.
static IS_EARLY: AtomicBool = AtomicBool::new(true);
/// How many modules at the start of the loader's list are known to have no allocator.
static CLEARED: AtomicUsize = AtomicUsize::new(0);
/// The loader's records of the modules that have been examined before the constructor's end.
static EXAMINED: ColdCell<Vec<usize>> = ColdCell::new(Vec::new());

/// What may have happened to a module's code so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It is not even relocated.
    Loading,
    /// Only the calling thread can have run it.
    Alone,
    Running,
}

/// Patches the modules that came with the program, and prepares for later ones. The constructor calls it.
pub fn prepare() {
    jumps::prepare();
    if !attach::is_late() {
        examine_loaded();
    }
    IS_EARLY.store(false, Ordering::Relaxed);
    events::ON_LOAD.add(|recorder, module, cold| {
        found::forget(&module.range);
        examine(recorder, module, Stage::Loading, cold);
    });
    events::ON_FORK.add(|recorder, cold| found::all().for_each(|found| found.tell(recorder, cold)));
    // Without names, an allocator's first mappings are known for its own only if they are made inside a call.
    if found::all().any(|found| found.is_recorded() && found.is_stripped_malloc) {
        real::exercise_free();
    }
}

/// Patches the modules that came with the program before any library's constructor allocates. This library's runs last.
///
/// Each module's `_init` calls the function of this name, if there is one. It is meant for `gprof`, and a program that is
/// built for that has its own.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    static WAS_CALLED: AtomicBool = AtomicBool::new(false);
    if IS_EARLY.load(Ordering::Relaxed) && !WAS_CALLED.swap(true, Ordering::Relaxed) && may_begin() {
        real::resolve_allocator();
        let cleared = loader::all().take_while(|module| !suspects::may_have_allocator(module, true)).count();
        CLEARED.store(cleared, Ordering::Relaxed);
        if loader::all().nth(cleared).is_some() {
            begin_early();
        }
    }
}

fn may_begin() -> bool {
    local().role.get() == Role::Program && glibc::has_one_thread() && !attach::was_loaded_late()
}

fn begin_early() {
    if !status::was_tried() {
        lifecycle::start();
    }
    examine_loaded();
}

/// Tells whether a call of `mmap` or its kin is a built-in allocator's.
pub fn is_mapping_for_itself(caller: Caller) -> bool {
    let is_early = IS_EARLY.load(Ordering::Relaxed);
    // No `_init` has called yet, and this may be an allocator that serves its first call.
    if is_early && may_begin() {
        begin_early();
    }
    let address = caller.return_address();
    let is_its_code = |found: &Found| {
        found.is_recorded()
            && found.module.contains(&address)
            && (is_early && found.is_stripped_malloc || found.mapping_code.iter().any(|code| code.contains(&address)))
    };
    local().inside.get() != Inside::Nothing || found::all().any(is_its_code)
}

fn examine_loaded() {
    let stage = if glibc::has_one_thread() { Stage::Alone } else { Stage::Running };
    with_recorder(|recorder, cold| {
        let mut examined = EXAMINED.get(cold);
        for module in loader::all().skip(CLEARED.load(Ordering::Relaxed)) {
            if !examined.contains(&module.link_map.addr()) {
                examined.push(module.link_map.addr());
                examine(recorder, &module, stage, cold);
            }
        }
    });
}

fn examine(recorder: &Recorder, module: &LoadedModule, stage: Stage, cold: &Cold) {
    if !suspects::may_have_allocator(module, stage != Stage::Loading) {
        return;
    }
    let path = recorder.modules.describe(module, cold, |described, _| described.path.to_vec());
    // On the writer, which has a descriptor table of its own.
    let Some(symbols) = recorder.writer.call(cold, |_| symbols::read(module, &path, names::is_of_interest)) else {
        return;
    };
    for interface in names::interfaces(module, &symbols) {
        let patched = try_patch(recorder, module, &interface, stage);
        if patched.is_ok() {
            scan::notice_allocator_mapping();
        }
        found::add(module, &path, interface, patched).tell(recorder, cold);
    }
}

fn try_patch(
    recorder: &Recorder,
    module: &LoadedModule,
    interface: &Interface,
    stage: Stage,
) -> Result<patch::Stubs, patch::Refusal> {
    if !recorder.config.built_in {
        Err(Outcome::SwitchedOff.into())
    } else if !interface.is_complete {
        Err(Outcome::Incomplete.into())
    } else if stage == Stage::Running {
        Err(Outcome::AlreadyRunning.into())
    } else {
        if interface.entries.values().any(|entry| entry.may_lack_arguments) {
            hooks::doubt_sizes();
        }
        let stubs = patch::apply(module, &interface.entries, hooks::hook_for)?;
        if interface.serves_hooks {
            behind_hooks::forward_quietly();
        }
        Ok(stubs)
    }
}
