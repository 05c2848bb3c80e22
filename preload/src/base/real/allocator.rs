//! The allocator that the hooks forward to.

use super::bootstrap;
use super::next::{Next, Pointer, lookup};
use crate::base::loader::{self, ModuleRange};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

macro_rules! allocator {
    ($($function:ident = $name:literal or $stand_in:ident: fn($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        struct Allocator {
            $($function: Next<unsafe extern "C" fn($($type),*) -> $result>,)*
        }

        static ALLOCATOR: Allocator = Allocator {
            $($function: Next::with_stand_in($name, bootstrap::$stand_in as *mut c_void),)*
        };

        fn resolve_each() {
            $(ALLOCATOR.$function.resolve();)*
        }

        pub const ALLOCATOR_FUNCTIONS: usize = [$($name),*].len();

        /// Makes the hooks forward to what `wrap` gives for each function's position and address.
        ///
        /// # Safety
        /// That does what the function does.
        pub unsafe fn wrap_allocator(wrap: impl Fn(usize, usize) -> usize) {
            for (position, slot) in [$(&ALLOCATOR.$function.address),*].into_iter().enumerate() {
                slot.store(wrap(position, slot.load(Ordering::Acquire) as usize) as Pointer, Ordering::Release);
            }
        }

        $(
            /// # Safety
            /// As for the C function.
            #[inline(always)]
            pub unsafe fn $function($($arg: $type),*) -> $result {
                // SAFETY: by the caller; there is a stand-in until the real one is known.
                unsafe { ALLOCATOR.$function.known().unwrap_unchecked()($($arg),*) }
            }
        )*
    };
}

// `free` first, so that it is there for whatever the others hand out.
allocator! {
    free = c"free" or ignore: fn(block: Pointer) -> ();
    realloc = c"realloc" or refuse: fn(block: Pointer, size: usize) -> Pointer;
    malloc = c"malloc" or malloc: fn(size: usize) -> Pointer;
    calloc = c"calloc" or calloc: fn(count: usize, size: usize) -> Pointer;
    posix_memalign = c"posix_memalign" or no_memory: fn(out: *mut Pointer, alignment: usize, size: usize) -> c_int;
    aligned_alloc = c"aligned_alloc" or refuse: fn(alignment: usize, size: usize) -> Pointer;
    memalign = c"memalign" or refuse: fn(alignment: usize, size: usize) -> Pointer;
    valloc = c"valloc" or refuse: fn(size: usize) -> Pointer;
    pvalloc = c"pvalloc" or refuse: fn(size: usize) -> Pointer;
}

static RESOLVED: AtomicBool = AtomicBool::new(false);
/// The next `malloc`, whatever is later wrapped around it.
static MALLOC: AtomicUsize = AtomicUsize::new(0);
static ALLOCATOR_MODULE: ModuleRange = ModuleRange::new();
static OWN_MODULE: ModuleRange = ModuleRange::new();

pub fn resolve_allocator() {
    if !RESOLVED.load(Ordering::Acquire) {
        resolve_each();
        MALLOC.store(ALLOCATOR.malloc.address(), Ordering::Relaxed);
        loader::prepare(lookup(libc::RTLD_NEXT, c"_dl_find_object"), lookup(libc::RTLD_NEXT, c"_r_debug"));
        ALLOCATOR_MODULE.set_to_module_of(malloc_address());
        OWN_MODULE.set_to_module_of(resolve_allocator as *const () as usize);
        RESOLVED.store(true, Ordering::Release);
    }
}

pub fn malloc_address() -> usize {
    MALLOC.load(Ordering::Relaxed)
}

/// Gives the addresses of the module that has the next `malloc`.
pub fn allocator_module() -> Range<usize> {
    ALLOCATOR_MODULE.get()
}

pub fn own_module() -> Range<usize> {
    OWN_MODULE.get()
}
