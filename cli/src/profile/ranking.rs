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
    let others = split_off_others(&mut top, count, key);
    let rest = || others.iter().map(|item| measure(item));
    Ranked {
        top,
        others: others.len(),
        other_figures: rest().map(|(figures, _)| *figures).sum(),
        other_errors: rest().map(|(_, errors)| errors).sum(),
    }
}

/// Leaves the first `count` items in their order, or all if `count` is 0, and gives the others in no order.
pub(super) fn split_off_others<T, K: Ord>(items: &mut Vec<T>, count: usize, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut others = Vec::new();
    if (1..items.len()).contains(&count) {
        items.select_nth_unstable_by_key(count, &key);
        others = items.split_off(count);
    }
    items.sort_unstable_by_key(key);
    others
}
