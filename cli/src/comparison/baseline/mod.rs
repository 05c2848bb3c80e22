//! A summary as text. `docs/internals/formats.md` specifies the format.

mod format;
mod read;
mod write;

pub use read::{is_baseline, parse};
pub use write::write;
