//! The harness of the end-to-end tests. It builds programs, runs them under the release build, and reads the reports.
//!
//! Everything here panics with the cause when something is wrong, since only tests call it.

mod case;
mod paths;
mod process;
mod report;
mod scratch;

pub use case::{Case, case_names};
pub use paths::{library, programs, project, tracker, workloads};
pub use process::{Outcome, Run, Running, wait_until};
pub use report::{Report, Stack};
pub use scratch::Scratch;
