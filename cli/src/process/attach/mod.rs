//! Reaches a process that is already running.

mod attachment;
mod inject;
mod mailbox;
mod obstacles;
mod process;

pub use attachment::{Attachment, Interrupts};
pub use mailbox::Mailbox;
pub use obstacles::ensure_no_foreign_filter;
pub use process::Process;
