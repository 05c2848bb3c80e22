//! When a process starts recording, and what a fork, an exec and an exit do to that.

mod end;
mod fork;
mod sandbox;
mod start;

pub use end::{before_bare_thread_exit, end, exit, resume, set_recording, write_late_event};
pub use fork::{after_fork_in_child, after_fork_in_parent, before_fork};
pub use sandbox::{enter_sandbox, is_sandboxed};
pub use start::{finish_start, open_attached, stand_by, start};
