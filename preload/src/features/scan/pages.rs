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
}

fn from_pagemap(pagemap: &File, start: usize, is_shared: bool, written: &mut [bool]) -> bool {
    const PRESENT: u64 = 1 << 63;
    const SWAPPED: u64 = 1 << 62;
    const FILE_OR_SHARED: u64 = 1 << 61;
    const GUARD: u64 = 1 << 58;
    let mut entries = [[0; 8]; PAGES_AT_ONCE];
    let bytes = entries[..written.len()].as_flattened_mut();
    if rustix::io::pread(pagemap, &mut *bytes, (start / PAGE * 8) as u64) != Ok(bytes.len()) {
        return false;
    }
    let unwritten = if is_shared { GUARD } else { GUARD | FILE_OR_SHARED };
    for (is_written, entry) in written.iter_mut().zip(entries.iter().copied().map(u64::from_ne_bytes)) {
        *is_written = entry & (PRESENT | SWAPPED) != 0 && entry & unwritten == 0;
    }
    true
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
