//! `dlclose`, for a program that has a `free` of its own. In any other, the `free` hook sees each module go.

use crate::base::arch::{ResultOrForward, export_or_forward};
use crate::base::real::{self, Next};
use crate::base::status;
use crate::core::recorder::with_recorder;
use libc::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

static DLCLOSE: Next<unsafe extern "C" fn(*mut c_void) -> c_int> = Next::new(c"dlclose");
static FREE_IS_HIDDEN: AtomicBool = AtomicBool::new(false);

export_or_forward! {
    dlclose => on_dlclose;
}

pub fn prepare() {
    DLCLOSE.resolve();
    FREE_IS_HIDDEN.store(real::overriding(c"free").is_some(), Ordering::Relaxed);
}

extern "C" fn on_dlclose() -> ResultOrForward {
    let jumps_on = DLCLOSE.get().is_some() && !FREE_IS_HIDDEN.load(Ordering::Relaxed);
    let forward_to = if jumps_on { DLCLOSE.address() } else { close_and_forget as *const () as usize };
    ResultOrForward { result: std::ptr::null_mut(), forward_to }
}

unsafe extern "C" fn close_and_forget(handle: *mut c_void) -> c_int {
    // SAFETY: the program's own call, passed on.
    let result = DLCLOSE.known().map_or(-1, |real| unsafe { real(handle) });
    with_recorder(|recorder, cold| {
        if recorder.modules.forget_unloaded(cold) {
            status::next_epoch();
        }
    });
    result
}
