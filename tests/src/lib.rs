//! The harness of the end-to-end tests. It builds programs, runs them under the recorder, and reads the reports.
//!
//! Everything here panics with the cause when something is wrong, since only tests call it.

mod binaries;
mod case;
mod header;
mod not_tested;
mod page;
mod paths;
mod pprof;
mod process;
mod report;
mod scratch;
mod scripted_child;

pub use binaries::{library, tracker};
pub use case::{Case, case_names};
pub use not_tested::{not_tested, report_refusals};
pub use page::{Block, Page};
pub use paths::{programs, project, workloads};
pub use pprof::Pprof;
pub use process::{Outcome, Run, Running, is_root, wait_until};
pub use report::{Report, Stack};
pub use scratch::Scratch;
pub use scripted_child::ScriptedChild;
