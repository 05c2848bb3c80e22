//! Reaches a process that is already running: to attach the recorder to it, or to send commands to its recorder.

mod arch;
mod attachment;
mod control;
mod descendants;
mod inject;
mod interrupts;
mod lent_trace;
mod mapped_files;
mod preflight;
mod procfs;
mod recording;
mod strays;

pub use attachment::Attachment;
pub use control::ControlChannel;
pub use interrupts::BlockedInterrupts;
pub use preflight::ensure_no_foreign_filter;
pub use procfs::TargetProcess;
pub use recording::Recording;
