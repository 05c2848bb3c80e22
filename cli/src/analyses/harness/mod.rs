//! Takes a test harness's own blocks out of a run, so that a gate judges only what the tests allocate.
//!
//! What a harness allocates depends on the terminal, the locale, the folder and the number of cores. `stacks` tells
//! which stacks are its own, and `peak` finds the peak of the others, which may come at another moment.

mod peak;
mod stacks;

pub(crate) use peak::TestsPeak;
pub(crate) use stacks::{HarnessStacks, calls_test};
