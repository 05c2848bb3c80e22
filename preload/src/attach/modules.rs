//! The loaded modules, and which of them a name is bound to.

use crate::unwind::loaded;
use std::ffi::{c_int, c_void};
use track_format::image::{Image, Memory, Symbol};

/// This process's memory. It is given only addresses out of the tables of modules that stay loaded meanwhile.
pub struct Own;

impl Memory for Own {
    #[inline(always)]
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        // SAFETY: the loader has read the same tables, which lie in readable segments.
        unsafe { into.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, into.len()) };
        Some(())
    }
}

/// In the order of loading, for a caller that holds the loader's main lock. The lock on the list itself is left alone:
/// a child that was forked while it was held could never take it.
pub fn for_each(visit: &mut dyn FnMut(Image)) {
    for module in loaded::all() {
        let headers = module.program_headers();
        visit(Image::new(&Own, module.bias() as u64, headers.as_ptr() as u64, headers.len() as u64));
    }
}

/// The same for the constructor, before the loader's records have been found.
pub fn for_each_at_first(mut visit: &mut dyn FnMut(Image)) {
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader's description of a module, and the argument below.
        let (info, visit) = unsafe { (&*info, &mut *visit.cast::<&mut dyn FnMut(Image)>()) };
        visit(Image::new(&Own, info.dlpi_addr, info.dlpi_phdr as u64, info.dlpi_phnum.into()));
        0
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

pub fn is_this_library(module: Image) -> bool {
    module.segment_at(&Own, is_this_library as *const () as u64).is_some()
}

/// How many modules at the start of the list surely came with the program, and where this library is in it.
///
/// Those are never unloaded, and the loader searches them first and in that order.
pub fn permanent_and_own() -> (usize, usize) {
    let (mut position, mut permanent, mut own) = (0, 0, 0);
    for_each_at_first(&mut |module| {
        if module.is_loader(&Own) || module.is_c_library(&Own) {
            permanent = position + 1;
        } else if is_this_library(module) {
            own = position;
        }
        position += 1;
    });
    (permanent, own)
}

/// What the program's calls by this name reach. `dlsym` would give the stub of a program that takes its address.
pub fn first_definition(permanent: &[Image], name: &[u8]) -> Option<(Image, Symbol)> {
    permanent.iter().find_map(|&module| Some((module, module.definition(&Own, name)?)))
}
