//! A reading of where a process's resident memory lies. It belongs to the tick that follows it.
//!
//! The recorder knows no blocks. It gives totals for the memory whose owner it can tell, and the rest of the anonymous
//! memory by address, for the reader to set against the heaps.

use crate::columns::{ColumnReader, put};
use serde::{Deserialize, Serialize};

/// A reading. Its totals and the resident parts of its runs add up to the RSS.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading<'a> {
    /// Code, mapped files and shared memory.
    pub file_kib: u64,
    /// The written pages of the modules' data.
    pub static_kib: u64,
    pub first_stack_kib: u64,
    pub recorder_kib: u64,
    /// The output of [`encode_runs`].
    pub encoded_runs: &'a [u8],
}

/// What the kernel's description of a mapping says about its use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MappingKind {
    Plain,
    /// The memory of `brk`, or a mapping with the shape of a heap of glibc's further arenas.
    Heap,
    /// A mapping with a guard at its lower end, as a thread's stack has.
    Guarded,
    /// A mapping that follows a module's data, where the loader cannot say at which address the module ends.
    AfterData,
    /// Another mapping made with `MAP_NORESERVE`, as those of jemalloc and mimalloc are.
    Unreserved,
}

/// A stretch of anonymous memory that begins and ends near resident pages. Addresses are in KiB too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    pub start_kib: u64,
    pub end_kib: u64,
    pub resident_kib: u64,
    pub kind: MappingKind,
    /// Whether it lies in the same mapping as the run before it.
    pub continues: bool,
}

impl Run {
    pub fn new(kib: std::ops::Range<u64>, resident_kib: u64, kind: MappingKind, continues: bool) -> Self {
        Self { start_kib: kib.start, end_kib: kib.end, resident_kib, kind, continues }
    }
}

/// Encodes runs, which are in ascending order and do not overlap.
pub fn encode_runs(runs: &[Run]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut last_end = 0;
    for run in runs {
        let length = run.end_kib.saturating_sub(run.start_kib);
        put(&mut bytes, (run.kind as u64) << 1 | u64::from(run.continues));
        put(&mut bytes, run.start_kib.saturating_sub(last_end));
        put(&mut bytes, length);
        put(&mut bytes, length.saturating_sub(run.resident_kib));
        last_end = run.end_kib;
    }
    bytes
}

impl<'a> Reading<'a> {
    /// Decodes the runs, as far as they are whole.
    pub fn runs(&self) -> impl Iterator<Item = Run> + 'a {
        let mut input = ColumnReader(self.encoded_runs);
        let mut last_end = 0_u64;
        std::iter::from_fn(move || {
            let head = input.number().ok()?;
            let kind = match head >> 1 {
                1 => MappingKind::Heap,
                2 => MappingKind::Guarded,
                3 => MappingKind::AfterData,
                4 => MappingKind::Unreserved,
                _ => MappingKind::Plain,
            };
            let start = last_end.checked_add(input.number().ok()?)?;
            let length = input.number().ok()?;
            last_end = start.checked_add(length)?;
            Some(Run::new(start..last_end, length.checked_sub(input.number().ok()?)?, kind, head & 1 != 0))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_read_back_up_to_a_cut() {
        let runs = [
            Run::new(4..400, 396, MappingKind::Heap, false),
            Run::new(400..408, 4, MappingKind::Guarded, false),
            Run::new(1 << 36..1 << 37, 8, MappingKind::AfterData, true),
        ];
        let bytes = encode_runs(&runs);
        let read = |encoded_runs| Vec::from_iter(Reading { encoded_runs, ..Reading::default() }.runs());
        assert_eq!(read(&bytes), runs);
        assert_eq!(read(&bytes[..bytes.len() - 1]), runs[..2]);
    }
}
