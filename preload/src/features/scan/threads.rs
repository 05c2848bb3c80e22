//! Stopping the program's threads and reading their registers.
//!
//! The table is used in the helper while threads are stopped at any point, so it takes no lock and does not allocate.

use super::{glibc, parking};
use crate::base::arch::{TracedRegisters, syscall};
use crate::base::sys::{self, futex, heap, task};
use rustix::fd::BorrowedFd;
use rustix::fs::{RawDir, SeekFrom};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering;

/// The longest wait for one more thread to stop. One in a slow system call, or waiting for a `vfork` child, does not.
const PATIENCE_US: u64 = 500_000;

/// The state of a thread. The first is all zeroes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum State {
    Gone = 0,
    /// It is traced, and has been told to stop.
    Stopping,
    Stopped,
    /// It has been sent the signal that parks it.
    Parking,
    Parked,
    /// It could not be stopped.
    Running,
}

/// A thread of the program. All zeroes is a valid value.
#[repr(C)]
pub struct Thread {
    pub tid: u32,
    pub state: State,
    /// The signal that it was about to take when it stopped.
    signal: u8,
    /// The address from which its stack is in use, and its thread pointer, once it is stopped or parked.
    pub stack_start: usize,
    pub thread_pointer: usize,
    pub registers: TracedRegisters,
}

/// The threads of a process, in memory of a fixed size.
pub struct ThreadTable<'a> {
    pub pid: u32,
    /// The writer and the thread that asked, which are waiting and are left alone.
    pub exempt: [u32; 2],
    /// Whether a thread that cannot be traced is parked by a signal.
    pub may_signal: bool,
    /// The result of [`find_control_blocks`].
    pub control_blocks: &'a [(u32, usize)],
    pub slots: &'a mut [Thread],
    pub count: usize,
    /// Whether there may be threads that are not in the table.
    pub is_incomplete: bool,
}

/// Gives each thread's id and an address in its control block, which leads to its stack if it cannot be stopped. The
/// writer calls it, since a process that has changed its user tells this only to its own threads.
pub fn find_control_blocks(task: BorrowedFd) -> Vec<(u32, usize)> {
    const MOST: usize = heap::LARGEST_INHERITED / size_of::<(u32, usize)>();
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut entries = RawDir::new(task, &mut buffer);
    let mut found = Vec::new();
    while let Some(Ok(entry)) = entries.next().filter(|_| found.len() < MOST) {
        let Some(tid) = entry.file_name().to_str().ok().and_then(|name| name.parse().ok()) else { continue };
        found.extend(glibc::address_in_control_block(tid).map(|address| (tid, address)));
    }
    found
}

impl ThreadTable<'_> {
    pub fn threads(&self) -> &[Thread] {
        &self.slots[..self.count]
    }

    /// Stops the threads that the folder `task` lists, and those that they start meanwhile.
    pub fn stop_all(&mut self, task: BorrowedFd) {
        loop {
            let before = self.count;
            self.is_incomplete = !self.add_new(task);
            self.await_stops(before);
            let is_held = |thread: &Thread| thread.state != State::Running;
            // Threads that run on could keep this loop going for ever.
            if self.count == before || !self.threads().iter().all(is_held) {
                return;
            }
        }
    }

    /// Tells the threads that are not in the table yet to stop. The result is false if some could not be listed.
    fn add_new(&mut self, task: BorrowedFd) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let known = self.count;
        let mut has_writer = false;
        let mut expected = 0;
        let _ = rustix::fs::seek(task, SeekFrom::Start(0));
        let mut entries = RawDir::new(task, &mut buffer);
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { return false };
            let Some(tid) = entry.file_name().to_str().ok().and_then(|name| name.parse().ok()) else { continue };
            has_writer |= tid == self.exempt[0];
            // The order is the same each time, so the search starts after the last match.
            if let Some(position) = (expected..known).chain(0..expected).find(|&at| self.slots[at].tid == tid) {
                expected = position + 1;
                continue;
            }
            // A /proc of another pid namespace has numbers that mean other processes here.
            if self.exempt.contains(&tid) || task::is_gone(self.pid, tid) {
                continue;
            }
            let Some(thread) = self.slots.get_mut(self.count) else { return false };
            thread.tid = tid;
            thread.state = ask_to_stop(self.pid, tid, self.may_signal.then_some(self.count));
            self.count += 1;
        }
        has_writer
    }

    fn await_stops(&mut self, first: usize) {
        let mut deadline_us = sys::monotonic_us() + PATIENCE_US;
        loop {
            let mut waiting = false;
            for (position, thread) in self.slots[..self.count].iter_mut().enumerate().skip(first) {
                let before = thread.state;
                match before {
                    State::Stopping => thread.poll_traced(),
                    State::Parking => thread.poll_parked(self.pid, position),
                    _ => continue,
                }
                if thread.state == before {
                    waiting = true;
                } else {
                    deadline_us = sys::monotonic_us() + PATIENCE_US;
                }
            }
            if !waiting || sys::monotonic_us() > deadline_us {
                return;
            }
            futex::sleep(20);
        }
    }

    /// Detains the stopped threads. The handler for that must be installed.
    pub fn detain_all(&self) {
        // The handler needs a thread pointer, and must not come between a thread and a signal of the program's.
        let can_be_detained = |it: &&Thread| it.state == State::Stopped && it.thread_pointer != 0 && it.signal == 0;
        for thread in self.threads().iter().filter(can_be_detained) {
            if thread.registers.can_take_handler() && parking::detain(self.pid, thread.tid) {
                thread.registers.repeat_call_after_handler(thread.tid);
            }
        }
    }

    /// Lets the threads go on. One that is still stopping is let go when the helper exits.
    pub fn release_all(&self) {
        parking::release();
        for thread in self.threads().iter().filter(|thread| thread.state == State::Stopped) {
            ptrace(libc::PTRACE_DETACH as usize, thread.tid, thread.signal.into());
        }
    }
}

fn ptrace(request: usize, tid: u32, data: usize) -> isize {
    // SAFETY: the requests that come here attach, stop and detach, and touch no memory.
    unsafe { syscall(libc::SYS_ptrace, [request, tid as usize, 0, data]) }
}

/// Tells a thread to stop. With a `place` to park in, a signal does it if ptrace is refused.
fn ask_to_stop(pid: u32, tid: u32, place: Option<usize>) -> State {
    if ptrace(libc::PTRACE_SEIZE as usize, tid, 0) == 0 {
        ptrace(libc::PTRACE_INTERRUPT as usize, tid, 0);
        State::Stopping
    } else if glibc::address_in_control_block(tid) == Ok(0) || task::is_gone(pid, tid) {
        State::Gone
    } else if place.is_some_and(|place| parking::summon(pid, tid, place)) {
        State::Parking
    } else {
        State::Running
    }
}

impl Thread {
    fn poll_traced(&mut self) {
        let mut status = 0;
        let options = (libc::__WALL | libc::WNOHANG) as usize;
        // SAFETY: the kernel writes one status.
        let result = unsafe { syscall(libc::SYS_wait4, [self.tid as usize, &raw mut status as usize, options, 0]) };
        if result == 0 {
            return;
        }
        if result < 0 || !libc::WIFSTOPPED(status) || !self.registers.read(self.tid) {
            self.state = State::Gone;
            return;
        }
        self.state = State::Stopped;
        self.stack_start = self.registers.stack_pointer().saturating_sub(crate::base::arch::RED_ZONE);
        self.thread_pointer = self.registers.thread_pointer();
        // With no event in the status, it has stopped for a signal of the program's, which must not get lost.
        if status >> 16 == 0 {
            self.signal = libc::WSTOPSIG(status) as u8;
        }
        self.registers.restart_interrupted_call(self.tid);
    }

    fn poll_parked(&mut self, pid: u32, position: usize) {
        let Some(place) = parking::place(position) else { return };
        self.stack_start = place.stack_start.load(Ordering::Acquire);
        self.thread_pointer = place.thread_pointer.load(Ordering::Relaxed);
        if self.stack_start != 0 {
            self.state = State::Parked;
        } else if task::is_gone(pid, self.tid) {
            self.state = State::Gone;
        }
    }
}
