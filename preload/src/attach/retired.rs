//! Takes back the memory of earlier attachments.
//!
//! A thread may stay inside a hook for any length of time, so an attachment's memory goes only once each of its threads
//! has ended or taken a lane of a later one. The recorder itself, which is small, stays for good.

use crate::cold::{Cold, ColdCell};
use crate::recorder::Recorder;
use crate::sys::memory::Wiped;
use crate::unwind::Code;

struct Entry {
    recorder: &'static Recorder,
    next: Option<Box<Entry>>,
}

/// A forked child does not get the mappings that these would unmap.
static RETIRED: Wiped<ColdCell<Option<Box<Entry>>>> = Wiped(ColdCell::new(None));

/// Takes a recorder that has stopped, and is no longer the installed one.
pub fn add(recorder: &'static Recorder, cold: &Cold) {
    RETIRED.arm();
    let mut first = RETIRED.0.get(cold);
    *first = Some(Box::new(Entry { recorder, next: first.take() }));
}

/// `leaving` is the calling thread's id, if it is in no hook and will never again use a lane of a retired recorder.
pub fn reclaim(cold: &Cold, leaving: Option<u32>) {
    let mut rest = RETIRED.0.get(cold).take();
    while let Some(entry) = rest {
        let recorder = entry.recorder;
        rest = entry.next;
        // SAFETY: by the caller. No lane is acquired of a recorder that is not the current one.
        if unsafe { recorder.lanes.get(cold).free_unused(recorder.pid, leaving) } {
            *recorder.code.get(cold) = Code::new();
            // SAFETY: the link is closed, and only lanes have chunks.
            unsafe { recorder.link.unmap(cold) };
        } else {
            add(recorder, cold);
        }
    }
}
