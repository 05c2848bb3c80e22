//! The kinds of heap, and the names of the two that every process has.

use serde::Serialize;
use track_format::note;

pub const MALLOC: &str = "malloc";

pub const MMAP: &str = "mmap";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HeapKind {
    Malloc,
    Mmap,
    Arena,
    Gc,
    Pages,
    Device,
    Managed,
    Pinned,
}

impl HeapKind {
    /// Whether its blocks do not come from `malloc` or the program's mappings.
    pub(crate) fn is_of_gpu(self) -> bool {
        matches!(self, Self::Device | Self::Managed | Self::Pinned)
    }
}

impl From<note::GpuMemory> for HeapKind {
    fn from(memory: note::GpuMemory) -> Self {
        match memory {
            note::GpuMemory::Device => Self::Device,
            note::GpuMemory::Managed => Self::Managed,
            note::GpuMemory::Pinned => Self::Pinned,
        }
    }
}

impl From<note::HeapKind> for HeapKind {
    fn from(kind: note::HeapKind) -> Self {
        match kind {
            note::HeapKind::Arena => Self::Arena,
            note::HeapKind::Gc => Self::Gc,
            note::HeapKind::Pages => Self::Pages,
            note::HeapKind::Device => Self::Device,
        }
    }
}
