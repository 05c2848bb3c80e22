//! The writer: merges what the buffers have committed, compresses it, and appends it to the trace.

mod idleness;
mod pool;
mod scans;
mod sweep;
mod ticks;

pub use scans::ON_SCAN_COMMAND;

use super::backlog::Backlog;
use super::channels::Channels;
use super::chunk::Chunk;
use super::claim::{self, TraceLocation};
use super::contention::Contention;
use super::descriptors::Descriptors;
use super::idleness::Idleness;
use super::journal::Journal;
use super::lost_children;
use super::order::order;
use super::pace::Pace;
use super::proc_stats::ProcStats;
use super::resident::{Occasion, Schedule};
use super::room::{Purpose, Room};
use super::running_scan::Scans;
use super::stored_names::StoredNames;
use super::sweep::Sweep;
use super::trace_file::{self, TraceFile};
use crate::base::config::{self, Run, StampSource};
use crate::base::status;
use crate::base::sys;
use crate::base::sys::descriptors::File;
use crate::base::sys::stderr::printable;
use rustix::fd::{AsFd, BorrowedFd};
use rustix::io::Errno;
use std::sync::atomic::Ordering;
use track_format::attach::ATTACH_LOCK_BYTE;
use track_format::child_exit::ChildExit;
use track_format::control::Command;
use track_format::member::{Effort, Framer, Header, Kind};
use track_format::merge::Merged;
use track_format::note::{Ending, Module, Note};
use track_format::pack::Packer;
use track_format::process::{Origin, Platform, ProcessId, ProcessStart};

/// The nodes at which a stack table starts anew. With those of one more member it stays under 2^20, of 20 bytes each.
const TABLE_NODES: u32 = 760_000;
/// The longest that a growing trace lags behind the program.
const FLUSH_INTERVAL_US: u64 = 500_000;
/// The time after which a process that said it was ending is taken to be going on.
const ENDING_GRACE_US: u64 = 1_000_000;
const STORED_BELOW: usize = 512;
/// The thresholds for compressing harder, as the program's work for each byte. Thorough compression takes up to 30 ns
/// for each, and brisk compression 10.
const THOROUGH_FROM_NS_PER_BYTE: u64 = 3000;
const BRISK_FROM_NS_PER_BYTE: u64 = 25;
const OTHERS_LOST: Note = Note::Lost { reason: b"another process of its run could not write to the trace" };

/// The arguments with which a writer is opened.
pub struct WriterSetup {
    pub process: ProcessId,
    pub start: ProcessStart,
    pub platform: Platform,
    pub location: TraceLocation,
    /// Whether the trace is that of an attachment which another process has begun.
    pub joins_attachment: bool,
    pub room: Room,
    pub stamps: StampSource,
    pub hooks_date_events: bool,
    /// The function that makes the hooks record allocations, or stop recording them.
    pub switch_recording: fn(on: bool),
}

/// The state of the writer. The program's threads reach it through a `WriterHandle`.
pub struct Writer {
    channels: &'static Channels,
    backlog: Backlog,
    packer: Packer,
    framer: Framer,
    names: StoredNames,
    trace_file: TraceFile,
    journal: Journal,
    proc_stats: ProcStats,
    readings: Schedule,
    pub contention: Contention,
    /// The header of the next member.
    header: Header,
    /// The empty chunks that the channel has no room for.
    idle: Vec<Chunk>,
    /// The time at which the pool may try to grow again, if its journal has had no room.
    grows_again_us: Option<u64>,
    idleness: Idleness,
    sweep: Sweep,
    /// A hash of the host's name.
    host: u64,
    started_us: u64,
    interval_us: u64,
    next_tick_us: u64,
    /// Whether that tick was planned for hooks that date their own events.
    ticks_seldom: bool,
    next_flush_us: u64,
    /// When the last member was made whose compression was a matter of choice.
    flushed: Pace,
    /// Whether a thread has had to wait for a chunk since the last member.
    behind: bool,
    ending_since_us: Option<u64>,
    attached: bool,
    /// Whether this is the run's first process, perhaps after execs.
    is_root: bool,
    is_forked: bool,
    /// Whether the process's start is in the trace.
    has_started: bool,
    /// The function to call on detaching. The attach lock is watched only once this is set.
    on_detach: Option<fn()>,
    /// Whether allocations are left out for now. Only the writer changes that, so that the trace's notes agree.
    paused: bool,
    switch_recording: fn(on: bool),
    scans: Scans<Self>,
}

fn cannot_write_to(location: &TraceLocation, error: Errno) -> String {
    format!("cannot write to {}: {}", printable(&location.path), trace_file::describe(error))
}

impl Writer {
    /// Opens the trace. The error is empty if another process of the run tells the user.
    pub(super) fn open(channels: &'static Channels, lent: Descriptors, setup: WriterSetup) -> Result<Self, String> {
        let WriterSetup {
            process,
            mut start,
            platform,
            location,
            joins_attachment,
            room,
            stamps,
            switch_recording,
            ..
        } = setup;
        let is_forked = matches!(start.origin, Origin::Fork(_));
        let is_root = match start.origin {
            _ if joins_attachment => false,
            Origin::First | Origin::Attach => true,
            Origin::Exec => Run::inherited().is_none_or(|run| run.first_pid == start.pid),
            Origin::Fork(_) => false,
        };
        let failure = |error| {
            // A process that had the trace open says that it is gone, and does so once.
            let is_told = !is_root && trace_file::is_final(error) || is_forked && !lost_children::is_first_to_tell();
            if is_told { String::new() } else { cannot_write_to(&location, error) }
        };
        let mut trace_file = match (start.origin, lent.trace) {
            (_, Some(trace)) => TraceFile::lent(trace, location.clone(), process),
            (Origin::First | Origin::Attach, None) if is_root => {
                TraceFile::create(&location, process).map_err(failure)?
            }
            (_, None) => TraceFile::join(&location, process).map_err(failure)?,
        };
        trace_file.room = room;
        let host = config::hash(&start.host);
        let proc_stats = ProcStats::open(None);
        proc_stats.describe(&mut start);
        let mut readings = Schedule::default();
        if start.origin == Origin::Attach {
            readings.ignore_peaks_up_to(proc_stats.peak_resident_kib());
        }
        let mut header = Header { kind: Kind::START, run: location.run, process, sequence: 0, watermark: 0 };
        let mut framer = Framer::default();
        framer.frame(&header, &[&start.encode(), &platform.encode()], Effort::Store, &mut trace_file.pending);
        header.kind = Kind::EVENTS;
        header.sequence = 1;
        let mut writer = Self {
            channels,
            backlog: Backlog::default(),
            packer: Packer::new(0).with_table_size(TABLE_NODES),
            framer,
            names: StoredNames::default(),
            journal: Journal::open(&trace_file, lent.journal, process, host),
            trace_file,
            proc_stats,
            readings,
            contention: Contention::new(stamps),
            header,
            idle: Vec::new(),
            grows_again_us: None,
            idleness: Idleness::default(),
            sweep: Sweep::new(is_root),
            host,
            started_us: start.monotonic_us,
            interval_us: start.interval_us,
            next_tick_us: start.interval_us,
            ticks_seldom: false,
            next_flush_us: FLUSH_INTERVAL_US,
            flushed: Pace::default(),
            behind: false,
            ending_since_us: None,
            attached: start.origin == Origin::Attach,
            is_root,
            is_forked,
            has_started: false,
            on_detach: None,
            paused: start.paused,
            switch_recording,
            scans: Scans::default(),
        };
        writer.deliver();
        writer.refill();
        Ok(writer)
    }

    fn now_us(&self) -> u64 {
        sys::monotonic_us().saturating_sub(self.started_us)
    }

    /// Does whatever is due, and gives the time until more is.
    pub(super) fn work(&mut self) -> u64 {
        let now = self.now_us();
        if self.ending_since_us.is_some_and(|since| now < since + ENDING_GRACE_US) {
            return ENDING_GRACE_US / 10;
        }
        if let Some(on_detach) = self.on_detach {
            self.watch_attach_lock(on_detach);
            if status::has_stopped() {
                return 0;
            }
        }
        self.run_command();
        self.gather(self.is_tick_due(now).then_some(Occasion::Interval));
        if !self.has_news() {
            self.idle_along(now);
        } else if now >= self.next_flush_us || self.has_spent_enough() {
            self.flush_affordably();
        }
        let pause_us = self.advance_scan().min(self.advance_sweep(now));
        self.refill();
        self.next_tick_us.min(self.next_flush_us).saturating_sub(self.now_us()).min(pause_us)
    }

    /// Carries out a command from `tracker ctl`, if one is waiting.
    fn run_command(&mut self) {
        let Some((serial, command)) = self.journal.pending_command() else { return };
        if let Some(label) = self.journal.label_of_scan() {
            return self.run_scan_command(serial, &label);
        }
        match command {
            Some(Command::Mark(label)) => {
                self.tick_now();
                self.note(&Note::Mark { label: &label, time_us: self.now_us() });
            }
            Some(command) => self.set_recording(command == Command::Start),
            None => {}
        }
        self.write_out();
        self.journal.answer(serial);
    }

    pub fn set_recording(&mut self, on: bool) {
        if on == self.paused {
            self.note(&Note::Recording { on, time_us: self.now_us() });
            self.paused = !on;
            (self.switch_recording)(on);
        }
    }

    /// Packs every event that was committed before this call, and then a tick if there is an occasion for one.
    fn gather(&mut self, tick: Option<Occasion>) {
        self.gather_below(None, tick);
    }

    /// Packs the events below a stamp, which is by default a new one.
    fn gather_below(&mut self, stamp: Option<u64>, tick: Option<Occasion>) {
        let measurement = tick.map(|occasion| self.measure(occasion));
        let watermark = stamp.unwrap_or_else(|| self.next_watermark());
        while let Ok((buffer, chunk)) = self.channels.opened.1.try_recv() {
            self.backlog.add(buffer, chunk);
        }
        let (activity, now_us) = (self.backlog.snapshot(), self.now_us());
        self.contention.adapt(activity, now_us);
        self.tick_if_roused(measurement.as_ref().map_or(now_us, |measurement| measurement.tick.time_us));
        let packed = self.packer.len();
        loop {
            match self.backlog.merge(watermark, &mut self.packer) {
                Ok(Merged::Everything) => break,
                Ok(Merged::UntilFull) => self.flush_affordably(),
                Err(_) => return self.give_up("the program has overwritten the recorder's memory"),
            }
            self.offer_idle_chunks();
        }
        self.header.watermark = watermark;
        if self.packer.len() != packed {
            self.readings.note_events();
        }
        if lost_children::take_report() {
            self.packer.thread(0);
            self.packer.note(&OTHERS_LOST);
        }
        if let Some(measurement) = measurement {
            self.pack_measurement(measurement);
        }
    }

    fn next_watermark(&mut self) -> u64 {
        let watermark = order().next();
        if watermark >= self.header.watermark {
            return watermark;
        }
        self.contention.forbid_clock();
        order().count_on_from(self.header.watermark);
        self.packer.thread(0);
        self.packer.note(&Note::Lost { reason: b"the processor's clock went back, so some are out of order" });
        order().next()
    }

    /// Flushes with the best compression that neither holds the program up nor adds much to its processor time.
    fn flush_affordably(&mut self) {
        let now = Pace::at(self.now_us());
        let filled_in = now.since(std::mem::replace(&mut self.flushed, now));
        let effort = match filled_in.work_us().min(filled_in.wall_us) * 1000 / self.packer.len().max(1) as u64 {
            THOROUGH_FROM_NS_PER_BYTE.. if !self.behind => Effort::Thorough,
            BRISK_FROM_NS_PER_BYTE.. if !self.behind => Effort::Brisk,
            _ => Effort::Hurried,
        };
        self.flush(effort);
    }

    fn flush(&mut self, effort: Effort) {
        self.next_flush_us = self.now_us() + FLUSH_INTERVAL_US;
        self.behind = false;
        if !self.packer.is_empty() {
            self.backlog.announce(self.header.sequence);
            self.frame(effort);
        }
        self.frame_names();
        self.note_flushed();
        self.deliver();
        for chunk in self.backlog.take_spent() {
            if self.journal.has(chunk) {
                chunk.empty();
                self.idle.push(chunk);
            }
        }
    }

    fn frame(&mut self, effort: Effort) {
        self.note_framing();
        self.packer.finish(|parts| {
            let small = parts.iter().map(|part| part.len()).sum::<usize>() < STORED_BELOW;
            self.framer.frame(
                &self.header,
                parts,
                if small { Effort::Store } else { effort },
                &mut self.trace_file.pending,
            );
        });
        self.header.sequence += 1;
    }

    fn append(&mut self) -> Result<(), Errno> {
        self.trace_file.append(Purpose::Events, |size| self.journal.begin_append(size))
    }

    /// Appends the pending members, or holds them in the hope that the trouble passes.
    fn deliver(&mut self) {
        if status::has_stopped() {
            return;
        }
        match self.append() {
            Ok(()) => {
                self.journal.all_written(self.header.sequence);
                self.has_started = true;
                self.trace_file.set_counted(false);
            }
            Err(error) if trace_file::is_final(error) || self.trace_file.holds_too_much() => self.cannot_write(error),
            // A process that the trace does not know of would vanish if it were killed now.
            Err(error) if !self.has_started && !self.is_root && !self.trace_file.set_counted(true) => {
                self.cannot_write(error)
            }
            Err(_) => self.journal.holding_members(),
        }
    }

    /// Gives up, with one message for the whole run.
    fn cannot_write(&mut self, error: Errno) {
        if status::has_stopped() {
            return;
        }
        let is_first_in_family = lost_children::is_first_to_tell();
        let is_first = self.trace_file.mark_failure().unwrap_or(is_first_in_family && (self.is_root || self.is_forked));
        let reason = cannot_write_to(&self.trace_file.location, error);
        if is_first {
            return self.give_up(&reason);
        }
        status::stop(String::new());
        self.write_last_words(&reason);
    }

    pub(super) fn give_up(&mut self, reason: &str) {
        if !status::has_stopped() {
            status::stop(format!("recording has stopped: {reason}"));
            self.write_last_words(reason);
        }
    }

    fn write_last_words(&mut self, reason: &str) {
        // Removing the journal may make room for the trace to say what happened.
        self.journal.discard();
        self.backlog = Backlog::default();
        self.packer = Packer::new(u32::MAX);
        self.trace_file.pending.clear();
        self.header.sequence = self.journal.members_written();
        self.packer.note(&Note::Lost { reason: reason.as_bytes() });
        self.packer.note(&Note::End { how: Ending::Detached, time_us: self.now_us(), peak_rss_kib: 0 });
        self.frame(Effort::Store);
        if self.has_started {
            let _ = self.trace_file.append(Purpose::LastWords, |_| {});
        }
        self.framer = Framer::default();
        self.trace_file.pending = Vec::new();
        if self.attached || self.on_detach.is_some() { self.release_all() } else { self.close_descriptors() }
    }

    /// Adds a note after every event so far.
    pub fn note(&mut self, note: &Note) {
        self.gather(None);
        self.packer.thread(0);
        self.packer.note(note);
    }

    /// Adds notes as [`Self::note`] does. They may come in floods, and after the process has said that it is ending.
    pub fn notes<'a>(&mut self, notes: impl IntoIterator<Item = &'a Note<'a>>) {
        self.gather(None);
        self.packer.thread(0);
        for note in notes {
            self.packer.note(note);
        }
        if self.ending_since_us.is_some() {
            self.write_out();
        } else if self.packer.is_full() {
            self.flush_affordably();
        }
    }

    /// Leaves nothing unwritten.
    pub fn write_out(&mut self) {
        self.gather(None);
        self.flush(Effort::Hurried);
        if !status::has_stopped()
            && let Err(error) = self.append()
        {
            self.cannot_write(error);
        }
        self.deliver();
        self.offer_idle_chunks();
    }

    /// Writes how a child ended, at once: a reader takes a child that is gone without a word for killed.
    pub fn child_exited(&mut self, exit: ChildExit) {
        let header = Header { kind: Kind::CHILD_EXIT, sequence: 0, ..self.header };
        self.framer.frame(&header, &[&exit.encode()], Effort::Store, &mut self.trace_file.pending);
        self.deliver();
        if exit.killed {
            self.sweep.note_kill(exit.pid, self.now_us());
        }
    }

    /// Stores the symbol at an address of a module's file, for readers that will not find the file.
    pub fn store_name(&mut self, module: &Module, address: u64, symbol: &[u8]) {
        self.note_news();
        if self.names.add(module, address, symbol) || self.ending_since_us.is_some() {
            self.frame_names();
            self.deliver();
        }
    }

    fn frame_names(&mut self) {
        let header = Header { kind: Kind::SYMBOLS, process: 0, sequence: 0, watermark: 0, ..self.header };
        for body in self.names.take_bodies() {
            let effort = if body.len() < STORED_BELOW { Effort::Store } else { Effort::Brisk };
            self.framer.frame(&header, &[&body], effort, &mut self.trace_file.pending);
        }
    }

    /// Ends the process's part of the trace. `alone` says that no other thread has ever recorded.
    pub fn end(&mut self, how: Ending, alone: bool) {
        self.finish_scan();
        self.gather(Some(Occasion::End));
        let peak_rss_kib = match self.scans.settled {
            // The kernel's peak may be from before an attachment.
            _ if self.attached => 0,
            Some((_, peak_kib)) => self.sweep.peak_without(peak_kib),
            None => self.sweep.peak_without(self.proc_stats.peak_resident_kib()),
        };
        let time_us = self.now_us();
        self.packer.thread(0);
        // A copy of the file loses its mode, but not a note.
        if self.is_root && self.trace_file.is_marked() {
            self.packer.note(&OTHERS_LOST);
        }
        self.packer.note(&Note::End { how, time_us, peak_rss_kib });
        self.write_out();
        self.finish_sweep();
        self.journal.leave(alone && how == Ending::Exit);
        self.ending_since_us = Some(self.now_us());
    }

    pub fn resume(&mut self) {
        self.ending_since_us = None;
        if !self.journal.return_to() {
            self.journal = Journal::open(&self.trace_file, None, self.header.process, self.host);
            self.idle.clear();
            while self.channels.free.1.try_recv().is_ok() {}
            self.channels.journals.fetch_add(1, Ordering::Release);
            status::next_epoch();
            self.refill();
        }
        self.note(&Note::Resumed);
        self.write_out();
    }

    /// Counts in a child that is about to be forked, and that will use this process's journal.
    pub fn admit_guest(&mut self) {
        self.journal.add_user();
    }

    pub fn proc_directory(&self) -> Option<BorrowedFd<'_>> {
        self.proc_stats.directory()
    }

    /// Gives the path and run of the trace.
    pub(super) fn location(&self) -> &TraceLocation {
        &self.trace_file.location
    }

    /// Gives the program's exit status, if the last tick found that all its threads have gone.
    pub(super) fn exit_status_if_alone(&self) -> Option<i32> {
        self.proc_stats.last_exit_status()
    }

    /// Detaches, now or at any later tick, if `tracker attach` has released its lock on the trace or has died.
    ///
    /// `on_detach` runs after the trace has ended and before recording stops.
    pub fn watch_attach_lock(&mut self, on_detach: fn()) {
        self.on_detach = Some(on_detach);
        if self.trace_file.file.as_ref().is_none_or(|file| claim::is_locked(file, ATTACH_LOCK_BYTE)) {
            return;
        }
        // Ended first: after that some frees pass the hooks by.
        if self.ending_since_us.is_none() {
            self.end(Ending::Detached, false);
        }
        on_detach();
        status::stop("detached".to_owned());
        self.journal.discard();
        self.release_all();
    }

    /// Gives back all that no other thread can be using, and last the lock that shows the process as recording.
    fn release_all(&mut self) {
        self.backlog = Backlog::default();
        self.packer = Packer::new(u32::MAX);
        self.framer = Framer::default();
        self.idle = Vec::new();
        self.trace_file.pending = Vec::new();
        order().use_counter();
        self.close_descriptors();
        if let Some(lock_mapping) = self.trace_file.lock_mapping.take() {
            lock_mapping.release();
        }
    }

    /// Unmaps the journal's chunks, from a thread that does not have the writer's descriptor table.
    ///
    /// # Safety
    /// Recording has stopped, and no thread has a chunk any more.
    pub(super) unsafe fn unmap(mut self) {
        // The descriptors' numbers mean nothing in this thread's table.
        std::mem::forget((self.trace_file.file.take(), self.journal.file.take(), self.proc_stats));
        // SAFETY: by the caller.
        unsafe { self.journal.unmap() };
    }

    pub(super) fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 3] {
        [
            self.trace_file.file.as_ref().map(File::as_fd),
            self.journal.file.as_ref().map(File::as_fd),
            self.proc_stats.directory(),
        ]
    }

    pub(super) fn close_descriptors(&mut self) {
        self.finish_scan();
        self.trace_file.file = None;
        self.journal.file = None;
        self.proc_stats = ProcStats::default();
    }

    /// Takes these descriptors, and opens by name those that are missing.
    pub(super) fn adopt(&mut self, given: Descriptors) {
        self.trace_file.adopt(given.trace);
        self.journal.adopt(given.journal);
        self.proc_stats = ProcStats::open(given.proc_directory);
    }
}
