//! The library's own exported symbols: finding what hides one, and withdrawing one.

use super::allocator::own_module;
use super::next::{has_resolver, lookup};
use crate::base::arch::PAGE;
use crate::base::glibc;
use rustix::mm::{MprotectFlags, mprotect};
use std::ffi::CStr;
use std::ops::Range;
use std::ptr::NonNull;

/// Finds the first definition of `name` in the search order, and its entry in its module's symbol table.
fn first_definition(name: &CStr, wanted: impl Fn(usize) -> bool) -> Option<(usize, NonNull<libc::Elf64_Sym>)> {
    let first = NonNull::new(lookup(libc::RTLD_DEFAULT, name)).filter(|first| wanted(first.addr().get()))?;
    Some((first.addr().get(), NonNull::new(glibc::symbol_at(first.as_ptr()))?))
}

/// Gives the address of a definition that comes before the hook of this name, as one in the program itself does.
pub fn overriding(name: &CStr) -> Option<usize> {
    let (address, symbol) = first_definition(name, |address| !has_resolver() && !own_module().contains(&address))?;
    // SAFETY: the symbol lies in a loaded module. It is undefined if the program only takes the function's address.
    (unsafe { symbol.as_ref() }.st_shndx != 0).then_some(address)
}

/// Stops exporting these hooks, so that modules loaded from now on bind as they would without the library.
pub fn withdraw<'a>(names: impl Iterator<Item = &'a CStr> + Clone) {
    let symbols = || names.clone().filter_map(|name| first_definition(name, |address| own_module().contains(&address)));
    let pages = symbols().map(|(_, symbol)| symbol.addr().get()).fold(None, |pages: Option<Range<usize>>, at| {
        let (start, end) = (at / PAGE * PAGE, at + size_of::<libc::Elf64_Sym>());
        Some(pages.map_or(start..end, |pages| pages.start.min(start)..pages.end.max(end)))
    });
    let Some(pages) = pages else { return };
    // SAFETY: these pages hold this library's own symbol table and no code. The loader skips a symbol of value 0.
    unsafe {
        if mprotect(pages.start as _, pages.len(), MprotectFlags::READ | MprotectFlags::WRITE).is_ok() {
            for (_, symbol) in symbols() {
                (&raw mut (*symbol.as_ptr()).st_value).write_volatile(0);
            }
            let _ = mprotect(pages.start as _, pages.len(), MprotectFlags::READ);
        }
    }
}
