//! The stored form of a process whose older events are folded: its figures and its live blocks, as tables of numbers.
//!
//! The manual's page on folds specifies these types field by field. They are a released format, which the replay's own
//! types are converted to and from, so a field may only be added at the end of its record or row, and never changed.

mod encoding;
mod heap;
mod merging;
mod process;
mod resident;
mod span;
mod threads;

pub use encoding::{Bytes, Field, code_of, encoded_note};
pub use heap::*;
pub use merging::Merger;
pub use process::*;
pub use resident::*;
pub use span::Span;
