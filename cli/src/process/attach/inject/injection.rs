//! Tries the threads of a process in turn, the least disturbed first, until one has loaded and called the library.

use super::address_space::AddressSpace;
use super::remote_call::{self, CallOutcome};
use super::safety::{self, Safety};
use super::stub::Stub;
use super::tracee::{Stop, Tracee};
use crate::process::attach::arch::{self, StubArguments};
use crate::process::attach::interrupts::BlockedInterrupts;
use crate::process::attach::preflight;
use crate::process::attach::procfs::{TargetProcess, TargetThread};
use crate::process::signals::{change_mask, set_ignored, signal_set};
use anyhow::{Context, Result, bail, ensure};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};
use track_format::attach::{ENTRY, EXCHANGE_BYTES, Extras, Reply, Request, put};
use track_format::process::RunId;

const TIMEOUT: Duration = Duration::from_secs(10);
const HALT_TIMEOUT: Duration = Duration::from_millis(500);
/// The stub gives up on the loader's locks after this many tries, since their owner may be waiting for its thread.
const LOCK_TRIES: u64 = 200 * arch::TRIES_PER_PAUSE;
/// Each further kind of thread, and then a detour, is tried after this many rounds without success.
const ROUNDS_PER_STAGE: usize = 4;
/// Most signal handlers have returned by this round. A child that was forked in one, as PostgreSQL's are, never does.
const ROUNDS_BEFORE_HANDLERS: usize = 5 * ROUNDS_PER_STAGE;

/// The state that lasts from one attempt to the next.
struct Injection<'a> {
    process: TargetProcess,
    library: &'a Path,
    request: (Request, Extras),
    run: Option<RunId>,
    on_reply: &'a mut (dyn FnMut(&Reply) + Send),
    address_space: Option<AddressSpace>,
    /// The kernel has let some thread be traced.
    permitted: bool,
}

/// Has the process load `library` and pass it `request`, with the `run` to join. `on_reply` runs while the library
/// waits for it.
pub fn call_library(
    process: TargetProcess,
    library: &Path,
    request: (Request, Extras),
    run: Option<RunId>,
    interrupts: &BlockedInterrupts,
    on_reply: &mut (dyn FnMut(&Reply) + Send),
) -> Result<Reply> {
    // Ctrl-Z would leave the thread halted. While SIGCHLD is ignored, the kernel sends none for a stop.
    let original_mask = change_mask(libc::SIG_BLOCK, &signal_set([libc::SIGCHLD, libc::SIGTSTP]));
    set_ignored(libc::SIGCHLD, false);
    let mut injection = Injection { process, library, request, run, on_reply, address_space: None, permitted: false };
    let reply = injection.run(interrupts);
    change_mask(libc::SIG_SETMASK, &original_mask);
    reply
}

/// How much a thread would notice of being stopped, from 0 for nothing to 3.
fn sensitivity(thread: &TargetThread) -> usize {
    match thread.syscall() {
        Some(call) if arch::SLEEPING_SYSCALLS.contains(&call) => 0,
        None => 1,
        Some(call) if arch::SENDING_SYSCALLS.contains(&call) => 3,
        // A time-out may start again.
        Some(_) => 2,
    }
}

impl Injection<'_> {
    fn run(&mut self, interrupts: &BlockedInterrupts) -> Result<Reply> {
        let pid = self.process.pid;
        let deadline = Instant::now() + TIMEOUT;
        for round in (0..).take_while(|_| Instant::now() < deadline) {
            self.process.ensure_not_stopped()?;
            let mut refusals = 0;
            for thread in self.candidates(round) {
                if Instant::now() >= deadline {
                    break;
                }
                // Only its tracer's end releases a thread that never came to a stop.
                let attempt = || self.attempt(&thread, round);
                let outcome = std::thread::scope(|scope| scope.spawn(attempt).join());
                let outcome = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                match outcome.with_context(|| format!("cannot attach to process {pid}"))? {
                    None => refusals += 1,
                    Some(CallOutcome::Postponed) => {}
                    Some(CallOutcome::Replied(reply)) => return Ok(reply),
                    Some(CallOutcome::NoMemory) => bail!("process {pid} has no memory left for the recorder"),
                    Some(CallOutcome::NotLoaded(message)) => {
                        bail!("process {pid} cannot load the library: {message}; {}", fix_for(&message))
                    }
                }
            }
            // A thread that is exiting is refused too, and so is one that another `tracker attach` has just borrowed.
            let is_refused = refusals != 0 && !self.permitted && round >= 2 * ROUNDS_PER_STAGE;
            ensure!(!is_refused, preflight::why_not_traceable(self.process));
            let pause = Duration::from_micros(500 * round.min(40) as u64);
            ensure!(!interrupts.wait(pause), "interrupted before attaching to process {pid}");
        }
        bail!(
            "no thread of process {pid} came to a safe point in {TIMEOUT:?}: all stayed in the allocator, the loader, \
             a signal handler or the kernel; it is unharmed, so try again"
        )
    }

    /// The threads to try in this round, the least sensitive first. Later rounds allow more sensitive ones.
    fn candidates(&self, round: usize) -> Vec<TargetThread> {
        let mut threads = Vec::new();
        for thread in self.process.threads() {
            // The workers of io_uring never run the program's code.
            if !thread.is_writer() && !thread.status("Name").starts_with("iou-") {
                threads.push((sensitivity(&thread), thread));
            }
        }
        threads.sort_by_key(|&(sensitivity, _)| sensitivity);
        let least = threads.first().map_or(0, |&(sensitivity, _)| sensitivity);
        let limit = least.max(1 + round / ROUNDS_PER_STAGE);
        threads.into_iter().filter(|&(sensitivity, _)| sensitivity <= limit).map(|(_, thread)| thread).collect()
    }

    /// Tries one thread. Returns `None` if the kernel refuses to have it traced.
    fn attempt(&mut self, thread: &TargetThread, round: usize) -> Result<Option<CallOutcome>> {
        let outcome = match Tracee::seize(thread.tid, &thread.folder) {
            Ok(mut tracee) => self.borrow(&mut tracee, thread, round),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
            Err(error) => Err(error.into()),
        };
        self.permitted = true;
        // The thread has ended, has called exec, or is deep in the kernel. Another may do.
        let is_transient = |error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENOENT | libc::EIO))
                || matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WriteZero)
        };
        match outcome {
            Err(error) if error.downcast_ref().is_some_and(is_transient) => Ok(Some(CallOutcome::Postponed)),
            outcome => outcome.map(Some),
        }
    }

    /// Stops a seized thread and, if it is at a safe point or can be brought to one, has it call the library.
    fn borrow(&mut self, tracee: &mut Tracee, thread: &TargetThread, round: usize) -> Result<CallOutcome> {
        if tracee.halt(false, Instant::now() + HALT_TIMEOUT)? != Stop::Trap {
            return Ok(CallOutcome::Postponed);
        }
        let mappings = self.process.mappings()?;
        if !self.address_space.as_ref().is_some_and(|space| space.is_current(&mappings)) {
            let space = AddressSpace::read(tracee, &mappings);
            // After an exec nothing can be read, which says nothing of the new program.
            self.address_space = if tracee.has_memory()? { space? } else { None };
        }
        let Some(space) = &self.address_space else { return Ok(CallOutcome::Postponed) };

        let own_id = thread.status_number("NSpid").unwrap_or(thread.tid);
        let (may_detour, in_handlers) = (round >= ROUNDS_PER_STAGE, round >= ROUNDS_BEFORE_HANDLERS);
        let judge =
            |tracee: &Tracee| io::Result::Ok(safety::judge(tracee, space, &tracee.registers()?, own_id, in_handlers));
        // The processor would find the detour's address missing from its own copy of the stack, and fault.
        let has_shadow_stack = thread.read_again().is_none_or(|now| arch::has_shadow_stack(|name| now.status(name)));
        let return_slot = match judge(tracee)? {
            Safety::Safe => None,
            Safety::AfterReturn(slot) if may_detour && !has_shadow_stack => Some(slot),
            _ => return Ok(CallOutcome::Postponed),
        };
        let stub = Stub::install(tracee, space.code_padding.clone())?.context("its code has no room for tracker's")?;
        if let Some(slot) = return_slot
            && !(remote_call::await_return(tracee, &stub, slot)? && matches!(judge(tracee)?, Safety::Safe))
        {
            return Ok(CallOutcome::Postponed);
        }

        self.request.0.loader_locks = space.loader_locks;
        let arguments = stub_arguments(space, self.library, &self.request, self.run).context("a path is too long")?;
        match remote_call::run(tracee, &stub, tracee.registers()?, &arguments, self.on_reply) {
            Err(error) if error.kind() == ErrorKind::TimedOut => bail!("it is stopped or too slow; it will not record"),
            outcome => Ok(outcome?),
        }
    }
}

/// Returns `None` if the library's path or the request does not fit.
fn stub_arguments(
    space: &AddressSpace,
    library: &Path,
    (request, extras): &(Request, Extras),
    run: Option<RunId>,
) -> Option<StubArguments> {
    let mut exchange = [0; EXCHANGE_BYTES];
    put(&(request, run, extras), &mut exchange)?;
    Some(StubArguments {
        ready: 0,
        cpu_features: arch::cpu_features(),
        functions: space.stub_functions,
        loader_locks: space.loader_locks,
        tries: LOCK_TRIES,
        pause: [0; 2],
        locked: 0,
        error: 0,
        entry: c_string(ENTRY.as_bytes())?,
        library: c_string(library.as_os_str().as_encoded_bytes())?,
        exchange,
    })
}

/// Pads `text` with zeroes. Returns `None` if that would leave it without one.
fn c_string<const BYTES: usize>(text: &[u8]) -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    bytes[..BYTES - 1].get_mut(..text.len())?.copy_from_slice(text);
    Some(bytes)
}

/// What the user can do about this error message of the loader.
fn fix_for(message: &str) -> &'static str {
    if message.contains(ENTRY) {
        "it has loaded the library of another release; use that one, or restart it"
    } else if message.contains("static TLS") {
        "start it with GLIBC_TUNABLES=glibc.rtld.optional_static_tls=4096"
    } else if message.contains("SHSTK") {
        "start it without a shadow stack, by GLIBC_TUNABLES=glibc.cpu.x86_shstk=off"
    } else if message.contains("GLIBC_") {
        "build tracker against its C library"
    } else {
        "put tracker and the library in a folder from which its user can read and execute"
    }
}
