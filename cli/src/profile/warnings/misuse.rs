//! The one warning for all calls to `track.h` that made no sense.

use super::warning::{Warning, WarningCode};
use crate::model::units;
use crate::replay::{Fault, Snapshot};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const SHOWN: usize = 6;

fn describe(fault: Fault) -> &'static str {
    match fault {
        Fault::UnknownFree => "a double free, or a free of an unknown block",
        Fault::UnknownBlock => "a split, move or name of an unknown block",
        Fault::Overlap => "a block that overlaps a live one",
        Fault::BadSize => "a split or cells with impossible sizes",
        Fault::BuiltIn => "a bulk free that only a custom heap can have",
    }
}

pub(crate) fn misuse_warning(snapshot: &Snapshot) -> Option<Warning> {
    let mut counts = BTreeMap::<String, u64>::new();
    for process in &snapshot.processes {
        let misuse = &process.facts.misuse;
        let handles =
            (misuse.unknown_handles != 0).then(|| ("an unknown heap handle".to_owned(), misuse.unknown_handles));
        let faults = process.heaps.iter().flat_map(|heap| {
            heap.faults.iter().map(|(&fault, &count)| (format!("in {}, {}", heap.name, describe(fault)), count))
        });
        for (what, count) in faults.chain(handles).chain(misuse.refused.clone()) {
            *counts.entry(what).or_default() += count;
        }
    }
    let total = Some(counts.values().sum::<u64>()).filter(|&total| total != 0)?;
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let kinds = counts.iter().take(SHOWN).map(|(what, count)| format!("{what} ({})", units::count(*count as i64)));
    let kinds: Vec<_> = kinds.chain((counts.len() > SHOWN).then(|| "and others".to_owned())).collect();
    let message = format!("track.h was misused {}: {}", units::counted(total as i64, "time"), kinds.join("; "));
    Some(Warning { code: WarningCode::HeapMisuse, message })
}
