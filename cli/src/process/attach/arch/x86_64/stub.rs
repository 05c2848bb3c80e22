//! The machine code that a borrowed thread runs.
//!
//! The stub needs no tracer: it saves and restores all of the thread's state by itself, so `tracker` may die at any
//! moment. `sigreturn` would restore the state too, but makes the kernel forget how long an interrupted sleep has to
//! go. So may any wait with a time-out but `ppoll`.

use super::registers::ThreadRegisters;
use crate::process::attach::arch::restart::Restart;
use crate::process::attach::arch::stub_abi::{
    ARGUMENT_BYTES, PAUSE_NS, STUB_STACK_BYTES, StubArguments, StubOffsets, TRIES_PER_PAUSE, UNBLOCKED_SIGNALS,
};
use libc::user_regs_struct;
use std::mem::offset_of;

/// The size of a detour: a call of the stub's `landing`, padding, and the true return address.
pub const DETOUR_BYTES: u64 = 16;
/// The offset of that address in a detour.
pub const DETOUR_TARGET_OFFSET: u64 = 8;

/// The space for `xsave`.
const VECTOR_STATE_BYTES: u64 = 64 << 10;
const MAPPING_BYTES: u64 = STUB_STACK_BYTES + ARGUMENT_BYTES as u64 + VECTOR_STATE_BYTES;
/// A function may use this many bytes below the stack pointer.
const RED_ZONE: u64 = 128;

std::arch::global_asm!(
    r#"
    .pushsection .rodata
    .balign 8
    .globl tracker_stub, tracker_stub_offsets
    .hidden tracker_stub, tracker_stub_offsets
tracker_stub:
    mov eax, {SIGPROCMASK}; mov edi, {SIG_BLOCK}; lea rsi, [rsp + 8]; mov rdx, rsp; mov r10d, 8
    syscall
.Lstub_blocked:
    mov eax, {MMAP}; xor edi, edi; mov esi, {MAPPING_BYTES}; mov edx, {READ_WRITE}; mov r10d, {ANONYMOUS}
    mov r8, -1; xor r9d, r9d
    syscall
.Lstub_mapped:
    test rax, rax; js .Lstub_unblock
    lea rbx, [rax + {STACK_BYTES}]
    cmp qword ptr [rbx + {ready}], 0; je .Lstub_unmap
    mov rbp, rsp; mov rsp, rbx

    mov eax, -1; mov edx, -1
    fxsave64 [rbx + {ARGUMENT_BYTES}]
    cmp qword ptr [rbx + {has_xsave}], 0; je .Lstub_saved
    xsave64 [rbx + {ARGUMENT_BYTES}]
.Lstub_saved:
    cld
    call [rbx + {functions}]
    mov r12, rax; mov r13d, [rax]

.Lstub_try:
    mov rdi, [rbx + {loader_locks}]
    call [rbx + {functions} + 8]
    test eax, eax; jnz .Lstub_busy
    // dlopen takes the second too, whose holder may be waiting for this thread. It is not kept: fork does not reset it.
    mov rdi, [rbx + {loader_locks} + 8]
    call [rbx + {functions} + 8]
    test eax, eax; jz .Lstub_locked
    mov rdi, [rbx + {loader_locks}]
    call [rbx + {functions} + 40]
.Lstub_busy:
    dec qword ptr [rbx + {tries}]; jz .Lstub_restore
    test qword ptr [rbx + {tries}], {TRIES_PER_PAUSE} - 1; jnz .Lstub_try
    mov qword ptr [rbx + {pause} + 8], {PAUSE_NS}
    mov eax, {PPOLL}; xor edi, edi; xor esi, esi; lea rdx, [rbx + {pause}]; xor r10d, r10d
    syscall
    jmp .Lstub_try
.Lstub_locked:
    mov rdi, [rbx + {loader_locks} + 8]
    call [rbx + {functions} + 40]
    inc qword ptr [rbx + {locked}]
    lea rdi, [rbx + {library}]; mov esi, {OPEN_FLAGS}
    call [rbx + {functions} + 16]
    test rax, rax; jz .Lstub_failed
    mov rdi, rax; lea rsi, [rbx + {entry}]
    call [rbx + {functions} + 24]
    test rax, rax; jz .Lstub_failed
    lea rdi, [rbx + {exchange}]
    call rax
    jmp .Lstub_unlock
.Lstub_failed:
    call [rbx + {functions} + 32]
    mov [rbx + {error}], rax
.Lstub_unlock:
    mov rdi, [rbx + {loader_locks}]
    call [rbx + {functions} + 40]

.Lstub_restore:
    mov [r12], r13d
    mov rsp, rbp
    mov eax, -1; mov edx, -1
    fxrstor64 [rbx + {ARGUMENT_BYTES}]
    cmp qword ptr [rbx + {has_xsave}], 0; je .Lstub_unmap
    xrstor64 [rbx + {ARGUMENT_BYTES}]
.Lstub_unmap:
    mov eax, {MUNMAP}; lea rdi, [rbx - {STACK_BYTES}]; mov esi, {MAPPING_BYTES}
    syscall
.Lstub_unmapped:
.Lstub_unblock:
    mov eax, {SIGPROCMASK}; mov edi, {SIG_SETMASK}; mov rsi, rsp; xor edx, edx; mov r10d, 8
    syscall
.Lstub_unblocked:
    add rsp, 16
    pop r13; pop r12; pop r11; pop r10; pop r9; pop r8; pop rbp; pop rdi; pop rsi; pop rdx; pop rcx; pop rbx; pop rax
    popfq
    ret {RED_ZONE}

    // A detour calls this, and has the true return address 3 bytes on. Functions such as mcount keep every register.
.Lstub_landing:
    push rax; mov rax, [rsp + 8]; mov rax, [rax + 3]; mov [rsp + 8], rax
    push rcx; push r11; mov eax, {GETPID}
    syscall
.Lstub_landed:
    pop r11; pop rcx; pop rax
    ret
    .balign 8
.Lstub_end:

tracker_stub_offsets:
    .quad .Lstub_blocked - tracker_stub, .Lstub_mapped - tracker_stub, .Lstub_unmapped - tracker_stub
    .quad .Lstub_unblocked - tracker_stub, .Lstub_landing - tracker_stub, .Lstub_landed - tracker_stub
    .quad .Lstub_end - tracker_stub
    .popsection
    "#,
    SIGPROCMASK = const libc::SYS_rt_sigprocmask, MMAP = const libc::SYS_mmap, MUNMAP = const libc::SYS_munmap,
    GETPID = const libc::SYS_getpid, SIG_BLOCK = const libc::SIG_BLOCK, SIG_SETMASK = const libc::SIG_SETMASK,
    READ_WRITE = const libc::PROT_READ | libc::PROT_WRITE, ANONYMOUS = const libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    OPEN_FLAGS = const libc::RTLD_NOW | libc::RTLD_NODELETE, RED_ZONE = const RED_ZONE,
    STACK_BYTES = const STUB_STACK_BYTES,
    ARGUMENT_BYTES = const ARGUMENT_BYTES,
    MAPPING_BYTES = const MAPPING_BYTES,
    ready = const offset_of!(StubArguments, ready),
    has_xsave = const offset_of!(StubArguments, cpu_features),
    functions = const offset_of!(StubArguments, functions),
    loader_locks = const offset_of!(StubArguments, loader_locks),
    tries = const offset_of!(StubArguments, tries),
    pause = const offset_of!(StubArguments, pause),
    PPOLL = const libc::SYS_ppoll,
    TRIES_PER_PAUSE = const TRIES_PER_PAUSE,
    PAUSE_NS = const PAUSE_NS,
    locked = const offset_of!(StubArguments, locked),
    error = const offset_of!(StubArguments, error),
    entry = const offset_of!(StubArguments, entry),
    library = const offset_of!(StubArguments, library),
    exchange = const offset_of!(StubArguments, exchange),
);

// SAFETY: the assembly above defines both, as constants of these types.
unsafe extern "C" {
    safe static tracker_stub: u8;
    safe static tracker_stub_offsets: StubOffsets;
}

pub fn stub_offsets() -> &'static StubOffsets {
    &tracker_stub_offsets
}

/// The stub's code, which runs at any address. Its length is a whole number of words.
pub fn stub_code() -> &'static [u8] {
    // SAFETY: the code is this long.
    unsafe { std::slice::from_raw_parts(&raw const tracker_stub, stub_offsets().end as usize) }
}

/// The value of [`StubArguments::cpu_features`]: 1 if the processor has `xsave`.
pub fn cpu_features() -> u64 {
    is_x86_feature_detected!("xsave").into()
}

/// The registers that send a thread into the stub at `stub_address`, and the bytes to put at their stack pointer.
/// From those bytes the stub restores `original`.
pub fn stub_entry(original: &ThreadRegisters, stub_address: u64) -> (ThreadRegisters, Vec<u8>) {
    const SYSCALL_BYTES: u64 = 2;
    let at = original.0;
    // The kernel will not restart an interrupted call, so the stub returns to the instruction that made it.
    let (rax, rip) = match original.pending_restart() {
        Some(Restart::FromRestartBlock) => (libc::SYS_restart_syscall as u64, at.rip - SYSCALL_BYTES),
        Some(_) => (at.orig_rax, at.rip - SYSCALL_BYTES),
        None => (at.rax, at.rip),
    };
    let user_regs_struct { r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, eflags, .. } = at;
    // The first two words are space for the old signal mask, and the new one.
    let frame = [0, !UNBLOCKED_SIGNALS, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax, eflags, rip];
    let rsp = at.rsp.wrapping_sub(RED_ZONE + size_of_val(&frame) as u64);
    let registers = ThreadRegisters(user_regs_struct { rip: stub_address, rsp, orig_rax: u64::MAX, ..at });
    (registers, frame.map(u64::to_le_bytes).as_flattened().to_vec())
}

/// The code of a detour at `address`, which goes on to `target` by way of the stub's `landing`.
pub fn detour_code(address: u64, landing: u64, target: u64) -> Vec<u8> {
    const CALL: u8 = 0xe8;
    const CALL_BYTES: u64 = 5;
    let distance = landing.wrapping_sub(address + CALL_BYTES) as u32;
    [&[CALL][..], &distance.to_le_bytes(), &[0; 3], &target.to_le_bytes()].concat()
}
