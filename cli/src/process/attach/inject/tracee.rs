//! One thread under ptrace. No request here leaves it in a state that it could not go on from if `tracker` died.

use crate::process::launch::{signal_set, take_signal};
use libc::{c_int, c_uint};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};
use track_format::image::Memory;

pub type Registers = libc::user_regs_struct;

/// How the kernel marks a system call that a stop has interrupted, by what it does with it afterwards.
pub mod restart {
    pub const UNLESS_HANDLER_FORBIDS: i64 = -512;
    pub const ALWAYS: i64 = -513;
    pub const UNLESS_HANDLED: i64 = -514;
    /// From what the kernel has noted for the thread, such as the end of a sleep.
    pub const FROM_NOTE: i64 = -516;
}

/// These fail with EINTR at any stop, before they have done anything. On sockets, only under a time-out.
#[rustfmt::skip]
const REPEATABLE: &[libc::c_long] = {
    use libc::*;
    &[
        SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
        SYS_io_getevents, SYS_io_uring_enter, SYS_accept, SYS_accept4, SYS_connect, SYS_read, SYS_readv, SYS_recvfrom,
        SYS_recvmsg, SYS_recvmmsg, SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg,
    ]
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// On the way into a system call, or out.
    Syscall,
    /// Where the kernel has yet to deliver signals and to restart an interrupted call.
    Trap,
    /// The same, while the whole process is stopped.
    Group,
    Signal,
}

/// Only the thread that seized it may use it. If it is running when dropped, it is let go when that thread ends.
pub struct Tracee {
    tid: u32,
    memory: File,
    /// The signal that it has stopped for, which it gets when it goes on.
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
    /// SIGCHLD must be blocked in every thread. After an exec, its memory can no longer be read or written.
    pub fn seize(tid: u32, folder: &Path) -> io::Result<Self> {
        // SAFETY: the request takes no pointer.
        unsafe { ptrace(libc::PTRACE_SEIZE, tid, 0, libc::PTRACE_O_TRACESYSGOOD as usize) }?;
        Ok(Self { tid, memory: OpenOptions::new().read(true).write(true).open(folder.join("mem"))?, signal: 0 })
    }

    fn go_on(&mut self, request: c_uint) -> io::Result<()> {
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
            match (code, status >> 8, status & 0xff) {
                (0, ..) if !failed && Instant::now() >= deadline => return Err(ErrorKind::TimedOut.into()),
                (0, ..) if !failed => _ = take_signal(&signal_set([libc::SIGCHLD]), Duration::from_millis(10)),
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

    /// Lets it run to its next stop. `latest` is the one that it is in.
    pub fn advance(&mut self, latest: Stop, deadline: Instant) -> io::Result<Stop> {
        self.go_on(if latest == Stop::Group { libc::PTRACE_LISTEN } else { libc::PTRACE_SYSCALL })?;
        self.wait(deadline)
    }

    /// Brings it to a [`Stop::Trap`] or a [`Stop::Group`], from a stop of another kind or else from running.
    pub fn halt(&mut self, mut stopped: bool, deadline: Instant) -> io::Result<Stop> {
        loop {
            // SAFETY: the request takes no pointer.
            unsafe { ptrace(libc::PTRACE_INTERRUPT, self.tid, 0, 0) }?;
            if stopped {
                self.go_on(libc::PTRACE_CONT)?;
            }
            match self.wait(deadline)? {
                stop @ (Stop::Trap | Stop::Group) => return self.hide_interruption().map(|()| stop),
                Stop::Syscall | Stop::Signal => stopped = true,
            }
        }
    }

    /// The call starts again, unless a signal of the program's own is handled first.
    fn hide_interruption(&self) -> io::Result<()> {
        let at = self.registers()?;
        if at.rax as i64 == -i64::from(libc::EINTR) && REPEATABLE.contains(&(at.orig_rax as i64)) {
            self.set_registers(&Registers { rax: restart::UNLESS_HANDLED as u64, ..at })?;
        }
        Ok(())
    }

    pub fn registers(&self) -> io::Result<Registers> {
        // SAFETY: all zeroes are valid registers, and the request writes one set.
        unsafe {
            let mut registers: Registers = std::mem::zeroed();
            ptrace(libc::PTRACE_GETREGS, self.tid, 0, &raw mut registers as usize).map(|()| registers)
        }
    }

    pub fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        // SAFETY: the request reads one set.
        unsafe { ptrace(libc::PTRACE_SETREGS, self.tid, 0, std::ptr::from_ref(registers) as usize) }
    }

    pub fn has_memory(&self) -> io::Result<bool> {
        Ok(self.number(self.registers()?.rip, 1).is_some())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }

    /// Writes whole words into code, the last first.
    pub fn poke(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        bytes.as_chunks().0.iter().enumerate().rev().try_for_each(|(position, &word)| {
            let at = address as usize + position * 8;
            // SAFETY: the address is the other process's, and the data is the word itself.
            unsafe { ptrace(libc::PTRACE_POKETEXT, self.tid, at, usize::from_le_bytes(word)) }
        })
    }

    /// Whether this address is in a sequence that the kernel would have to abort if the thread did anything else.
    pub fn is_in_restartable_sequence(&self, address: u64) -> bool {
        const GET_RSEQ_CONFIGURATION: c_uint = 0x420f;
        let mut configuration = [0_u64; 3];
        // SAFETY: the request writes at most as many bytes as it is told. If it fails, the area stays null.
        let _ = unsafe { ptrace(GET_RSEQ_CONFIGURATION, self.tid, 24, configuration.as_mut_ptr() as usize) };
        let field = |of: u64, position: u64| self.number(of.checked_add(position * 8).filter(|_| of != 0)?, 8);
        let sequence = field(configuration[0], 1).and_then(|it| field(it, 1).zip(field(it, 2)));
        sequence.is_some_and(|(start, length)| address.wrapping_sub(start) < length)
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        let _ = self.go_on(libc::PTRACE_DETACH);
    }
}
