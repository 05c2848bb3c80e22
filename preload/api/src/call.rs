//! Finding and calling the library's one entry point.

use std::sync::atomic::{AtomicUsize, Ordering};

/// A request to the library, numbered as in `track.h`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum ApiCall {
    IsActive,
    Record,
    Mark,
    HeapCreate,
    HeapDestroy,
    Alloc,
    Free,
    FreeAll,
    FreeRange,
    Split,
    Unallocated,
    Move,
    Name,
    Transfer,
    Find,
    Live,
    ThreadAllocated,
    AllocThrough,
    ReallocThrough,
    FreeThrough,
    Scan,
}

type EntryPoint = unsafe extern "C" fn(ApiCall, u32, usize, usize, usize) -> usize;

const UNKNOWN: usize = 0;
const ABSENT: usize = 1;
static STATE: AtomicUsize = AtomicUsize::new(UNKNOWN);

#[cold]
fn look_up() -> usize {
    let found = crate::search::find_entry().unwrap_or(ABSENT);
    STATE.store(found, Ordering::Relaxed);
    found
}

#[inline(always)]
fn entry() -> Option<EntryPoint> {
    let state = match STATE.load(Ordering::Relaxed) {
        UNKNOWN => look_up(),
        known => known,
    };
    // SAFETY: any other state is the address of the library's function, which has this type.
    (state != ABSENT).then(|| unsafe { std::mem::transmute::<usize, EntryPoint>(state) })
}

#[inline(always)]
pub fn is_loaded() -> bool {
    entry().is_some()
}

/// Calls the library, or gives 0 if it is not loaded. An argument that the call reads or writes through must be valid
/// for that.
#[inline(always)]
pub fn call(call: ApiCall, heap: u32, [p, a, b]: [usize; 3]) -> usize {
    // SAFETY: this function is private, and its callers pass the addresses of their own variables.
    let result = entry().map_or(0, |entry| unsafe { entry(call, heap, p, a, b) });
    // A tail call would take the caller off the stack.
    std::hint::black_box(());
    result
}

/// Gives a text's address, and its length plus one: 0 there would mean that it has a terminator.
pub fn text(text: &str) -> [usize; 2] {
    [text.as_ptr() as usize, text.len() + 1]
}
