//! CUDA's memory, recorded through CUPTI under `TRACK_GPU`.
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
mod problem;
mod session;

use crate::base::cold::cold;
use crate::base::sys::stderr::{printable, say};
use crate::base::{environment, loader, real};
use crate::core::events;
use crate::core::recorder::{self, Recorder, with_recorder};
use crate::core::thread_buffer::ThreadBuffer;
use crate::features::annotations;
use problem::GpuProblem;
use session::{Session, session};
use std::sync::atomic::{AtomicBool, Ordering};
use track_format::event::HeapId;
use track_format::note::{GpuStage, Note};

const INJECTION: &[u8] = b"CUDA_INJECTION64_PATH";

pub fn register() {
    events::ON_START.add(prepare);
}

/// Asks the driver to call this library when it starts.
fn prepare(recorder: &'static Recorder) {
    if !recorder.config.gpu {
        return;
    }
    let has_driver = cupti::driver_exists();
    with_recorder(|recorder, cold| {
        let own = loader::find(prepare as *const () as usize).map_or_else(Vec::new, |it| find::absolute(it.name()));
        let is_own = |path: &[u8]| path == own || path.ends_with(b"/libtrack.so");
        let given = environment::variable(INJECTION);
        if let Some(other) = given.as_ref().filter(|path| !is_own(path)) {
            let reason = format_args!("CUDA_INJECTION64_PATH already names {}; unset it", printable(other));
            return GpuProblem::NotRecording.report_as(recorder.config.is_first, reason);
        }
        // Another copy of the library would start a second recorder.
        if given.as_ref() != Some(&own) {
            environment::export(INJECTION, &own);
        }
        let stage = if has_driver { GpuStage::Awaited } else { GpuStage::NoDriver };
        recorder.writer.call(cold, |writer| writer.note(&Note::Gpu { stage }));
        if !has_driver && recorder.config.is_first {
            say("no NVIDIA driver: the loader finds no libcuda.so.1; host memory is recorded");
        }
    });
}

/// Subscribes to CUPTI. The driver calls it as it starts.
pub fn inject() {
    static TRIED: AtomicBool = AtomicBool::new(false);
    let Some(recorder) = recorder::current().filter(|recorder| recorder.config.gpu) else { return };
    if TRIED.swap(true, Ordering::Relaxed) {
        return;
    }
    with_recorder(|_, cold| recorder.writer.call(cold, |writer| writer.note(&Note::Gpu { stage: GpuStage::Started })));
    let Some((cupti, subscriber)) = cupti::subscribe(recorder.config.cupti.as_deref(), callbacks::ENTRY) else {
        return;
    };
    let session = Session::start(recorder, cupti);
    events::ON_END.add(paging::before_end);
    annotations::BEFORE_ANNOTATION.add(note_time);
    // It runs before CUPTI's destructors, which were registered as it was loaded.
    real::at_exit(paging::finish_exit);
    callbacks::enable(session, subscriber);
}

fn note_time(buffer: &mut ThreadBuffer) {
    if let Some(note) = paging::time_note() {
        buffer.log.note(&note);
    }
}

/// Gives the heap of the GPU block that holds `address`, and the address as that heap has it.
pub fn holder(address: u64) -> Option<(HeapId, u64)> {
    let session = session()?;
    cold(|cold| session.memory.get(cold).locate(address).map(|(home, address)| (home.heap, address)))?
}
