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

/// A warning with any code, or a reason why the input cannot be judged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Notice {
    pub code: String,
    pub message: String,
}

impl Notice {
    pub(crate) fn new(code: &str, message: String) -> Self {
        Self { code: code.to_owned(), message }
    }
}

impl From<&Warning> for Notice {
    fn from(warning: &Warning) -> Self {
        let code = serde_json::to_value(warning.code).unwrap_or_default();
        Self::new(code.as_str().unwrap_or_default(), warning.message.clone())
    }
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
