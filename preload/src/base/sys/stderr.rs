//! The one place where the library prints.

use super::signals;
use rustix::io::Errno;
use std::sync::OnceLock;

super::seccomp::system_calls![SYS_fstat, SYS_writev];

static AT_START: OnceLock<Option<(u64, u64)>> = OnceLock::new();

fn stream() -> rustix::fd::BorrowedFd<'static> {
    // SAFETY: a closed descriptor only makes the calls on it fail.
    unsafe { rustix::fd::BorrowedFd::borrow_raw(libc::STDERR_FILENO) }
}

fn identity() -> Option<(u64, u64)> {
    rustix::fs::fstat(stream()).ok().map(|stat| (stat.st_dev, stat.st_ino))
}

/// Notes which file standard error is, and so enables printing.
pub fn remember() {
    AT_START.get_or_init(identity);
}

/// Tells whether the library may print at all. One that was loaded into a running program may not.
pub fn is_enabled() -> bool {
    AT_START.get().is_some()
}

/// Prints one line, unless the program has since put a file of its own on that descriptor.
/// Call it on a thread of the program, with signals blocked.
pub fn say(message: &str) {
    if identity().is_none_or(|now| AT_START.get() != Some(&Some(now))) {
        return;
    }
    let parts = [b"libtrack: ", message.as_bytes(), b"\n"].map(rustix::io::IoSlice::new);
    match rustix::io::writev(stream(), &parts) {
        Err(Errno::PIPE) => signals::discard(libc::SIGPIPE),
        Err(Errno::FBIG) => signals::discard(libc::SIGXFSZ),
        _ => {}
    }
}

/// Makes bytes from the program or its user safe for a line on a terminal.
pub fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace(char::is_control, "?")
}
