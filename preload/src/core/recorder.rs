//! The recorder: what the threads of one recording process share.

use super::buffer_pool::BufferPool;
use crate::base::cold::{Cold, ColdCell, cold};
use crate::base::config::Config;
use crate::base::local::{Role, local};
use crate::base::{status, sys};
use crate::output::{TraceLocation, WriterHandle};
use crate::stack::ModuleRegistry;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use track_format::process::ProcessId;

/// One recording of one process. A fork, an exec and an attachment each make a new one, and none is ever freed.
pub struct Recorder {
    pub config: &'static Config,
    pub location: TraceLocation,
    pub process: ProcessId,
    pub pid: u32,
    pub writer: &'static WriterHandle,
    pub buffers: ColdCell<BufferPool>,
    pub modules: ModuleRegistry,
    /// The monotonic clock at the process's time 0.
    pub started_us: u64,
}

impl Recorder {
    /// Gives the time since the process's time 0.
    pub fn time_us(&self) -> u64 {
        sys::monotonic_us().saturating_sub(self.started_us)
    }

    /// Tells whether the caller is the recorded process. A vfork child is not, though it runs in the same memory.
    pub fn is_this_process(&self) -> bool {
        self.pid == sys::pid()
    }

    /// Tells whether this recorder is installed and has not stopped.
    pub fn is_current(&self) -> bool {
        status::is_recording(self.process)
    }
}

/// The recorder that was installed last, perhaps by a parent process. The status says whether it counts.
static LATEST: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());

/// Makes the hooks use this recorder, or pass all calls on.
pub fn install(recorder: Option<&'static Recorder>) {
    if let Some(recorder) = recorder {
        LATEST.store(std::ptr::from_ref(recorder).cast_mut(), Ordering::Release);
    }
    status::set_process(recorder.map(|recorder| recorder.process));
}

/// Gives the installed recorder, even if it has stopped.
pub fn installed() -> Option<&'static Recorder> {
    let process = status::process()?;
    // SAFETY: null, or a `&'static` that `install` was given.
    unsafe { LATEST.load(Ordering::Acquire).as_ref() }.filter(|recorder| recorder.process == process)
}

/// Gives the installed recorder, unless it has stopped.
pub fn current() -> Option<&'static Recorder> {
    // In this order, since a stop is forgotten only after its recorder.
    if status::has_stopped() { None } else { installed() }
}

/// Gives the id of the writer's thread, if it has one and the caller is the program.
pub fn writer_tid() -> Option<u32> {
    let recorder = current().filter(|_| local().role.get() == Role::Program)?;
    Some(recorder.writer.tid()).filter(|&tid| tid != 0)
}

/// Frees the writer of a recording that is being abandoned. Its tables are nearly all of the recorder's memory.
///
/// # Safety
/// As for [`WriterHandle::drop_writer`].
pub unsafe fn drop_writer() {
    if let Some(recorder) = current().filter(|recorder| recorder.is_this_process()) {
        // SAFETY: by the caller.
        unsafe { recorder.writer.drop_writer() };
    }
}

/// Runs `work` in cold work if this very process is recording, and then says if that made it stop.
pub fn with_recorder<T>(work: impl FnOnce(&'static Recorder, &Cold) -> T) -> Option<T> {
    let recorder = current().filter(|recorder| recorder.is_this_process());
    let result = recorder.and_then(|recorder| cold(|cold| work(recorder, cold)));
    status::report_stop();
    result
}
