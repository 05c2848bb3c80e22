//! How a forked child that cannot reach the trace gets that said in it: through a page shared with its ancestors.

use crate::base::arch::PAGE;
use crate::base::cold::Cold;
use crate::base::sys::memory;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

static SHARED: AtomicPtr<AtomicBool> = AtomicPtr::new(null_mut());

fn flag() -> Option<&'static AtomicBool> {
    // SAFETY: null, or a page that is never unmapped.
    unsafe { SHARED.load(Ordering::Acquire).as_ref() }
}

/// Maps the shared page. Call it before a fork.
pub fn prepare(_: &Cold) {
    if flag().is_none() {
        SHARED.store(memory::map_for_family(PAGE).map_or(null_mut(), |page| page.cast().as_ptr()), Ordering::Release);
    }
}

pub fn report() {
    if let Some(flag) = flag() {
        flag.store(true, Ordering::Relaxed);
    }
}

/// Tells whether a child has reported since any process last asked.
pub fn take_report() -> bool {
    flag().is_some_and(|flag| flag.load(Ordering::Relaxed) && flag.swap(false, Ordering::Relaxed))
}
