//! The kernel's internal error codes for a system call that a stop has interrupted. They are the same on every
//! processor, but each restarts a call in its own way.

/// What the kernel will do with an interrupted system call. The value is the call's result as a tracer sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(i64)]
pub enum Restart {
    /// `ERESTARTSYS`: the call starts again, unless a handler without `SA_RESTART` runs first.
    UnlessHandlerForbids = -512,
    /// `ERESTARTNOINTR`: the call starts again.
    Always = -513,
    /// `ERESTARTNOHAND`: the call starts again, unless any handler runs first.
    UnlessHandled = -514,
    /// `ERESTART_RESTARTBLOCK`: `restart_syscall` goes on from what the kernel has noted, such as the end of a sleep.
    FromRestartBlock = -516,
}

impl Restart {
    /// The kind of restart that a system call's result stands for, if any.
    pub fn from_result(result: i64) -> Option<Self> {
        let all = [Self::UnlessHandlerForbids, Self::Always, Self::UnlessHandled, Self::FromRestartBlock];
        all.into_iter().find(|&restart| restart as i64 == result)
    }
}
