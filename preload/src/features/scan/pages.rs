//! Reading the calling process's memory through the kernel, which reports a bad address and does not fault.

use super::mappings::Mapping;
use super::proc_status::{OWN_FOLDER, ProcStatus};
use crate::base::arch::{PAGE, syscall};
use crate::base::sys;
use crate::base::sys::descriptors::File;
use rustix::fd::BorrowedFd;
use rustix::fs::OFlags;
use track_format::scan::Obstacle;

/// The most pages that [`Memory::find_written`] takes at once.
pub const PAGES_AT_ONCE: usize = 2048;

// The flags of an entry in `pagemap`.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const FILE_OR_SHARED: u64 = 1 << 61;
const GUARD: u64 = 1 << 58;
const EXCLUSIVE: u64 = 1 << 56;

/// What is known of a page that is present.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// It counts in RSS.
    Certain,
    /// It may instead be the kernel's page of zeroes.
    Doubtful,
}

/// A reader of the process's own memory. The files are closed to a process that has changed its user.
pub struct Memory {
    /// The file that also reads protected pages, and in a copy leaves pages shared with the program.
    mem: Option<File>,
    pagemap: Option<File>,
    is_confined: bool,
    /// Whether a page that is not resident may hold something, when only `pagemap` could tell.
    uses_swap: bool,
}

impl Memory {
    pub fn open(process: BorrowedFd, is_confined: bool) -> Result<Self, Obstacle> {
        let open = |name| File::open_in(process, format!("{OWN_FOLDER}/{name}").as_bytes(), OFlags::RDONLY).ok();
        let mem = open("mem");
        let pagemap = open("pagemap");
        if is_confined && (mem.is_none() || pagemap.is_none()) {
            return Err(Obstacle::Seccomp);
        }
        let uses_swap = pagemap.is_none() && ProcStatus::read(process)?.uses_swap;
        let memory = Self { mem, pagemap, is_confined, uses_swap };
        memory.word(&raw const uses_swap as usize & !7).ok_or(Obstacle::Unreadable)?;
        Ok(memory)
    }

    /// Reads words from `address` on, and gives how many it could.
    pub fn read(&self, address: usize, words: &mut [usize]) -> usize {
        let local = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(words) };
        let remote = libc::iovec { iov_base: address as _, iov_len: local.iov_len };
        // SAFETY: either call writes at most the length of `words` to it, and any bytes are valid words.
        let read = unsafe {
            match &self.mem {
                Some(mem) => {
                    syscall(libc::SYS_pread64, [mem.raw() as usize, local.iov_base as usize, local.iov_len, address])
                }
                None => syscall(
                    libc::SYS_process_vm_readv,
                    [sys::tid() as usize, &raw const local as usize, 1, &raw const remote as usize, 1, 0],
                ),
            }
        };
        read.max(0) as usize / 8
    }

    pub fn word(&self, address: usize) -> Option<usize> {
        let mut word = [0];
        (self.read(address, &mut word) == 1).then_some(word[0])
    }

    /// Tells for each page from `start` on whether the process may have written it. Reading the others would take long,
    /// and could make them resident.
    pub fn find_written(&self, mapping: &Mapping, start: usize, written: &mut [bool]) {
        // A forked process has no entries in its page table for the shared pages that it has not touched itself.
        let by_table = self.pagemap.as_ref().filter(|_| !mapping.is_shared || self.is_confined);
        let is_known = match by_table {
            Some(pagemap) => from_pagemap(pagemap, start, mapping.is_shared, written),
            None if self.uses_swap && !mapping.is_shared => false,
            None => from_residency(start, written),
        };
        if !is_known {
            written.fill(true);
        }
    }

    /// Tells whether [`Self::present_pages`] can be certain of any page.
    pub fn has_page_table(&self) -> bool {
        self.pagemap.is_some()
    }

    /// Tells whether reading a page that is shared with a forked process leaves it so.
    pub fn leaves_pages_shared(&self) -> bool {
        self.mem.is_some()
    }

    /// Gives the addresses of a mapping's pages that are present, less those of a private one that are still its file's.
    pub fn present_pages<'a>(&'a self, mapping: &'a Mapping) -> impl Iterator<Item = (usize, Presence)> + 'a {
        mapping.range.clone().step_by(PAGES_AT_ONCE * PAGE).flat_map(move |start| {
            let count = ((mapping.range.end - start) / PAGE).min(PAGES_AT_ONCE);
            let mut found = Vec::new();
            match &self.pagemap {
                Some(pagemap) => {
                    for_each_entry(pagemap, start, count, |position, entry| {
                        if entry & PRESENT != 0 && (mapping.is_shared || entry & FILE_OR_SHARED == 0) {
                            let is_certain = mapping.is_shared || entry & EXCLUSIVE != 0;
                            let presence = if is_certain { Presence::Certain } else { Presence::Doubtful };
                            found.push((start + position * PAGE, presence));
                        }
                    });
                }
                // For a file, the kernel would tell what it has cached, and not what the process has mapped.
                None if mapping.is_file() && mapping.anonymous_kib < mapping.resident_kib => {}
                None => {
                    let present = &mut [false; PAGES_AT_ONCE][..count];
                    from_residency(start, present);
                    let positions = (0..count).filter(|&position| present[position]);
                    found.extend(positions.map(|position| (start + position * PAGE, Presence::Doubtful)));
                }
            }
            found
        })
    }
}

/// Visits the entries of `count` pages from `start` on, and tells whether they could be read.
fn for_each_entry(pagemap: &File, start: usize, count: usize, mut visit: impl FnMut(usize, u64)) -> bool {
    let mut entries = [[0; 8]; PAGES_AT_ONCE];
    let bytes = entries[..count].as_flattened_mut();
    if rustix::io::pread(pagemap, &mut *bytes, (start / PAGE * 8) as u64) != Ok(bytes.len()) {
        return false;
    }
    for (position, &entry) in entries[..count].iter().enumerate() {
        visit(position, u64::from_ne_bytes(entry));
    }
    true
}

fn from_pagemap(pagemap: &File, start: usize, is_shared: bool, written: &mut [bool]) -> bool {
    let unwritten = if is_shared { GUARD } else { GUARD | FILE_OR_SHARED };
    for_each_entry(pagemap, start, written.len(), |position, entry| {
        written[position] = entry & (PRESENT | SWAPPED) != 0 && entry & unwritten == 0;
    })
}

fn from_residency(start: usize, written: &mut [bool]) -> bool {
    let mut states = [0_u8; PAGES_AT_ONCE];
    let states = &mut states[..written.len()];
    // SAFETY: the kernel writes one byte for each page, and `states` has that many.
    if unsafe { syscall(libc::SYS_mincore, [start, states.len() * PAGE, states.as_mut_ptr() as usize]) } != 0 {
        return false;
    }
    for (is_written, state) in written.iter_mut().zip(states) {
        *is_written = *state & 1 != 0;
    }
    true
}
