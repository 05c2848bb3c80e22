//! The writer's part in a scan: placing its notes among the events, and storing it while the program runs on.

use super::Writer;
use crate::base::callbacks::Callbacks;
use crate::base::status;
use crate::base::sys::futex;
use crate::output::claim::within_size_limit;
use crate::output::resident::Occasion;
use crate::output::running_scan::{RunningScan, ScanProgress};
use track_format::control;
use track_format::extra_note::ExtraNote;
use track_format::member::Effort;
use track_format::note::Note;
use track_format::scan::{Obstacle, ScanNote};

/// The time between looks at a scan that has nothing to store yet.
const POLL_US: u64 = 200;
/// The room that a scan leaves for the events to come.
const SPARE_DISK_BYTES: u64 = 4 << 20;

/// The functions that begin a scan with this label, for `tracker ctl`.
// SAFETY: the type is a function pointer.
pub static ON_SCAN_COMMAND: Callbacks<fn(&mut Writer, &[u8])> = unsafe { Callbacks::new() };

impl Writer {
    pub fn is_scanning(&self) -> bool {
        self.scans.running.is_some()
    }

    /// Begins the scan that command `serial` asks for. The command waits in the journal while another scan runs.
    pub(super) fn run_scan_command(&mut self, serial: u64, label: &[u8]) {
        if self.is_scanning() {
            return;
        }
        self.scans.command = Some(serial);
        self.scans.failure = Some(Obstacle::Unsupported);
        for begin in ON_SCAN_COMMAND.iter() {
            begin(self, label);
        }
        if !self.is_scanning() {
            self.conclude_scan();
        }
    }

    /// Takes the process's final figures of resident memory, ahead of a scan whose reading makes shared pages resident.
    pub fn settle_resident_memory(&mut self) {
        self.gather(Some(Occasion::End));
        self.scans.settled = Some((self.read_tick(), self.proc_stats.peak_resident_kib()));
    }

    /// Packs the events before a scan's instant: those below `stamp`, or else all so far.
    pub fn gather_for_scan(&mut self, stamp: Option<u64>) {
        self.gather_below(stamp.filter(|&stamp| stamp >= self.header.watermark), Some(Occasion::Moment));
    }

    /// Adds a note after the events that are packed, and before those that are not.
    pub fn adjoining_note(&mut self, note: &Note) {
        self.packer.thread(0);
        self.packer.note(note);
    }

    /// Adds a note of a scan, as [`Self::adjoining_note`] does.
    pub fn scan_note(&mut self, note: ScanNote) {
        match note {
            ScanNote::End { failure, .. } => self.scans.failure = failure,
            ScanNote::Skipped { why, .. } => self.scans.failure = Some(why),
            _ => {}
        }
        self.extra_note(&ExtraNote::Scan(note));
    }

    /// Adds a note of the later kinds, as [`Self::adjoining_note`] does.
    pub fn extra_note(&mut self, note: &ExtraNote) {
        self.packer.thread(0);
        self.packer.extra_note(note);
    }

    /// Writes notes as a member of their own, or not at all if that could leave the events without room.
    /// `may_ask_disk` allows a system call that the recorder does not make otherwise.
    pub fn store_scan_part(&mut self, notes: &[ScanNote], may_ask_disk: bool) -> Result<(), Obstacle> {
        self.flush(Effort::Hurried);
        let bytes: usize = notes.iter().map(|&note| ExtraNote::Scan(note).encoded_len()).sum();
        if !self.has_room_for(bytes as u64, may_ask_disk) {
            return Err(Obstacle::NoDiskSpace);
        }
        if notes.is_empty() {
            return Ok(());
        }
        for &note in notes {
            self.scan_note(note);
        }
        self.frame(Effort::Hurried);
        let appended = self.append();
        if appended.is_err() {
            self.trace_file.pending.clear();
            self.header.sequence -= 1;
        }
        self.deliver();
        appended.map_err(|_| Obstacle::NoDiskSpace)
    }

    fn has_room_for(&self, bytes: u64, may_ask_disk: bool) -> bool {
        let is_working = !status::has_stopped() && self.trace_file.pending.is_empty();
        let Some(file) = self.trace_file.file.as_ref().filter(|_| is_working) else { return false };
        let size = rustix::fs::fstat(file).map_or(0, |stat| stat.st_size as u64);
        // A device, or a file system that has no size, counts no blocks.
        let disk = may_ask_disk.then(|| rustix::fs::fstatfs(file).ok()).flatten().filter(|disk| disk.f_blocks != 0);
        let fits_cap = self.trace_file.room.fits_scan_part(file, bytes);
        let bytes = bytes + SPARE_DISK_BYTES;
        fits_cap
            && within_size_limit(size + bytes).is_ok()
            && disk.is_none_or(|disk| disk.f_bavail.saturating_mul(disk.f_bsize as u64) >= bytes)
    }

    /// Takes over a scan that has begun. Its descriptors and its process belong to the writer's thread.
    pub fn follow_scan(&mut self, scan: Box<dyn RunningScan<Self>>) {
        self.scans.running = Some(scan);
        if self.ending_since_us.is_some() {
            self.finish_scan();
        }
    }

    /// Stores what a running scan has ready, and gives the time until it should be called again.
    pub(super) fn advance_scan(&mut self) -> u64 {
        let Some(mut scan) = self.scans.running.take() else { return u64::MAX };
        let progress = scan.advance(self);
        if progress == ScanProgress::Ended || status::has_stopped() {
            drop(scan);
            self.conclude_scan();
        } else {
            self.scans.running = Some(scan);
        }
        if progress == ScanProgress::Waiting { POLL_US } else { 0 }
    }

    /// Waits until a running scan is in the trace. Meanwhile threads that allocate still get chunks.
    pub fn finish_scan(&mut self) {
        if status::has_stopped() {
            self.scans.running = None;
        }
        while self.is_scanning() {
            self.gather(None);
            self.refill();
            if self.advance_scan() == POLL_US {
                futex::sleep(POLL_US);
            }
        }
    }

    fn conclude_scan(&mut self) {
        if status::has_stopped() {
            return;
        }
        self.write_out();
        if let Some(serial) = self.scans.command.take() {
            self.journal.answer_with(serial, control::encode_scan_outcome(self.scans.failure));
        }
    }
}
