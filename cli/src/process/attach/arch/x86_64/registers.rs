//! The registers of a stopped thread, by the part that each plays.

use crate::process::attach::arch::restart::Restart;
use gimli::{Register, X86_64};
use libc::user_regs_struct;
use std::io;
use track_format::image::Memory;

pub const STACK_POINTER: Register = X86_64::RSP;
pub const RETURN_ADDRESS: Register = X86_64::RA;

/// The registers that unwinding tracks, indexed by their DWARF numbers. `None` stands for an unknown value.
pub type DwarfValues = [Option<u64>; 17];

/// The general registers of a thread in a ptrace stop.
#[derive(Clone, Copy)]
pub struct ThreadRegisters(pub(super) user_regs_struct);

impl ThreadRegisters {
    /// Reads those of a thread that the calling thread traces.
    pub fn read(tid: u32) -> io::Result<Self> {
        // SAFETY: all zeroes are valid registers.
        let mut registers: user_regs_struct = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes one set of registers.
        if unsafe { libc::ptrace(libc::PTRACE_GETREGS, tid, 0_usize, &raw mut registers) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self(registers))
    }

    /// Gives these to a thread that the calling thread traces.
    pub fn write(&self, tid: u32) -> io::Result<()> {
        // SAFETY: the request reads one set of registers.
        if unsafe { libc::ptrace(libc::PTRACE_SETREGS, tid, 0_usize, &raw const self.0) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }

    pub fn program_counter(&self) -> u64 {
        self.0.rip
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    /// The number of the system call that the thread is in, if it is in one.
    pub fn syscall(&self) -> Option<i64> {
        i64::try_from(self.0.orig_rax).ok()
    }

    /// The arguments of that call.
    pub fn syscall_arguments(&self) -> [u64; 6] {
        let user_regs_struct { rdi, rsi, rdx, r10, r8, r9, .. } = self.0;
        [rdi, rsi, rdx, r10, r8, r9]
    }

    /// The result of that call, or its error code negated.
    pub fn syscall_result(&self) -> i64 {
        self.0.rax as i64
    }

    /// How the kernel will restart the system call that the stop interrupted, if it did.
    pub fn pending_restart(&self) -> Option<Restart> {
        self.syscall()?;
        Restart::from_result(self.syscall_result())
    }

    /// The same registers, with their system call marked to be restarted.
    pub fn with_restart(&self, restart: Restart) -> Self {
        Self(user_regs_struct { rax: restart as i64 as u64, ..self.0 })
    }

    /// Whether glibc started the thread. Its thread control block then points to itself in two places.
    pub fn is_pthread(&self, memory: &impl Memory) -> bool {
        let block = self.0.fs_base;
        [0, 16].into_iter().all(|offset| memory.number(block.wrapping_add(offset), 8) == Some(block))
    }

    /// The values that unwinding starts from. The program counter stands in the place of the return address.
    pub fn dwarf_values(&self) -> DwarfValues {
        let user_regs_struct { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, rip, .. } = self.0;
        let user_regs_struct { r8, r9, r10, r11, r12, r13, r14, r15, .. } = self.0;
        [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip].map(Some)
    }
}

/// The registers of the code that a signal has interrupted, from the context that the kernel has put at `context`.
/// Returns `None` if the handler runs on an alternate stack.
pub fn interrupted_values(memory: &impl Memory, context: u64) -> Option<DwarfValues> {
    use libc::*;
    use std::mem::offset_of;
    #[rustfmt::skip]
    const SAVED: [c_int; 17] = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
        REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ];
    let word = |offset: usize| memory.number(context.wrapping_add(offset as u64), size_of::<u64>());
    let alternate_start = word(offset_of!(ucontext_t, uc_stack.ss_sp))?;
    if context.wrapping_sub(alternate_start) < word(offset_of!(ucontext_t, uc_stack.ss_size))? {
        return None;
    }
    Some(SAVED.map(|index| word(offset_of!(ucontext_t, uc_mcontext.gregs) + index as usize * size_of::<u64>())))
}
