//! Telling from the modules' own tables whether a look-up will find anything.

use crate::base::own_memory::OwnMemory;
use std::ffi::{CStr, c_int, c_void};
use track_format::image::Image;

struct Search<'a> {
    name: &'a [u8],
    /// Whether the modules before this library are passed over.
    skips: bool,
}

/// Tells whether a loaded module defines the name. With `only_next`, it must be one that `RTLD_NEXT` searches.
pub(super) fn exists(name: &CStr, only_next: bool) -> bool {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader keeps the module and its tables mapped for the call, and passes on the argument below.
        let (info, search, memory) = unsafe { (&*info, &mut *search.cast::<Search>(), OwnMemory::new()) };
        let image = Image::new(&memory, info.dlpi_addr, info.dlpi_phdr as u64, info.dlpi_phnum.into());
        if search.skips && image.segment_at(&memory, exists as *const () as u64).is_some() {
            search.skips = false;
            return 0;
        }
        // These two follow the library in its search order, also where it was loaded after them.
        let is_searched = || !search.skips || image.is_c_library(&memory) || image.is_loader(&memory);
        (image.definition(&memory, search.name).is_some() && is_searched()).into()
    }

    let mut search = Search { name: name.to_bytes(), skips: only_next };
    // SAFETY: `search` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) != 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_a_module_defines_exists() {
        for only_next in [false, true] {
            assert!(exists(c"malloc", only_next) && exists(c"_r_debug", only_next));
            assert!(!exists(c"no_module_defines_this", only_next));
        }
    }
}
