//! Reaches a process that is already running.

mod mailbox;
mod process;

pub use mailbox::Mailbox;
pub use process::Process;
