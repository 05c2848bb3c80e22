//! `dlopen` and `dlmopen`. The hooks jump on, since the loader takes the run path and the namespace from its caller.

use super::passed_over::SECOND_HOOKS;
use crate::base::arch::{Caller, ResultOrForward, export_or_forward};
use crate::base::real::Next;
use crate::core::loading;
use crate::features::{blind_spots, deep_binding};
use libc::{Lmid_t, c_char, c_int, c_void};
use std::ffi::CStr;
use std::ptr::null_mut;

static DLOPEN: Next<unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void> = Next::new(c"dlopen");
static DLMOPEN: Next<unsafe extern "C" fn(Lmid_t, *const c_char, c_int) -> *mut c_void> = Next::new(c"dlmopen");

export_or_forward! {
    dlopen => on_dlopen;
    dlmopen => on_dlmopen;
}

pub fn prepare() {
    DLOPEN.resolve();
    DLMOPEN.resolve();
}

extern "C" fn on_dlopen(_: *const c_char, flags: c_int, _: usize, caller: Caller) -> ResultOrForward {
    let forward = forward_to(&DLOPEN);
    before_load(flags, caller);
    forward
}

unsafe extern "C" fn on_dlmopen(space: Lmid_t, file: *const c_char, flags: c_int, caller: Caller) -> ResultOrForward {
    let forward = forward_to(&DLMOPEN);
    if space == libc::LM_ID_BASE {
        before_load(flags, caller);
    } else if !file.is_null() && flags & libc::RTLD_NOLOAD == 0 {
        // SAFETY: the program passes a C string.
        blind_spots::notice_namespace(unsafe { CStr::from_ptr(file) }.to_bytes());
    }
    forward
}

fn before_load(flags: c_int, caller: Caller) {
    if flags & libc::RTLD_DEEPBIND != 0 {
        deep_binding::prepare(SECOND_HOOKS);
    }
    loading::begin(caller);
}

/// Gives the jump to the real function. Another library's constructor may call it before it has been looked up.
fn forward_to<F: Copy>(real: &Next<F>) -> ResultOrForward {
    extern "C" fn fail() -> *mut c_void {
        null_mut()
    }

    let forward_to = if real.get().is_some() { real.address() } else { fail as *const () as usize };
    ResultOrForward { result: null_mut(), forward_to }
}
