//! What a heap remembers of the two ends of the window.

use super::summary::Peak;
use crate::model::figures::Figures;
use crate::model::ids::Birth;
use crate::replay::blocks::Fullness;

/// A heap as it stood when the window closed.
pub(super) struct Closed {
    /// The figures of each account.
    pub figures: Vec<Figures>,
    pub peak: Peak,
    pub fullness: Fullness,
    pub birth: Birth,
}

/// The item at `position`, for which the list grows if it must.
pub(super) fn grown_to<T: Clone + Default>(items: &mut Vec<T>, position: usize) -> &mut T {
    items.resize(items.len().max(position + 1), T::default());
    &mut items[position]
}

/// The state of a heap at the window's opening and, once that has come, at its closing.
#[derive(Default)]
pub(super) struct HeapWindow {
    /// The latest allocation before the window opened.
    pub opened_at: Birth,
    /// Each account's live bytes when the window opened.
    pub live_at_opening: Vec<i64>,
    /// The bytes that were allocated before the window opened.
    pub allocated_before: i64,
    pub closed: Option<Closed>,
}

impl HeapWindow {
    /// Whether a block was allocated inside the window. Until the window opens, that is true of every block.
    pub fn contains(&self, birth: Birth) -> bool {
        birth > self.opened_at && self.closed.as_ref().is_none_or(|closed| birth <= closed.birth)
    }
}
