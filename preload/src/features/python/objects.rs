//! The heap of the objects that the interpreter's own allocator holds.
//!
//! Its two domains are wrapped as `tracemalloc` wraps them, so the real allocator stays. A wrapper keeps the real
//! one's context, so a thread that sees only a part of the change is not misled. Wrappers are never taken off.

use super::interpreter::{Interpreter, function};
use crate::base::arch::{Caller, pass_caller};
use crate::base::cold::{Cold, cold};
use crate::base::local::local;
use crate::core::entry::with_buffer;
use crate::core::selection::mode;
use crate::core::thread_buffer::ThreadBuffer;
use crate::features::annotations::new_heap_id;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use track_format::event::HeapId;
use track_format::extra_note::ExtraNote;
use track_format::journal::record::{self, head};
use track_format::note::{HeapKind, Note};
use track_format::python::{OBJECT_HEAP, PythonDetail, PythonNote};

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`.
const DOMAINS: [c_int; 2] = [1, 2];
/// The most that the interpreter's debug hooks add to a request, in the two domains that it passes.
const MOST_PADDING: u64 = 64;

/// A `PyMemAllocatorEx`.
#[repr(C)]
#[derive(Default)]
struct Allocator {
    context: usize,
    functions: [usize; 4],
}

const MALLOC: usize = 0;
const CALLOC: usize = 1;
const REALLOC: usize = 2;
const FREE: usize = 3;

/// The real functions of each domain.
static REAL: [[AtomicUsize; 4]; 2] = [const { [const { AtomicUsize::new(0) }; 4] }; 2];
/// The address of the interpreter that was wrapped last.
static WRAPPED: AtomicUsize = AtomicUsize::new(0);
/// Whether the interpreter was last found yet to start, and no wrapper has been called since.
static AWAITS_CALL: AtomicBool = AtomicBool::new(false);
/// Whether it has begun to finalize, and has not been seen to start again.
static HAS_ENDED: AtomicBool = AtomicBool::new(false);
static HEAP: AtomicU32 = AtomicU32::new(0);
/// The recording that has been told of the heap.
static ANNOUNCED_TO: AtomicU64 = AtomicU64::new(0);

/// Wraps the interpreter's allocators, unless that has been done.
pub fn wrap(interpreter: &'static Interpreter, _: &Cold) {
    let address = std::ptr::from_ref(interpreter).addr();
    if interpreter.layout.is_some() && WRAPPED.swap(address, Ordering::Relaxed) != address {
        if HEAP.load(Ordering::Relaxed) == 0 {
            HEAP.store(new_heap_id(), Ordering::Relaxed);
        }
        AWAITS_CALL.store(has_yet_to_start(interpreter), Ordering::Relaxed);
        put_wrappers(interpreter);
    }
}

fn has_yet_to_start(interpreter: &Interpreter) -> bool {
    // SAFETY: this is its documented type.
    let has_started = unsafe { interpreter.function::<extern "C" fn() -> c_int>("Py_IsInitialized") };
    has_started.is_some_and(|has_started| has_started() == 0) && interpreter.thread_state() == 0
}

/// Notes that the interpreter is finalizing.
#[cold]
pub fn notice_end() {
    HAS_ENDED.store(WRAPPED.load(Ordering::Relaxed) != 0, Ordering::Relaxed);
}

/// Notes that a thread without a state is inside the interpreter. That may be starting again, and from 3.12 it then
/// resets its allocators.
#[inline(always)]
pub fn notice_stateless_call(interpreter: &Interpreter) {
    if HAS_ENDED.load(Ordering::Relaxed) && !interpreter.is_finalizing() && HAS_ENDED.swap(false, Ordering::Relaxed) {
        cold(|_| AWAITS_CALL.store(has_yet_to_start(interpreter), Ordering::Relaxed));
    }
}

/// Wraps again if the interpreter, which now runs code, has chosen other allocators as it started. `-X dev` and
/// `PYTHONMALLOC` make it do so. Had it kept the wrappers anywhere, it would have called them by now.
pub fn notice_start(interpreter: &Interpreter) {
    if AWAITS_CALL.load(Ordering::Relaxed) && AWAITS_CALL.swap(false, Ordering::Relaxed) {
        cold(|_| put_wrappers(interpreter));
    }
}

fn put_wrappers(interpreter: &Interpreter) -> Option<()> {
    // SAFETY: these are their documented types.
    let (get, set) = unsafe {
        let get = interpreter.function::<extern "C" fn(c_int, &mut Allocator)>("PyMem_GetAllocator")?;
        (get, interpreter.function::<extern "C" fn(c_int, &Allocator)>("PyMem_SetAllocator")?)
    };
    let wrappers: [[unsafe extern "C" fn(); 4]; 2] = [
        [pass_caller!(malloc::<0>), pass_caller!(calloc::<0>), pass_caller!(realloc::<0>), pass_caller!(free::<0>)],
        [pass_caller!(malloc::<1>), pass_caller!(calloc::<1>), pass_caller!(realloc::<1>), pass_caller!(free::<1>)],
    ];
    for ((domain, real), wrappers) in DOMAINS.into_iter().zip(&REAL).zip(wrappers) {
        let (mut found, functions) = (Allocator::default(), wrappers.map(|wrapper| wrapper as usize));
        get(domain, &mut found);
        if found.functions != functions {
            for (real, found) in real.iter().zip(found.functions) {
                real.store(found, Ordering::SeqCst);
            }
            set(domain, &Allocator { context: found.context, functions });
        }
    }
    Some(())
}

/// Tells whether a record that starts with this word is the allocation of an object.
#[inline(always)]
pub fn is_head_of_record(word: u64) -> bool {
    let heap = HEAP.load(Ordering::Relaxed);
    heap != 0 && word == head(record::HEAP_ALLOC, heap.into())
}

/// Gives the heap, if the buffer's recording has objects.
#[inline(always)]
fn heap_of(buffer: &mut ThreadBuffer) -> Option<HeapId> {
    let is_announced = ANNOUNCED_TO.load(Ordering::Acquire) == buffer.log.process;
    (is_announced || buffer.config.python == PythonDetail::Objects && announce(buffer).is_some())
        .then(|| HEAP.load(Ordering::Relaxed))
}

#[cold]
#[inline(never)]
fn announce(buffer: &mut ThreadBuffer) -> Option<()> {
    cold(|_| {
        let (log, heap) = (&mut buffer.log, HEAP.load(Ordering::Relaxed));
        if ANNOUNCED_TO.load(Ordering::Relaxed) != log.process {
            log.note(&Note::HeapCreated { heap, kind: HeapKind::Arena, name: OBJECT_HEAP.as_bytes() });
            log.extra_note(&ExtraNote::Python(PythonNote::Objects { heap }));
            ANNOUNCED_TO.store(log.process, Ordering::Release);
        }
    })
}

/// Gives two numbers, of which one rises by the size of each block that the thread takes from `malloc`: the bytes that
/// it has recorded, and those that its sampler has counted off.
#[inline(always)]
fn malloc_progress() -> [u64; 2] {
    let local = local();
    // SAFETY: a buffer is freed only after its thread has left it, and only that thread writes to it.
    let recorded = unsafe { local.buffer.get().cast::<ThreadBuffer>().as_ref() }.map_or(0, |buffer| buffer.totals.1);
    [recorded, local.sampler.countdown.get().wrapping_neg()]
}

/// Records the block that `real` gives, unless the allocator has passed the request on, so that `malloc`'s heap has it.
#[inline(always)]
fn allocate(size: usize, caller: Caller, real: impl FnOnce() -> usize) -> usize {
    if AWAITS_CALL.load(Ordering::Relaxed) {
        AWAITS_CALL.store(false, Ordering::Relaxed);
    }
    let before = malloc_progress();
    let block = real();
    let after = malloc_progress();
    let is_passed_on = |at: usize| {
        after[at] != before[at] && after[at].wrapping_sub(before[at]).wrapping_sub(size as u64) <= MOST_PADDING
    };
    if block != 0 && !is_passed_on(0) && !is_passed_on(1) && !mode().is_stopped() {
        with_buffer(caller, move |buffer| {
            if let Some(buffer) = buffer
                && let Some(heap) = heap_of(buffer)
            {
                buffer.allocated_in(heap, block as u64, size as u64, caller);
            }
        });
    }
    block
}

/// Records a free. Nothing tells whether the block is in the heap, so the reader passes over those that are not.
#[inline(always)]
fn release(block: usize, caller: Caller) {
    if block != 0 && mode().has_started() {
        with_buffer(caller, move |buffer| {
            if let Some(buffer) = buffer
                && let Some(heap) = heap_of(buffer)
            {
                buffer.log.append([head(record::HEAP_FREE, heap.into()), block as u64]);
            }
        });
    }
}

/// # Safety
/// `F` is the type of that function.
#[inline(always)]
unsafe fn real<F: Copy>(domain: usize, position: usize) -> F {
    // SAFETY: by the caller. It was stored before its wrapper took its place.
    unsafe { function(REAL[domain][position].load(Ordering::Acquire)) }
}

extern "C" fn malloc<const DOMAIN: usize>(context: usize, size: usize, caller: Caller) -> usize {
    // SAFETY: it has this function's own arguments, but for the caller.
    let real = unsafe { real::<extern "C" fn(usize, usize) -> usize>(DOMAIN, MALLOC) };
    allocate(size, caller, || real(context, size))
}

extern "C" fn calloc<const DOMAIN: usize>(context: usize, count: usize, size: usize, caller: Caller) -> usize {
    // SAFETY: it has this function's own arguments, but for the caller.
    let real = unsafe { real::<extern "C" fn(usize, usize, usize) -> usize>(DOMAIN, CALLOC) };
    allocate(count.wrapping_mul(size), caller, || real(context, count, size))
}

extern "C" fn realloc<const DOMAIN: usize>(context: usize, old: usize, size: usize, caller: Caller) -> usize {
    // SAFETY: it has this function's own arguments, but for the caller.
    let real = unsafe { real::<extern "C" fn(usize, usize, usize) -> usize>(DOMAIN, REALLOC) };
    release(old, caller);
    allocate(size, caller, || real(context, old, size))
}

extern "C" fn free<const DOMAIN: usize>(context: usize, block: usize, caller: Caller) {
    // SAFETY: it has this function's own arguments, but for the caller.
    let real = unsafe { real::<extern "C" fn(usize, usize)>(DOMAIN, FREE) };
    release(block, caller);
    real(context, block);
}
