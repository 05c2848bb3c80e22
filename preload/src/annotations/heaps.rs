//! The heaps that exist, which a forked child must announce again: their handles stay valid in it.

use super::{Annotation, annotate};
use crate::arch::Caller;
use crate::cold::Cold;
use crate::inherited::{Inherited, cold_between_forks};
use crate::recorder::{self, Recorder};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use track_format::event::{HeapId, MMAP_HEAP};
use track_format::note::{HeapKind, Note};

type KindAndName = (HeapKind, Box<[u8]>);

static CREATED: AtomicU32 = AtomicU32::new(0);
static HEAPS: Inherited<BTreeMap<HeapId, KindAndName>> = Inherited::new();

/// `None` if nothing is recording.
pub fn create_heap(name: &[u8], kind: HeapKind, caller: Caller) -> Option<HeapId> {
    recorder::current()?;
    let heap = cold_between_forks(|cold| register_heap(cold, name, kind))?;
    annotate(Annotation::Note(Note::HeapCreated { heap, kind, name }), caller);
    Some(heap)
}

/// The caller tells the trace.
pub fn register_heap(cold: &Cold, name: &[u8], kind: HeapKind) -> HeapId {
    const FIRST: HeapId = MMAP_HEAP + 1;
    let heap = FIRST + CREATED.fetch_add(1, Ordering::Relaxed) % (HeapId::MAX - FIRST);
    HEAPS.with(cold, |heaps| drop(heaps.insert(heap, (kind, name.into()))));
    heap
}

pub fn destroy_heap(heap: HeapId, caller: Caller) {
    annotate(Annotation::Note(Note::HeapDestroyed { heap }), caller);
    if recorder::current().is_some() {
        cold_between_forks(|cold| HEAPS.with(cold, |heaps| drop(heaps.remove(&heap))));
    }
}

pub fn announce_inherited(recorder: &Recorder, cold: &Cold) {
    if CREATED.load(Ordering::Relaxed) != 0 {
        HEAPS.with(cold, |heaps| {
            recorder.link.call(cold, |writer| {
                heaps
                    .iter()
                    .for_each(|(&heap, (kind, name))| writer.note(&Note::HeapCreated { heap, kind: *kind, name }));
            })
        });
    }
}

/// For people.
pub(super) fn describe(cold: &Cold, heap: HeapId) -> String {
    match (heap, HEAPS.with(cold, |heaps| heaps.get(&heap).map(|(_, name)| crate::sys::stderr::printable(name)))) {
        (track_format::event::MALLOC_HEAP, _) => "malloc".to_owned(),
        (_, name) => name.unwrap_or_else(|| format!("#{heap}")),
    }
}
