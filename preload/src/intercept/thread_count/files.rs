//! Counting threads in the process's `stat` or `status`. The kernel counts when the file is read, which no hook can see
//! inside stdio, so the writer's thread stays away from the opening until something is closed.

use crate::base::arch::{ResultOrForward, export_or_forward};
use crate::base::local::{Role, local};
use crate::base::real::Next;
use crate::base::sys::memory;
use crate::core::recorder::{self, with_recorder, writer_tid};
use crate::intercept::errno::unsupported;
use libc::{c_char, c_int, c_long};
use std::ffi::CStr;

/// Sends the writer's thread away, if the path is that of a file that counts the threads of this process.
///
/// # Safety
/// `path` is a string.
unsafe fn before_reading(path: *const c_char) {
    // SAFETY: by the caller.
    let mut parts = unsafe { CStr::from_ptr(path) }.to_bytes().rsplit(|&byte| byte == b'/');
    let (Some(b"stat" | b"status"), Some(folder)) = (parts.next(), parts.next()) else { return };
    let is_own_pid = || recorder::current().is_some_and(|it| str::from_utf8(folder).map(str::parse) == Ok(Ok(it.pid)));
    if matches!(folder, b"self" | b"thread-self") || is_own_pid() {
        with_recorder(|recorder, cold| {
            // Without its thread the writer has to open the trace by name.
            if recorder.location.is_reachable() {
                recorder.writer.step_aside(cold);
            }
        });
    }
}

/// Passes on the result of a call that opens a path.
///
/// # Safety
/// The call has just returned this, for this path.
pub unsafe fn after_open(path: usize, result: c_long) -> c_long {
    if result >= 0 && writer_tid().is_some() {
        // SAFETY: the kernel has accepted it as a string.
        unsafe { before_reading(path as *const c_char) };
    }
    result
}

/// Gives the writer its thread again, if that has stepped aside.
pub fn bring_writer_back() {
    if recorder::current().is_some_and(|it| it.writer.is_aside()) && local().role.get() == Role::Program {
        with_recorder(|recorder, cold| recorder.writer.come_back(cold));
    }
}

type Forwarded = Next<unsafe extern "C" fn()>;
static FOPEN: Forwarded = Next::new(c"fopen");
static FOPEN64: Forwarded = Next::new(c"fopen64");
static FCLOSE: Forwarded = Next::new(c"fclose");
static CLOSE: Forwarded = Next::new(c"close");

// Jumped to, so that the stacks of what stdio allocates have no frame of the library's.
export_or_forward! {
    fopen => on_fopen;
    fopen64 => on_fopen64;
    fclose => on_fclose;
    close => on_close;
}

fn forward(real: &Forwarded) -> ResultOrForward {
    real.get();
    ResultOrForward { result: std::ptr::null_mut(), forward_to: real.address() }
}

extern "C" fn on_fopen(path: *const c_char) -> ResultOrForward {
    before_fopen(path);
    forward(&FOPEN)
}

extern "C" fn on_fopen64(path: *const c_char) -> ResultOrForward {
    before_fopen(path);
    forward(if FOPEN64.get().is_some() { &FOPEN64 } else { &FOPEN })
}

fn before_fopen(path: *const c_char) {
    if writer_tid().is_some() && memory::is_readable(path as usize & !7) {
        // SAFETY: the program passed a string.
        unsafe { before_reading(path) };
    }
}

extern "C" fn on_fclose() -> ResultOrForward {
    bring_writer_back();
    forward(&FCLOSE)
}

extern "C" fn on_close() -> ResultOrForward {
    bring_writer_back();
    forward(&CLOSE)
}

/// A real function that opens a path. It ignores the arguments that it does not have.
type Open = Next<unsafe extern "C" fn(usize, usize, usize, usize) -> c_int>;
static OPEN: Open = Next::new(c"open");
static OPEN64: Open = Next::new(c"open64");
static OPEN_AT: Open = Next::new(c"openat");
static OPEN_AT64: Open = Next::new(c"openat64");

// Each goes to its own name, since another library may wrap only one, or one by way of the other. Newer releases of musl
// have only the short names. A thread may be cancelled in them, so these frames drop nothing.
macro_rules! opens {
    ($($name:ident => $real:ident $(or $short:ident)?, path in $position:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> c_int {
            let Some(real) = $real.get()$(.or_else(|| $short.get()))? else { return unsupported() };
            // SAFETY: the program's own call, passed on.
            unsafe { after_open([a, b][$position], real(a, b, c, d).into()) as c_int }
        }
    )*};
}

opens! {
    open => OPEN, path in 0;
    open64 => OPEN64 or OPEN, path in 0;
    openat => OPEN_AT, path in 1;
    openat64 => OPEN_AT64 or OPEN_AT, path in 1;
}

pub fn prepare() {
    for real in [&FOPEN, &FOPEN64, &FCLOSE, &CLOSE] {
        real.resolve();
    }
    for real in [&OPEN, &OPEN64, &OPEN_AT, &OPEN_AT64] {
        real.resolve();
    }
}
