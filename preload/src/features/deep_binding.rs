//! Recording code that is loaded with `RTLD_DEEPBIND`, which looks in its own dependencies before it finds the hooks.
//!
//! Before the first such load, the hooked functions' entries in their own modules' symbol tables are made to name the
//! hooks. Calls that are bound already stay as they are, and a plugin that defines a function still finds its own.

use super::attach::{self, Redirection, Towards};
use crate::base::inherited::cold_between_forks;
use crate::base::{real, sys};
use crate::core::lifecycle;
use crate::core::recorder::with_recorder;
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use track_format::note::Note;

/// A hook for one of the C library's own functions, for where the ordinary hook leads to another library's.
pub struct SecondHook {
    pub name: &'static str,
    pub entry: unsafe extern "C" fn(),
    /// Gets the address of the C library's function.
    pub original: &'static AtomicUsize,
}

/// The changes to the first definitions after this library.
static FIRST: OnceLock<Redirection> = OnceLock::new();

/// Makes the loader bind to the hooks from any scope. It does so once, and for good.
pub fn prepare(second_hooks: &[SecondHook]) {
    // An attachment has changed the same tables.
    if FIRST.get().is_some() || attach::is_late() || lifecycle::is_sandboxed() || !crate::base::glibc::is_present() {
        return;
    }
    real::resolve_allocator();
    let outcome = cold_between_forks(|_| if FIRST.get().is_none() { redirect(second_hooks) } else { Ok(()) });
    if let Some(Err(cause)) = outcome {
        with_recorder(|recorder, cold| {
            let reason = format!("code that it loads with RTLD_DEEPBIND passes the recorder by, since {cause}");
            recorder.writer.call(cold, |writer| writer.note(&Note::Lost { reason: reason.as_bytes() }));
        });
    }
}

fn redirect(second_hooks: &[SecondHook]) -> Result<(), String> {
    let modules = attach::permanent_from_this_library();
    let Some((own, homes)) = modules.split_first() else { return Ok(()) };
    let planned = Redirection::of(own.exported_functions(), homes)?;
    let first = FIRST.get_or_init(|| planned);
    let c_library = Vec::from_iter(homes.iter().copied().filter(|module| module.is_c_library()));
    let entries = second_hooks.iter().map(|hook| (hook.name.into(), hook.entry as usize as u64));
    let mut second = Redirection::of(entries, &c_library)?;
    second.leave_out(first);
    for hook in second_hooks {
        hook.original.store(second.original(hook.name.as_bytes()).unwrap_or(0) as usize, Ordering::Release);
    }
    real::set_originals(original);
    let changed = [first, &second].into_iter().try_for_each(|redirection| redirection.apply(Towards::Hooks, |_| {}));
    changed.map_err(|error| format!("the C library's symbols cannot be changed: {}", sys::describe(error)))
}

/// Gives the function that a look-up of this name found before the tables were changed, or null.
fn original(name: &CStr) -> *mut c_void {
    FIRST.get().and_then(|first| first.original(name.to_bytes())).unwrap_or(0) as *mut c_void
}
