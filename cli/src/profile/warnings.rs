//! What a reader must know before believing the figures.

use super::{Module, Site, UnwinderComparison, misuse};
use crate::replay::{Fault, Snapshot};
use crate::symbols::Status;
use serde::Serialize;
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    Incomplete,
    MissingSymbols,
    ChangedBinary,
    UnmatchedFrees,
    UnwindersDiffer,
    UntrackedMemory,
    BrokenStacks,
    HeapMisuse,
    Gpu,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
}

/// A run may have thousands of processes with the same trouble.
pub(super) fn first_few(code: WarningCode, mut messages: Vec<String>) -> impl Iterator<Item = Warning> {
    const SHOWN: usize = 5;
    if messages.len() > SHOWN + 1 {
        let more = format!("and {} more of the same kind", messages.len() - SHOWN);
        messages.truncate(SHOWN);
        messages.push(more);
    }
    messages.into_iter().map(move |message| Warning { code, message })
}

pub(super) fn of_events(snapshot: &Snapshot, unwinders: Option<UnwinderComparison>) -> Vec<Warning> {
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
    warnings.chain(misuse::warning(snapshot)).chain(differ).collect()
}

pub(super) fn of_downloads(problems: Vec<String>) -> impl Iterator<Item = Warning> {
    first_few(WarningCode::MissingSymbols, problems)
}

/// Distributions strip these, and nearly every program has a small unnamed site in one.
fn is_runtime(module: &Module) -> bool {
    ["ld-", "libc.so", "libstdc++.so", "libgcc_s.so"].iter().any(|prefix| module.name.starts_with(prefix))
}

/// One line for all, since most of a system's own programs are stripped.
fn stripped_message(modules: &[&Module]) -> Option<String> {
    const SHOWN: usize = 6;
    let names = modules.iter().take(SHOWN).map(|module| module.name.as_str()).collect::<Vec<_>>().join(", ");
    let subject = match modules.len() {
        0 => return None,
        1 => format!("{} is", modules[0].path.display()),
        2..=SHOWN => format!("{names} are"),
        count => format!("{names} and {} more are", count - SHOWN),
    };
    Some(format!("{subject} stripped, so some frames have no names; pass --debug-dir"))
}

pub(super) fn of_symbols(modules: &[(Arc<Module>, Status)], sites: &[Site]) -> Vec<Warning> {
    let (mut changed, mut missing, mut stripped) = (Vec::new(), Vec::new(), Vec::new());
    // The vDSO has no file.
    for (module, status) in modules.iter().filter(|(module, _)| module.path.is_absolute()) {
        let path = module.path.display();
        let has_unnamed_site =
            || sites.iter().any(|site| site.offset.is_some() && site.module.as_ref() == Some(module));
        match status {
            Status::Changed => changed.push(format!("{path} has changed since the run, so its frames have no names")),
            Status::Missing => {
                missing.push(format!("{path} is not there, so its frames have no names; pass --sysroot"))
            }
            Status::NoSymbols => stripped.push(&**module),
            Status::NamesOnly if !is_runtime(module) && has_unnamed_site() => stripped.push(module),
            Status::NamesOnly | Status::Lines => {}
        }
    }
    missing.splice(..0, stripped_message(&stripped));
    first_few(WarningCode::ChangedBinary, changed).chain(first_few(WarningCode::MissingSymbols, missing)).collect()
}
