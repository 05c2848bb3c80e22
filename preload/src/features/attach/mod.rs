//! Recording in a process into which `tracker attach` has loaded the library, and in those that it starts.

pub mod following;
mod loader_lock;
mod modules;
mod preloadable;
mod redirect;
mod retired;

pub use modules::was_loaded_late;

pub use modules::permanent_from_this_library;
pub use redirect::{Redirection, Towards};

use crate::base::cold::{Cold, cold};
use crate::base::config::Config;
use crate::base::local::{Role, local};
use crate::base::sys::{self, signals};
use crate::base::{real, status};
use crate::core::recorder::{self, Recorder};
use crate::core::{events, lifecycle, sampled_blocks, sampler, selection};
use loader_lock::LoaderLock;
use modules::ModuleTables;
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use track_format::attach::{Extras, Reply, Request};
use track_format::process::RunId;

/// The modules that are never unloaded. Set only if the library came after them, by `dlopen`.
static PERMANENT: OnceLock<Vec<ModuleTables>> = OnceLock::new();
static REDIRECTION: OnceLock<Redirection> = OnceLock::new();
static LOADER_LOCKS: OnceLock<[u64; 2]> = OnceLock::new();
/// Whether some module may have slots that lead to the hooks.
static REDIRECTED: AtomicBool = AtomicBool::new(false);
/// The pid while the writer restores slots, so that a child that is forked meanwhile does not wait for it.
static WRITER_RESTORING: AtomicU32 = AtomicU32::new(0);
/// The mean of the sampled attachments so far, or `u64::MAX` once they have differed.
static MEAN_BYTES: AtomicU64 = AtomicU64::new(0);

/// Tells the constructor whether the library was loaded into a running program, and if so prepares to wait for a
/// request.
pub fn notice_late_load() -> bool {
    if status::was_tried() || !modules::was_loaded_late() {
        return false;
    }
    cold(|_| {
        lifecycle::stand_by();
        PERMANENT.get_or_init(modules::permanent);
        real::set_resolver(bound_to);
        events::ON_IDLE.add(restore_when_idle);
    });
    recorder::install(None);
    true
}

/// Prepares a library that was loaded late, or that an attached process has preloaded into a program that it started.
pub fn register() {
    if !lifecycle::is_standing_by() {
        return;
    }
    events::ON_NEW_BUFFER.add(leave_old_buffers);
    events::ON_FORK.add(watch_attach_lock);
    if is_late() {
        return;
    }
    following::remove_variables();
    recorder::with_recorder(|recorder, cold| {
        MEAN_BYTES.store(recorder.config.sample_bytes, Ordering::Relaxed);
        following::prepare(recorder, cold);
        watch_attach_lock(recorder, cold);
    });
}

/// Makes the writer detach, now or later, once `tracker attach` has let go.
fn watch_attach_lock(recorder: &'static Recorder, cold: &Cold) {
    recorder.writer.call(cold, |writer| writer.watch_attach_lock(on_detach));
}

fn on_detach() {
    lifecycle::pass_on_attachment(false);
    restore_permanent();
}

pub fn is_late() -> bool {
    PERMANENT.get().is_some()
}

/// Gives the function that the program's calls by this name reach, or null.
fn bound_to(name: &CStr) -> *mut c_void {
    let found = PERMANENT.get().and_then(|permanent| modules::first_definition(permanent, name.to_bytes()));
    let address = found.map_or(0, |(_, symbol)| symbol.address as usize);
    // While the tables are redirected, they name the hook.
    if real::own_module().contains(&address) { std::ptr::null_mut() } else { address as *mut c_void }
}

/// Starts recording, as part of `run` if there is one. `reply` returns once `tracker attach` has taken the attach lock.
///
/// # Safety
/// The request has the addresses of the loader's locks, and the caller holds the first.
pub unsafe fn attach(request: &Request, extras: Extras, run: Option<RunId>, reply: impl FnOnce(&Reply)) {
    // SAFETY: by the caller.
    let opened = cold(|cold| unsafe { redirect_and_open(cold, request, extras, run) });
    match opened.unwrap_or_else(|| Err(Reply::Refused("the recorder in it has run out of memory".to_owned()))) {
        Ok(recorder) => {
            reply(&Reply::Recording(recorder.location.path.clone()));
            // Again, for a thread that was just binding a lazy slot.
            if let Some(redirection) = REDIRECTION.get() {
                // SAFETY: by the caller.
                let _ = unsafe { redirection.apply_to_all(Towards::Hooks) };
            }
            cold(|cold| following::prepare(recorder, cold));
            // Only now, so that no allocation is recorded whose free could still pass the hooks by.
            recorder::install(Some(recorder));
            lifecycle::pass_on_attachment(true);
            // SAFETY: the caller holds the loader's lock.
            cold(|cold| unsafe { super::python::wrap_objects(recorder, cold) });
            // SAFETY: as above.
            cold(|cold| unsafe { super::blind_spots::examine_all(recorder, cold) });
            cold(|cold| watch_attach_lock(recorder, cold));
        }
        Err(refusal) => reply(&refusal),
    }
}

/// # Safety
/// As for [`attach`].
unsafe fn redirect_and_open(
    cold: &Cold,
    request: &Request,
    extras: Extras,
    run: Option<RunId>,
) -> Result<&'static Recorder, Reply> {
    if !lifecycle::is_standing_by() {
        return Err(Reply::Refused("it was started with the library".to_owned()));
    }
    retire_previous(cold).map_err(Reply::Refused)?;
    // Where an earlier attachment has preloaded the library, the program's calls lead to the hooks already.
    let Some(permanent) = PERMANENT.get() else { return open(cold, request, extras, run).map_err(Reply::CannotWrite) };
    let redirection = match REDIRECTION.get() {
        Some(redirection) => redirection,
        None => {
            // SAFETY: by the caller.
            let planned = unsafe { Redirection::plan(permanent) }.map_err(Reply::Refused)?;
            REDIRECTION.get_or_init(|| planned)
        }
    };
    LOADER_LOCKS.get_or_init(|| request.loader_locks);
    REDIRECTED.store(true, Ordering::SeqCst);
    // SAFETY: by the caller.
    let opened = match unsafe { redirection.apply_to_all(Towards::Hooks) } {
        Ok(()) => open(cold, request, extras, run).map_err(Reply::CannotWrite),
        Err(error) => Err(Reply::Refused(format!("its modules cannot be changed: {}", sys::describe(error)))),
    };
    if opened.is_err() {
        // SAFETY: by the caller.
        unsafe { restore_all(redirection) };
    }
    opened
}

/// Clears away the previous attachment, or says why that cannot be done.
fn retire_previous(cold: &Cold) -> Result<(), String> {
    if let Some(previous) = recorder::installed() {
        watch_attach_lock(previous, cold);
        if !status::has_stopped() {
            return Err("it is already being recorded".to_owned());
        }
        previous.writer.close(cold);
        retired::add(previous, cold);
    }
    lifecycle::pass_on_attachment(false);
    status::forget_stop();
    retired::reclaim(cold, None);
    Ok(())
}

fn open(cold: &Cold, request: &Request, extras: Extras, run: Option<RunId>) -> Result<&'static Recorder, String> {
    let config = Config::of_attachment(request, extras);
    if config.sample_bytes != 0 {
        sampled_blocks::clear();
        let same = [0, config.sample_bytes].contains(&MEAN_BYTES.load(Ordering::Relaxed));
        MEAN_BYTES.store(if same { config.sample_bytes } else { u64::MAX }, Ordering::Relaxed);
    }
    // A thread's countdown may then be from another mean, and it draws anew only inside a hook.
    let always_enter = MEAN_BYTES.load(Ordering::Relaxed) == u64::MAX;
    lifecycle::open_attached(cold, config, &request.path, run, always_enter)
}

/// Frees what the calling thread had in earlier attachments, now that it has a buffer of the current one.
fn leave_old_buffers() {
    if selection::mode().is_sampled() {
        sampler::reseed(&local().sampler, 0);
    }
    cold(|cold| retired::reclaim(cold, Some(sys::tid())));
}

/// Restores the permanent modules. This runs on the writer, which cannot take the loader's lock,
/// and so leaves modules that may be unloaded to [`restore_when_idle`].
fn restore_permanent() {
    WRITER_RESTORING.store(sys::pid(), Ordering::SeqCst);
    if let Some((redirection, permanent)) = REDIRECTION.get().zip(PERMANENT.get()).filter(|_| !status::has_stopped()) {
        let _ = redirection.apply(Towards::Originals, |visit| {
            for &module in permanent {
                visit(module);
            }
        });
    }
    WRITER_RESTORING.store(0, Ordering::SeqCst);
}

/// # Safety
/// The caller holds the loader's main lock.
unsafe fn restore_all(redirection: &Redirection) {
    lifecycle::pass_on_attachment(false);
    // SAFETY: by the caller. A slot that cannot be restored leads to a hook that passes its calls on.
    let _ = unsafe { redirection.apply_to_all(Towards::Originals) };
    REDIRECTED.store(false, Ordering::SeqCst);
}

/// Restores what is still redirected while nothing records, unless the loader is busy.
fn restore_when_idle() {
    if !REDIRECTED.load(Ordering::Relaxed) || lifecycle::is_sandboxed() {
        return;
    }
    let (Some(redirection), Some(&[loading, list])) = (REDIRECTION.get(), LOADER_LOCKS.get()) else { return };
    // SAFETY: `attach` was given the addresses of the loader's locks.
    if !unsafe { LoaderLock::is_free(loading) && LoaderLock::is_free(list) } {
        return;
    }
    local().acting_as(Role::Recorder, || {
        let _blocked = signals::Blocked::most();
        // SAFETY: as above.
        let Some(_held) = (unsafe { LoaderLock::try_lock(loading) }) else { return };
        let is_due = REDIRECTED.load(Ordering::SeqCst) && recorder::current().is_none();
        if is_due && WRITER_RESTORING.load(Ordering::SeqCst) != sys::pid() {
            // SAFETY: the lock is held.
            unsafe { restore_all(redirection) };
        }
    });
}
