//! Which of a file's flaws cost it events.

use super::contents::{FILE, Trace};
use super::flaws::{Damage, Flaw};
use track_format::Error;
use track_format::member::Kind;

impl Trace {
    /// A kill or a full disk can tear a write. Nothing is lost if a journal or a second try has supplied the member.
    pub(super) fn is_harmless(&self, flaw: &Flaw) -> bool {
        match flaw.torn() {
            Some(index) if index.kind == Kind::JUMP => true,
            Some(index) => self.process(index.process).is_some_and(|process| index.sequence < process.next_sequence),
            // Too short to say whose it was.
            None => matches!(flaw.claim, Err(Error::Truncated)) && self.recovered().next().is_some(),
        }
    }

    /// The flaws before an offset that have cost events, each as the end of a sentence about the file.
    pub(super) fn flaws_before(&self, end: u64) -> impl Iterator<Item = String> {
        let Damage { flaws, unlisted, tail, .. } = &self.damage;
        let being_written = |tail: &&Flaw| tail.error == Error::Truncated && self.is_recording();
        let flaws = flaws.iter().chain(tail.iter().filter(move |tail| !being_written(tail)));
        let flaws = flaws
            .filter(move |flaw| (flaw.source != FILE || flaw.offset < end) && !self.is_harmless(flaw))
            .map(|flaw| {
                let Flaw { offset, length, error, .. } = flaw;
                let inflated = if flaw.source == FILE { "" } else { " of its inflated data" };
                match error {
                    Error::Truncated => format!("is cut short after byte {offset}{inflated}"),
                    _ => format!("is damaged for {length} bytes from byte {offset}{inflated}: {error}"),
                }
            });
        let more = (*unlisted != 0).then(|| format!("is damaged in {unlisted} more places"));
        flaws.chain(more)
    }

    /// What is wrong with the file as a whole, a sentence each. Replay finds what is wrong inside a member.
    pub fn damage(&self) -> Vec<String> {
        let startless = (!self.startless.is_empty()).then(|| {
            format!("has lost the start, with the command and settings, of {} of its processes", self.startless.len())
        });
        let all = self
            .damage
            .remarks
            .iter()
            .chain(&self.shortfall)
            .cloned()
            .chain(self.flaws_before(u64::MAX))
            .chain(startless);
        all.map(|remark| format!("{} {remark}", self.path.display())).collect()
    }
}
