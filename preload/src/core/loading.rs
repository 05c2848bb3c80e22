//! Noticing the modules that `dlopen` brings, before any of their code runs.
//!
//! The loader calls `calloc` for a module's record before it maps the module, and for its symbols' versions once it has
//! mapped all dependencies. It holds its own lock both times, so that thread may read the list of modules.

use super::{events, recorder};
use crate::base::arch::{self, Caller};
use crate::base::inherited::cold_between_forks;
use crate::base::loader;
use crate::base::local::{Role, local};
use crate::base::sys::memory::try_read_word;

/// Remembers the calling thread's `dlopen`, which is about to begin.
pub fn begin(caller: Caller) {
    local().opening.set([arch::return_slot(caller.stack_pointer()), caller.return_address()]);
    local().last_record.set(0);
}

/// Tells the features of new modules if this call of `calloc` is the loader's, in the middle of this thread's `dlopen`.
#[inline(always)]
pub fn notice(caller: Caller) {
    if loader::is_in_loader(caller.return_address()) {
        notice_in_loader(caller);
    }
}

#[cold]
#[inline(never)]
fn notice_in_loader(caller: Caller) {
    let [slot, return_address] = local().opening.get();
    if caller.stack_pointer() >= slot || local().role.get() != Role::Program {
        return;
    }
    let Some(recorder) = recorder::current().filter(|recorder| recorder.is_this_process()) else { return };
    // The loader also allocates for new threads. The `dlopen` goes on for as long as its return address is there.
    // SAFETY: the slot is on a stack of this thread's.
    if unsafe { try_read_word(slot) } != Some(return_address) {
        return local().opening.set([0; 2]);
    }
    let known = local().last_record.get();
    if known == 0 || loader::is_loading() {
        cold_between_forks(|cold| {
            local().last_record.set(loader::last_record());
            for module in loader::loading_after(known) {
                events::ON_LOAD.iter().for_each(|callback| callback(recorder, &module, cold));
            }
        });
    }
}
