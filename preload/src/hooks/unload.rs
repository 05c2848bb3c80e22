//! `dlclose`, for a program that has a `free` of its own. In any other, the `free` hook sees each module go.

use crate::arch::{ResultOrForward, export_or_forward};
use crate::lifecycle::with_recorder;
use crate::next::{self, Next};
use crate::recorder;
use libc::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

static DLCLOSE: Next<unsafe extern "C" fn(*mut c_void) -> c_int> = Next::new(c"dlclose");
static FREE_IS_HIDDEN: AtomicBool = AtomicBool::new(false);

export_or_forward! {
    dlclose => on_dlclose;
}

pub fn prepare() {
    DLCLOSE.resolve();
    FREE_IS_HIDDEN.store(next::overriding(c"free").is_some(), Ordering::Relaxed);
}

extern "C" fn on_dlclose() -> ResultOrForward {
    let jumps_on = DLCLOSE.get().is_some() && !FREE_IS_HIDDEN.load(Ordering::Relaxed);
    let forward_to = if jumps_on { DLCLOSE.address() } else { close_and_forget as *const () as usize };
    ResultOrForward { result: std::ptr::null_mut(), forward_to }
}

unsafe extern "C" fn close_and_forget(handle: *mut c_void) -> c_int {
    // SAFETY: the program's own call, passed on.
    let result = DLCLOSE.known().map_or(-1, |real| unsafe { real(handle) });
    with_recorder(|recorder, cold| recorder.code.get(cold).forget_unloaded().then(recorder::next_epoch));
    result
}
