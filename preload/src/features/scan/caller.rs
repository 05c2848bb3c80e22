//! The state of the thread that asks for a scan, as it was where the program called in.
//!
//! The frames below that point lie over dead ones without overwriting every word, so they would hide losses.

use super::glibc;
use crate::base::arch::{self, PRESERVED_REGISTERS};
use crate::base::{real, sys};
use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, argument: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> usize;
    fn _Unwind_GetRegionStart(context: *mut c_void) -> usize;
}

/// The most frames of the C library's between `exit` and a handler, `exit` included.
const MOST_EXIT_FRAMES: usize = 3;

/// The way in which the program came into the recorder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Hook,
    ExitHandler,
}

#[derive(Clone, Copy)]
pub struct CallingThread {
    pub tid: u32,
    pub thread_pointer: usize,
    /// The stack pointer, or 0 if unwinding failed. The registers are then unknown too.
    pub stack_pointer: usize,
    pub registers: [usize; PRESERVED_REGISTERS.len()],
}

struct Search {
    found: CallingThread,
    /// How many more frames may be `exit`.
    frames_left: usize,
    is_exits_caller: bool,
}

impl CallingThread {
    pub fn without_registers() -> Self {
        Self { tid: sys::tid(), thread_pointer: arch::thread_pointer(), stack_pointer: 0, registers: [0; _] }
    }

    /// Unwinds to the caller of `exit`, or else to the first frame outside the recorder.
    pub fn find(entry: Entry) -> Self {
        let frames_left = if entry == Entry::ExitHandler { MOST_EXIT_FRAMES } else { 0 };
        let mut search = Search { found: Self::without_registers(), frames_left, is_exits_caller: false };
        // SAFETY: `visit` gets the `Search` that it expects. The walk reads only the recorder's frames and the C
        // library's, which have unwind tables, and stops at the first of the program's.
        unsafe { _Unwind_Backtrace(visit, (&raw mut search).cast()) };
        search.found
    }
}

extern "C" fn visit(context: *mut c_void, search: *mut c_void) -> c_int {
    const GO_ON: c_int = 0;
    const STOP: c_int = 4;
    // SAFETY: `find` passes its own `Search`, and does not touch it meanwhile.
    let search = unsafe { &mut *search.cast::<Search>() };
    // SAFETY: the context is valid during this call.
    let (address, function) = unsafe { (_Unwind_GetIP(context), _Unwind_GetRegionStart(context)) };
    if real::own_module().contains(&address) {
        return GO_ON;
    }
    if search.found.stack_pointer == 0 || search.is_exits_caller {
        // SAFETY: as above, and the unwinder knows where every preserved register is from its first frame on.
        unsafe {
            search.found.stack_pointer = _Unwind_GetCFA(context);
            search.found.registers = PRESERVED_REGISTERS.map(|register| _Unwind_GetGR(context, register));
        }
    }
    if search.is_exits_caller || search.frames_left == 0 {
        return STOP;
    }
    search.frames_left -= 1;
    search.is_exits_caller = glibc::layout().is_some_and(|layout| layout.exit_functions.contains(&function));
    GO_ON
}
