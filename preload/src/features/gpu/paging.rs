//! The migrations and page faults of unified memory, which CUPTI delivers in buffers some time after they happen.
//!
//! By itself it hands over only full buffers, so a thread asks for the rest. That thread also does the last flush,
//! for which a process that is ending waits a bounded time: it may be in a signal handler, and hold CUPTI's locks.

use super::abi::{self, CounterConfig, CounterRecord};
use super::problem::GpuProblem;
use super::session::{Session, session};
use crate::base::local::{Role, local};
use crate::base::real;
use crate::base::sys::{self, futex};
use crate::core::recorder::with_recorder;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};
use track_format::note::{Note, Paged, Route};

const BUFFER_BYTES: usize = 256 << 10;
const FLUSH_INTERVAL_US: u64 = 200_000;
const LAST_FLUSH_PATIENCE_US: u64 = 3_000_000;
/// How many records go to the writer at once. They wait on the stack of whichever thread CUPTI calls.
const BATCH: usize = 64;

const UNTRIED: u32 = 0;
const STARTING: u32 = 1;
const COUNTING: u32 = 2;
const FAILED: u32 = 3;
/// CUPTI must not be called any more.
const CLOSED: u32 = 4;

/// The state of the counting of migrations and faults.
pub struct Paging {
    state: AtomicU32,
    has_managed_memory: AtomicBool,
    /// How many last flushes were asked for, and how many of those are done.
    asked: AtomicU32,
    done: AtomicU32,
}

pub static PAGING: Paging = Paging {
    state: AtomicU32::new(UNTRIED),
    has_managed_memory: AtomicBool::new(false),
    asked: AtomicU32::new(0),
    done: AtomicU32::new(0),
};

/// Gives the session, unless the caller is a vfork child.
fn own_session() -> Option<&'static Session> {
    session().filter(|session| session.recorder.is_this_process())
}

/// Collects the last records when the process is about to end, perhaps in a signal handler and without exit handlers.
pub fn before_end() {
    if own_session().is_some() {
        PAGING.drain();
    }
}

/// Collects the last records, as an exit handler that runs before the CUDA runtime's.
pub fn begin_exit() {
    if let Some(session) = own_session() {
        session.exiting.store(true, Ordering::Relaxed);
        PAGING.drain();
    }
}

/// Stops all use of CUPTI, as an exit handler that runs before its destructors.
pub fn finish_exit() {
    if own_session().is_some() {
        begin_exit();
        PAGING.close();
    }
}

/// Gives a note of the time, if changes to blocks need one of their own because records may come late.
pub fn time_note() -> Option<Note<'static>> {
    session().filter(|_| PAGING.is_needed()).map(|session| Note::GpuTime { time_ns: session.now_ns() })
}

impl Paging {
    pub fn is_needed(&self) -> bool {
        self.has_managed_memory.load(Ordering::Relaxed)
    }

    fn is_counting(&self) -> bool {
        self.state.load(Ordering::Acquire) == COUNTING
    }

    /// Tries to start the counters. It is called with each call of the driver, since CUPTI refuses until the driver is
    /// ready. `needed` says that managed memory was just allocated, so that this is the last try.
    pub fn start(&self, session: &Session, needed: bool) {
        if needed {
            self.has_managed_memory.store(true, Ordering::Relaxed);
        }
        let is_untried = self.state.load(Ordering::Relaxed) == UNTRIED;
        if is_untried && self.state.compare_exchange(UNTRIED, STARTING, Ordering::AcqRel, Ordering::Relaxed).is_ok() {
            let _ = self.state.compare_exchange(STARTING, self.enable(session), Ordering::AcqRel, Ordering::Relaxed);
        }
        if self.is_needed() && self.state.load(Ordering::Acquire) == FAILED {
            let reason = "it uses managed memory, whose migrations and page faults could not be counted";
            GpuProblem::NoCountersForManaged.report(format_args!("{reason}"));
        }
    }

    /// Gives the next state.
    fn enable(&self, session: &Session) -> u32 {
        let counters = [abi::BYTES_TO_DEVICE, abi::BYTES_TO_HOST, abi::CPU_FAULT, abi::GPU_FAULT, abi::BYTES_TO_PEER];
        let mut counters =
            counters.map(|it| CounterConfig { scope: abi::ALL_DEVICES, counter: it, device: 0, enable: 1 });
        let Err(error) = session.cupti.count(&mut counters, give_buffer, take_buffer) else {
            if start_flusher() {
                return COUNTING;
            }
            GpuProblem::NoCounters.report(format_args!("no thread could be started to collect them"));
            return FAILED;
        };
        let cause = match error.code {
            abi::NOT_INITIALIZED if !self.is_needed() => return UNTRIED,
            abi::NO_COUNTERS_ON_PLATFORM => "this platform has no unified-memory counters",
            abi::NO_COUNTERS_ON_DEVICE => "this GPU has no unified-memory counters",
            abi::NO_COUNTERS_WITHOUT_PEERS => "the GPUs lack peer access; choose some with CUDA_VISIBLE_DEVICES",
            abi::NO_COUNTERS_WITH_MPS => "there are no unified-memory counters under MPS",
            _ => "CUPTI refuses its unified-memory counters",
        };
        GpuProblem::NoCounters.report(format_args!("{cause}: {error}"));
        FAILED
    }

    /// Asks for pending records before a context is destroyed with them.
    pub fn flush_in_call(&self, session: &Session) {
        if self.is_counting() {
            let _ = session.cupti.flush(abi::FLUSH_COMPLETE);
        }
    }

    /// Waits until all that has happened so far is in the trace. Safe in a signal handler.
    pub fn drain(&self) {
        if !self.is_counting() {
            return;
        }
        let request = self.asked.fetch_add(1, Ordering::AcqRel) + 1;
        futex::wake(&self.asked);
        let deadline_us = sys::monotonic_us() + LAST_FLUSH_PATIENCE_US;
        loop {
            let done = self.done.load(Ordering::Acquire);
            if done >= request || !self.is_counting() {
                return;
            }
            if sys::monotonic_us() > deadline_us {
                self.close();
                return GpuProblem::NotDelivered.report(format_args!("CUPTI did not deliver its last records in time"));
            }
            futex::wait(&self.done, done, 10_000);
        }
    }

    pub fn close(&self) {
        self.state.store(CLOSED, Ordering::Release);
    }

    fn keep_flushing(&self, session: &Session) {
        loop {
            let done = self.done.load(Ordering::Relaxed);
            futex::wait(&self.asked, done, FLUSH_INTERVAL_US);
            // Once the process is exiting, CUPTI is called only while the exit waits.
            let (is_exiting, asked) = (session.exiting.load(Ordering::Relaxed), self.asked.load(Ordering::Acquire));
            if self.state.load(Ordering::Acquire) > COUNTING || !session.recorder.is_current() {
                return self.close();
            }
            if asked == done && is_exiting {
                continue;
            }
            let flushed = session.cupti.flush(if asked == done { abi::FLUSH_COMPLETE } else { abi::FLUSH_FORCED });
            note_dropped(session);
            // After one that worked, the driver may have shut down.
            if let (Err(error), true) = (flushed, asked != done && done == 0 && self.is_needed()) {
                GpuProblem::NotDelivered.report(format_args!("CUPTI did not deliver its last records: {error}"));
            }
            self.done.store(asked, Ordering::Release);
            futex::wake(&self.done);
        }
    }
}

/// Starts the thread that asks for records. It is a pthread, unlike the writer, since CUPTI runs on it. The driver has
/// started several already.
fn start_flusher() -> bool {
    extern "C" fn run(_: *mut c_void) -> *mut c_void {
        local().acting_as(Role::Recorder, || {
            if let Some(session) = session() {
                PAGING.keep_flushing(session);
            }
        });
        null_mut()
    }

    // SAFETY: each call fills what the next one reads. The thread inherits the mask, and so takes no signals.
    local().acting_as(Role::Recorder, || unsafe {
        let (mut all, mut before, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let started = libc::pthread_create(&mut thread, null(), run, null_mut()) == 0;
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        if started {
            libc::pthread_detach(thread);
        }
        started
    })
}

/// The buffers that CUPTI has of ours. A program that asks it for records has its own, and either side may be handed
/// the other's. So ours come from the program's allocator, and only those listed here are freed.
static LENT: [AtomicPtr<c_void>; 256] = [const { AtomicPtr::new(null_mut()) }; 256];

fn replace_lent(old: *mut c_void, new: *mut c_void) -> bool {
    LENT.iter().any(|slot| slot.compare_exchange(old, new, Ordering::AcqRel, Ordering::Relaxed).is_ok())
}

/// Lends CUPTI a buffer for records. Without a buffer CUPTI drops records, and counts them.
unsafe extern "C" fn give_buffer(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    // SAFETY: CUPTI passes three places to write, and a block that is not lent is freed at once.
    local().acting_as(Role::Recorder, || unsafe {
        let block = real::malloc(BUFFER_BYTES);
        let is_lent = !block.is_null() && replace_lent(null_mut(), block);
        if !is_lent {
            real::free(block);
        }
        *buffer = if is_lent { block.cast() } else { null_mut() };
        *size = if is_lent { BUFFER_BYTES } else { 0 };
        *most_records = 0;
    });
}

unsafe extern "C" fn take_buffer(_context: u64, _stream: u32, buffer: *mut u8, _size: usize, used: usize) {
    if buffer.is_null() {
        return;
    }
    if let Some(session) = session() {
        // SAFETY: CUPTI has just handed it back.
        unsafe { read_records(session, buffer, used) };
        note_dropped(session);
    }
    if replace_lent(buffer.cast(), null_mut()) {
        // SAFETY: `give_buffer` allocated it, and CUPTI is done with it.
        local().acting_as(Role::Recorder, || unsafe { real::free(buffer.cast()) });
    }
}

/// # Safety
/// CUPTI has just handed back this buffer.
unsafe fn read_records(session: &Session, buffer: *mut u8, used: usize) {
    if used == 0 {
        return;
    }
    let (mut batch, mut count, mut record) = ([None; BATCH], 0, null());
    let write = |batch: &[Option<Note>]| {
        with_recorder(|it, cold| it.writer.call(cold, |writer| writer.notes(batch.iter().flatten())));
    };
    // SAFETY: by the caller; a record's kind tells its type.
    unsafe {
        loop {
            match session.cupti.advance(buffer, used, &mut record) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    GpuProblem::NotDelivered.report(format_args!("a record is unreadable: {error}"));
                    break;
                }
            }
            if record.read_unaligned().kind == abi::COUNTER_ACTIVITY {
                batch[count] = note_of(session, &record.cast::<CounterRecord>().read_unaligned());
                count = (count + 1) % BATCH;
                if count == 0 {
                    write(&batch);
                }
            }
        }
    }
    if count != 0 {
        write(&batch[..count]);
    }
}

fn note_of(session: &Session, record: &CounterRecord) -> Option<Note<'static>> {
    let (what, amount) = match record.counter {
        abi::BYTES_TO_DEVICE => (Paged::Moved(Route::ToDevice), record.value),
        abi::BYTES_TO_HOST => (Paged::Moved(Route::ToHost), record.value),
        abi::BYTES_TO_PEER => (Paged::Moved(Route::ToPeer), record.value),
        // Its value is the address of the instruction.
        abi::CPU_FAULT => (Paged::CpuFault, 1),
        abi::GPU_FAULT => (Paged::GpuFault, record.value),
        _ => return None,
    };
    // A forced flush also gives records that have no time yet.
    let time_ns = if record.start_ns == 0 { session.now_ns() } else { record.start_ns.saturating_sub(session.zero_ns) };
    Some(Note::GpuPaging { what, address: record.address, amount, time_ns })
}

fn note_dropped(session: &Session) {
    if let count @ 1.. = session.cupti.take_dropped() {
        with_recorder(|it, cold| it.writer.call(cold, |writer| writer.notes([&Note::GpuDropped { count }])));
    }
}
