//! The web page: one file with the script of `cli/web` and the data. `cli/web/src/data.ts` describes the data.

mod data;
mod figures;
mod flows;
mod owners;
mod page;
mod pruning;
mod rows;
mod run;
mod scans;
mod series;
mod stacks;
mod verdict;
mod with_scans;

pub use data::{FrameLimit, PageData};
pub use page::{PageContent, compress, write};
pub(crate) use verdict::write as write_comparison;

#[doc(hidden)]
pub use crate::aliases::html::*;
