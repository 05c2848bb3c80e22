//! Warnings about events that are missing or that make no sense.

use super::misuse::misuse_warning;
use super::warning::{Warning, WarningCode, first_few};
use crate::replay::{Fault, Snapshot, UnwinderComparison};

pub(crate) fn event_warnings(snapshot: &Snapshot, unwinders: Option<UnwinderComparison>) -> Vec<Warning> {
    let (mut incomplete, mut unmatched) = (snapshot.damage.clone(), Vec::new());
    for (process, heaps) in snapshot.processes.iter().map(|process| (&process.facts, &process.heaps)) {
        if !process.losses.is_empty() {
            incomplete.push(format!("events of {} are missing: {}", process.label(), process.losses.join("; ")));
        }
        let custom = heaps.iter().filter_map(|heap| heap.faults.get(&Fault::UnknownFree));
        let count = process.unmatched_frees + custom.sum::<u64>();
        if count != 0 {
            unmatched
                .push(format!("{} freed blocks that it was not seen to allocate, {count} in all", process.label()));
        }
    }
    let differ = unwinders.filter(|compared| compared.differences != 0).map(|compared| Warning {
        code: WarningCode::UnwindersDiffer,
        message: format!("the two unwinders disagreed on {} of {} stacks", compared.differences, compared.stacks),
    });
    let warnings =
        first_few(WarningCode::Incomplete, incomplete).chain(first_few(WarningCode::UnmatchedFrees, unmatched));
    warnings.chain(misuse_warning(snapshot)).chain(differ).collect()
}
