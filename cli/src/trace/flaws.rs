//! The parts of a file that are no whole member.

use track_format::Error;
use track_format::member::{GZIP_HEADER_LEN, Index};

/// The most flaws that are listed. Flaws past this many are only counted.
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
    pub fn torn(&self) -> Option<Index> {
        self.claim.ok().filter(|index| (GZIP_HEADER_LEN as u64..index.member_len.into()).contains(&self.length))
    }
}

#[derive(Default)]
pub(super) struct Damage {
    pub flaws: Vec<Flaw>,
    /// How many flaws came after the list was full.
    pub unlisted: u64,
    /// The flaw that the file ends with. It may yet grow into a member.
    pub tail: Option<Flaw>,
    /// Other trouble. Each is the end of a sentence about the file.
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
