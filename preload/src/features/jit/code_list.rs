//! Following a file in which a runtime lists its code as it makes it: a perf map, or a jitdump.

use crate::base::sys::descriptors::File;
use rustix::fd::{BorrowedFd, RawFd};
use rustix::fs::{AtFlags, CWD, FileType, OFlags, Stat};
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};
use track_format::note::MAX_TEXT;

crate::base::sys::seccomp::system_calls![SYS_fstat, SYS_geteuid, SYS_newfstatat, SYS_pread64];

const BUFFER_BYTES: usize = 64 << 10;
const TAIL_BYTES: u64 = 256;

/// The side of a list that hooks use, to learn whether there is more to read.
pub struct Watch {
    path: OnceLock<CString>,
    /// The program's own descriptor of the file, once that has no path any more; otherwise -1.
    descriptor: AtomicI32,
    /// A digest of the file's state when it was last read.
    seen: AtomicU64,
}

fn digest(stat: Option<Stat>) -> u64 {
    stat.map_or(0, |stat| (stat.st_ino << 40 | 1 << 39) ^ stat.st_size as u64 ^ stat.st_mtime_nsec << 32)
}

impl Watch {
    pub fn new() -> Self {
        Self { path: OnceLock::new(), descriptor: AtomicI32::new(-1), seen: AtomicU64::new(0) }
    }

    pub fn set_path(&self, path: &[u8]) {
        if let Ok(path) = CString::new(path) {
            self.path.get_or_init(|| path);
        }
    }

    pub fn path(&self) -> Option<&CStr> {
        self.path.get().map(CString::as_c_str)
    }

    /// Makes the file be read through the program's descriptor from now on.
    pub fn set_descriptor(&self, descriptor: RawFd) {
        self.descriptor.store(descriptor, Ordering::Relaxed);
    }

    /// Gives a digest of the file's state. It is for the program's threads, and takes one system call if there is a path.
    pub fn state(&self) -> u64 {
        digest(match self.descriptor.load(Ordering::Relaxed) {
            -1 => self.path().and_then(|path| rustix::fs::statat(CWD, path, AtFlags::SYMLINK_NOFOLLOW).ok()),
            // SAFETY: the call only asks, so it does no harm if the program has closed the number or reused it.
            descriptor => rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(descriptor) }).ok(),
        })
    }

    pub fn has_changed(&self) -> bool {
        self.state() != self.seen.load(Ordering::Acquire)
    }

    /// Says that all is read that the file had in this state.
    pub fn set_seen(&self, state: u64) {
        self.seen.store(state, Ordering::Release);
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    PerfMap,
    Jitdump,
}

/// A piece of code that a list tells of.
#[derive(Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    New { addresses: Range<u64>, name: &'a [u8] },
    Moved { from: u64, addresses: Range<u64> },
}

/// The side of a list that the writer uses, to read it.
pub struct Reader {
    format: Format,
    /// The user that the process started as.
    first_user: u32,
    /// The device and inode of the file that was read last.
    pub identity: Option<(u64, u64)>,
    offset: u64,
    /// The bytes before `offset`. If they change, the file has been written anew.
    tail: Vec<u8>,
}

pub fn identity_of(stat: &Stat) -> (u64, u64) {
    (stat.st_dev, stat.st_ino)
}

impl Reader {
    pub fn new(format: Format) -> Self {
        Self { format, first_user: rustix::process::geteuid().as_raw(), identity: None, offset: 0, tail: Vec::new() }
    }

    /// Tells whether a file can be the process's own. Anyone can make one of its name in /tmp.
    fn trusts(&self, stat: &Stat) -> bool {
        FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile
            && [self.first_user, rustix::process::geteuid().as_raw()].contains(&stat.st_uid)
    }

    /// Opens the file if it is trusted, and gives its size.
    fn open(&mut self, watch: &Watch) -> Option<(File, u64)> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK;
        let descriptor = watch.descriptor.load(Ordering::Relaxed);
        let link = format!("/proc/self/fd/{descriptor}");
        let file = if descriptor != -1 && rustix::fs::stat(&link).ok().as_ref().map(identity_of) == self.identity {
            File::open(link.as_bytes(), flags)
        } else {
            watch.set_descriptor(-1);
            File::open(watch.path()?.to_bytes(), flags | OFlags::NOFOLLOW)
        };
        let file = file.ok()?;
        let stat = rustix::fs::fstat(&file).ok().filter(|stat| self.trusts(stat))?;
        if self.identity.replace(identity_of(&stat)) != Some(identity_of(&stat))
            || self.tail != tail(&file, self.offset)
        {
            self.offset = 0;
        }
        Some((file, stat.st_size as u64))
    }

    /// Passes over what the file has now.
    pub fn skip_contents(&mut self, watch: &Watch) {
        if let Some((file, size)) = self.open(watch) {
            self.offset = size;
            self.tail = tail(&file, size);
        }
    }

    /// Visits the whole entries that have been added, and gives how many bytes they took.
    pub fn read(&mut self, watch: &Watch, visit: &mut dyn FnMut(Entry)) -> u64 {
        let Some((file, size)) = self.open(watch) else { return 0 };
        let (first, mut buffer) =
            (self.offset, vec![0; size.saturating_sub(self.offset).min(BUFFER_BYTES as u64) as usize]);
        while self.offset < size
            && let Ok(length) = rustix::io::pread(&file, &mut buffer[..], self.offset)
        {
            let used = match self.format {
                Format::PerfMap => read_lines(&buffer[..length], visit),
                Format::Jitdump => read_records(&buffer[..length], self.offset..size, visit),
            };
            if used == 0 {
                break;
            }
            self.offset += used;
        }
        self.tail = tail(&file, self.offset);
        self.offset - first
    }
}

fn tail(file: &File, end: u64) -> Vec<u8> {
    let mut bytes = vec![0; end.min(TAIL_BYTES) as usize];
    let length = rustix::io::pread(file, &mut bytes[..], end.saturating_sub(TAIL_BYTES)).unwrap_or(0);
    bytes.truncate(length);
    bytes
}

fn new_code(start: u64, size: u64, name: &[u8]) -> Entry<'_> {
    Entry::New { addresses: start..start.saturating_add(size), name: &name[..name.len().min(MAX_TEXT)] }
}

/// Reads lines of `START SIZE NAME`, and gives how many bytes it is done with.
fn read_lines(bytes: &[u8], visit: &mut dyn FnMut(Entry)) -> u64 {
    fn parse(line: &[u8]) -> Option<Entry<'_>> {
        let mut rest = line;
        let mut number = || {
            let (digits, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
            rest = after.trim_ascii();
            u64::from_str_radix(str::from_utf8(digits).ok()?.trim_start_matches("0x"), 16).ok()
        };
        let (start, size) = (number()?, number()?);
        (!rest.is_empty()).then(|| new_code(start, size, rest))
    }

    let whole = match bytes.iter().rposition(|&byte| byte == b'\n') {
        Some(end) => end + 1,
        // The start of a line that never fits is as good as the line.
        None if bytes.len() == BUFFER_BYTES => BUFFER_BYTES,
        None => 0,
    };
    for entry in bytes[..whole].split(|&byte| byte == b'\n').filter_map(parse) {
        visit(entry);
    }
    whole as u64
}

/// Reads the records of a jitdump that begin in `bytes`, and gives how many bytes it is done with. `unread` is the part
/// of the file from `bytes` to its end.
fn read_records(bytes: &[u8], unread: Range<u64>, visit: &mut dyn FnMut(Entry)) -> u64 {
    const MAGIC: u64 = 0x4a69_5444;
    const LOAD: u64 = 0;
    const MOVE: u64 = 1;
    const PREFIX_BYTES: u64 = 16;
    const NAME_AT: usize = 56;
    let half = |bytes: &[u8], at: usize| Some(u64::from(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?)));
    let word = |bytes: &[u8], at: usize| Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    if unread.start == 0 {
        return half(bytes, 8).filter(|_| half(bytes, 0) == Some(MAGIC)).unwrap_or(0);
    }
    let mut used = 0;
    while let Some(rest) = bytes.get(used as usize..)
        && let Some(size) = half(rest, 4).filter(|&size| size >= PREFIX_BYTES && unread.start + used + size <= unread.end)
        // The machine code follows the name, and is not needed.
        && let Some(record) = rest.get(..(size as usize).min(NAME_AT + MAX_TEXT))
    {
        let entry = || match half(record, 0)? {
            LOAD => Some(new_code(
                word(record, 32)?,
                word(record, 40)?,
                record.get(NAME_AT..)?.split(|&it| it == 0).next()?,
            )),
            MOVE => {
                let to = word(record, 40)?;
                Some(Entry::Moved { from: word(record, 32)?, addresses: to..to.saturating_add(word(record, 48)?) })
            }
            _ => None,
        };
        if let Some(entry) = entry() {
            visit(entry);
        }
        used += size;
    }
    used
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect(read: impl FnOnce(&mut dyn FnMut(Entry)) -> u64) -> (Vec<String>, u64) {
        let mut entries = Vec::new();
        let used = read(&mut |entry| {
            entries.push(match entry {
                Entry::New { addresses, name } => format!("{addresses:x?} {}", String::from_utf8_lossy(name)),
                Entry::Moved { from, addresses } => format!("{addresses:x?} from {from:x}"),
            });
        });
        (entries, used)
    }

    #[test]
    fn only_whole_and_well_formed_lines_are_read() {
        let text = b"10 8 a b\nnonsense\n0x20  0x10\tc\r\n30 8\nffffffffffffffff 8 d\n40 8 unfini";
        let (entries, used) = collect(|visit| read_lines(text, visit));
        assert_eq!(entries, ["10..18 a b", "20..30 c", "ffffffffffffffff..ffffffffffffffff d"]);
        assert_eq!(&text[used as usize..], b"40 8 unfini");
    }

    #[test]
    fn only_whole_records_are_read() {
        let record = |kind: u64, fields: &[u64], rest: &[u8]| {
            let size = (8 + fields.len() * 8 + rest.len()) as u64;
            let words = [size << 32 | kind].into_iter().chain(fields.iter().copied());
            words.flat_map(u64::to_ne_bytes).chain(rest.iter().copied()).collect::<Vec<_>>()
        };
        let load = record(0, &[0, 0, 0x10, 0x10, 4, 1], b"f\0code");
        let bytes =
            [load.clone(), record(3, &[0], b""), record(1, &[0, 0, 0x50, 0x10, 0x50, 4, 1], b""), load].concat();
        let cut = &bytes[..bytes.len() - 1];
        let (entries, used) = collect(|visit| read_records(cut, 40..40 + cut.len() as u64, visit));
        assert_eq!(entries, ["10..14 f", "50..54 from 10"]);
        assert_eq!(used, 62 + 16 + 64);
        for nonsense in [[0; 64], [0xff; 64]] {
            assert_eq!(collect(|visit| read_records(&nonsense, 0..64, visit)), (Vec::new(), 0));
            assert_eq!(collect(|visit| read_records(&nonsense, 40..104, visit)), (Vec::new(), 0));
        }
    }
}
