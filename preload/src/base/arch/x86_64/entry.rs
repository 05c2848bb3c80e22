//! The trampolines by which hooks are entered, which pass on the caller's registers.

use super::rule::{cfa_of_return_slot, return_slot};
use std::ffi::c_void;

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
        Self {
            return_slot: f64::from_bits(return_slot(stack_pointer) as u64),
            frame_pointer: f64::from_bits(frame_pointer as u64),
        }
    }

    /// Gives the stack pointer that the caller will have once the hook has returned.
    #[inline(always)]
    pub fn stack_pointer(self) -> usize {
        cfa_of_return_slot(self.return_slot.to_bits() as usize)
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

/// The decision of the body of an [`export_or_forward`] function.
#[repr(C)]
pub struct ResultOrForward {
    /// The value to return, unless it is null.
    pub result: *mut c_void,
    /// The function to jump to otherwise, with the original arguments, so that an exception from it meets no frame of
    /// ours.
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

/// Gives the address of a symbol that the C library may lack, or null. The library loads without it.
macro_rules! weak_symbol {
    ($name:literal) => {{
        let address: *mut std::ffi::c_void;
        // SAFETY: it reads a slot that the loader has filled.
        unsafe {
            std::arch::asm!(
                concat!(".weak ", $name), concat!("mov {}, qword ptr [rip + ", $name, "@GOTPCREL]"),
                out(reg) address, options(nostack, pure, nomem, preserves_flags)
            );
        }
        address
    }};
}

/// Makes `$body` the function `$name` for all that is linked into the library, and for nothing else.
macro_rules! define_hidden {
    ($name:literal => $body:path) => {
        std::arch::global_asm!(
            concat!(".pushsection .text.", $name, ",\"ax\",@progbits"),
            concat!(".globl ", $name), concat!(".hidden ", $name), concat!(".type ", $name, ", @function"),
            concat!($name, ":"), ".cfi_startproc", "jmp {}", ".cfi_endproc",
            ".popsection",
            sym $body
        );
    };
}

pub(crate) use {announce_with_caller, export_or_forward, export_with_caller, export_with_list, pass_caller};
pub(crate) use {define_hidden, weak_symbol};
