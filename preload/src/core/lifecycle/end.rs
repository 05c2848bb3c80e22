//! Pausing the trace, and ending it for an exit or an exec.

use crate::base::config::UnwinderChoice;
use crate::base::local::local;
use crate::base::sys::stderr::say;
use crate::base::{status, sys};
use crate::core::events;
use crate::core::recorder::{self, Recorder, with_recorder};
use crate::output::Writer;
use crate::stack;
use track_format::note::{Ending, Note};

/// Writes everything out, and keeps the writer from starting a write that the process's end would tear.
pub fn end(how: Ending) {
    events::notify(&events::ON_END);
    with_recorder(|recorder, cold| {
        let compared = (recorder.config.unwinder == UnwinderChoice::Compare).then(stack::comparisons);
        recorder.modules.name_removed_modules(cold);
        let alone = recorder.buffers.get(cold).len() <= 1;
        recorder.writer.call(cold, |writer| {
            if let Some((stacks, differences)) = compared {
                writer.note(&Note::UnwindersCompared { stacks, differences });
            }
            writer.end(how, alone);
        });
        if let Some((stacks, differences)) = compared {
            say(&format!("{stacks} stacks compared, {differences} differ"));
        }
    });
}

/// Starts or stops the recording of allocations, and tells whether it could.
pub fn set_recording(on: bool) -> bool {
    with_recorder(|recorder, cold| recorder.writer.call(cold, |writer| writer.set_recording(on))).flatten().is_some()
}

/// Prepares for a thread that leaves by the bare `exit` system call. The writer must not outlive the program's last
/// thread, and without /proc it cannot tell when that has gone.
pub fn before_bare_thread_exit() {
    with_recorder(|recorder, cold| {
        if recorder.writer.call(cold, |writer| writer.proc_directory().is_none()) != Some(true) {
            return;
        }
        if recorder.buffers.get(cold).len() <= 1 && sys::tid() == recorder.pid {
            exit();
            recorder.writer.dismiss_thread(cold);
        } else {
            recorder.writer.shut_down(cold, "a thread left by the bare exit call, and /proc is out of reach");
        }
    });
}

/// Takes back [`end`], when the process goes on after all.
pub fn resume() {
    with_recorder(|recorder, cold| recorder.writer.call(cold, Writer::resume));
}

/// Ends the trace, though handlers that were registered before the library's have yet to run.
pub fn exit() {
    let local = local();
    if status::has_stopped() {
        status::report_stop();
    } else if recorder::current().is_none_or(Recorder::is_this_process) && !local.exiting.replace(true) {
        local.ticket.set(0);
        end(Ending::Exit);
    }
}

pub fn write_late_event() {
    with_recorder(|recorder, cold| recorder.writer.call(cold, Writer::write_out));
}
