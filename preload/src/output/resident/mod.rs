//! Readings of where resident memory lies, which the writer adds to some of its ticks.
//!
//! Only the kernel is asked. The allocator's own statistics would need its locks, and do not say what is resident.

mod schedule;
mod survey;

pub use schedule::{Occasion, Schedule};
pub use survey::Survey;
