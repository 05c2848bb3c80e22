//! Borrows a thread of a running process, at a point where that is safe, to load the library and call it.

mod backtrace;
mod errand;
mod safety;
mod stub;
mod survey;
mod tracee;

use super::process::{Process, Thread};
use super::{Interrupts, obstacles};
use crate::process::launch::{change_mask, set_ignored, signal_set};
use anyhow::{Context, Result, bail, ensure};
use errand::Outcome;
use safety::Verdict;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};
use stub::{Job, Stub};
use survey::Survey;
use tracee::{Stop, Tracee};
use track_format::attach::{ENTRY, EXCHANGE_BYTES, Reply, Request, put};

const PATIENCE: Duration = Duration::from_secs(10);
const HALT_PATIENCE: Duration = Duration::from_millis(500);
/// The thread may hold something that the loader's present user is waiting for.
const LOCK_TRIES: u64 = 200 * stub::TRIES_PER_PAUSE;
/// Each further kind of thread, and then a detour, is tried after this many rounds without success.
const ROUNDS_PER_STAGE: usize = 4;

struct Injection<'a> {
    process: Process,
    library: &'a Path,
    request: Request,
    on_reply: &'a mut (dyn FnMut(&Reply) + Send),
    survey: Option<Survey>,
    /// The kernel has let some thread be traced.
    permitted: bool,
}

/// `on_reply` runs while the library waits for it.
pub fn call_library(
    process: Process,
    library: &Path,
    request: Request,
    interrupts: &Interrupts,
    on_reply: &mut (dyn FnMut(&Reply) + Send),
) -> Result<Reply> {
    // Ctrl-Z would leave the thread halted. While SIGCHLD is ignored, the kernel sends none for a stop.
    let original_mask = change_mask(libc::SIG_BLOCK, &signal_set([libc::SIGCHLD, libc::SIGTSTP]));
    set_ignored(libc::SIGCHLD, false);
    let reply = Injection { process, library, request, on_reply, survey: None, permitted: false }.persist(interrupts);
    change_mask(libc::SIG_SETMASK, &original_mask);
    reply
}

/// How much a thread would notice of being halted.
fn sensitivity(thread: &Thread) -> usize {
    use libc::*;
    let call = std::fs::read_to_string(thread.folder.join("syscall")).unwrap_or_default();
    #[allow(non_upper_case_globals)]
    match call.split(' ').next().and_then(|number| number.parse().ok()) {
        Some(SYS_futex | SYS_nanosleep | SYS_clock_nanosleep | SYS_restart_syscall | SYS_pause | SYS_rt_sigsuspend)
        | Some(SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_wait4 | SYS_waitid) => 0,
        None | Some(-1) => 1,
        // It may have sent a part, and would return with that.
        Some(SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg | SYS_sendfile | SYS_splice) => 3,
        // A time-out may start again.
        Some(_) => 2,
    }
}

impl Injection<'_> {
    fn persist(&mut self, interrupts: &Interrupts) -> Result<Reply> {
        let (pid, start) = (self.process.pid, Instant::now());
        for round in (0..).take_while(|_| start.elapsed() < PATIENCE) {
            self.process.ensure_not_stopped()?;
            let own = self.process.threads().filter(|it| !it.is_writer() && !it.field("Name").starts_with("iou-"));
            let mut threads: Vec<_> = own.map(|thread| (sensitivity(&thread), thread)).collect();
            threads.sort_by_key(|&(sensitivity, _)| sensitivity);
            let most = threads.first().map_or(0, |first| first.0).max(1 + round / ROUNDS_PER_STAGE);
            let mut refusals = 0;
            for (_, thread) in threads.iter().take_while(|it| it.0 <= most && start.elapsed() < PATIENCE) {
                // Only its tracer's end releases a thread that never came to a stop.
                let attempt = || self.attempt(thread, round >= ROUNDS_PER_STAGE);
                let outcome = std::thread::scope(|scope| scope.spawn(attempt).join());
                let outcome = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                match outcome.with_context(|| format!("cannot attach to process {pid}"))? {
                    None => refusals += 1,
                    Some(Outcome::Postponed) => {}
                    Some(Outcome::Replied(reply)) => return Ok(reply),
                    Some(Outcome::NoMemory) => bail!("process {pid} has no memory left for the recorder"),
                    Some(Outcome::NotLoaded(words)) => {
                        bail!("process {pid} cannot load the library: {}", advise(&words))
                    }
                }
            }
            // A thread that is exiting is refused too, and so is one that another `tracker attach` has just borrowed.
            let is_refused = refusals != 0 && !self.permitted && round >= 2 * ROUNDS_PER_STAGE;
            ensure!(!is_refused, obstacles::why_not_traceable(self.process));
            let pause = Duration::from_micros(500 * round.min(40) as u64);
            ensure!(!interrupts.come_within(pause), "interrupted before attaching to process {pid}");
        }
        bail!(
            "no thread of process {pid} came to a safe point in {PATIENCE:?}: all stayed in the allocator, the loader, \
             a signal handler or the kernel; it is unharmed, so try again"
        )
    }

    /// `None` if the kernel refuses to have the thread traced.
    fn attempt(&mut self, thread: &Thread, may_detour: bool) -> Result<Option<Outcome>> {
        let outcome = match Tracee::seize(thread.tid, &thread.folder) {
            Ok(mut tracee) => self.borrow(&mut tracee, thread, may_detour),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
            Err(error) => Err(error.into()),
        };
        self.permitted = true;
        // The thread has ended, has called exec, or is deep in the kernel. Another may do.
        let is_passing = |error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENOENT | libc::EIO))
                || matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WriteZero)
        };
        match outcome {
            Err(error) if error.downcast_ref().is_some_and(is_passing) => Ok(Some(Outcome::Postponed)),
            outcome => outcome.map(Some),
        }
    }

    fn borrow(&mut self, tracee: &mut Tracee, thread: &Thread, may_detour: bool) -> Result<Outcome> {
        if tracee.halt(false, Instant::now() + HALT_PATIENCE)? != Stop::Trap {
            return Ok(Outcome::Postponed);
        }
        let mappings = self.process.mappings()?;
        if self.survey.as_ref().is_none_or(|it| !it.mappings.iter().eq(mappings.iter().filter(|it| it.executable))) {
            let survey = Survey::take(tracee, &mappings);
            // After an exec nothing can be read, which says nothing of the new program.
            self.survey = if tracee.has_memory()? { survey? } else { None };
        }
        let Some(survey) = &self.survey else { return Ok(Outcome::Postponed) };
        let own_id = thread.number("NSpid").unwrap_or(thread.tid);
        let judge = |tracee: &Tracee| tracee.registers().map(|at| safety::judge(tracee, survey, &at, own_id));
        let slot = match judge(tracee)? {
            Verdict::Safe => None,
            Verdict::AfterReturn(slot) if may_detour => Some(slot),
            _ => return Ok(Outcome::Postponed),
        };
        let stub = Stub::install(tracee, survey.room.clone())?.context("its code has no room for tracker's")?;
        if let Some(slot) = slot
            && !(errand::await_return(tracee, &stub, slot)? && matches!(judge(tracee)?, Verdict::Safe))
        {
            return Ok(Outcome::Postponed);
        }
        self.request.loader_locks = survey.locks;
        let job = job(survey, self.library, &self.request).context("a path is too long")?;
        match errand::run(tracee, &stub, tracee.registers()?, &job, self.on_reply) {
            Err(error) if error.kind() == ErrorKind::TimedOut => bail!("it is stopped or too slow; it will not record"),
            outcome => Ok(outcome?),
        }
    }
}

fn job(survey: &Survey, library: &Path, request: &Request) -> Option<Job> {
    fn terminated<const BYTES: usize>(text: &[u8]) -> Option<[u8; BYTES]> {
        let mut bytes = [0; BYTES];
        bytes[..BYTES - 1].get_mut(..text.len())?.copy_from_slice(text);
        Some(bytes)
    }

    let mut exchange = [0; EXCHANGE_BYTES];
    put(request, &mut exchange)?;
    Some(Job {
        ready: 0,
        has_xsave: is_x86_feature_detected!("xsave").into(),
        functions: survey.functions,
        loader_locks: survey.locks,
        tries: LOCK_TRIES,
        pause: [0; 2],
        locked: 0,
        error: 0,
        entry: terminated(ENTRY.as_bytes())?,
        library: terminated(library.as_os_str().as_encoded_bytes())?,
        exchange,
    })
}

/// The loader's words, and what to do about them.
fn advise(words: &str) -> String {
    let advice = match () {
        () if words.contains(ENTRY) => "it has loaded the library of another release; use that one, or restart it",
        () if words.contains("static TLS") => "start it with GLIBC_TUNABLES=glibc.rtld.optional_static_tls=4096",
        () if words.contains("GLIBC_") => "build tracker against its C library",
        () => "put tracker and the library in a folder from which its user can read and execute",
    };
    format!("{words}; {advice}")
}
