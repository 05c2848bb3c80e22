//! The process's mappings, from `smaps`.

use super::proc_status::{OWN_FOLDER, number_after};
use crate::base::sys::descriptors::File;
use rustix::fd::BorrowedFd;
use rustix::fs::OFlags;
use std::ops::Range;
use track_format::scan::Obstacle;

super::seccomp::system_calls![SYS_read];

/// The longest line: a path, with each of its bytes escaped, and the fields before it.
const LONGEST_LINE: usize = 20 << 10;
/// The size and alignment of the heaps of glibc's further arenas.
pub const ARENA_HEAP_BYTES: usize = 64 << 20;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<usize>,
    pub is_accessible: bool,
    pub is_writable: bool,
    pub is_shared: bool,
    /// The file's path, a name in brackets, or nothing.
    pub name: Vec<u8>,
    /// The memory in it that the process has written, whether resident or swapped out, if the kernel says.
    pub written_kib: Option<u64>,
    /// Its share of RSS, and the parts of that which are of no file, and which another process maps too.
    pub resident_kib: u64,
    pub anonymous_kib: u64,
    pub shared_kib: u64,
    /// The memory that it has outside RSS.
    pub swapped_kib: u64,
    pub hugetlb_kib: u64,
    /// Whether it was mapped with `MAP_NORESERVE`.
    pub is_unreserved: bool,
    /// Whether it has guard pages within it, which glibc gives to stacks since 2.42.
    pub has_guard: bool,
    /// Whether a forked child gets it empty or not at all.
    pub is_withheld: bool,
    /// Whether it is a device's memory, which reading might disturb.
    pub is_device: bool,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let permissions = fields.next()?;
        let name = fields.nth(3).unwrap_or_default().trim_ascii_start();
        let name = name.strip_suffix(b" (deleted)").unwrap_or(name);
        let is_memory = [&b"/dev/zero"[..], b"/dev/shm/", b"/dev/hugepages/"].iter().any(|it| name.starts_with(it));
        Some(Self {
            range,
            is_accessible: !permissions.starts_with(b"---"),
            is_writable: permissions.contains(&b'w'),
            is_shared: permissions.contains(&b's'),
            name: name.to_vec(),
            is_device: name.starts_with(b"/dev/") && !is_memory || name.starts_with(b"anon_inode:"),
            ..Self::default()
        })
    }

    fn add_detail(&mut self, line: &[u8]) {
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':').map_or(0, |colon| colon + 1));
        let add = |total: &mut u64| *total += number_after(line, name).unwrap_or(0);
        if matches!(name, b"Anonymous:" | b"Swap:" | b"Private_Hugetlb:" | b"Shared_Hugetlb:") {
            add(self.written_kib.get_or_insert(0));
        }
        match name {
            b"Rss:" => add(&mut self.resident_kib),
            b"Anonymous:" => add(&mut self.anonymous_kib),
            b"Shared_Clean:" | b"Shared_Dirty:" => add(&mut self.shared_kib),
            b"Swap:" => add(&mut self.swapped_kib),
            b"Private_Hugetlb:" | b"Shared_Hugetlb:" => add(&mut self.hugetlb_kib),
            b"VmFlags:" => value.split(|&byte| byte == b' ').for_each(|flag| self.add_flag(flag)),
            _ => {}
        }
    }

    fn add_flag(&mut self, flag: &[u8]) {
        self.is_withheld |= matches!(flag, b"dc" | b"wf");
        self.is_device |= matches!(flag, b"io" | b"pf");
        self.is_unreserved |= flag == b"nr";
        self.has_guard |= flag == b"gu";
    }

    pub fn is_file(&self) -> bool {
        self.name.starts_with(b"/")
    }

    /// Tells whether it is of no file, and not the first heap or stack.
    pub fn is_anonymous(&self) -> bool {
        self.name.is_empty() || self.name.starts_with(b"[anon")
    }

    pub fn is_journal(&self) -> bool {
        self.is_shared && self.name.ends_with(b".journal")
    }

    /// Tells whether the program may have stored a pointer in it.
    pub fn is_worth_reading(&self) -> bool {
        let is_written = if self.is_shared { self.is_writable } else { self.written_kib != Some(0) };
        is_written && !self.is_device && !self.is_journal()
    }
}

/// Reads the calling process's mappings, in ascending order.
pub fn read(process: BorrowedFd) -> Result<Vec<Mapping>, Obstacle> {
    let mut mappings = Vec::new();
    for_each(process, |mapping| mappings.push(mapping))?;
    Ok(mappings)
}

/// Visits the same mappings. It holds only a little of the file, which has a kilobyte for each.
pub fn for_each(process: BorrowedFd, mut visit: impl FnMut(Mapping)) -> Result<(), Obstacle> {
    let smaps = File::open_in(process, format!("{OWN_FOLDER}/smaps").as_bytes(), OFlags::RDONLY);
    let smaps = smaps.map_err(|_| Obstacle::NoProc)?;
    let mut mappings = Vec::new();
    let mut text = Vec::with_capacity(LONGEST_LINE);
    while rustix::io::read(&smaps, rustix::buffer::spare_capacity(&mut text)).map_err(|_| Obstacle::NoProc)? != 0 {
        let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        add_lines(&mut mappings, &text[..whole]);
        text.drain(..whole);
        // The last may have more lines to come.
        mappings.drain(..mappings.len().saturating_sub(1)).for_each(&mut visit);
    }
    mappings.pop().filter(|_| text.is_empty()).map(visit).ok_or(Obstacle::NoProc)
}

fn add_lines(mappings: &mut Vec<Mapping>, text: &[u8]) {
    for line in text.split(|&byte| byte == b'\n') {
        if !line.first().is_some_and(u8::is_ascii_uppercase) {
            mappings.extend(Mapping::parse(line));
        } else if let Some(mapping) = mappings.last_mut() {
            mapping.add_detail(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_memory_that_the_program_can_have_written_is_worth_reading() {
        let text = "1000-2000 ---p 00000000 00:00 0 \nAnonymous:  4 kB\nSwap:  0 kB\nVmFlags: rd dc\n\
            2000-3000 rw-p 00000000 00:00 0\nAnonymous:  0 kB\nSwap:  0 kB\n\
            3000-4000 rw-p 00000000 08:01 7    /a b (deleted)\nAnonymous:  0 kB\nSwap:  4 kB\n\
            4000-5000 rw-s 00000000 00:01 8    /dev/zero (deleted)\nAnonymous:  0 kB\n\
            5000-6000 rw-s 00000000 00:05 9    /dev/nvidia0\n\
            6000-7000 rw-s 00000000 08:01 9    /t.gz.0123456789abcdef.journal\n";
        let mut mappings = Vec::new();
        add_lines(&mut mappings, text.as_bytes());
        let worth: Vec<_> = mappings.iter().map(Mapping::is_worth_reading).collect();
        assert_eq!(worth, [true, false, true, true, false, false]);
        assert!(mappings[0].is_withheld && !mappings[1].is_withheld);
        assert_eq!((&mappings[2].range, mappings[2].name.as_slice()), (&(0x3000..0x4000), &b"/a b"[..]));
    }
}
