//! The type of an annotation.

use crate::core::selection::mode;
use track_format::event::HeapId;
use track_format::note::Note;

/// One statement by the program about a heap.
#[derive(Clone, Copy)]
pub enum Annotation<'a> {
    Alloc { heap: HeapId, address: u64, size: u64 },
    Free { heap: HeapId, address: u64 },
    Note(Note<'a>),
}

impl Annotation<'_> {
    pub fn misuse(what: &'static str) -> Self {
        Self::Note(Note::Misuse { what: what.as_bytes() })
    }

    /// Tells whether it is recorded in the present mode.
    pub(super) fn is_selected(&self) -> bool {
        match self {
            Self::Alloc { .. } | Self::Note(Note::Transfer { .. } | Note::GpuCopy { .. }) => !mode().is_stopped(),
            Self::Note(Note::Mark { .. } | Note::HeapCreated { .. } | Note::HeapDestroyed { .. }) => true,
            Self::Note(Note::GpuHeap { .. }) => true,
            _ => mode().has_started(),
        }
    }
}
