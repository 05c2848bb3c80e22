//! Where a command's results go.

use crate::trace::is_same_file;
use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

/// The width of text that goes to no terminal.
const DEFAULT_WIDTH: usize = 120;

/// Fails if the output is one of the inputs.
pub fn refuse_to_overwrite(output: Option<&Path>, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    let Some(output) = output else { return Ok(()) };
    for input in inputs {
        let input = input.as_ref();
        if input.is_file() && is_same_file(input.metadata(), output.metadata()) {
            bail!("the output would overwrite the input {}", output.display());
        }
    }
    Ok(())
}

/// A file, or standard output.
pub struct Output {
    file: File,
    name: String,
}

impl Output {
    /// Creates the file. No path, or `-`, is standard output.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let (file, name) = match path.filter(|&path| path != "-") {
            Some(path) => (File::create(path), path.display().to_string()),
            None => (io::stdout().as_fd().try_clone_to_owned().map(File::from), "standard output".to_owned()),
        };
        Ok(Self { file: file.with_context(|| format!("cannot write to {name}"))?, name })
    }

    pub fn standard_error() -> Result<Self> {
        Ok(Self { file: io::stderr().as_fd().try_clone_to_owned()?.into(), name: "standard error".to_owned() })
    }

    /// The number of columns that text may take: the terminal's, or without one, what `COLUMNS` says.
    pub fn width(&self) -> usize {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the descriptor is open, and the call writes only to `size`.
        let known = unsafe { libc::ioctl(self.file.as_raw_fd(), libc::TIOCGWINSZ, &mut size) } == 0;
        let asked = || std::env::var("COLUMNS").ok()?.parse().ok().filter(|&columns: &u16| columns != 0);
        Some(size.ws_col).filter(|&columns| known && columns != 0).or_else(asked).map_or(DEFAULT_WIDTH, usize::from)
    }

    /// Writes a view. A reader that leaves early, as `head` does, is no error.
    pub fn write(self, view: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut out = BufWriter::new(self.file);
        match view(&mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.with_context(|| format!("cannot write to {}", self.name)),
        }
    }

    /// Like [`Self::write`], and drops the view's styles unless this is a terminal that wants them.
    pub fn write_styled(self, view: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        if AutoStream::choice(&self.file) != ColorChoice::Never {
            return self.write(view);
        }
        self.write(|out| {
            let mut styled = Vec::new();
            view(&mut styled)?;
            anstream::adapter::strip_bytes(&styled).try_for_each(|plain| out.write_all(plain))
        })
    }
}
