//! What only glibc has. musl's loader obeys `LD_PRELOAD` too, and refuses to start a program if one symbol is missing,
//! so the library refers to these weakly.

use super::arch::weak_symbol;
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU8, Ordering};

/// Tells whether the program uses glibc. If not, nothing is recorded and every hook passes its call on.
pub fn is_present() -> bool {
    !first_stack().is_null()
}

/// Gives the address of `argc` on the first stack, which `argv` and the original environment follow, or null.
pub fn first_stack() -> *const usize {
    let variable = weak_symbol!("__libc_stack_end").cast::<*const usize>();
    // SAFETY: null, or the loader's variable, which it sets before any other code runs.
    unsafe { variable.as_ref() }.map_or(null(), |&address| address)
}

/// Tells whether the program has never started a thread.
pub fn has_one_thread() -> bool {
    let variable = weak_symbol!("__libc_single_threaded").cast::<AtomicU8>();
    // SAFETY: null, or the C library's variable.
    unsafe { variable.as_ref() }.is_some_and(|flag| flag.load(Ordering::Relaxed) != 0)
}

/// Gives the entry of a module's symbol table that covers an address, or null.
pub fn symbol_at(address: *const c_void) -> *mut libc::Elf64_Sym {
    type Describe = extern "C" fn(*const c_void, *mut libc::Dl_info, &mut *mut libc::Elf64_Sym, c_int) -> c_int;
    const RTLD_DL_SYMENT: c_int = 1;
    let (function, mut info, mut symbol) = (weak_symbol!("dladdr1"), std::mem::MaybeUninit::uninit(), null_mut());
    // SAFETY: this is its signature for that request.
    if let Some(describe) = unsafe { std::mem::transmute::<*mut c_void, Option<Describe>>(function) } {
        describe(address, info.as_mut_ptr(), &mut symbol, RTLD_DL_SYMENT);
    }
    symbol
}

/// Registers fork handlers. They belong to no module, so that the library's finalisers do not remove them.
pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    type Register = extern "C" fn(extern "C" fn(), extern "C" fn(), extern "C" fn(), *const c_void) -> c_int;
    let function = weak_symbol!("__register_atfork");
    // SAFETY: this is its signature.
    if let Some(register) = unsafe { std::mem::transmute::<*mut c_void, Option<Register>>(function) } {
        register(before, in_parent, in_child, null());
    }
}

/// Registers a handler for `quick_exit`, which belongs to no module either.
pub fn at_quick_exit(handler: extern "C" fn(*mut c_void)) {
    type Register = extern "C" fn(extern "C" fn(*mut c_void), *const c_void) -> c_int;
    let function = weak_symbol!("__cxa_at_quick_exit");
    // SAFETY: this is its signature.
    if let Some(register) = unsafe { std::mem::transmute::<*mut c_void, Option<Register>>(function) } {
        register(handler, null());
    }
}
