//! Whether a program would take the library through `LD_PRELOAD`, and run as it does without.

use crate::base::sys::descriptors::File;
use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64};
use rustix::fs::{self, FileType, Mode, OFlags};

crate::base::sys::seccomp::system_calls![SYS_newfstatat, SYS_pread64];

/// The kernel's limits on a script's first line, and on interpreters that are scripts themselves.
const HEAD_BYTES: u64 = 256;
const MOST_INTERPRETERS: usize = 4;
/// No more is read of a table, whatever size the file claims.
const MOST_BYTES: u64 = 64 << 10;

/// A file's device and inode.
pub type FileId = (u64, u64);

pub fn file_id(path: &[u8]) -> Option<FileId> {
    fs::stat(path).ok().map(|stat| (stat.st_dev, stat.st_ino))
}

/// Tells whether this names a sanitizer's runtime, which aborts unless it is loaded first.
pub fn names_sanitizer(names: &[u8]) -> bool {
    [&b"san.so"[..], b"libclang_rt."].iter().any(|mark| names.windows(mark.len()).any(|part| part == *mark))
}

/// Tells whether the program or script at an absolute path is run by this loader, without privileges or a sanitizer.
/// It opens files, so it is for the writer.
pub fn takes_library(path: &[u8], loader: FileId) -> Option<bool> {
    let mut path = path.to_vec();
    for _ in 0..=MOST_INTERPRETERS {
        let mode = fs::stat(path.as_slice()).ok().filter(|_| path.starts_with(b"/"))?.st_mode;
        if FileType::from_raw_mode(mode) != FileType::RegularFile
            || Mode::from_raw_mode(mode).intersects(Mode::SUID | Mode::SGID)
        {
            return Some(false);
        }
        let file = File::open(&path, OFlags::NONBLOCK).ok()?;
        let head = read(&file, 0, HEAD_BYTES)?;
        let Some(line) = head.strip_prefix(b"#!") else { return is_plain_program(&file, &head, loader) };
        path = line.trim_ascii_start().split(u8::is_ascii_whitespace).next()?.to_vec();
    }
    None
}

fn is_plain_program(file: &File, head: &[u8], loader: FileId) -> Option<bool> {
    let (header, _) = object::from_bytes::<FileHeader64<LE>>(head).ok()?;
    if header.e_ident.magic != elf::ELFMAG || header.e_ident.class != elf::ELFCLASS64 {
        return Some(false);
    }
    let table_bytes = u64::from(header.e_phnum.get(LE)) * size_of::<ProgramHeader64<LE>>() as u64;
    let segments = read(file, header.e_phoff.get(LE), table_bytes)?;
    let segments = object::slice_from_all_bytes::<ProgramHeader64<LE>>(&segments).ok()?;
    let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type.get(LE) == kind);
    let contents = |kind| of_kind(kind).next().and_then(|it| read(file, it.p_offset.get(LE), it.p_filesz.get(LE)));
    if file_id(first_string(&contents(elf::PT_INTERP)?)) != Some(loader) {
        return Some(false);
    }

    let dynamic = contents(elf::PT_DYNAMIC)?;
    let dynamic = object::slice_from_all_bytes::<Dyn64<LE>>(&dynamic).ok()?;
    let values = |tag| dynamic.iter().filter(move |entry| entry.d_tag.get(LE) == tag).map(|entry| entry.d_val.get(LE));
    let address = values(elf::DT_STRTAB).next()?;
    let names = of_kind(elf::PT_LOAD).find_map(|segment| {
        let inside = address.checked_sub(segment.p_vaddr.get(LE)).filter(|&at| at < segment.p_filesz.get(LE))?;
        inside.checked_add(segment.p_offset.get(LE))
    })?;
    for name in values(elf::DT_NEEDED) {
        if names_sanitizer(first_string(&read(file, names.checked_add(name)?, HEAD_BYTES)?)) {
            return Some(false);
        }
    }
    Some(true)
}

fn first_string(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Reads up to `length` bytes.
fn read(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length.min(MOST_BYTES) as usize];
    let length = rustix::io::pread(file, &mut bytes, offset).ok()?;
    bytes.truncate(length);
    Some(bytes)
}
