//! The thread pointer, and each thread's block of static TLS.

use std::arch::{asm, global_asm};

/// The size of each thread's block. Static TLS is scarce, and comes out of every thread's stack.
pub const LOCAL_BYTES: usize = 112;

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

/// Gives the calling thread's block, zeroed when the thread starts.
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
