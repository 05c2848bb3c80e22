//! The functions that programs annotated for heaptrack call. They have no notion of a pool, so all is one heap.

use crate::base::arch::{Caller, export_with_caller};
use crate::core::entry::with_buffer_even_in_allocator;
use crate::features::annotations::{Annotation, annotate, create_heap, destroy_heap};
use std::sync::atomic::{AtomicU32, Ordering};
use track_format::event::HeapId;
use track_format::note::HeapKind;

export_with_caller! {
    heaptrack_malloc => on_malloc;
    heaptrack_realloc => on_realloc;
    heaptrack_free => on_free;
}

fn heap(caller: Caller) -> Option<HeapId> {
    static HEAP: AtomicU32 = AtomicU32::new(0);
    if let known @ 1.. = HEAP.load(Ordering::Acquire) {
        return Some(known);
    }
    // This may be the first call into the library.
    with_buffer_even_in_allocator(caller, |buffer| buffer.map(drop))?;
    let new = create_heap(b"heaptrack", HeapKind::Arena, caller)?;
    match HEAP.compare_exchange(0, new, Ordering::AcqRel, Ordering::Acquire) {
        Ok(_) => Some(new),
        Err(first) => {
            destroy_heap(new, caller);
            Some(first)
        }
    }
}

extern "C" fn on_malloc(address: u64, size: u64, caller: Caller) {
    if let Some(heap) = heap(caller).filter(|_| address != 0) {
        annotate(Annotation::Alloc { heap, address, size }, caller);
    }
}

extern "C" fn on_realloc(old: u64, size: u64, new: u64, caller: Caller) {
    // A failed one leaves the old block.
    if new != 0 || size == 0 {
        on_free(old, caller);
        on_malloc(new, size, caller);
    }
}

extern "C" fn on_free(address: u64, caller: Caller) {
    if let Some(heap) = heap(caller).filter(|_| address != 0) {
        annotate(Annotation::Free { heap, address }, caller);
    }
}
