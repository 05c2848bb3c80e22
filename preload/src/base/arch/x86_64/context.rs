//! The registers of a thread, as a scan needs them.

use super::instructions::syscall;
use std::arch::naked_asm;
use std::ffi::c_int;

/// The bytes below the stack pointer that a function may use without moving it.
pub const RED_ZONE: usize = 128;
/// The DWARF numbers of the registers that a call preserves.
pub const PRESERVED_REGISTERS: [c_int; 6] = [3, 6, 12, 13, 14, 15];
/// The offset from the thread pointer of the pointer to the table of the thread's TLS blocks.
pub const DTV_OFFSET: usize = 8;

/// The results of an interrupted system call. All but the first are seen only by a tracer.
const INTERRUPTED: i64 = -libc::EINTR as i64;
const RESTART_IF_ASKED: i64 = -512;
const RESTART_ALWAYS: i64 = -513;
const RESTART_UNLESS_HANDLED: i64 = -514;
const RESUME_UNLESS_HANDLED: i64 = -516;

const GENERAL_WORDS: usize = size_of::<libc::user_regs_struct>() / 8;
/// The words of the extended state up to the end of AVX-512's registers.
const VECTOR_WORDS: usize = 336;

/// The registers of a stopped thread. All zeroes is a valid value.
#[repr(C)]
pub struct TracedRegisters {
    general: libc::user_regs_struct,
    vectors: [usize; VECTOR_WORDS],
}

impl TracedRegisters {
    /// Reads the registers of a thread that the caller traces and has stopped, and tells whether it could.
    pub fn read(&mut self, tid: u32) -> bool {
        const NT_X86_XSTATE: usize = 0x202;
        let mut vectors = libc::iovec { iov_base: self.vectors.as_mut_ptr().cast(), iov_len: VECTOR_WORDS * 8 };
        let request = libc::PTRACE_GETREGSET as usize;
        // SAFETY: the kernel writes at most the vector's length to `vectors`, and one `user_regs_struct` to `general`.
        unsafe {
            if syscall(libc::SYS_ptrace, [request, tid as usize, NT_X86_XSTATE, &raw mut vectors as usize]) != 0 {
                syscall(
                    libc::SYS_ptrace,
                    [request, tid as usize, libc::NT_PRFPREG as usize, &raw mut vectors as usize],
                );
            }
            let general = &raw mut self.general as usize;
            syscall(libc::SYS_ptrace, [libc::PTRACE_GETREGS as usize, tid as usize, 0, general]) == 0
        }
    }

    /// Makes the thread repeat a system call that being stopped has made fail, as it does `epoll_wait`. The call still
    /// fails if a handler of the program's runs first.
    pub fn restart_interrupted_call(&self, tid: u32) {
        if self.interruption() == Some(INTERRUPTED) {
            self.replace_interruption(tid, RESTART_UNLESS_HANDLED);
        }
    }

    /// Tells whether the thread is outside a system call, or in one that it can make again after a signal handler.
    pub fn can_take_handler(&self) -> bool {
        // A handler's return makes the kernel forget which call that one stands for.
        self.general.orig_rax as i64 != libc::SYS_restart_syscall
    }

    /// Makes the thread repeat its interrupted call, if it has one, even if a handler runs first.
    pub fn repeat_call_after_handler(&self, tid: u32) {
        self.replace_interruption(tid, RESTART_ALWAYS);
    }

    /// Gives the kernel's result for the system call that stopping the thread has interrupted, if it can be repeated.
    fn interruption(&self) -> Option<i64> {
        let (number, result) = (self.general.orig_rax as i64, self.general.rax as i64);
        let results = [INTERRUPTED, RESTART_IF_ASKED, RESTART_ALWAYS, RESTART_UNLESS_HANDLED, RESUME_UNLESS_HANDLED];
        (number >= 0 && number != libc::SYS_close && results.contains(&result)).then_some(result)
    }

    fn replace_interruption(&self, tid: u32, result: i64) {
        if self.interruption().is_some() {
            let (request, register) = (libc::PTRACE_POKEUSER as usize, libc::RAX as usize * 8);
            // SAFETY: an interrupted call has done nothing, except for `close`. No memory is touched.
            unsafe { syscall(libc::SYS_ptrace, [request, tid as usize, register, result as usize]) };
        }
    }

    pub fn stack_pointer(&self) -> usize {
        self.general.rsp as usize
    }

    pub fn thread_pointer(&self) -> usize {
        self.general.fs_base as usize
    }

    pub fn words(&self) -> &[usize] {
        // SAFETY: the struct is `repr(C)`, and consists of this many words.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), GENERAL_WORDS + VECTOR_WORDS) }
    }
}

/// The kernel's `struct sigaction`.
#[derive(Default, Clone, Copy)]
#[repr(C)]
pub struct SignalAction {
    pub handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

impl SignalAction {
    /// Makes an action that runs `handler` with all signals blocked, and restarts the calls that can be.
    pub fn new(handler: extern "C" fn(c_int, *mut libc::siginfo_t, usize)) -> Self {
        const HAS_RESTORER: c_int = 0x0400_0000;
        #[unsafe(naked)]
        extern "C" fn restore() {
            naked_asm!("mov rax, {}", "syscall", const libc::SYS_rt_sigreturn)
        }
        // A goroutine's stack has no room for a handler.
        let flags = (libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART | HAS_RESTORER) as u64;
        Self { handler: handler as usize, flags, restorer: restore as *const () as usize, mask: !0 }
    }
}
