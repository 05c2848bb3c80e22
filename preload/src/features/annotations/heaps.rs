//! The heaps that exist, which a forked child must announce again: their handles stay valid in it.

use crate::base::cold::Cold;
use crate::base::inherited::Inherited;
use crate::core::events;
use crate::core::recorder::Recorder;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use track_format::event::{HeapId, MMAP_HEAP};
use track_format::note::{HeapKind, Note};

type KindAndName = (HeapKind, Box<[u8]>);

static CREATED: AtomicU32 = AtomicU32::new(0);
static HEAPS: Inherited<BTreeMap<HeapId, KindAndName>> = Inherited::new();

pub fn new_heap_id() -> HeapId {
    const FIRST: HeapId = MMAP_HEAP + 1;
    FIRST + CREATED.fetch_add(1, Ordering::Relaxed) % (HeapId::MAX - FIRST)
}

/// Gives a new heap its id, and remembers it for forked children. The caller tells the trace.
pub fn register_heap(cold: &Cold, name: &[u8], kind: HeapKind) -> HeapId {
    events::ON_FORK.add(announce_inherited);
    let heap = new_heap_id();
    HEAPS.with(cold, |heaps| drop(heaps.insert(heap, (kind, name.into()))));
    heap
}

pub(super) fn unregister(cold: &Cold, heap: HeapId) {
    HEAPS.with(cold, |heaps| heaps.remove(&heap));
}

fn announce_inherited(recorder: &'static Recorder, cold: &Cold) {
    HEAPS.with(cold, |heaps| {
        recorder.writer.call(cold, |writer| {
            for (&heap, (kind, name)) in heaps.iter() {
                writer.note(&Note::HeapCreated { heap, kind: *kind, name });
            }
        })
    });
}

/// Gives a heap's name for a log line.
pub(super) fn describe(cold: &Cold, heap: HeapId) -> String {
    match (heap, HEAPS.with(cold, |heaps| heaps.get(&heap).map(|(_, name)| crate::base::sys::stderr::printable(name))))
    {
        (track_format::event::MALLOC_HEAP, _) => "malloc".to_owned(),
        (_, name) => name.unwrap_or_else(|| format!("#{heap}")),
    }
}
