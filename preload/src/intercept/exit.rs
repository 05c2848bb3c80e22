//! The ways in which a process ends by its own will, or forks past the fork handlers.

use crate::base::local::local;
use crate::base::real::Next;
use crate::core::lifecycle;
use crate::features::attach;
use crate::features::scan::{self, Entry};
use crate::features::unjoined;
use libc::{c_int, c_void};

static EXIT: Next<unsafe extern "C" fn(c_int) -> !> = Next::new(c"_exit");
static DAEMON: Next<unsafe extern "C" fn(c_int, c_int) -> c_int> = Next::new(c"daemon");
static BARE_FORK: Next<unsafe extern "C" fn() -> libc::pid_t> = Next::new(c"_Fork");

fn after_handlers() {
    unjoined::at_exit();
    scan::at_exit(Entry::ExitHandler);
    lifecycle::exit();
}

extern "C" fn on_exit(_: *mut c_void) {
    after_handlers();
}

/// The library's destructor. A library that was loaded late registers its handler only now, so that it too runs after
/// every destructor.
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn destruct() {
        if attach::is_late() {
            crate::base::real::at_exit(after_handlers);
        }
    }
    destruct
};

pub fn prepare() {
    EXIT.resolve();
    DAEMON.resolve();
    BARE_FORK.resolve();
    if !attach::is_late() {
        // Registered this early, it runs after every destructor.
        crate::base::real::at_exit(after_handlers);
    }
    crate::base::glibc::at_quick_exit(on_exit);
}

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    exit_now(status)
}

/// Ends the trace and the process. In a library that was loaded late, a call to `_exit` by its name would skip the
/// hook.
pub fn exit_now(status: c_int) -> ! {
    unjoined::at_exit();
    scan::at_exit(Entry::Hook);
    lifecycle::exit();
    loop {
        // SAFETY: the program's own call, passed on.
        unsafe {
            if let Some(real) = EXIT.known() {
                real(status);
            }
            crate::base::arch::syscall(libc::SYS_exit_group, [status as usize]);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    exit_now(status)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn daemon(keep_directory: c_int, keep_streams: c_int) -> c_int {
    let Some(real) = DAEMON.get() else { return super::errno::unsupported() };
    local().daemonising.set(true);
    // SAFETY: the program's own call, passed on.
    let result = unsafe { real(keep_directory, keep_streams) };
    // Still set only if the fork failed, after its handler had ended the trace.
    if local().daemonising.replace(false) {
        lifecycle::resume();
    }
    result
}

/// Runs the recorder's fork handlers around a fork that runs none, since the child may need what they hand on.
#[unsafe(no_mangle)]
unsafe extern "C" fn _Fork() -> libc::pid_t {
    let Some(real) = BARE_FORK.get() else { return super::errno::unsupported() };
    lifecycle::before_fork();
    // SAFETY: the program's own call, passed on.
    let child = unsafe { real() };
    if child == 0 {
        lifecycle::after_fork_in_child()
    } else {
        lifecycle::after_fork_in_parent()
    }
    child
}
