//! Which of a file's flaws cost it events.

use super::{FILE, Trace};
use track_format::Error;
use track_format::member::{GZIP_HEADER_LEN, Index};

/// Flaws past this many are only counted.
const MAX_FLAWS: usize = 1000;

/// Bytes that are no whole member.
#[derive(Debug, Clone, Copy)]
pub(super) struct Flaw {
    pub source: usize,
    pub offset: u64,
    pub length: u64,
    pub error: Error,
    /// What the bytes say they are.
    pub claim: Result<Index, Error>,
}

impl Flaw {
    /// The member that these bytes are the first part of.
    fn torn(&self) -> Option<Index> {
        self.claim.ok().filter(|index| (GZIP_HEADER_LEN as u64..index.member_len.into()).contains(&self.length))
    }
}

#[derive(Default)]
pub(super) struct Damage {
    pub flaws: Vec<Flaw>,
    unlisted: u64,
    /// The flaw that the file ends with. It may yet grow into a member.
    pub tail: Option<Flaw>,
    /// Each is the end of a sentence about the file.
    pub remarks: Vec<String>,
}

impl Damage {
    pub fn add(&mut self, flaw: Flaw) {
        if self.flaws.len() < MAX_FLAWS { self.flaws.push(flaw) } else { self.unlisted += 1 }
    }

    pub fn remark(&mut self, remark: String) {
        if self.remarks.len() < MAX_FLAWS && !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }
}

impl Trace {
    /// A kill or a full disk can tear a write. Nothing is lost if a journal or a second try has supplied the member.
    pub(super) fn is_harmless(&self, flaw: &Flaw) -> bool {
        match flaw.torn() {
            Some(index) => self.process(index.process).is_some_and(|process| index.sequence < process.next_sequence),
            // Too short to say whose it was.
            None => matches!(flaw.claim, Err(Error::Truncated)) && self.recovered().next().is_some(),
        }
    }

    /// What is wrong with the file as a whole, a sentence each. Replay finds what is wrong inside a member.
    pub fn damage(&self) -> Vec<String> {
        let Damage { flaws, unlisted, tail, remarks } = &self.damage;
        let being_written = |tail: &&Flaw| tail.error == Error::Truncated && self.is_recording();
        let flaws = flaws.iter().chain(tail.iter().filter(|tail| !being_written(tail)));
        let flaws = flaws.filter(|flaw| !self.is_harmless(flaw)).map(|flaw| {
            let Flaw { offset, length, error, .. } = flaw;
            let inflated = if flaw.source == FILE { "" } else { " of its inflated data" };
            match error {
                Error::Truncated => format!("is cut short after byte {offset}{inflated}"),
                _ => format!("is damaged for {length} bytes from byte {offset}{inflated}: {error}"),
            }
        });
        let more = (*unlisted != 0).then(|| format!("is damaged in {unlisted} more places"));
        let startless = (!self.startless.is_empty()).then(|| {
            format!("has lost the start, with the command and settings, of {} of its processes", self.startless.len())
        });
        let all = remarks.iter().cloned().chain(flaws).chain(more).chain(startless);
        all.map(|remark| format!("{} {remark}", self.path.display())).collect()
    }
}
