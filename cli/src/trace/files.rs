//! Small operations on files that the other modules share.

use anyhow::{Result, ensure};
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// Follows no link, and waits for no pipe.
pub fn open_regular(path: &Path) -> Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    ensure!(file.metadata()?.is_file(), "it is not a regular file");
    Ok(file)
}

pub fn is_same_file(one: io::Result<Metadata>, other: io::Result<Metadata>) -> bool {
    matches!((one, other), (Ok(one), Ok(other)) if (one.dev(), one.ino()) == (other.dev(), other.ino()))
}

/// Reads until the buffer is full or the file ends, and gives how much that was.
pub fn fill(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// Copies as much of a range as there is, to another file or to a place in the same one that does not overlap it.
pub fn copy_range(from: &File, range: Range<u64>, to: &File, offset: u64) -> io::Result<()> {
    const BLOCK: u64 = 256 << 10;
    let mut block = vec![0; range.end.saturating_sub(range.start).min(BLOCK) as usize];
    for start in range.clone().step_by(BLOCK as usize) {
        let length = fill(from, start, &mut block[..(range.end - start).min(BLOCK) as usize])?;
        to.write_all_at(&block[..length], offset + start - range.start)?;
    }
    Ok(())
}
