//! What a program says about its own heaps. It goes into the trace unchecked: the reader finds the misuse.

mod heaps;
mod logging;
pub mod lookup;
mod symbols;

pub use heaps::{announce_inherited, create_heap, destroy_heap, register_heap};
pub use symbols::Symbols;

use crate::arch::Caller;
use crate::entry::with_lane_even_in_allocator;
use crate::inherited::cold_between_forks;
use crate::lane::Lane;
use crate::selection::mode;
use track_format::event::HeapId;
use track_format::journal::record::{self, head};
use track_format::note::Note;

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

    fn is_selected(&self) -> bool {
        match self {
            Self::Alloc { .. } | Self::Note(Note::Transfer { .. } | Note::GpuCopy { .. }) => !mode().is_stopped(),
            Self::Note(Note::Mark { .. } | Note::HeapCreated { .. } | Note::HeapDestroyed { .. }) => true,
            Self::Note(Note::GpuHeap { .. }) => true,
            _ => mode().has_started(),
        }
    }
}

#[inline(always)]
pub fn annotate(annotation: Annotation, caller: Caller) {
    with_lane_even_in_allocator(caller, |lane| {
        let Some(lane) = lane else { return };
        if mode().has_cupti() {
            crate::gpu::time_note().inspect(|note| lane.log.note(note));
        }
        record(lane, annotation, caller);
    });
}

#[inline(always)]
pub fn record(lane: &mut Lane, annotation: Annotation, caller: Caller) {
    if annotation.is_selected() {
        match annotation {
            Annotation::Alloc { heap, address, size } => lane.allocated_in(heap, address, size, caller),
            Annotation::Free { heap, address } => lane.log.append([head(record::HEAP_FREE, heap.into()), address]),
            Annotation::Note(note) => lane.log.note(&note),
        }
        if lane.recorder.config.lookup || lane.recorder.config.log > 0 {
            follow(lane, &annotation, caller);
        }
    }
}

#[cold]
fn follow(lane: &mut Lane, annotation: &Annotation, caller: Caller) {
    let config = lane.recorder.config;
    if config.log > 1 || config.lookup && matches!(annotation, Annotation::Alloc { .. }) {
        lane.capture(caller);
    }
    cold_between_forks(|cold| {
        if config.lookup {
            lookup::apply(cold, annotation, lane);
        }
        if config.log > 0 {
            logging::print(cold, annotation, lane);
        }
    });
}
