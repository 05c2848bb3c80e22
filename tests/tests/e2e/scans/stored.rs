//! The scans in a trace, as the recorder stored them.

use std::collections::BTreeMap;
use track_format::extra_note::ExtraNote;
use track_format::member::{Index, Kind};
use track_format::scan::{Missing, Obstacle, ScanNote, Trigger};
use track_format::unpack::Batch;
use tracker_tests::Scratch;

/// A scan that was begun or skipped.
#[derive(Debug)]
pub struct Scan {
    pub trigger: Trigger,
    pub label: String,
    pub cleared: bool,
    pub outcome: Result<(), Obstacle>,
    /// Whether it was given up before it had cost the program anything.
    pub is_skipped: bool,
    pub threads: usize,
    pub missing: Vec<(Missing, Obstacle)>,
    words: u64,
    last_location: u64,
}

impl Scan {
    fn new(trigger: Trigger, label: &[u8], cleared: bool, why: Obstacle) -> Self {
        let label = String::from_utf8_lossy(label).into_owned();
        Self {
            trigger,
            label,
            cleared,
            outcome: Err(why),
            is_skipped: false,
            threads: 0,
            missing: Vec::new(),
            words: 0,
            last_location: 0,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.outcome.is_ok() && self.missing.is_empty() && self.words > 0
    }

    fn add(&mut self, note: ScanNote) {
        match note {
            ScanNote::Thread { .. } => self.threads += 1,
            ScanNote::Missing { what, why } => self.missing.push((what, why)),
            ScanNote::Words(words) => {
                for word in words.iter().map(Result::unwrap) {
                    assert!(word.location > self.last_location, "words ascend");
                    self.last_location = word.location;
                    self.words += 1;
                }
            }
            ScanNote::End { failure, words, .. } => {
                assert!(failure.is_some() || words == self.words, "{} words of {words}", self.words);
                self.outcome = failure.map_or(Ok(()), Err);
            }
            _ => {}
        }
    }
}

/// Gives the scans of `trace.gz`, process by process.
pub fn scans(scratch: &Scratch) -> Vec<Scan> {
    let trace = std::fs::read(scratch.join("trace.gz")).unwrap();
    let mut by_process = BTreeMap::<_, Vec<Scan>>::new();
    let (mut rest, mut inflated) = (trace.as_slice(), Vec::new());
    while !rest.is_empty() {
        let index = Index::parse(rest).unwrap();
        let member = rest.split_off(..index.member_len as usize).unwrap();
        if index.kind != Kind::EVENTS {
            continue;
        }
        let batch = Batch::decode(index.inflate(member, &mut inflated).unwrap().body).unwrap();
        let scans = by_process.entry(index.process).or_default();
        for position in 0..batch.notes.len() as u32 {
            let Some(ExtraNote::Scan(note)) = batch.extra_note(position) else { continue };
            match note {
                ScanNote::Begin { trigger, label, cleared, .. } => {
                    scans.push(Scan::new(trigger, label, cleared, Obstacle::Interrupted));
                }
                ScanNote::Skipped { trigger, why, .. } => {
                    scans.push(Scan { is_skipped: true, ..Scan::new(trigger, b"", false, why) })
                }
                _ => scans.last_mut().expect("a scan has begun").add(note),
            }
        }
    }
    by_process.into_values().flatten().collect()
}
