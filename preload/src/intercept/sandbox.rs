//! seccomp filters. One that would kill the process for a system call of the recorder's ends recording first.

use super::errno::unsupported;
use crate::base::cold::cold;
use crate::base::real::Next;
use crate::base::status;
use crate::base::sys::{memory, seccomp};
use crate::core::{lifecycle, recorder};
use libc::c_int;

static PRCTL: Next<unsafe extern "C" fn(usize, usize, usize, usize, usize) -> c_int> = Next::new(c"prctl");

pub fn prepare() {
    PRCTL.resolve();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: usize, a: usize, b: usize, c: usize, d: usize) -> c_int {
    let Some(real) = PRCTL.get() else { return unsupported() };
    before_prctl(option, a, b);
    // SAFETY: the program's own call, passed on.
    let result = unsafe { real(option, a, b, c, d) };
    super::threads::after_prctl(option, result == 0);
    result
}

/// Starts the recording of a child that was forked past the handlers, so that the trace says why it has ended.
fn start_if_new() {
    if !status::was_tried() {
        lifecycle::start();
    }
}

fn enter_strict_mode() {
    start_if_new();
    lifecycle::enter_sandbox();
}

pub fn before_prctl(option: usize, mode: usize, program: usize) {
    match (option as c_int, mode as u32) {
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) => enter_strict_mode(),
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER) => before_filter(program),
        // Reading the processor's clock may raise a signal from here on.
        (libc::PR_SET_TSC, _) => {
            recorder::with_recorder(|recorder, cold| recorder.writer.call(cold, |it| it.contention.forbid_clock()));
        }
        _ => {}
    }
}

pub fn before_seccomp(operation: usize, flags: usize, program: usize) {
    match operation as u32 {
        // libseccomp probes for the call with arguments that make it fail.
        libc::SECCOMP_SET_MODE_STRICT if (flags as u32, program) == (0, 0) => enter_strict_mode(),
        libc::SECCOMP_SET_MODE_FILTER => before_filter(program),
        _ => {}
    }
}

fn before_filter(program: usize) {
    let is_fatal = |_: &_| {
        // SAFETY: the program passed a filter, which lasts for the call, or a bad pointer as a probe.
        let filter = memory::is_readable(program).then(|| unsafe { *(program as *const libc::sock_fprog) });
        filter.filter(|it| memory::is_readable(it.filter as usize)).is_some_and(|it| {
            // SAFETY: as above.
            let filter = unsafe { std::slice::from_raw_parts(it.filter, it.len.into()) };
            // A new program would not know of the filter.
            if seccomp::give_up_fstatfs_for(filter) && recorder::current().is_none_or(|it| it.is_this_process()) {
                lifecycle::close_run_to_descendants();
            }
            seccomp::forbids_recorder(filter)
        })
    };
    if lifecycle::is_sandboxed() {
        return;
    }
    start_if_new();
    // Even if nothing is recording now: a forked child would start to.
    let is_fatal = cold(is_fatal) != Some(false);
    // A scan that is being stored makes calls for which the filter is not checked. This also waits out an `fstatfs`.
    recorder::with_recorder(|recorder, cold| recorder.writer.call(cold, |writer| writer.finish_scan()));
    if is_fatal {
        lifecycle::enter_sandbox();
    }
}
