//! The environment, reached directly: shells define their own `getenv` and `setenv`, and the real one allocates.

use super::glibc::first_stack;
use std::ffi::{CStr, c_char};

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Gives the strings of a null-terminated array, which may itself be null.
///
/// # Safety
/// The array and its strings stay as they are while the result is used.
pub unsafe fn strings<'a>(list: *const *const c_char) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: by the caller; nothing past the terminator is read.
    (0..).map_while(move |at| unsafe {
        (!list.is_null() && !(*list.add(at)).is_null()).then(|| CStr::from_ptr(*list.add(at)))
    })
}

pub fn current() -> *const *const c_char {
    // SAFETY: a plain read, as any `getenv` makes.
    unsafe { environ }
}

/// Gives the address at which the first thread's frames end, and `argc` and the arguments follow.
pub fn first_stack_end() -> usize {
    first_stack() as usize
}

fn value_in<'a>(entry: &'a CStr, name: &[u8]) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name)?.strip_prefix(b"=")
}

/// # Safety
/// As for [`strings`].
pub unsafe fn find<'a>(list: *const *const c_char, name: &[u8]) -> Option<&'a [u8]> {
    // SAFETY: by the caller.
    unsafe { strings(list) }.find_map(|entry| value_in(entry, name))
}

/// Gives a variable's value at start-up. An empty one counts as unset.
pub fn variable(name: &[u8]) -> Option<Vec<u8>> {
    // SAFETY: the program has one thread yet. Before the C library has started, only the first stack has the list.
    let found = unsafe {
        find(if current().is_null() { first_stack().add(*first_stack() + 2).cast() } else { current() }, name)
    };
    found.filter(|value| !value.is_empty()).map(<[u8]>::to_vec)
}

/// Gives the arguments that the program was started with.
pub fn arguments() -> impl Iterator<Item = &'static [u8]> {
    // SAFETY: `argv` lies on the first stack for the life of the process.
    unsafe { strings(first_stack().add(1).cast()) }.map(CStr::to_bytes)
}

/// Gives the first of them.
pub fn program_name() -> Vec<u8> {
    arguments().next().unwrap_or_default().to_vec()
}

/// Sets a variable, in memory that is never freed. Only for start-up, when the program has one thread.
pub fn export(name: &[u8], value: &[u8]) {
    let entry = [name, b"=", value, b"\0"].concat().leak().as_ptr().cast::<c_char>();
    // SAFETY: nothing else changes the environment meanwhile.
    let others = unsafe { strings(current()) }.filter(|entry| value_in(entry, name).is_none());
    let list: Vec<_> = others.map(CStr::as_ptr).chain([entry, std::ptr::null()]).collect();
    // Not on the recorder's heap, whose large blocks a forked child does not get.
    if let Some(lasting) = crate::base::sys::memory::map(size_of_val(list.as_slice())) {
        let lasting = lasting.cast::<*const c_char>().as_ptr();
        // SAFETY: the mapping is as long as the list, and the C library copies a list that it did not allocate.
        unsafe {
            lasting.copy_from_nonoverlapping(list.as_ptr(), list.len());
            environ = lasting;
        }
    }
}
