//! The harness of the end-to-end tests. It builds programs, runs them under the release build, and reads the reports.
//!
//! Everything here panics with the cause when something is wrong, since only tests call it.

mod case;
mod dialogue;
mod page;
mod paths;
mod pprof;
mod process;
mod report;
mod scratch;
mod told;

pub use case::{Case, case_names};
pub use dialogue::Dialogue;
pub use page::{Block, Page};
pub use paths::{library, programs, project, tracker, workloads};
pub use pprof::Pprof;
pub use process::{Outcome, Run, Running, is_root, wait_until};
pub use report::{Report, Stack};
pub use scratch::Scratch;
pub use told::Told;
