//! Runs a child with the signal state and streams that `tracker` was given, and passes signals on to it.

use crate::process::signals::{change_mask, set_ignored, signal_set, take_signal};
use libc::sigset_t;
use std::io;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static STREAM_WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` on closed standard streams. This runs earlier.
#[used]
#[unsafe(link_section = ".init_array")]
static SAVE_INHERITED_STATE: extern "C" fn() = {
    extern "C" fn save() {
        // SAFETY: both calls only ask, and all zeroes is a valid `sigaction`.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
            SIGPIPE_WAS_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
            for (stream, closed) in (0..).zip(&STREAM_WAS_CLOSED) {
                closed.store(libc::fcntl(stream, libc::F_GETFD) < 0, Relaxed);
            }
        }
    }
    save
};

/// The signals that people and supervisors send. Those that stop a job are left to stop both processes.
fn awaited_signals() -> sigset_t {
    use libc::{SIGABRT, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPWR, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
    let named = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGPWR];
    signal_set(named.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()))
}

/// A running child. `tracker` must have no thread from before it, which would take the signals.
pub struct SupervisedChild {
    child: Child,
    original_mask: sigset_t,
}

impl SupervisedChild {
    /// Starts the command with the signal state and the streams that `tracker` itself was started with.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let original_mask = change_mask(libc::SIG_BLOCK, &awaited_signals());
        // While SIGCHLD is ignored, the kernel discards the child's status.
        let sigchld_was_ignored = set_ignored(libc::SIGCHLD, false);
        let restore = move || {
            set_ignored(libc::SIGCHLD, sigchld_was_ignored);
            set_ignored(libc::SIGPIPE, SIGPIPE_WAS_IGNORED.load(Relaxed));
            for (stream, _) in (0..).zip(&STREAM_WAS_CLOSED).filter(|(_, closed)| closed.load(Relaxed)) {
                // SAFETY: this is the runtime's `/dev/null`, in a process that is about to exec.
                unsafe { libc::close(stream) };
            }
            change_mask(libc::SIG_SETMASK, &original_mask);
            Ok(())
        };
        // SAFETY: `restore` makes only async-signal-safe calls, and does not allocate.
        let child = unsafe { command.pre_exec(restore) }.spawn()?;
        Ok(Self { child, original_mask })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Forwards signals until the child has ended. After that they act on `tracker` again.
    /// `look` is called meanwhile, often at first and ever more seldom.
    pub fn wait(mut self, mut look: impl FnMut()) -> io::Result<ExitStatus> {
        let began = Instant::now();
        let awaited = awaited_signals();
        let status = loop {
            if let Some(status) = self.child.try_wait()? {
                break status;
            }
            look();
            let pause = (began.elapsed() / 2).max(Duration::from_millis(2));
            let pause = libc::timespec { tv_sec: pause.as_secs() as _, tv_nsec: pause.subsec_nanos().into() };
            // SAFETY: all zeroes is a valid `siginfo_t`, and the call writes only to it.
            let (signal, info) = unsafe {
                let mut info = zeroed();
                (libc::sigtimedwait(&awaited, &mut info, &pause), info)
            };
            if signal > 0 && signal != libc::SIGCHLD && !self.child_received(&info) {
                // SAFETY: the child is not yet reaped, so the pid is still its own.
                unsafe { libc::kill(self.pid() as libc::pid_t, signal) };
            }
        };
        // What is pending was meant for the child.
        while take_signal(&awaited, Duration::ZERO) {}
        change_mask(libc::SIG_SETMASK, &self.original_mask);
        Ok(status)
    }

    /// Whether the child sent this signal or got it too. The terminal signals its whole foreground group, except that a
    /// hang-up goes to the session's leader alone.
    fn child_received(&self, info: &libc::siginfo_t) -> bool {
        let child = self.pid() as libc::pid_t;
        // SAFETY: the calls only ask, and a signal that a process sent has a sender.
        unsafe {
            match (info.si_code, info.si_signo) {
                (..=libc::SI_USER, _) => info.si_pid() == child,
                (_, libc::SIGHUP) if libc::getsid(0) == libc::getpid() => false,
                (_, libc::SIGALRM) => false,
                _ => libc::getpgid(child) == libc::getpgrp(),
            }
        }
    }
}

/// Ends `tracker` by the signal that ended the child, or else returns the child's exit code.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(0) as u8) };
    // SAFETY: the call takes no pointer. It keeps a core of `tracker` from replacing the program's.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    set_ignored(signal, false);
    change_mask(libc::SIG_UNBLOCK, &signal_set([signal]));
    // SAFETY: the call takes no pointer.
    unsafe { libc::raise(signal) };
    // The first process of a pid namespace outlives its own signal.
    ExitCode::from(128 + signal as u8)
}
