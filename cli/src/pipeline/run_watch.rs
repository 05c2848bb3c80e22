//! Notices when a path comes to hold another run than the one that is being shown.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use track_format::member::Header;
use track_format::process::RunId;

/// What a path led to at one time.
#[derive(Clone, Copy)]
struct Sighting {
    file: (u64, u64),
    /// `None` if the file does not begin as the recorder writes it.
    run: Option<RunId>,
    size: u64,
}

impl Sighting {
    /// `None` unless there is a regular file with something in it. A pipe is never opened.
    fn of(path: &Path) -> Option<Self> {
        path.is_file().then_some(())?;
        let (file, mut head) = (File::open(path).ok()?, Vec::new());
        let metadata = file.metadata().ok().filter(|metadata| metadata.len() != 0)?;
        file.take(Header::STORED_PREFIX_LEN as u64).read_to_end(&mut head).ok()?;
        let run = Header::peek_stored(&head).map(|header| header.run);
        Some(Self { file: (metadata.dev(), metadata.ino()), run, size: metadata.len() })
    }

    /// A rerun makes a new file, and a copy may put another run into the same one.
    fn is_of_same_run(&self, other: &Self) -> bool {
        self.file == other.file && self.run.zip(other.run).is_none_or(|(one, other)| one == other)
    }
}

/// Watches the path of a trace. It looks before the trace is opened, so a run that comes in between is not missed.
pub(crate) struct RunWatch {
    path: PathBuf,
    seen: Option<Sighting>,
}

impl RunWatch {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), seen: Sighting::of(path) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether there was no trace yet, in a folder where a recorder could make one.
    pub fn is_early(&self) -> bool {
        let has_folder = self.path.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
        let could_be_written = match self.path.metadata() {
            Ok(metadata) => metadata.is_file() && File::open(&self.path).is_ok(),
            Err(error) => error.kind() == ErrorKind::NotFound && has_folder,
        };
        self.seen.is_none() && could_be_written
    }

    /// Whether the path should be opened anew: it holds another run, or one that `has_failed` to open has grown.
    /// A trace that is merely removed or moved away is still the latest run.
    pub fn has_news(&mut self, has_failed: bool) -> bool {
        let Some(now) = Sighting::of(&self.path) else { return false };
        let is_news = self.seen.is_none_or(|seen| !seen.is_of_same_run(&now) || (has_failed && seen.size != now.size));
        if is_news {
            self.seen = Some(now);
        }
        is_news
    }
}
