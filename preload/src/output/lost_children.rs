//! How a forked child that cannot reach the trace gets that said in it: through a page shared with its ancestors.

use crate::base::arch::PAGE;
use crate::base::cold::Cold;
use crate::base::sys::memory;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

struct Flags {
    unreported_loss: AtomicBool,
    /// Whether a process of the family has printed that it cannot write.
    told: AtomicBool,
}

static SHARED: AtomicPtr<Flags> = AtomicPtr::new(null_mut());

fn flags() -> Option<&'static Flags> {
    // SAFETY: null, or a page that is never unmapped.
    unsafe { SHARED.load(Ordering::Acquire).as_ref() }
}

/// Maps the shared page. Call it before a fork.
pub fn prepare(_: &Cold) {
    if flags().is_none() {
        SHARED.store(memory::map_for_family(PAGE).map_or(null_mut(), |page| page.cast().as_ptr()), Ordering::Release);
    }
}

pub fn report() {
    if let Some(flags) = flags() {
        flags.unreported_loss.store(true, Ordering::Relaxed);
    }
}

/// Tells whether the caller is the first of its family to have trouble with the trace, and so the one to say so.
pub fn is_first_to_tell() -> bool {
    flags().is_none_or(|flags| !flags.told.swap(true, Ordering::Relaxed))
}

/// Tells whether a child has reported since any process last asked.
pub fn take_report() -> bool {
    let flag = flags().map(|flags| &flags.unreported_loss);
    flag.is_some_and(|flag| flag.load(Ordering::Relaxed) && flag.swap(false, Ordering::Relaxed))
}
