//! Putting annotations into the trace.

use super::annotation::Annotation;
use super::{heaps, logging, lookup};
use crate::base::arch::Caller;
use crate::base::callbacks::Callbacks;
use crate::base::inherited::cold_between_forks;
use crate::core::entry::with_buffer_even_in_allocator;
use crate::core::recorder;
use crate::core::thread_buffer::ThreadBuffer;
use track_format::event::HeapId;
use track_format::journal::record::{self, head};
use track_format::note::{HeapKind, Note};

/// The functions that may add notes of their own, such as a timestamp, before each of the program's annotations.
// SAFETY: the type is a function pointer.
pub static BEFORE_ANNOTATION: Callbacks<fn(&mut ThreadBuffer)> = unsafe { Callbacks::new() };

/// Creates a heap and tells the trace. The result is `None` if nothing is recording.
pub fn create_heap(name: &[u8], kind: HeapKind, caller: Caller) -> Option<HeapId> {
    recorder::current()?;
    let heap = cold_between_forks(|cold| heaps::register_heap(cold, name, kind))?;
    annotate(Annotation::Note(Note::HeapCreated { heap, kind, name }), caller);
    Some(heap)
}

pub fn destroy_heap(heap: HeapId, caller: Caller) {
    annotate(Annotation::Note(Note::HeapDestroyed { heap }), caller);
    if recorder::current().is_some() {
        cold_between_forks(|cold| heaps::unregister(cold, heap));
    }
}

/// Records an annotation that the program has made.
#[inline(always)]
pub fn annotate(annotation: Annotation, caller: Caller) {
    with_buffer_even_in_allocator(caller, |buffer| {
        let Some(buffer) = buffer else { return };
        for callback in BEFORE_ANNOTATION.iter() {
            callback(buffer);
        }
        record(buffer, annotation, caller);
    });
}

/// Records an annotation in a buffer that the caller has entered.
#[inline(always)]
pub fn record(buffer: &mut ThreadBuffer, annotation: Annotation, caller: Caller) {
    if annotation.is_selected() {
        match annotation {
            Annotation::Alloc { heap, address, size } => buffer.allocated_in(heap, address, size, caller),
            Annotation::Free { heap, address } => buffer.log.append([head(record::HEAP_FREE, heap.into()), address]),
            Annotation::Note(note) => buffer.log.note(&note),
        }
        if buffer.config.lookup || buffer.config.log > 0 {
            follow(buffer, &annotation, caller);
        }
    }
}

/// Shows the annotation to `TRACK_LOOKUP` and `TRACK_LOG`.
#[cold]
fn follow(buffer: &mut ThreadBuffer, annotation: &Annotation, caller: Caller) {
    let config = buffer.config;
    if config.log > 1 || config.lookup && matches!(annotation, Annotation::Alloc { .. }) {
        buffer.capture(caller);
    }
    cold_between_forks(|cold| {
        if config.lookup {
            lookup::apply(cold, annotation, buffer);
        }
        if config.log > 0 {
            logging::print(cold, annotation, buffer);
        }
    });
}
