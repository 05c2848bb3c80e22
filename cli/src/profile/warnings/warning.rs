//! A warning, and the codes by which scripts tell warnings apart.

use serde::Serialize;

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
pub(crate) fn first_few(code: WarningCode, mut messages: Vec<String>) -> impl Iterator<Item = Warning> {
    const SHOWN: usize = 5;
    if messages.len() > SHOWN + 1 {
        let more = format!("and {} more of the same kind", messages.len() - SHOWN);
        messages.truncate(SHOWN);
        messages.push(more);
    }
    messages.into_iter().map(move |message| Warning { code, message })
}
