//! Picks the sites or stacks with the most of a figure.

use crate::model::figures::{Figure, Figures, Variances};
use std::cmp::Reverse;

/// The first items of an order, and the sum of the others.
pub struct Ranked<'a, T> {
    pub top: Vec<&'a T>,
    pub others: usize,
    pub other_figures: Figures,
    pub other_errors: Variances,
}

/// Sorts out the first `count` items. `count` 0 takes all. `tie_break` makes the order the same in every run.
pub(super) fn rank<'a, T, K: Ord>(
    items: impl Iterator<Item = &'a T>,
    measure: impl Fn(&T) -> (&Figures, &Variances),
    tie_break: impl Fn(&'a T) -> K,
    (by, count): (Figure, usize),
) -> Ranked<'a, T> {
    let key = |item: &&'a T| {
        let (figures, _) = measure(item);
        (Reverse((figures[by], figures.allocated_bytes, figures.allocations)), tie_break(item))
    };
    let mut top: Vec<_> = items.collect();
    let mut others = Vec::new();
    if (1..top.len()).contains(&count) {
        top.select_nth_unstable_by_key(count, key);
        others = top.split_off(count);
    }
    top.sort_unstable_by_key(key);
    let rest = || others.iter().map(|item| measure(item));
    Ranked {
        top,
        others: others.len(),
        other_figures: rest().map(|(figures, _)| *figures).sum(),
        other_errors: rest().map(|(_, errors)| errors).sum(),
    }
}
