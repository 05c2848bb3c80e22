//! The notes that a fold stores as they are.

use crate::folded::{self, Bytes};
use crate::replay::scans::ScanNotes;
use hashbrown::HashMap;
use track_format::event::ModuleId;
use track_format::extra_note::ExtraNote;
use track_format::note::Note;

/// What a note is about. A later one about the same takes its place.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
    Module(ModuleId),
    Frame(u64),
    Other(Bytes),
}

#[derive(Default)]
pub(crate) struct KeptNotes {
    /// The notes that describe code, and that mean the same wherever they stand among the events.
    pub descriptions: Vec<Bytes>,
    positions: HashMap<Subject, usize>,
    pub scans: ScanNotes,
}

impl KeptNotes {
    pub fn of(process: &folded::Process, start_us: u64) -> Self {
        let mut kept = Self { scans: ScanNotes::of(&process.scans, start_us), ..Self::default() };
        process.notes.iter().for_each(|note| kept.add(note));
        kept
    }

    /// A new kind of note that is an event, and no description, must be listed here and folded into a field.
    pub fn is_description(note: &ExtraNote) -> bool {
        !matches!(note, ExtraNote::Scan(_) | ExtraNote::Resident(_) | ExtraNote::ResidentPeak { .. })
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let subject = match (Note::decode(bytes), ExtraNote::decode(bytes)) {
            (Ok(Some(Note::Module(module))), _) => Subject::Module(module.id),
            (_, Some(ExtraNote::Scan(note))) => return self.scans.add(note, bytes),
            (_, Some(ExtraNote::NamedFrame(name))) => Subject::Frame(name.frame),
            (_, Some(note)) if Self::is_description(&note) => Subject::Other(bytes.into()),
            _ => return,
        };
        let position = *self.positions.entry(subject).or_insert(self.descriptions.len());
        match self.descriptions.get_mut(position) {
            Some(earlier) => *earlier = bytes.into(),
            None => self.descriptions.push(bytes.into()),
        }
    }
}
