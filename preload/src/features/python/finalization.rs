//! Keeping the interpreter from freeing a thread's frames while that thread reads them.
//!
//! When the interpreter finalizes it sets a flag, and then frees the states of all other threads. One that has released
//! the GIL may still allocate. So readers count themselves in before they look at the flag, and once it is set the
//! interpreter's next `free` or `munmap` waits for them. Nothing is watched until a second thread runs Python.

use super::interpreter::Interpreter;
use crate::base::cold::Cold;
use crate::base::sys::futex;
use crate::core::recorder::Recorder;
use crate::core::{events, selection};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, fence};

/// A reader that a signal handler has jumped out of never ends, so the wait must.
const MOST_WAITS: usize = 20_000;
const WAIT_US: u64 = 100;

/// A count of readers, on a cache line of its own.
#[repr(align(128))]
struct Readers(AtomicU32);

static READERS: [Readers; 16] = [const { Readers(AtomicU32::new(0)) }; 16];
/// Whether the finalization in progress has waited.
static HAS_WAITED: AtomicBool = AtomicBool::new(false);

/// The right to read the calling thread's state and frames, until it is dropped.
pub struct Reading(Option<&'static Readers>);

impl Reading {
    /// Gives `None` if the interpreter is finalizing.
    #[inline(always)]
    pub fn begin(interpreter: &Interpreter, tid: u32, is_first_thread: bool) -> Option<Self> {
        if !selection::mode().watches_releases() {
            if is_first_thread {
                return (!interpreter.is_finalizing()).then(|| Self(None));
            }
            watch();
        }
        let readers = &READERS[tid as usize % READERS.len()];
        readers.0.fetch_add(1, Ordering::SeqCst);
        let reading = Self(Some(readers));
        if interpreter.is_finalizing() {
            return None;
        }
        // A program may start its interpreter again.
        if HAS_WAITED.load(Ordering::Relaxed) {
            HAS_WAITED.store(false, Ordering::Relaxed);
        }
        Some(reading)
    }
}

impl Drop for Reading {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(readers) = self.0 {
            readers.0.fetch_sub(1, Ordering::Release);
        }
    }
}

#[cold]
fn watch() {
    events::ON_FORK.add(forget_readers);
    events::ON_RELEASE.add(await_readers);
    selection::watch_releases(true);
}

fn forget_readers(_: &'static Recorder, _: &Cold) {
    for readers in &READERS {
        readers.0.store(0, Ordering::Relaxed);
    }
}

fn await_readers(block: usize, return_address: usize) {
    let Some(interpreter) = Interpreter::latest() else { return };
    if block == interpreter.link_map {
        // It has been unloaded, and other code may come to have its addresses.
        return selection::watch_releases(false);
    }
    if !interpreter.addresses.contains(&return_address) || !interpreter.is_finalizing() {
        return;
    }
    if !HAS_WAITED.load(Ordering::Relaxed) {
        // Either a reader sees the flag, or its count is seen here.
        fence(Ordering::SeqCst);
        let is_read = || READERS.iter().any(|readers| readers.0.load(Ordering::Acquire) != 0);
        for _ in (0..MOST_WAITS).take_while(|_| is_read()) {
            futex::sleep(WAIT_US);
        }
        HAS_WAITED.store(true, Ordering::Relaxed);
    }
}
