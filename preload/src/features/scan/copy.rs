//! Scanning a frozen copy of the process, which sends its notes to the writer through a pipe.
//!
//! In the pipe each note follows its length, as four bytes. The pipe holds the copy back when the writer is busy.

use super::contents::Survey;
use super::helper::{self, CopyInputs, Frozen};
use super::mappings::{self, Mapping};
use super::notes::Sink;
use super::pages::Memory;
use super::ranges::RangeSet;
use super::request::Request;
use super::residency;
use super::roots::ThreadState;
use super::threads::{State, ThreadTable};
use crate::base::arch::syscall;
use crate::base::real;
use crate::base::sys::descriptors::{self, File};
use crate::base::sys::{heap, own_ranges, task};
use crate::output::{RunningScan, ScanProgress, Writer};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit};
use std::ops::Range;
use track_format::extra_note::ExtraNote;
use track_format::scan::{Missing, Obstacle, ScanNote};

const PIPE_BYTES: usize = 1 << 20;
/// The time after which a copy that sends nothing is given up, so that it cannot hold up an exit for ever.
const SILENCE_US: u64 = 30_000_000;

/// Freezes a copy, and leaves the writer to store what it sends.
pub fn scan(writer: &mut Writer, request: Request, label: &[u8], threads: usize) -> Result<(), Obstacle> {
    let process = writer.proc_directory().ok_or(Obstacle::NoProc)?;
    let (withheld, received) = look_before_fork(request, process)?;
    let [from_copy, to_writer] = pipe().ok_or(Obstacle::NoFork)?;
    let frozen =
        helper::freeze(request, CopyInputs { process, withheld: &withheld, pipe: to_writer.as_fd() }, threads, run)?;
    drop(to_writer);
    writer.gather_for_scan(Some(frozen.stamp));
    request.begin(writer, label, frozen.time_us);
    let heard_us = request.recorder.time_us();
    writer.follow_scan(Box::new(Receiver { request, frozen, pipe: from_copy, received, words: 0, heard_us }));
    Ok(())
}

/// Gives what a copy cannot find out: the memory that it will not get, and the notes on resident pages, as if from the pipe.
fn look_before_fork(request: Request, process: BorrowedFd) -> Result<(Vec<Range<usize>>, Vec<u8>), Obstacle> {
    // Both before and after, since the recorder maps and unmaps meanwhile.
    let own: Vec<_> = own_ranges::all().collect();
    let mappings = mappings::read(process)?;
    request.check_size(&mappings)?;
    let own = RangeSet::new(own.iter().cloned().chain(own_ranges::all()).chain([real::own_module()]));
    let mut notes = Vec::new();
    residency::describe(&Memory::open(process, false)?, &mappings, &own, &mut |note| {
        append(&mut notes, note);
        Ok(())
    })?;
    Ok((find_withheld(&mappings, &own), notes))
}

/// Lists the program's memory that a copy will not get. The list is short enough for the copy to get it.
fn find_withheld(mappings: &[Mapping], own: &RangeSet) -> Vec<Range<usize>> {
    const MOST: usize = heap::LARGEST_INHERITED / size_of::<Range<usize>>();
    let withheld = mappings.iter().filter(|it| it.is_withheld && it.is_worth_reading());
    let mut parts = withheld.flat_map(|mapping| own.parts_outside(mapping.range.clone()));
    let mut list: Vec<_> = parts.by_ref().take(MOST).collect();
    if let Some((last_listed, last)) = list.last_mut().zip(parts.last()) {
        last_listed.end = last.end;
    }
    list.as_slice().to_vec()
}

/// Makes a pipe whose reading end, the first, does not block.
fn pipe() -> Option<[File; 2]> {
    let mut ends = [0; 2];
    // SAFETY: the kernel writes two descriptors, which nothing else owns. The last call only asks for a larger buffer.
    let ends = unsafe {
        if syscall(libc::SYS_pipe2, [ends.as_mut_ptr() as usize, libc::O_CLOEXEC as usize]) != 0 {
            return None;
        }
        syscall(libc::SYS_fcntl, [ends[0] as usize, libc::F_SETPIPE_SZ as usize, PIPE_BYTES]);
        ends.map(|end| File::from_raw(end))
    };
    rustix::fs::fcntl_setfl(&ends[0], OFlags::NONBLOCK).ok()?;
    Some(ends)
}

/// The writer's end of a scan of a copy. Dropping it ends the copy.
struct Receiver {
    request: Request,
    frozen: Frozen,
    pipe: File,
    /// The bytes from the pipe that have not been stored.
    received: Vec<u8>,
    words: u64,
    heard_us: u64,
}

impl Receiver {
    /// Reads what the pipe has, up to its size. The error says that no more will come.
    fn receive(&mut self) -> Result<(), Obstacle> {
        let now_us = self.request.recorder.time_us();
        self.received.reserve(PIPE_BYTES);
        match rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut self.received)) {
            Ok(1..) => self.heard_us = now_us,
            Err(Errno::AGAIN) if now_us < self.heard_us + SILENCE_US => {}
            _ => return Err(Obstacle::Interrupted),
        }
        Ok(())
    }

    /// Stores the whole notes that have come, and tells whether the copy's last was among them.
    fn store(&mut self, writer: &mut Writer) -> Result<bool, Obstacle> {
        let mut rest = self.received.as_slice();
        let mut notes = Vec::new();
        let mut ending = None;
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((bytes, after)) = after.split_at_checked(u32::from_ne_bytes(*length) as usize)
        {
            rest = after;
            match ExtraNote::decode(bytes) {
                Some(ExtraNote::Scan(ScanNote::End { failure, words, .. })) => {
                    self.words = words;
                    ending = Some(failure);
                }
                Some(ExtraNote::Scan(note)) => notes.push(note),
                _ => return Err(Obstacle::Interrupted),
            }
        }
        writer.store_scan_part(&notes, true)?;
        let used = self.received.len() - rest.len();
        self.received.drain(..used);
        ending.flatten().map_or(Ok(ending.is_some()), Err)
    }
}

impl RunningScan<Writer> for Receiver {
    fn advance(&mut self, writer: &mut Writer) -> ScanProgress {
        let before = self.received.len();
        let received = self.receive();
        if received.is_ok() && self.received.len() == before {
            return ScanProgress::Waiting;
        }
        let failure = match received.and_then(|()| self.store(writer)) {
            Ok(false) => return ScanProgress::Advanced,
            Ok(true) => None,
            Err(why) => Some(why),
        };
        let time_us = self.request.recorder.time_us();
        writer.scan_note(ScanNote::End { failure, words: self.words, pause_us: self.frozen.pause_us, time_us });
        ScanProgress::Ended
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        helper::end(self.frozen.copy);
    }
}

/// Scans the calling process, which is the copy, and ends it.
fn run(request: Request, inputs: CopyInputs, table: &ThreadTable) -> ! {
    // SAFETY: the copy has one thread, and the pools hold only cells. A stopped thread may have been changing them.
    unsafe { heap::STATE.wipe() };
    let _ = rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let mut keep = [inputs.process, inputs.pipe].map(|file| file.as_raw_fd());
    keep.sort_unstable();
    let _ = descriptors::make_private(&keep);
    let _ = rustix::thread::set_name(c"libtrack-scan");
    // When memory runs short, the kernel is to end the copy and not the program.
    if let Ok(score) = File::open_in(inputs.process, b"../self/oom_score_adj", OFlags::WRONLY) {
        let _ = rustix::io::write(score, b"1000");
    }
    let mut buffer = Vec::new();
    let mut send = |note: ScanNote| send(inputs.pipe, &mut buffer, note);
    let outcome = scan_copy(request, inputs, table, &mut send);
    let _ = send(ScanNote::End { failure: outcome.err(), words: outcome.unwrap_or(0), pause_us: 0, time_us: 0 });
    task::exit(0)
}

fn scan_copy(request: Request, inputs: CopyInputs, table: &ThreadTable, send: Sink) -> Result<u64, Obstacle> {
    let mut survey = Survey::take(request, inputs.process, false)?;
    survey.withheld = inputs.withheld.to_vec();
    let mut threads = Vec::from_iter(request.caller.as_ref().map(ThreadState::of_caller));
    for thread in table.threads() {
        let held = ThreadState {
            tid: thread.tid,
            thread_pointer: thread.thread_pointer,
            stack_start: thread.stack_start,
            registers: thread.registers.words(),
            obstacle: None,
        };
        let not_held = |why| {
            let inside = table.control_blocks.iter().find(|&&(tid, _)| tid == thread.tid);
            let thread_pointer = inside.and_then(|&(_, address)| survey.control_block_of(address));
            ThreadState { thread_pointer: thread_pointer.unwrap_or(0), stack_start: 0, obstacle: Some(why), ..held }
        };
        match thread.state {
            State::Gone => {}
            State::Stopped | State::Parked => threads.push(held),
            State::Stopping | State::Parking => threads.push(not_held(Obstacle::Unresponsive)),
            State::Running => threads.push(not_held(Obstacle::NoPtrace)),
        }
    }
    if table.is_incomplete {
        send(ScanNote::Missing { what: Missing::Thread { tid: 0 }, why: Obstacle::NoProc })?;
    }
    survey.describe(&threads, send)
}

/// Adds a note to `buffer`, in the form that it has in the pipe.
fn append(buffer: &mut Vec<u8>, note: ScanNote) {
    let note = ExtraNote::Scan(note);
    let length = note.encoded_len();
    buffer.extend((length as u32).to_ne_bytes());
    let start = buffer.len();
    buffer.resize(start + length, 0);
    note.encode_into(&mut buffer[start..]);
}

fn send(pipe: BorrowedFd, buffer: &mut Vec<u8>, note: ScanNote) -> Result<(), Obstacle> {
    buffer.clear();
    append(buffer, note);
    let mut rest = buffer.as_slice();
    while !rest.is_empty() {
        let written = rustix::io::retry_on_intr(|| rustix::io::write(pipe, rest)).map_err(|_| Obstacle::Interrupted)?;
        rest = &rest[written..];
    }
    Ok(())
}
