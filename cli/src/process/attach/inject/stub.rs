//! The code that a borrowed thread runs, for x86-64. It lies in the unused end of a page of the program's code.
//!
//! It needs no tracer: it saves and restores all of the thread's state by itself, so `tracker` may die at any moment.
//! `sigreturn` would do that too, but makes the kernel forget how long an interrupted sleep has to go. So may
//! any wait with a time-out but `ppoll`.

use super::tracee::{Registers, Tracee, restart};
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use track_format::attach::EXCHANGE_BYTES;
use track_format::image::Memory;

/// Its own mapping has a stack, then the [`Job`], then room for the vector registers.
pub const STACK_BYTES: u64 = 256 << 10;
const JOB_BYTES: usize = 32 << 10;
const MAPPING_BYTES: u64 = STACK_BYTES + JOB_BYTES as u64 + (64 << 10);
const RED_ZONE: u64 = 128;
const DETOUR_BYTES: u64 = 16;
/// A power of two. A thread that loads in a loop leaves the lock free only for instants.
pub const TRIES_PER_PAUSE: u64 = 4096;
const PAUSE_NS: u64 = 500_000;

/// Another thread's `setuid` waits for the second of these, with a lock that `dlopen` needs.
const UNBLOCKED: u64 = 1 << (libc::SIGSYS - 1) | 1 << (33 - 1);

/// Has no padding.
#[repr(C)]
pub struct Job {
    /// Written last. Without it the stub does nothing.
    pub ready: u64,
    pub has_xsave: u64,
    pub functions: Functions,
    pub loader_locks: [u64; 2],
    /// How many more times the stub tries those locks, and room for the `timespec` of a pause between tries.
    pub tries: u64,
    pub pause: [u64; 2],
    /// The stub's answers: that it had the lock, and where the text of the loader's error is.
    pub locked: u64,
    pub error: u64,
    pub entry: [u8; 32],
    pub library: [u8; 4096],
    pub exchange: [u8; EXCHANGE_BYTES],
}

const _: () = assert!(size_of::<Job>() <= JOB_BYTES);

/// Their addresses, in the order of [`FUNCTIONS`].
pub type Functions = [u64; FUNCTIONS.len()];
pub const FUNCTIONS: [&str; 6] =
    ["__errno_location", "pthread_mutex_trylock", "dlopen", "dlsym", "dlerror", "pthread_mutex_unlock"];

impl Job {
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: it is only integers, with no padding.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

std::arch::global_asm!(
    r#"
    .pushsection .rodata
    .balign 8
    .globl tracker_stub, tracker_stub_layout
    .hidden tracker_stub, tracker_stub_layout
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
    fxsave64 [rbx + {JOB_BYTES}]
    cmp qword ptr [rbx + {has_xsave}], 0; je .Lstub_saved
    xsave64 [rbx + {JOB_BYTES}]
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
    fxrstor64 [rbx + {JOB_BYTES}]
    cmp qword ptr [rbx + {has_xsave}], 0; je .Lstub_unmap
    xrstor64 [rbx + {JOB_BYTES}]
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

tracker_stub_layout:
    .quad .Lstub_blocked - tracker_stub, .Lstub_mapped - tracker_stub, .Lstub_unmapped - tracker_stub
    .quad .Lstub_unblocked - tracker_stub, .Lstub_landing - tracker_stub, .Lstub_landed - tracker_stub
    .quad .Lstub_end - tracker_stub
    .popsection
    "#,
    SIGPROCMASK = const libc::SYS_rt_sigprocmask, MMAP = const libc::SYS_mmap, MUNMAP = const libc::SYS_munmap,
    GETPID = const libc::SYS_getpid, SIG_BLOCK = const libc::SIG_BLOCK, SIG_SETMASK = const libc::SIG_SETMASK,
    READ_WRITE = const libc::PROT_READ | libc::PROT_WRITE, ANONYMOUS = const libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    OPEN_FLAGS = const libc::RTLD_NOW | libc::RTLD_NODELETE, RED_ZONE = const RED_ZONE,
    STACK_BYTES = const STACK_BYTES, JOB_BYTES = const JOB_BYTES, MAPPING_BYTES = const MAPPING_BYTES,
    ready = const offset_of!(Job, ready), has_xsave = const offset_of!(Job, has_xsave),
    functions = const offset_of!(Job, functions), loader_locks = const offset_of!(Job, loader_locks),
    tries = const offset_of!(Job, tries), pause = const offset_of!(Job, pause),
    PPOLL = const libc::SYS_ppoll, TRIES_PER_PAUSE = const TRIES_PER_PAUSE, PAUSE_NS = const PAUSE_NS,
    locked = const offset_of!(Job, locked),
    error = const offset_of!(Job, error), entry = const offset_of!(Job, entry),
    library = const offset_of!(Job, library), exchange = const offset_of!(Job, exchange),
);

/// Places in the code. But for `landing` and `end`, each follows a system call, so a tracer sees the thread there.
#[repr(C)]
pub struct Layout {
    pub blocked: u64,
    pub mapped: u64,
    pub unmapped: u64,
    pub unblocked: u64,
    landing: u64,
    pub landed: u64,
    end: u64,
}

// SAFETY: the assembly above defines both, as constants of these types.
unsafe extern "C" {
    safe static tracker_stub: u8;
    safe static tracker_stub_layout: Layout;
}

pub fn layout() -> &'static Layout {
    &tracker_stub_layout
}

fn code() -> &'static [u8] {
    // SAFETY: the code is this long.
    unsafe { std::slice::from_raw_parts(&raw const tracker_stub, layout().end as usize) }
}

/// The stub in a process. It stays there, for a thread that may still be in it and for the next attachment.
pub struct Stub {
    room: Range<u64>,
}

impl Stub {
    /// `None` if the room is too small.
    pub fn install(tracee: &Tracee, room: Range<u64>) -> io::Result<Option<Self>> {
        let mut present = vec![0; code().len()];
        if room.start + layout().end > room.end || tracee.read(room.start, &mut present).is_none() {
            return Ok(None);
        }
        if present != code() {
            present = code().to_vec();
            present.resize((room.end - room.start).min(layout().end + 64 * DETOUR_BYTES) as usize, 0);
            tracee.poke(room.start, &present)?;
        }
        Ok(Some(Self { room }))
    }

    /// How far into the code this address is.
    pub fn place(&self, address: u64) -> u64 {
        address.wrapping_sub(self.room.start)
    }

    /// Sends a thread that has these registers into the stub, from which it will return to them.
    pub fn enter(&self, tracee: &Tracee, at: &Registers) -> io::Result<()> {
        const SYSCALL_BYTES: u64 = 2;
        let (rax, rip) = match (at.orig_rax as i64, at.rax as i64) {
            (0.., restart::FROM_NOTE) => (libc::SYS_restart_syscall as u64, at.rip - SYSCALL_BYTES),
            (0.., restart::UNLESS_HANDLER_FORBIDS | restart::ALWAYS | restart::UNLESS_HANDLED) => {
                (at.orig_rax, at.rip - SYSCALL_BYTES)
            }
            _ => (at.rax, at.rip),
        };
        let Registers { r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, eflags, .. } = *at;
        let frame = [0, !UNBLOCKED, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax, eflags, rip];
        let rsp = at.rsp.wrapping_sub(RED_ZONE + size_of_val(&frame) as u64);
        tracee.write(rsp, frame.map(u64::to_le_bytes).as_flattened())?;
        tracee.set_registers(&Registers { rip: self.room.start, rsp, orig_rax: u64::MAX, ..*at })
    }

    /// An address to return to in place of `original`, which leads there by way of `landed`.
    ///
    /// A detour is never changed, since a stack may hold it for ever. `None` if there is no room for another.
    pub fn detour(&self, tracee: &Tracee, original: u64) -> io::Result<Option<u64>> {
        const CALL: u8 = 0xe8;
        let places = (0..64).map(|position| self.room.start + layout().end + position * DETOUR_BYTES);
        let mut places = places.take_while(|place| place + DETOUR_BYTES <= self.room.end);
        let Some(place) = places.find(|place| tracee.number(place + 8, 8).is_some_and(|it| it == 0 || it == original))
        else {
            return Ok(None);
        };
        let distance = (self.room.start + layout().landing).wrapping_sub(place + 5) as u32;
        tracee.poke(place, &[&[CALL][..], &distance.to_le_bytes(), &[0; 3], &original.to_le_bytes()].concat())?;
        Ok(Some(place))
    }
}
