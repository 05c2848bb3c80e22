//! Waiting for children. Only its parent learns whether a process that ended past the hooks exited or was killed.
//!
//! A thread may be cancelled in the real functions, so no frame here has anything to drop while they run.

use super::errno::unsupported;
use crate::base::real::Next;
use crate::core::recorder::with_recorder;
use libc::{c_int, c_long, c_void, id_t, idtype_t, pid_t, siginfo_t};
use track_format::child_exit::ChildExit;

fn note_exit(pid: pid_t, killed: bool) {
    with_recorder(|recorder, cold| {
        if recorder.config.children {
            let exit = ChildExit::new(pid as u32, recorder.pid, killed);
            recorder.writer.call(cold, |writer| writer.child_exited(exit));
        }
    });
}

/// Makes a call that gives a child's pid, and stores its status where it is told to.
///
/// # Safety
/// `status` is what the program passed for that.
pub unsafe fn with_status(status: *mut c_int, real: impl FnOnce(*mut c_int) -> c_long) -> c_long {
    let mut own = 0;
    let status = if status.is_null() { &raw mut own } else { status };
    let pid = real(status);
    if pid > 0 {
        // SAFETY: the call has written it.
        let status = unsafe { status.read_unaligned() };
        if libc::WIFEXITED(status) || libc::WIFSIGNALED(status) {
            note_exit(pid as pid_t, libc::WIFSIGNALED(status));
        }
    }
    pid
}

/// Notes what `waitid` has found, if it has succeeded, and passes its result on.
///
/// # Safety
/// `info` is what the program passed to that call.
pub unsafe fn after_waitid(result: c_long, info: *const siginfo_t) -> c_long {
    if result == 0 && !info.is_null() {
        // SAFETY: the call has written the fields that describe a child, with a pid of 0 if it found none.
        let (pid, code) = unsafe { (info.read_unaligned().si_pid(), info.read_unaligned().si_code) };
        if pid > 0 && matches!(code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED) {
            note_exit(pid, code != libc::CLD_EXITED);
        }
    }
    result
}

macro_rules! waits {
    ($($name:ident as $real:ident = $symbol:literal ($($arg:ident: $type:ty),*) into $status:ident;)*) => {
        $(
            static $real: Next<unsafe extern "C" fn($($type),*) -> pid_t> = Next::new($symbol);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($arg: $type),*) -> pid_t {
                let Some(real) = $real.get() else { return unsupported() };
                // SAFETY: the program's own call, passed on.
                unsafe { with_status($status, |$status| real($($arg),*).into()) as pid_t }
            }
        )*

        pub fn prepare() {
            $($real.resolve();)*
            WAITID.resolve();
        }
    };
}

waits! {
    wait as WAIT = c"wait" (status: *mut c_int) into status;
    waitpid as WAITPID = c"waitpid" (pid: pid_t, status: *mut c_int, options: c_int) into status;
    wait3 as WAIT3 = c"wait3" (status: *mut c_int, options: c_int, usage: *mut c_void) into status;
    wait4 as WAIT4 = c"wait4" (pid: pid_t, status: *mut c_int, options: c_int, usage: *mut c_void) into status;
}

static WAITID: Next<unsafe extern "C" fn(idtype_t, id_t, *mut siginfo_t, c_int) -> c_int> = Next::new(c"waitid");

#[unsafe(no_mangle)]
unsafe extern "C" fn waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int {
    let Some(real) = WAITID.get() else { return unsupported() };
    // SAFETY: the program's own call, passed on.
    unsafe { after_waitid(real(kind, id, info, options).into(), info) as c_int }
}
