//! Starts a program under the library, and stands in for it towards whoever started `tracker`.

mod destination;
mod library;
mod obstacle;
mod signals;
mod supervise;

pub use destination::Destination;
pub use library::{library, preload_list};
pub use obstacle::obstacle;
pub use signals::{change_mask, set_ignored, signal_set, take_signal};
pub use supervise::{Supervised, end_like};
