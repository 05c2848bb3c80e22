//! Ruling out nearly every module by what is in memory already, since reading its symbols may take milliseconds.

use crate::base::loader::LoadedModule;
use crate::base::own_memory::OwnMemory;
use track_format::image::Memory;

/// jemalloc's thread-locals have more initial data than this.
const LARGE_TLS_BYTES: u64 = 1024;
/// mimalloc's start with a pointer to its empty heap. No more words than this are searched for one.
const MOST_WORDS: u64 = LARGE_TLS_BYTES / 8;

/// Tells whether the module has the thread-locals and the imports that one of the allocators needs.
pub fn may_have_allocator(module: &LoadedModule, is_relocated: bool) -> bool {
    let Some(tls) = module.program_headers().iter().find(|header| header.p_type == libc::PT_TLS) else { return false };
    // SAFETY: the module stays loaded, and the loader reads the same tables and the same initial data.
    let memory = unsafe { OwnMemory::new() };
    let image = module.image(&memory);
    let exports = |name: &[u8]| image.definition(&memory, name).is_some();
    let imports = |name: &[u8]| image.imports(&memory).any(|at| memory.text(at).eq(name.iter().copied()));
    let has_pointer = || {
        let start = image.bias.wrapping_add(tls.p_vaddr);
        let mut words = (0..MOST_WORDS.min(tls.p_filesz / 8)).filter_map(|word| memory.number(start + word * 8, 8));
        words.any(|word| !is_relocated || module.range.contains(&(word as usize)))
    };
    let is_like_one = || {
        exports(b"malloc")
            || tls.p_filesz >= LARGE_TLS_BYTES
            || has_pointer() && imports(b"pthread_key_create")
            || imports(b"sbrk")
            || imports(b"__sbrk")
    };
    // CPython has a mimalloc for its objects, which are no part of the malloc heap.
    imports(b"madvise") && is_like_one() && (exports(b"malloc") || !exports(b"PyObject_Malloc"))
}
