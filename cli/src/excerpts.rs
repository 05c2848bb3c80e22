//! Reads the source lines around places that a trace names. A trace may name any path, so only plain text is read.

use serde::Serialize;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// Lines on each side of a place.
const CONTEXT: u32 = 5;
const LARGEST_FILE: u64 = 16 << 20;
const LONGEST_LINE: usize = 300;
/// For all the lines of a saved page.
const MOST_BYTES: usize = 4 << 20;

/// A file and a line.
pub type Place = (Arc<str>, u32);

#[derive(Serialize)]
pub struct Excerpt {
    lines: BTreeMap<u32, String>,
    /// The file was modified after the run began.
    changed: bool,
}

pub struct SourceFiles {
    pub sysroot: Option<PathBuf>,
    pub run_started: SystemTime,
}

impl SourceFiles {
    /// `None` unless the file is at hand.
    pub fn excerpt(&self, file: &str, places: &[u32]) -> Option<Excerpt> {
        let rooted = self.sysroot.as_ref().map(|root| root.join(file.trim_start_matches('/')));
        let (text, modified) = rooted.and_then(|path| read_text(&path)).or_else(|| read_text(Path::new(file)))?;
        let all: Vec<_> = text.lines().collect();
        let numbers = places.iter().filter(|&&line| line as usize <= all.len());
        let numbers = numbers.flat_map(|line| line.saturating_sub(CONTEXT).max(1)..=line + CONTEXT);
        let line = |number: u32| Some((number, all.get(number as usize - 1)?.chars().take(LONGEST_LINE).collect()));
        let lines: BTreeMap<_, _> = numbers.filter_map(line).collect();
        (!lines.is_empty()).then_some(Excerpt { lines, changed: modified > self.run_started })
    }

    /// Files are taken in the order in which they first appear, for as long as there is room.
    pub fn excerpts(&self, places: impl Iterator<Item = Place>) -> BTreeMap<String, Excerpt> {
        let (mut files, mut lines) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (file, line) in places {
            files.extend((!lines.contains_key(&file)).then(|| file.clone()));
            lines.entry(file).or_default().push(line);
        }
        let mut bytes = 0;
        let found = files.into_iter().filter_map(|file| Some((file.to_string(), self.excerpt(&file, &lines[&file])?)));
        let fits = |(_, excerpt): &(_, Excerpt)| {
            let had_room = bytes < MOST_BYTES;
            bytes += excerpt.lines.values().map(String::len).sum::<usize>();
            had_room
        };
        found.take_while(fits).collect()
    }
}

fn read_text(path: &Path) -> Option<(String, SystemTime)> {
    // Merely opening a device or a pipe can have an effect, so the path is checked both before and after.
    let is_plain = |metadata: &fs::Metadata| metadata.is_file() && (1..=LARGEST_FILE).contains(&metadata.len());
    fs::metadata(path).ok().filter(is_plain)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
    let (metadata, mut bytes) = (file.metadata().ok().filter(is_plain)?, Vec::new());
    file.take(metadata.len()).read_to_end(&mut bytes).ok()?;
    (!bytes.contains(&0)).then(|| Some((String::from_utf8_lossy(&bytes).into_owned(), metadata.modified().ok()?)))?
}
