//! Recording in a process into which `tracker attach` has loaded the library. `docs/attach.md` explains the steps.

mod modules;
mod redirect;
mod retired;

use crate::cold::{Cold, cold};
use crate::config::Config;
use crate::local::{Role, local};
use crate::recorder::{self, Recorder};
use crate::sys::{self, signals};
use crate::writer::Writer;
use crate::{lifecycle, next, sampled, sampler, selection};
use redirect::{Redirection, Towards};
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use track_format::attach::{Reply, Request};
use track_format::image::Image;

/// The modules that are never unloaded. Set only if the library came after them, by `dlopen`.
static PERMANENT: OnceLock<Vec<Image>> = OnceLock::new();
static REDIRECTION: OnceLock<Redirection> = OnceLock::new();
static LOADER_LOCKS: OnceLock<[u64; 2]> = OnceLock::new();
/// Some module may have slots that lead to the hooks.
static REDIRECTED: AtomicBool = AtomicBool::new(false);
/// The pid while the writer restores slots, so that a child that is forked meanwhile does not wait for it.
static WRITER_RESTORING: AtomicU32 = AtomicU32::new(0);

/// For the constructor. Tells whether the library was loaded into a running program, and so is to wait for a request.
pub fn notice_late_load() -> bool {
    if recorder::was_tried() {
        return false;
    }
    let (permanent, own) = modules::permanent_and_own();
    if permanent == 0 || own < permanent {
        return false;
    }
    cold(|_| {
        lifecycle::stand_by();
        let mut all = Vec::new();
        modules::for_each_at_first(&mut |module| all.push(module));
        PERMANENT.get_or_init(|| all[..permanent].to_vec());
    });
    recorder::install(None);
    true
}

pub fn is_late() -> bool {
    PERMANENT.get().is_some()
}

/// In a late library, the function that the program's calls by this name reach, or null.
pub fn bound_to(name: &CStr) -> Option<*mut c_void> {
    let found = modules::first_definition(PERMANENT.get()?, name.to_bytes());
    let address = found.map_or(0, |(_, symbol)| symbol.address as usize);
    // While the tables are redirected, they name the hook.
    Some(if next::own_module().contains(&address) { 0 } else { address } as *mut c_void)
}

/// Starts recording. The caller holds the loader's lock, and `reply` returns once the leash has been taken.
pub fn attach(request: &Request, reply: impl FnOnce(&Reply)) {
    let opened = cold(|cold| {
        let redirection = make_way(cold).map_err(Reply::Refused)?;
        LOADER_LOCKS.get_or_init(|| request.loader_locks);
        REDIRECTED.store(true, Ordering::SeqCst);
        let opened = match redirection.apply(Towards::Hooks, modules::for_each) {
            Ok(()) => open(cold, request).map_err(Reply::CannotWrite),
            Err(error) => Err(Reply::Refused(format!("its modules cannot be changed: {}", sys::describe(error)))),
        };
        opened.inspect_err(|_| restore_all(redirection))
    });
    match opened.unwrap_or_else(|| Err(Reply::Refused("the recorder in it has run out of memory".to_owned()))) {
        Ok(recorder) => {
            reply(&Reply::Recording(recorder.place.path.clone()));
            // Again, for a thread that was just binding a lazy slot.
            let _ = REDIRECTION.get().map(|redirection| redirection.apply(Towards::Hooks, modules::for_each));
            // Only now, so that no allocation is recorded whose free could still pass the hooks by.
            recorder::install(Some(recorder));
            cold(|cold| recorder.link.call(cold, Writer::heed_leash));
        }
        Err(refusal) => reply(&refusal),
    }
}

/// Clears away the previous attachment.
fn make_way(cold: &Cold) -> Result<&'static Redirection, String> {
    let permanent = PERMANENT.get().ok_or("it was started with the library")?;
    if let Some(previous) = recorder::installed() {
        previous.link.call(cold, Writer::heed_leash);
        if !recorder::has_stopped() {
            return Err("it is already being recorded".to_owned());
        }
        previous.link.close(cold);
        retired::add(previous, cold);
    }
    recorder::forget_stop();
    retired::reclaim(cold, None);
    match REDIRECTION.get() {
        Some(redirection) => Ok(redirection),
        None => Redirection::plan(permanent).map(|planned| REDIRECTION.get_or_init(|| planned)),
    }
}

fn open(cold: &Cold, request: &Request) -> Result<&'static Recorder, String> {
    /// The mean of the sampled attachments so far, or `u64::MAX` once they have differed.
    static MEAN_BYTES: AtomicU64 = AtomicU64::new(0);
    let config = Config::of_attachment(request);
    if config.sample_bytes != 0 {
        sampled::clear();
        let same = [0, config.sample_bytes].contains(&MEAN_BYTES.load(Ordering::Relaxed));
        MEAN_BYTES.store(if same { config.sample_bytes } else { u64::MAX }, Ordering::Relaxed);
    }
    // A thread's countdown may then be from another mean, and it draws anew only inside a hook.
    let attended = MEAN_BYTES.load(Ordering::Relaxed) == u64::MAX;
    lifecycle::open_attached(cold, config, &request.path, attended)
}

/// The calling thread, which is in no other hook, has just exchanged its lane for one of the current recorder.
pub fn leave_old_lanes() {
    if is_late() {
        if selection::mode().is_sampled() {
            sampler::reseed(&local().sampler, 0);
        }
        cold(|cold| retired::reclaim(cold, Some(sys::tid())));
    }
}

/// For the writer, which cannot take the loader's lock, and so leaves modules that may be unloaded to [`tidy`].
pub fn restore_permanent() {
    WRITER_RESTORING.store(sys::pid(), Ordering::SeqCst);
    if let Some((redirection, permanent)) = REDIRECTION.get().zip(PERMANENT.get()).filter(|_| !recorder::has_stopped())
    {
        let _ = redirection.apply(Towards::Originals, |visit| permanent.iter().copied().for_each(visit));
    }
    WRITER_RESTORING.store(0, Ordering::SeqCst);
}

fn restore_all(redirection: &Redirection) {
    // A slot that cannot be restored leads to a hook that passes its calls on.
    let _ = redirection.apply(Towards::Originals, modules::for_each);
    REDIRECTED.store(false, Ordering::SeqCst);
}

/// Restores what is still redirected while nothing records, unless the loader is busy. For threads of the program.
#[inline]
pub fn tidy() {
    #[cold]
    fn restore_if_possible(redirection: &Redirection, [loading, _]: [u64; 2]) {
        let _blocked = signals::Blocked::most();
        let Some(_held) = Held::try_lock(loading) else { return };
        let is_due = REDIRECTED.load(Ordering::SeqCst) && recorder::current().is_none();
        if is_due && WRITER_RESTORING.load(Ordering::SeqCst) != sys::pid() {
            restore_all(redirection);
        }
    }

    if REDIRECTED.load(Ordering::Relaxed)
        && !lifecycle::is_sandboxed()
        && let Some((redirection, &locks)) = REDIRECTION.get().zip(LOADER_LOCKS.get())
        && locks.into_iter().all(Held::is_free)
    {
        local().acting_as(Role::Recorder, || restore_if_possible(redirection, locks));
    }
}

/// One of the loader's locks.
struct Held(*mut libc::pthread_mutex_t);

impl Held {
    /// They are recursive, so trying would not show that the caller is itself inside the loader.
    fn is_free(lock: u64) -> bool {
        // SAFETY: the loader's mutex starts with its futex.
        unsafe { AtomicU32::from_ptr(lock as *mut u32) }.load(Ordering::Relaxed) == 0
    }

    fn try_lock(lock: u64) -> Option<Self> {
        // SAFETY: the loader takes it through the same functions.
        (unsafe { libc::pthread_mutex_trylock(lock as _) } == 0).then(|| Self(lock as _))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: this thread holds it.
        unsafe { libc::pthread_mutex_unlock(self.0) };
    }
}
