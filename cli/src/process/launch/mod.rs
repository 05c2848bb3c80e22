//! Starts a program under the library, and stands in for it towards whoever started `tracker`.

mod destination;
mod jit_options;
mod library;
mod oom_watch;
mod preflight;
mod seccomp_probe;
mod supervise;

pub use destination::TraceDestination;
pub use jit_options::add_jit_options;
pub use library::{library_path, preload_list};
pub use oom_watch::{OomKills, OomWatch};
pub use preflight::why_not_preloadable;
pub use seccomp_probe::{filters_kill_for_fstatfs, filters_that_bear_a_scan};
pub use supervise::{SupervisedChild, exit_like};
