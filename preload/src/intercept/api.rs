//! The one function behind `track.h` and the Rust crate. Its numbers and layouts never change.

use super::blocks;
use super::built_in::annotated;
use crate::base::arch::{Caller, announce_with_caller};
use crate::base::local::{Role, local};
use crate::base::real::Pointer;
use crate::core::entry::with_buffer_even_in_allocator;
use crate::core::lifecycle;
use crate::core::recorder::{self, Recorder};
use crate::core::selection::{self, mode};
use crate::features::annotations::lookup::{self, MAX_FRAMES};
use crate::features::annotations::{Annotation, annotate, create_heap, destroy_heap};
use crate::features::blind_spots::notice_annotation;
use track_format::event::{HeapId, MALLOC_HEAP};
use track_format::journal::record::MAX_VALUE;
use track_format::note::{Direction, HeapKind, MAX_TEXT, Note};

const IS_ACTIVE: u32 = 0;
const RECORD: u32 = 1;
const MARK: u32 = 2;
const HEAP_CREATE: u32 = 3;
const HEAP_DESTROY: u32 = 4;
const ALLOC: u32 = 5;
const FREE: u32 = 6;
const FREE_ALL: u32 = 7;
const FREE_RANGE: u32 = 8;
const SPLIT: u32 = 9;
const UNALLOCATED: u32 = 10;
const MOVE: u32 = 11;
const NAME: u32 = 12;
const TRANSFER: u32 = 13;
const FIND: u32 = 14;
const LIVE: u32 = 15;
const THREAD_ALLOCATED: u32 = 16;
/// The first of three calls that run an [`AllocatorCall`] in place of the C allocator, and record nothing that it
/// calls.
const ALLOC_THROUGH: u32 = 17;
const REALLOC_THROUGH: u32 = 18;
const FREE_THROUGH: u32 = 19;
const SCAN: u32 = 20;

/// The handle of the malloc heap. Every higher one is its heap's id, and 0 is none.
const MALLOC_HANDLE: u32 = 1;

#[repr(C)]
struct FoundBlock {
    start: u64,
    size: u64,
    heap: u32,
    depth: u32,
    name: *const u8,
    stack: [u64; MAX_FRAMES],
}

#[repr(C)]
struct AllocatorCall {
    function: unsafe extern "C" fn(*const AllocatorCall) -> Pointer,
}

announce_with_caller!(on_call);

unsafe extern "C" fn on_call(call: u32, handle: u32, p: u64, a: u64, b: u64, caller: Caller) -> u64 {
    // A record of a free in the malloc heap has no room for an address's top byte.
    let untagged = (p & MAX_VALUE) as Pointer;
    match (call, handle) {
        (ALLOC | FREE, _) if p == 0 => {}
        (ALLOC, MALLOC_HANDLE) => {
            notice_annotation(caller);
            if annotated::is_new_allocation(untagged) {
                blocks::announce(untagged, a as usize, caller);
            }
        }
        (FREE, MALLOC_HANDLE) if !annotated::is_new_free(untagged) => {}
        (FREE, MALLOC_HANDLE) => blocks::release(untagged, caller, drop),
        (ALLOC, 2..) => annotate(Annotation::Alloc { heap: handle, address: p, size: a }, caller),
        (FREE, 2..) => annotate(Annotation::Free { heap: handle, address: p }, caller),
        // SAFETY: the crate passes a callback that lasts for the call.
        (ALLOC_THROUGH..=FREE_THROUGH, _) => return unsafe { through(call, p as Pointer, a as usize, b as _, caller) },
        // SAFETY: the header's types hold.
        _ => match unsafe { less_usual(call, handle, [p, a, b], caller) } {
            Ok(result) => return result,
            Err(misuse) => annotate(Annotation::misuse(misuse), caller),
        },
    }
    0
}

unsafe fn through(call: u32, old: Pointer, size: usize, callback: *const AllocatorCall, caller: Caller) -> u64 {
    // SAFETY: by the caller.
    let real = move || local().acting_as(Role::Allocator, || unsafe { ((*callback).function)(callback) });
    match call {
        ALLOC_THROUGH => {
            notice_annotation(caller);
            blocks::allocate(size, caller, move |_| real()) as u64
        }
        REALLOC_THROUGH => blocks::reallocate(old, size, caller, move |_, _| real()) as u64,
        _ => {
            blocks::release(old, caller, move |_| _ = real());
            0
        }
    }
}

/// Reads a text argument, unless it is null. `bound` is the length plus one, or 0 if the text has a terminator.
unsafe fn text<'a>(address: u64, bound: u64) -> Option<&'a [u8]> {
    let most = (bound as usize).wrapping_sub(1).min(MAX_TEXT);
    // SAFETY: by the caller, it is a text that lasts for the call.
    (address != 0).then(|| unsafe { std::slice::from_raw_parts(address as _, libc::strnlen(address as _, most)) })
}

/// Handles the calls that need not be fast. The error says how the call was misused.
#[inline(never)]
unsafe fn less_usual(call: u32, handle: u32, [p, a, b]: [u64; 3], caller: Caller) -> Result<u64, &'static str> {
    let thread_totals = with_buffer_even_in_allocator(caller, |buffer| buffer.map(|it| it.totals));
    let (Some(thread_totals), Some(recorder)) = (thread_totals, recorder::installed()) else {
        return Ok(0);
    };
    let any_heap = || match handle {
        0 => Err("a heap handle of 0"),
        MALLOC_HANDLE => Ok(MALLOC_HEAP),
        _ => Ok(handle),
    };
    let own_heap =
        || any_heap().and_then(|heap| if heap == MALLOC_HEAP { Err("a bulk call on TRACK_MALLOC") } else { Ok(heap) });
    let give_counts = |counts: Option<(u64, u64)>| {
        // SAFETY: by the caller, it is null or a `track_counts`.
        let out = unsafe { (p as *mut [u64; 2]).as_mut() }.ok_or("a null pointer for counts")?;
        let Some(counts) = counts else { return Ok(0) };
        *out = counts.into();
        Ok(1)
    };
    let note = match call {
        IS_ACTIVE => return Ok(1),
        RECORD => return Ok(lifecycle::set_recording(a != 0).into()),
        // SAFETY: by the caller.
        HEAP_CREATE => return Ok(create(unsafe { text(p, b) }, a, caller).into()),
        HEAP_DESTROY => return own_heap().map(|heap| destroy_heap(heap, caller)).map(|()| 0),
        // SAFETY: by the caller, it is null or a `track_block`.
        FIND => return Ok(find(recorder, p, unsafe { (a as *mut FoundBlock).as_mut() }).into()),
        LIVE => return give_counts(if recorder.config.lookup { lookup::live(any_heap()?) } else { None }),
        THREAD_ALLOCATED => {
            // The result is 0 unless the totals are keeping up, and changes after each time that they were not.
            let given = give_counts((!mode().is_sampled()).then_some(thread_totals))?;
            return Ok(if mode().is_stopped() { 0 } else { given * (1 + selection::stops()) });
        }
        MARK => {
            // SAFETY: by the caller.
            let label = unsafe { text(p, b) }.ok_or("a null label")?;
            crate::features::annotations::tick_before_mark(recorder);
            Note::Mark { label, time_us: recorder.time_us() }
        }
        SCAN => {
            // SAFETY: by the caller.
            crate::features::scan::on_call(unsafe { text(p, b) }.unwrap_or_default());
            return Ok(0);
        }
        FREE_ALL => Note::FreeAll { heap: own_heap()? },
        FREE_RANGE => Note::FreeRange { heap: own_heap()?, address: p, size: a },
        SPLIT => Note::Split { heap: own_heap()?, address: p, old_size: a, new_size: b },
        UNALLOCATED => Note::Unallocated { heap: own_heap()?, begin: p, end: a, cell: b },
        MOVE => Note::Move { heap: own_heap()?, from: p, to: a, size: b },
        NAME => {
            // A program has no handles for the GPU's heaps.
            let on_gpu = (handle == MALLOC_HANDLE).then(|| crate::features::gpu::holder(p)).flatten();
            let (heap, address) = on_gpu.unwrap_or((any_heap()?, p));
            // SAFETY: by the caller.
            Note::Name { heap, address, name: unsafe { text(a, b) }.ok_or("a null name")? }
        }
        TRANSFER => {
            let direction = [Direction::ToDevice, Direction::ToHost].get(b as usize).ok_or("an unknown direction")?;
            Note::Transfer { address: p, size: a, direction: *direction, time_us: recorder.time_us() }
        }
        ALLOC | FREE => return any_heap().map(|_| 0),
        _ => return Err("a call from a newer track.h than this library knows"),
    };
    annotate(Annotation::Note(note), caller);
    Ok(0)
}

/// Creates a heap. Bad arguments still give a heap, so that its blocks are not lost.
fn create(name: Option<&[u8]>, kind: u64, caller: Caller) -> HeapId {
    let kind = [HeapKind::Arena, HeapKind::Gc, HeapKind::Pages, HeapKind::Device].get(kind as usize).copied();
    if name.is_none() || kind.is_none() {
        annotate(Annotation::misuse(if name.is_none() { "a null name" } else { "an unknown kind of heap" }), caller);
    }
    create_heap(name.unwrap_or(b"unnamed"), kind.unwrap_or(HeapKind::Arena), caller).unwrap_or(0)
}

fn find(recorder: &Recorder, address: u64, out: Option<&mut FoundBlock>) -> bool {
    let Some((heap, start, block)) = recorder.config.lookup.then(|| lookup::find(address)).flatten() else {
        return false;
    };
    if let Some(out) = out {
        out.start = start;
        out.size = block.size;
        out.depth = block.stack.len() as u32;
        out.heap = if heap == MALLOC_HEAP { MALLOC_HANDLE } else { heap };
        out.name = if block.name.is_empty() { c"".as_ptr().cast() } else { block.name.as_ptr() };
        for (slot, &address) in out.stack.iter_mut().zip(block.stack) {
            *slot = address;
        }
    }
    true
}
