//! Operations that need particular instructions: raw loads, the clock, system calls and switching stacks.

use std::arch::{asm, naked_asm};

/// Reads a word of the program's stack, which need not be aligned, and which the compiler may assume nothing about.
///
/// # Safety
/// It is readable.
#[inline(always)]
pub unsafe fn read_word(address: usize) -> usize {
    #[repr(C, packed)]
    struct Unaligned(usize);
    // SAFETY: by the caller.
    unsafe { (address as *const Unaligned).read_volatile().0 }
}

/// Runs `work` with floating-point traps off, and hides the flags that it raises from the program.
#[inline]
pub fn with_own_float_state(work: impl FnOnce()) {
    let (mut programs, default) = (0_u32, 0x1f80_u32);
    // SAFETY: this is the state that compiled code assumes.
    unsafe {
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut programs, in(reg) &raw const default, options(nostack))
    };
    work();
    // SAFETY: it is as the caller left it.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const programs, options(nostack)) };
}

/// The kernel's name for the clock that [`cycles`] reads.
pub const CLOCK_SOURCE: &[u8] = b"tsc";

/// Reads the time-stamp counter, after every earlier load.
#[inline(always)]
pub fn cycles() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: it changes only these registers.
    unsafe { asm!("lfence", "rdtsc", out("eax") low, out("edx") high, options(nostack, preserves_flags)) };
    u64::from(high) << 32 | u64::from(low)
}

/// Asks for the cache line at `address`, which is about to be written.
#[inline(always)]
pub fn prefetch_for_write(address: *const u64) {
    // SAFETY: a hint that never faults, and a no-op where the processor lacks it.
    unsafe { asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) };
}

/// Makes a system call that leaves `errno` alone. A failure is the negated error number.
///
/// # Safety
/// As for the call itself.
pub unsafe fn syscall<const N: usize>(number: libc::c_long, given: [usize; N]) -> isize {
    let mut args = [0; 6];
    args[..N].copy_from_slice(&given);
    let result;
    // SAFETY: by the caller; the kernel clobbers only what is listed.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") args[0], in("rsi") args[1], in("rdx") args[2],
            in("r10") args[3], in("r8") args[4], in("r9") args[5],
            lateout("rcx") _, lateout("r11") _, options(nostack)
        );
    }
    result
}

/// Calls `clone`, with the new thread running `body(argument)`. The kernel keeps its id in `tid`.
///
/// # Safety
/// `stack` and `thread_pointer` are the new thread's alone, and they and `tid` outlive it.
pub unsafe fn clone_thread(
    flags: libc::c_int,
    stack: *mut u8,
    tid: *mut u32,
    thread_pointer: *mut usize,
    body: extern "C" fn(usize) -> !,
    argument: usize,
) -> isize {
    let result;
    // SAFETY: by the caller. The new thread never leaves the block.
    unsafe {
        asm!(
            "syscall", "test rax, rax", "jnz 2f",
            "xor ebp, ebp", "mov rdi, r13", "call r12",
            "2:",
            inlateout("rax") libc::SYS_clone as isize => result,
            in("rdi") flags as usize, in("rsi") stack, in("rdx") tid, in("r10") tid, in("r8") thread_pointer,
            in("r12") body, in("r13") argument,
            lateout("rcx") _, lateout("r11") _, options(nostack)
        );
    }
    result
}

/// Runs `body(argument)` on another stack. An unwinder can cross back. `way_back` is for [`leave_stack`].
///
/// # Safety
/// `top` is the 16-aligned end of a stack that nothing else uses.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    argument: usize,
    body: extern "C" fn(usize),
    top: *mut u8,
    way_back: *mut usize,
) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rbx",
        "push r12",
        "push r13",
        "push r14",
        "push r15",
        "mov [rcx], rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// Returns from the [`call_on_stack`] that stored `way_back`, abandoning every frame since.
///
/// # Safety
/// That call is still running on this thread, and nothing relies on the abandoned frames' destructors.
#[unsafe(naked)]
pub unsafe extern "C" fn leave_stack(way_back: usize) -> ! {
    naked_asm!("lea rsp, [rdi - 40]", "pop r15", "pop r14", "pop r13", "pop r12", "pop rbx", "pop rbp", "ret")
}
