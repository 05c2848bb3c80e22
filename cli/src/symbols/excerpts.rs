//! Reads the source lines around places that a trace names. A trace may name any path, so only plain text is read.

use serde::Serialize;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// An excerpt has this many lines on each side of a place.
const CONTEXT_LINES: u32 = 5;
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_CHARS: usize = 300;
/// A saved page takes no further file once its excerpts have this many bytes.
const MAX_TOTAL_BYTES: usize = 4 << 20;

/// A source file's path, and a line number in it.
pub type SourceLine = (Arc<str>, u32);

/// Some lines of one source file, by their numbers.
#[derive(Serialize)]
pub struct Excerpt {
    lines: BTreeMap<u32, String>,
    /// The file was modified after the run began.
    changed: bool,
}

/// Reads the source files of one run.
pub struct SourceFiles {
    /// A copy of the traced machine's files, searched before this machine's.
    pub sysroot: Option<PathBuf>,
    pub run_started: SystemTime,
}

impl SourceFiles {
    /// The lines around these line numbers of `file`, or `None` if it is not at hand.
    pub fn excerpt(&self, file: &str, places: &[u32]) -> Option<Excerpt> {
        let rooted = self.sysroot.as_ref().map(|root| root.join(file.trim_start_matches('/')));
        let (text, modified) = rooted.and_then(|path| read_text(&path)).or_else(|| read_text(Path::new(file)))?;
        let all: Vec<_> = text.lines().collect();
        let numbers = places.iter().filter(|&&line| line as usize <= all.len());
        let numbers = numbers.flat_map(|line| line.saturating_sub(CONTEXT_LINES).max(1)..=line + CONTEXT_LINES);
        let line = |number: u32| Some((number, all.get(number as usize - 1)?.chars().take(MAX_LINE_CHARS).collect()));
        let lines: BTreeMap<_, _> = numbers.filter_map(line).collect();
        (!lines.is_empty()).then_some(Excerpt { lines, changed: modified > self.run_started })
    }

    /// An excerpt for each file among `places`. Files are taken in the order in which they first appear, for as long as
    /// there is room.
    pub fn excerpts(&self, places: impl Iterator<Item = SourceLine>) -> BTreeMap<String, Excerpt> {
        let mut files = Vec::new();
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for (file, line) in places {
            if !lines.contains_key(&file) {
                files.push(file.clone());
            }
            lines.entry(file).or_default().push(line);
        }
        let mut excerpts = BTreeMap::new();
        let mut bytes = 0;
        for file in files {
            if bytes >= MAX_TOTAL_BYTES {
                break;
            }
            if let Some(excerpt) = self.excerpt(&file, &lines[&file]) {
                bytes += excerpt.lines.values().map(String::len).sum::<usize>();
                excerpts.insert(file.to_string(), excerpt);
            }
        }
        excerpts
    }
}

/// The text and the modification time of a regular file that is neither huge nor binary.
fn read_text(path: &Path) -> Option<(String, SystemTime)> {
    // Merely opening a device or a pipe can have an effect, so the path is checked both before and after.
    let is_plain = |metadata: &fs::Metadata| metadata.is_file() && (1..=MAX_FILE_BYTES).contains(&metadata.len());
    fs::metadata(path).ok().filter(is_plain)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
    let metadata = file.metadata().ok().filter(is_plain)?;
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes).ok()?;
    if bytes.contains(&0) {
        return None;
    }
    Some((String::from_utf8_lossy(&bytes).into_owned(), metadata.modified().ok()?))
}
