//! Scanning the process itself, while its only thread waits.

use super::contents::Survey;
use super::request::Request;
use super::roots::ThreadState;
use crate::base::sys::descriptors::File;
use crate::output::Writer;
use rustix::fd::AsFd;
use rustix::fs::OFlags;
use track_format::extra_note::ExtraNote;
use track_format::scan::{Obstacle, ScanNote, Trigger};

/// The size at which the notes so far are stored as a member.
const PART_BYTES: usize = 1 << 20;

/// Makes a whole scan. `is_confined` keeps it to the system calls that the recorder makes in any case.
pub fn scan(writer: &mut Writer, request: Request, label: &[u8], is_confined: bool) -> Result<(), Obstacle> {
    let began_us = request.recorder.time_us();
    if request.trigger == Trigger::Exit {
        writer.settle_resident_memory();
    }
    let process = writer.proc_directory().and_then(|folder| File::open_in(folder, b".", OFlags::DIRECTORY).ok());
    let process = process.ok_or(Obstacle::NoProc)?;
    let survey = Survey::take(request, process.as_fd(), is_confined)?;
    let threads = Vec::from_iter(request.caller.as_ref().map(ThreadState::of_caller));
    writer.gather_for_scan(None);
    request.begin(writer, label, began_us);

    let mut part = Part::default();
    let mut sink = |note: ScanNote| {
        part.add(note);
        if part.bytes.len() >= PART_BYTES { part.store(writer, is_confined) } else { Ok(()) }
    };
    let outcome = survey.describe_pages(&mut sink).and_then(|()| survey.describe(&threads, &mut sink));
    let outcome = outcome.and_then(|words| part.store(writer, is_confined).map(|()| words));
    let time_us = request.recorder.time_us();
    let words = outcome.unwrap_or(0);
    writer.scan_note(ScanNote::End { failure: outcome.err(), words, pause_us: time_us - began_us, time_us });
    Ok(())
}

/// Encoded notes that wait to be stored.
#[derive(Default)]
struct Part {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Part {
    fn add(&mut self, note: ScanNote) {
        let note = ExtraNote::Scan(note);
        let start = self.bytes.len();
        self.starts.push(start);
        self.bytes.resize(start + note.encoded_len(), 0);
        note.encode_into(&mut self.bytes[start..]);
    }

    fn store(&mut self, writer: &mut Writer, is_confined: bool) -> Result<(), Obstacle> {
        let mut notes = Vec::new();
        for start in self.starts.drain(..) {
            if let Some(ExtraNote::Scan(note)) = ExtraNote::decode(&self.bytes[start..]) {
                notes.push(note);
            }
        }
        let stored = writer.store_scan_part(&notes, !is_confined);
        self.bytes.clear();
        stored
    }
}
