//! Controls one thread through ptrace.
//!
//! No request here leaves the thread in a state that it could not go on from if `tracker` died.

use crate::process::attach::arch::{REPEATABLE_SYSCALLS, Restart, ThreadRegisters, WORD_BYTES};
use crate::process::signals::{signal_set, take_signal};
use libc::{c_int, c_uint};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};
use track_format::image::Memory;

/// The kinds of ptrace stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The thread is on its way into a system call, or out.
    Syscall,
    /// The tracer stopped the thread, at a point where the kernel has yet to deliver signals and to restart an
    /// interrupted call.
    Trap,
    /// The thread is at such a point because the whole process is stopped.
    Group,
    /// A signal is about to be delivered.
    Signal,
}

/// A thread under ptrace, which only the thread that seized it may use. If it is running when dropped, it is released
/// when that thread ends.
pub struct Tracee {
    tid: u32,
    memory: File,
    /// The signal that the thread has stopped for, which it gets when it resumes.
    signal: c_int,
}

impl Memory for Tracee {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        self.memory.read_exact_at(into, address).ok()
    }
}

/// # Safety
/// The address and the data are what the request wants.
unsafe fn ptrace(request: c_uint, tid: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: by the caller.
    if unsafe { libc::ptrace(request, tid, address, data) } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl Tracee {
    /// Starts tracing a thread, without stopping it. `folder` is its folder in /proc. SIGCHLD must be blocked in every
    /// thread of `tracker`.
    pub fn seize(tid: u32, folder: &Path) -> io::Result<Self> {
        // SAFETY: the request takes no pointer.
        unsafe { ptrace(libc::PTRACE_SEIZE, tid, 0, libc::PTRACE_O_TRACESYSGOOD as usize) }?;
        let memory = OpenOptions::new().read(true).write(true).open(folder.join("mem"))?;
        Ok(Self { tid, memory, signal: 0 })
    }

    fn resume(&mut self, request: c_uint) -> io::Result<()> {
        // SAFETY: these requests take a signal and no pointer.
        unsafe { ptrace(request, self.tid, 0, std::mem::take(&mut self.signal) as usize) }
    }

    fn wait(&mut self, deadline: Instant) -> io::Result<Stop> {
        // A stop that has been collected loses its signal if the tracer dies.
        let options = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::WNOHANG | libc::__WALL;
        loop {
            // SAFETY: all zeroes is a valid `siginfo_t`, and the call writes only to it.
            let (failed, code, status) = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                (libc::waitid(libc::P_PID, self.tid, &mut info, options) < 0, info.si_code, info.si_status())
            };
            if !failed && code == 0 {
                // The thread has not stopped yet.
                if Instant::now() >= deadline {
                    return Err(ErrorKind::TimedOut.into());
                }
                take_signal(&signal_set([libc::SIGCHLD]), Duration::from_millis(10));
                continue;
            }
            let event = status >> 8;
            match (code, event, status & 0xff) {
                (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => return Ok(Stop::Trap),
                (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, _) => return Ok(Stop::Group),
                (libc::CLD_TRAPPED, _, signal) if signal == libc::SIGTRAP | 0x80 => return Ok(Stop::Syscall),
                (libc::CLD_TRAPPED, _, signal) => {
                    self.signal = signal;
                    return Ok(Stop::Signal);
                }
                _ => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
            }
        }
    }

    /// Lets the thread run to its next stop. `latest` is the stop that it is in.
    pub fn advance(&mut self, latest: Stop, deadline: Instant) -> io::Result<Stop> {
        self.resume(if latest == Stop::Group { libc::PTRACE_LISTEN } else { libc::PTRACE_SYSCALL })?;
        self.wait(deadline)
    }

    /// Brings the thread to a [`Stop::Trap`] or a [`Stop::Group`], from a stop of another kind or else from running.
    pub fn halt(&mut self, mut is_stopped: bool, deadline: Instant) -> io::Result<Stop> {
        loop {
            // SAFETY: the request takes no pointer.
            unsafe { ptrace(libc::PTRACE_INTERRUPT, self.tid, 0, 0) }?;
            if is_stopped {
                self.resume(libc::PTRACE_CONT)?;
            }
            match self.wait(deadline)? {
                stop @ (Stop::Trap | Stop::Group) => {
                    self.hide_interruption()?;
                    return Ok(stop);
                }
                Stop::Syscall | Stop::Signal => is_stopped = true,
            }
        }
    }

    /// Makes a system call that the stop has failed with EINTR start again, unless a signal of the program's own is
    /// handled first.
    fn hide_interruption(&self) -> io::Result<()> {
        let registers = self.registers()?;
        if registers.syscall_result() == -i64::from(libc::EINTR)
            && registers.syscall().is_some_and(|call| REPEATABLE_SYSCALLS.contains(&call))
        {
            self.set_registers(&registers.with_restart(Restart::UnlessHandled))?;
        }
        Ok(())
    }

    pub fn registers(&self) -> io::Result<ThreadRegisters> {
        ThreadRegisters::read(self.tid)
    }

    pub fn set_registers(&self, registers: &ThreadRegisters) -> io::Result<()> {
        registers.write(self.tid)
    }

    /// Whether the process's memory can still be read, which ends with an exec.
    pub fn has_memory(&self) -> io::Result<bool> {
        Ok(self.number(self.registers()?.program_counter(), 1).is_some())
    }

    /// Writes into the process's data.
    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }

    /// Writes whole words into the process's code, the last first.
    pub fn write_code(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        for (index, &word) in bytes.as_chunks().0.iter().enumerate().rev() {
            let word_address = address as usize + index * WORD_BYTES;
            // SAFETY: the address is the other process's, and the data is the word itself.
            unsafe { ptrace(libc::PTRACE_POKETEXT, self.tid, word_address, usize::from_ne_bytes(word)) }?;
        }
        Ok(())
    }

    /// Whether `address` is in an rseq critical section, which the kernel would have to abort if the thread did
    /// anything else.
    pub fn is_in_restartable_sequence(&self, address: u64) -> bool {
        self.restartable_sequence().is_some_and(|(start, length)| address.wrapping_sub(start) < length)
    }

    /// The start and the length of the critical section that the thread last entered.
    fn restartable_sequence(&self) -> Option<(u64, u64)> {
        const GET_RSEQ_CONFIGURATION: c_uint = 0x420f;
        // The offsets of a field of `struct rseq` and of two of `struct rseq_cs`, which have 64 bits on any processor.
        const RSEQ_CS: u64 = 8;
        const START_IP: u64 = 8;
        const POST_COMMIT_OFFSET: u64 = 16;
        let mut configuration = [0_u64; 3];
        let size = size_of_val(&configuration);
        // SAFETY: the request writes at most as many bytes as it is told.
        unsafe { ptrace(GET_RSEQ_CONFIGURATION, self.tid, size, configuration.as_mut_ptr() as usize) }.ok()?;
        let field = |record: u64, offset: u64| match record {
            0 => None,
            _ => self.number(record.checked_add(offset)?, size_of::<u64>()),
        };
        let sequence = field(configuration[0], RSEQ_CS)?;
        Some((field(sequence, START_IP)?, field(sequence, POST_COMMIT_OFFSET)?))
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        let _ = self.resume(libc::PTRACE_DETACH);
    }
}
