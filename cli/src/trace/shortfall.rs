//! Reads the marks of a trace that its processes could not write to. [`track_format::shortfall`] describes them.

use super::contents::{FILE, Trace};
use std::os::unix::fs::MetadataExt;
use track_format::shortfall::{self, COUNT_OFFSET, MAX_COUNT};

const CAUSES: &str = "the disk was full, a limit on its size was reached, or it was truncated";

impl Trace {
    /// What the file is now known to lack, as the end of a sentence about it. A process that gets its events written
    /// after all takes its mark back.
    pub(super) fn read_shortfall(&self) -> std::io::Result<Option<String>> {
        let mut head = Vec::new();
        self.sources[FILE].read(0, COUNT_OFFSET + 1, &mut head)?;
        let is_marked =
            self.file().and_then(|file| file.metadata().ok()).is_some_and(|it| shortfall::is_marked(it.mode()));
        let whose = match shortfall::count(&head).unwrap_or(0) {
            0 if is_marked => "its run".to_owned(),
            0 if self.sources[FILE].size()? < self.scanned => return Ok(Some("has been truncated".to_owned())),
            0 => return Ok(None),
            1 => "1 process".to_owned(),
            MAX_COUNT => format!("{MAX_COUNT} or more processes"),
            count => format!("{count} processes"),
        };
        Ok(Some(format!("lacks events that {whose} could not write: {CAUSES}")))
    }
}
