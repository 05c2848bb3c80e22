//! x86-64 under the System V ABI.

use std::arch::{asm, global_asm, naked_asm};
use std::ffi::c_void;

pub const PAGE: usize = 4096;
/// How a seccomp filter names this ABI.
pub const AUDIT_ARCH: u32 = 0xc000_003e;
pub const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
pub const RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;

/// Where the kernel saved the interrupted registers, from the stack pointer of the signal trampoline.
pub mod signal_frame {
    const fn saved(register: libc::c_int) -> usize {
        std::mem::offset_of!(libc::ucontext_t, uc_mcontext) + register as usize * 8
    }
    pub const PC: usize = saved(libc::REG_RIP);
    pub const STACK_POINTER: usize = saved(libc::REG_RSP);
    pub const FRAME_POINTER: usize = saved(libc::REG_RBP);
}

/// The registers with which a hook was called. They travel as floats, in registers that no hook's arguments use.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    return_slot: f64,
    frame_pointer: f64,
}

impl Caller {
    /// # Safety
    /// The frame is on this thread's stack, and waits for a call to return for as long as the result is used.
    pub unsafe fn of_frame(stack_pointer: usize, frame_pointer: usize) -> Self {
        let [return_slot, frame_pointer] = [stack_pointer - 8, frame_pointer].map(|word| f64::from_bits(word as u64));
        Self { return_slot, frame_pointer }
    }

    /// The caller's stack pointer, once the hook has returned.
    #[inline(always)]
    pub fn stack_pointer(self) -> usize {
        self.return_slot.to_bits() as usize + 8
    }

    #[inline(always)]
    pub fn frame_pointer(self) -> usize {
        self.frame_pointer.to_bits() as usize
    }

    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: a `Caller` is made only from the slot that a running call pushed.
        unsafe { *(self.return_slot.to_bits() as *const usize) }
    }
}

/// Exports `$name`, which calls `$body` with its own arguments and then a [`Caller`].
macro_rules! export_with_caller {
    ($($name:ident => $body:path;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc", "movq xmm0, rsp", "movq xmm1, rbp", "jmp {}", ".cfi_endproc", sym $body
            )
        }
    )*};
}

/// Adds the ELF note by which `track.h` finds a function that calls `$body` with its arguments and then a [`Caller`].
macro_rules! announce_with_caller {
    ($body:path) => {
        std::arch::global_asm!(
            ".pushsection .text.track_entry,\"ax\",@progbits",
            "2:", ".cfi_startproc", "movq xmm0, rsp", "movq xmm1, rbp", "jmp {}", ".cfi_endproc",
            ".popsection",
            ".pushsection .note.track,\"a\",@note",
            ".balign 4", ".long 8, 4, 1", ".asciz \"tracker\"", ".long 2b - .",
            ".popsection",
            sym $body
        );
    };
}

/// The same function without a name, to be given to a library as a callback.
macro_rules! pass_caller {
    ($body:path) => {{
        #[unsafe(naked)]
        unsafe extern "C" fn entry() {
            std::arch::naked_asm!(
                ".cfi_startproc", "movq xmm0, rsp", "movq xmm1, rbp", "jmp {}", ".cfi_endproc", sym $body
            )
        }
        entry
    }};
}

/// What the body of an [`export_or_forward`] function decided.
#[repr(C)]
pub struct ResultOrForward {
    /// Returned, unless it is null.
    pub result: *mut c_void,
    /// Otherwise jumped to with the original arguments, so that an exception from it meets no frame of ours.
    pub forward_to: usize,
}

/// Exports `$name`, a function of up to three arguments. `$body` gets those and a [`Caller`].
macro_rules! export_or_forward {
    ($($name:ident => $body:path;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc", "movq xmm0, rsp", "movq xmm1, rbp",
                "sub rsp, 24", ".cfi_adjust_cfa_offset 24",
                "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
                "call {}",
                "mov r11, rdx", "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
                "add rsp, 24", ".cfi_adjust_cfa_offset -24",
                "test rax, rax", "jz 2f", "ret",
                "2:", "jmp r11", ".cfi_endproc",
                sym $body
            )
        }
    )*};
}

/// Exports the variadic `$name(first, ...)`. `$body` gets `first` and a pointer to the rest, laid out as an array.
macro_rules! export_with_list {
    ($($name:ident => $body:path;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                // The return address makes way, so that the register arguments adjoin those on the stack.
                "pop r11", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "mov rsi, rsp", "push r11",
                "call {}",
                "pop r11", "add rsp, 40", "push r11", "ret",
                sym $body
            )
        }
    )*};
}

pub(crate) use {announce_with_caller, export_or_forward, export_with_caller, export_with_list, pass_caller};

/// The size of each thread's block. Static TLS is scarce, and comes out of every thread's stack.
pub const LOCAL_BYTES: usize = 96;

global_asm!(
    ".pushsection .tbss,\"awT\",@nobits",
    ".balign 16",
    ".globl track_local",
    ".hidden track_local",
    ".type track_local, @object",
    "track_local:",
    ".zero {}",
    ".popsection",
    const LOCAL_BYTES
);

// The standard library's few thread-locals would call the loader, which may allocate and does not know the writer.
// The block above forces all of ours into static TLS, where an address is a fixed distance from the thread pointer.
#[cfg(all(feature = "hooks", not(test)))]
global_asm!(
    ".globl __tls_get_addr",
    ".hidden __tls_get_addr",
    ".type __tls_get_addr, @function",
    "__tls_get_addr:",
    "movq track_local@GOTTPOFF(%rip), %rax",
    "subq $track_local@DTPOFF, %rax",
    "addq 8(%rdi), %rax",
    "addq %fs:0, %rax",
    "ret",
    options(att_syntax)
);

/// The calling thread's block, zeroed when the thread starts.
#[inline(always)]
pub fn local_block() -> *mut u8 {
    let block;
    // SAFETY: the initial-exec sequence, which reads only the GOT and the thread's pointer to itself.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:0", "add {0}, qword ptr [rip + track_local@GOTTPOFF]",
            out(reg) block, options(nostack, pure, nomem)
        );
    }
    block
}

pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer in the first word that it points to.
    unsafe { asm!("mov {}, qword ptr fs:0", out(reg) pointer, options(nostack, pure, nomem)) };
    pointer
}

/// Makes zeroed memory around `pointer` pass for a thread's control block.
///
/// # Safety
/// A page from `pointer` up is writable.
pub unsafe fn prepare_thread_pointer(pointer: *mut usize) {
    // SAFETY: by the caller. The ABI wants the first word to point to itself, and glibc the third.
    unsafe {
        pointer.write(pointer as usize);
        pointer.add(2).write(pointer as usize);
    }
}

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

pub enum Callee {
    At(usize),
    ThroughPointer,
}

/// What the instruction before `return_address` calls, past any stub of the linker's. `None` if it is no call.
pub fn callee_before(return_address: usize) -> Option<Callee> {
    // SAFETY: it was just found readable.
    let word = |address| crate::sys::memory::is_readable(address).then(|| unsafe { read_word(address) });
    let relative = |next: usize, offset| next.wrapping_add_signed(i32::from_le_bytes(offset) as isize);
    let past_stub = |start: usize| {
        const BRANCH_TARGET: usize = 0xfa1e_0ff3;
        let start = if word(start)? & 0xffff_ffff == BRANCH_TARGET { start + 4 } else { start };
        match word(start)?.to_le_bytes() {
            [0xff, 0x25, a, b, c, d, ..] => word(relative(start + 6, [a, b, c, d])),
            [0xf2, 0xff, 0x25, a, b, c, d, _] => word(relative(start + 7, [a, b, c, d])),
            _ => Some(start),
        }
    };
    let code = word(return_address.wrapping_sub(8))?.to_le_bytes();
    let direct = match code {
        [.., 0xe8, a, b, c, d] => past_stub(relative(return_address, [a, b, c, d])),
        [.., 0xff, 0x15, a, b, c, d] => word(relative(return_address, [a, b, c, d])),
        _ => None,
    };
    let is_indirect = [2, 3, 4, 6, 7].iter().any(|length| code[8 - length] == 0xff && code[9 - length] & 0x38 == 0x10);
    direct.map(Callee::At).or(is_indirect.then_some(Callee::ThroughPointer))
}

/// The kernel's name for the clock that [`cycles`] reads.
pub const CLOCK_SOURCE: &[u8] = b"tsc";

/// The time-stamp counter, read after every earlier load.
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

/// A system call that leaves `errno` alone. A failure is the negated error number.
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

/// `clone`, with the new thread running `body(argument)`. The kernel keeps its id in `tid`.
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
