//! Ends the command with a message and a status when it runs out of memory, in whatever stage that is.
//!
//! What counts is resident memory that no file backs, since that is what the kernel would kill it for.

use super::limit::{VARIABLE, address_space_limit, limit};
use crate::model::units;
use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

/// A thread looks at the process's memory each time that it has asked for this much more.
const CHECK_EVERY: usize = 2 << 20;
/// Below this the program's own needs would count for more than the trace's. The replay's estimate still applies.
const LEAST_LIMIT: u64 = 32 << 20;
/// A panic with less address space left than this is put down to that: a thread could not start, or a library gave up.
const LAST_ADDRESS_SPACE: u64 = 16 << 20;
const ADVICE: &str = "pick one process with --process, or record with --sample";

/// The limit, and the message for passing it.
static LIMIT: OnceLock<(u64, String)> = OnceLock::new();
static BEFORE_EXIT: OnceLock<fn()> = OnceLock::new();
static STATUS: AtomicU8 = AtomicU8::new(2);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static ASKED_SINCE_CHECK: Cell<usize> = const { Cell::new(0) };
}

/// Makes the most of a limit on address space, and keeps a panic at that limit from aborting.
pub(crate) fn prepare() {
    let Some(most) = address_space_limit() else { return };
    // SAFETY: the call takes no pointer. Each further arena would reserve 64 MiB.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match usage() {
        Some(usage) if usage.mapped + LAST_ADDRESS_SPACE > most => refused(),
        _ => report_panic(panic),
    }));
}

/// From now on the command ends if it passes the limit. Until then it does so only if the system refuses memory.
pub(crate) fn enforce() {
    // The replay tells of a variable that is no size.
    let Ok(limit) = limit() else { return };
    let size = units::bytes(limit.min(i64::MAX as u64) as i64);
    let message = format!("this needs more than the {size} of memory that it may use; {ADVICE}, or set {VARIABLE}");
    _ = LIMIT.set((limit.max(LEAST_LIMIT), message));
}

/// Sets the exit status for running out of memory, which is otherwise 2.
pub(crate) fn exit_with(status: u8) {
    STATUS.store(status, Ordering::Relaxed);
}

/// Sets what must be undone before the message. It must not allocate.
pub(crate) fn before_exit(clean_up: fn()) {
    _ = BEFORE_EXIT.set(clean_up);
}

/// Called before so many more bytes are allocated.
#[inline]
pub(super) fn charge(bytes: usize) {
    let asked = ASKED_SINCE_CHECK.get().saturating_add(bytes);
    ASKED_SINCE_CHECK.set(if asked < CHECK_EVERY { asked } else { 0 });
    if asked >= CHECK_EVERY {
        check(bytes);
    }
}

#[cold]
fn check(bytes: usize) {
    if let Some((limit, message)) = LIMIT.get()
        && usage().is_some_and(|usage| usage.anonymous.saturating_add(bytes as u64) > *limit)
    {
        exit(&[message]);
    }
}

/// Called when the system has refused memory.
#[cold]
pub(super) fn refused() -> ! {
    exit(&["this needs more memory than the system gives it; ", ADVICE])
}

struct Usage {
    mapped: u64,
    anonymous: u64,
}

/// It allocates nothing.
fn usage() -> Option<Usage> {
    let mut text = [0; 160];
    let length = File::open("/proc/self/statm").ok()?.read(&mut text).ok()?;
    // SAFETY: the call takes no pointer.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let mut sizes = str::from_utf8(&text[..length]).ok()?.split(' ').map(|pages| pages.parse::<u64>().ok());
    let [mapped, resident, of_files] = [sizes.next()??, sizes.next()??, sizes.next()??].map(|pages| pages * page_bytes);
    Some(Usage { mapped, anonymous: resident.saturating_sub(of_files) })
}

/// Takes no lock and runs no destructor, since the caller may be in the middle of anything.
fn exit(message: &[&str]) -> ! {
    while IS_EXITING.swap(true, Ordering::Relaxed) {
        std::thread::sleep(std::time::Duration::MAX);
    }
    if let Some(clean_up) = BEFORE_EXIT.get() {
        clean_up();
    }
    for part in ["tracker: "].iter().chain(message).chain(&["\n"]) {
        // SAFETY: the call only reads `part`.
        unsafe { libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len()) };
    }
    // SAFETY: the call takes no pointer.
    unsafe { libc::_exit(STATUS.load(Ordering::Relaxed).into()) }
}
