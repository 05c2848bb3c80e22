//! Ways to show a [`crate::profile::Profile`]. None of them replays or reads a file.

pub mod csv;
pub mod diff;
pub mod escape;
pub mod export;
pub mod found;
mod growth;
mod heaps;
pub mod html;
pub mod json;
pub mod markdown;
pub mod names;
mod outline;
mod processes;
mod shape;
pub mod text;
pub mod top;
mod traffic;

pub use crate::model::units;
pub use outline::{caveats, omissions};

use crate::model::figures::Figure;
use crate::profile::Profile;

/// How much of a profile a report lists. What is `None` is left to the format. A count of 0 means all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Listing {
    pub sort: Option<Figure>,
    pub top: Option<usize>,
    pub stacks: Option<usize>,
}

impl Listing {
    /// The figure that a single list is ordered by.
    pub fn order(&self, profile: &Profile) -> Figure {
        self.sort.unwrap_or(outline::main_figures(profile)[0])
    }
}
