//! Scans: storing the process's pointers and roots in the trace. [`track_format::scan`] says what is stored.
//!
//! The writer directs every scan. At the exit of a process with one thread it reads the memory [`in_place`]. Otherwise a
//! [`helper`] process stops the [`threads`] for as long as it takes to fork a frozen [`copy`], which sends its notes
//! through a pipe while the program runs on. Either way [`contents`] makes the notes, from the [`roots`], the
//! [`mappings`] and their [`pages`]. The program's memory is read through the kernel, so no address can fault.
//! [`residency`] and [`glibc_heaps`] add what it takes to give each resident page an owner.

mod allocator_memory;
mod caller;
mod contents;
mod copy;
mod glibc;
mod glibc_heaps;
mod helper;
mod in_place;
mod nested_stack;
mod notes;
mod pages;
mod parking;
mod ranges;
mod request;
mod residency;
mod roots;
mod thread_cache;
mod threads;
mod unrecorded;

pub use allocator_memory::add as add_allocator_memory;
pub use caller::Entry;
pub use unrecorded::notice_allocator_mapping;

use crate::base::cold::cold;
use crate::base::config::ScanAtExit;
use crate::base::loader;
use crate::base::local::{Role, local};
use crate::base::sys::{futex, mappings, memory, proc_status};
use crate::core::recorder::{self, with_recorder};
use crate::core::{events, selection};
use crate::output::{ON_SCAN_COMMAND, Writer};
use caller::CallingThread;
use proc_status::ProcStatus;
use request::{MOST_UNASKED_KIB, Request};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use track_format::scan::{Obstacle, ScanNote, Trigger};

/// More than the address space that a scan takes in the program's process.
const WORKING_BYTES: usize = 32 << 20;
const DEFAULT_LABEL: &[u8] = b"scan";

/// Whether this process was forked.
static IS_FORKED: AtomicBool = AtomicBool::new(false);
/// The process whose exit has been dealt with. Several threads may exit at once.
static EXITED: AtomicU64 = AtomicU64::new(0);

pub fn register() {
    glibc::look_up();
    if glibc::layout().is_some() && recorder::current().is_some_and(|it| it.config.scan == ScanAtExit::Always) {
        parking::prepare();
    }
    events::ON_FORK.add(|_, _| IS_FORKED.store(true, Ordering::Relaxed));
    ON_SCAN_COMMAND.add(|writer, label| {
        if let Some(recorder) = recorder::current() {
            scan(writer, Request { recorder, trigger: Trigger::Command, caller: None }, label);
        }
    });
}

/// Scans the exiting process, if the settings ask for that, and waits until the scan is in the trace.
pub fn at_exit(entry: Entry) {
    let Some(recorder) = recorder::current().filter(|it| it.config.scan != ScanAtExit::Never) else { return };
    if recorder.is_this_process() && EXITED.swap(recorder.process, Ordering::Relaxed) != recorder.process {
        scan_from(entry, Trigger::Exit, b"");
        parking::end_detention();
    }
}

/// Begins a scan for `track_scan`. The writer stores it while the program runs on.
pub fn on_call(label: &[u8]) {
    // Not in cold work, which other threads would have to wait for.
    while with_recorder(|recorder, cold| recorder.writer.call(cold, |writer| writer.is_scanning())) == Some(Some(true))
    {
        futex::sleep(1000);
    }
    scan_from(Entry::Hook, Trigger::Call, label);
}

fn scan_from(entry: Entry, trigger: Trigger, label: &[u8]) {
    // Before glibc 2.35 unwinding takes the loader's lock. Its holder may be waiting for cold work to end, or have been
    // left behind by a fork.
    let caller = if loader::is_lock_free() {
        cold(|_| CallingThread::find(entry))
    } else if entry == Entry::Hook && IS_FORKED.load(Ordering::Relaxed) {
        Some(CallingThread::without_registers())
    } else {
        Some(CallingThread::find(entry))
    };
    with_recorder(|recorder, cold| {
        recorder.writer.come_back(cold);
        recorder.writer.call(cold, |writer| {
            scan(writer, Request { recorder, trigger, caller }, label);
            if trigger == Trigger::Exit {
                writer.finish_scan();
            }
        })
    });
}

/// Begins a scan, or records why there is none.
fn scan(writer: &mut Writer, request: Request, label: &[u8]) {
    let label = if label.is_empty() && request.trigger != Trigger::Exit { DEFAULT_LABEL } else { label };
    writer.finish_scan();
    if let Err(why) = try_scan(writer, request, label) {
        let time_us = request.recorder.time_us();
        writer.gather_for_scan(None);
        writer.scan_note(ScanNote::Skipped { trigger: request.trigger, why, time_us });
        request.mark(writer, label, time_us);
    }
}

fn try_scan(writer: &mut Writer, request: Request, label: &[u8]) -> Result<(), Obstacle> {
    let config = request.recorder.config;
    if request.is_unasked() && config.sample_bytes != 0 {
        return Err(Obstacle::Sampled);
    }
    if request.is_unasked() && (config.paused || selection::stops() > 0) {
        return Err(Obstacle::Paused);
    }
    if glibc::layout().is_none() {
        return Err(Obstacle::Unsupported);
    }
    // Running out in the middle would end the recording.
    let room = memory::map(WORKING_BYTES).ok_or(Obstacle::NoMemory)?;
    // SAFETY: it was just mapped.
    unsafe { memory::unmap(room, WORKING_BYTES) };
    let status = ProcStatus::read(writer.proc_directory().ok_or(Obstacle::NoProc)?)?;
    if request.is_unasked() && status.own_memory_kib > MOST_UNASKED_KIB {
        return Err(Obstacle::TooLarge);
    }
    // Under a filter, only the calls that the recorder makes in any case are known to be allowed.
    let is_confined = status.filters != 0 && Some(status.filters) != config.probed_filters;
    // Where no thread can be started, a new process might be the first of a pid namespace.
    let has_thread = local().role.get() == Role::Writer;
    let is_alone = request.caller.is_some() && status.threads == 1 + u64::from(has_thread);
    if is_alone && (request.trigger == Trigger::Exit || is_confined || !has_thread) {
        return in_place::scan(writer, request, label, is_confined);
    }
    if is_confined {
        return Err(Obstacle::Seccomp);
    }
    if !has_thread {
        return Err(Obstacle::NoFork);
    }
    if request.is_unasked() && status.is_traced {
        return Err(Obstacle::Debugger);
    }
    copy::scan(writer, request, label, status.threads as usize)
}
