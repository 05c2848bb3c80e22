//! Starts a program under the library, and stands in for it towards whoever started `tracker`.

mod destination;
mod library;
mod preflight;
mod supervise;

pub use destination::TraceDestination;
pub use library::{library_path, preload_list};
pub use preflight::why_not_preloadable;
pub use supervise::{SupervisedChild, exit_like};

// To swap.
pub use {SupervisedChild as Supervised, TraceDestination as Destination};
pub use {exit_like as end_like, library_path as library, why_not_preloadable as obstacle};
