//! Takes back the memory of earlier attachments.
//!
//! A thread may stay inside a hook for any length of time, so an attachment's memory goes only once each of its threads
//! has ended or taken a buffer of a later one. The recorder itself, which is small, stays for good.

use crate::base::cold::{Cold, ColdCell};
use crate::base::sys::memory::WipedOnFork;
use crate::core::recorder::Recorder;

struct RetiredRecorder {
    recorder: &'static Recorder,
    next: Option<Box<RetiredRecorder>>,
}

/// The retired recorders. A forked child does not get the mappings that these would unmap.
static RETIRED: WipedOnFork<ColdCell<Option<Box<RetiredRecorder>>>> = WipedOnFork::new(ColdCell::new(None));

/// Takes a recorder that has stopped, and is no longer the installed one.
pub fn add(recorder: &'static Recorder, cold: &Cold) {
    RETIRED.arm();
    let mut first = RETIRED.0.get(cold);
    *first = Some(Box::new(RetiredRecorder { recorder, next: first.take() }));
}

/// Frees what no thread can still be using. `leaving` is the calling thread's id, if it is in no hook and will never
/// again use a buffer of a retired recorder.
pub fn reclaim(cold: &Cold, leaving: Option<u32>) {
    let mut rest = RETIRED.0.get(cold).take();
    while let Some(entry) = rest {
        let recorder = entry.recorder;
        rest = entry.next;
        // SAFETY: by the caller. No buffer is acquired of a recorder that is not the current one.
        if unsafe { recorder.buffers.get(cold).free_unused(recorder.pid, leaving) } {
            // SAFETY: the writer is closed, and only buffers have unwinders and chunks.
            unsafe {
                recorder.modules.clear(cold);
                recorder.writer.unmap(cold);
            }
        } else {
            add(recorder, cold);
        }
    }
}
