//! When a process starts recording, and what a fork, an exec and an exit do to that.

mod end;
mod fork;
pub mod invitation;
mod sandbox;
mod start;
mod writer_access;

pub use end::{before_bare_thread_exit, end, exit, resume, set_recording, write_late_event};
pub use fork::{after_fork_in_child, after_fork_in_parent, after_raw_fork_in_child, before_fork, notice_fork};
pub use sandbox::{close_run_to_descendants, enter_sandbox, is_sandboxed};
pub use start::{finish_start, is_standing_by, open_attached, pass_on_attachment, stand_by, start};
