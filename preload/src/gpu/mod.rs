//! CUDA's memory, recorded through CUPTI under `TRACK_GPU`. `docs/gpu.md` says what is counted.
//!
//! The driver calls [`inject`] as it starts. From then on `callbacks` gets the program's calls on its own threads, and
//! `paging` gets the records of unified memory, later and on any thread. CUPTI is never called from cold work.

mod abi;
mod callbacks;
mod copies;
mod cupti;
mod find;
mod memory;
mod paging;
mod trouble;

use crate::arch::Caller;
use crate::cold::{ColdCell, cold};
use crate::lifecycle::with_recorder;
use crate::recorder::{self, Recorder};
use crate::sys::stderr::{printable, say};
use crate::unwind::loaded;
use crate::{environment, next, sys};
use cupti::Cupti;
use memory::Memory;
use paging::Paging;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use track_format::event::HeapId;
use track_format::note::{GpuStage, Note};
use trouble::Trouble;

const INJECTION: &[u8] = b"CUDA_INJECTION64_PATH";

struct Session {
    recorder: &'static Recorder,
    cupti: Cupti,
    /// The code of CUPTI and of the driver, which lies between the program's call and a callback.
    between: [Range<usize>; 2],
    /// CUPTI's clock at the process's time 0.
    zero_ns: u64,
    /// It wraps, and is 0 unless the program has given CUPTI another clock.
    ahead_of_wall_ns: u64,
    memory: ColdCell<Memory>,
    paging: Paging,
    /// The process has begun to exit, and the runtime may destroy contexts on its own account.
    exiting: AtomicBool,
}

static SESSION: OnceLock<Session> = OnceLock::new();

/// `None` also in a forked child, where CUDA is of no use and CUPTI's locks may be held for ever.
fn session() -> Option<&'static Session> {
    SESSION.get().filter(|session| session.recorder.is_current())
}

impl Session {
    fn now_ns(&self) -> u64 {
        // CUPTI's own function may allocate, and this may be a signal handler or the allocator.
        sys::clock_ns(libc::CLOCK_REALTIME).wrapping_add(self.ahead_of_wall_ns).saturating_sub(self.zero_ns)
    }
}

/// Asks the driver to call this library. For start-up, when the program has one thread.
pub fn prepare() {
    if !recorder::current().is_some_and(|recorder| recorder.config.gpu) {
        return;
    }
    let has_driver = cupti::driver_exists();
    with_recorder(|recorder, cold| {
        let own = loaded::find(prepare as *const () as usize).map_or_else(Vec::new, |it| find::absolute(it.name()));
        let is_own = |path: &[u8]| path == own || path.ends_with(b"/libtrack.so");
        let given = environment::variable(INJECTION);
        if let Some(other) = given.as_ref().filter(|path| !is_own(path)) {
            let reason = format_args!("CUDA_INJECTION64_PATH already names {}; unset it", printable(other));
            return Trouble::NotRecording.report_as(recorder.config.is_first, reason);
        }
        // Another copy of the library would start a second recorder.
        if given.as_ref() != Some(&own) {
            environment::export(INJECTION, &own);
        }
        let stage = if has_driver { GpuStage::Awaited } else { GpuStage::NoDriver };
        recorder.link.call(cold, |writer| writer.note(&Note::Gpu { stage }));
        if !has_driver && recorder.config.is_first {
            say("no NVIDIA driver: the loader finds no libcuda.so.1; host memory is recorded");
        }
    });
}

/// The driver is starting.
pub fn inject() {
    static TRIED: AtomicBool = AtomicBool::new(false);
    let Some(recorder) = recorder::current().filter(|recorder| recorder.config.gpu) else { return };
    if TRIED.swap(true, Ordering::Relaxed) {
        return;
    }
    with_recorder(|_, cold| recorder.link.call(cold, |writer| writer.note(&Note::Gpu { stage: GpuStage::Started })));
    let Some((cupti, subscriber)) = cupti::subscribe(recorder.config.cupti.as_deref(), callbacks::ENTRY) else {
        return;
    };
    let session = SESSION.get_or_init(|| Session {
        recorder,
        between: [cupti::CODE.get(), cupti::driver_code().unwrap_or_default()],
        zero_ns: clock_at_zero(recorder, &cupti),
        ahead_of_wall_ns: ahead_of_wall(&cupti),
        cupti,
        memory: ColdCell::new(Memory::default()),
        paging: Paging::default(),
        exiting: AtomicBool::new(false),
    });
    // It runs before CUPTI's destructors, which were registered as it was loaded.
    next::at_exit(|| self::session().into_iter().for_each(Session::close));
    callbacks::enable(session, subscriber);
}

fn ahead_of_wall(cupti: &Cupti) -> u64 {
    let wall = || sys::clock_ns(libc::CLOCK_REALTIME);
    let (before, now_ns, after) = (wall(), cupti.timestamp(), wall());
    if (before..=after).contains(&now_ns) { 0 } else { now_ns.wrapping_sub(before.midpoint(after)) }
}

/// Of a few readings, takes the one that was least disturbed.
fn clock_at_zero(recorder: &Recorder, cupti: &Cupti) -> u64 {
    let readings = [(); 5].map(|()| (recorder.time_us(), cupti.timestamp(), recorder.time_us()));
    let best = readings.into_iter().min_by_key(|(before, _, after)| after.saturating_sub(*before));
    best.map_or(0, |(before, now_ns, after)| now_ns.saturating_sub((before + after + 1) * 500))
}

impl Session {
    fn begin_exit(&self) {
        if self.recorder.is_this_process() {
            self.exiting.store(true, Ordering::Relaxed);
            self.paging.drain();
        }
    }

    fn close(&self) {
        if self.recorder.is_this_process() {
            self.begin_exit();
            self.paging.close();
        }
    }
}

/// The process is about to end, perhaps in a signal handler and without its exit handlers.
pub fn before_end() {
    if let Some(session) = session().filter(|session| session.recorder.is_this_process()) {
        session.paging.drain();
    }
}

/// What CUPTI allocates would not be there without the recorder.
pub fn is_cupti(caller: Caller) -> bool {
    cupti::CODE.get().contains(&caller.return_address())
}

/// The time, if changes to blocks need one of their own because records may come late.
pub fn time_note() -> Option<Note<'static>> {
    session().filter(|session| session.paging.is_needed()).map(|session| Note::GpuTime { time_ns: session.now_ns() })
}

/// The heap of the GPU block that holds `address`, and the address as that heap has it.
pub fn holder(address: u64) -> Option<(HeapId, u64)> {
    let session = session()?;
    cold(|cold| session.memory.get(cold).locate(address).map(|(home, address)| (home.heap, address)))?
}
