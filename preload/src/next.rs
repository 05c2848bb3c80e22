//! The functions that the hooks forward to: the next definitions in the search order.

use crate::arch::PAGE;
use crate::attach;
use crate::local::{Role, local};
use crate::unwind::loaded;
use rustix::mm::{MprotectFlags, mprotect};
use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering};

/// The next definition of a function of type `F`.
pub struct Next<F> {
    pub name: &'static CStr,
    address: AtomicPtr<c_void>,
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    pub const fn new(name: &'static CStr) -> Self {
        Self::with_stand_in(name, null_mut())
    }

    const fn with_stand_in(name: &'static CStr, stand_in: *mut c_void) -> Self {
        Self { name, address: AtomicPtr::new(stand_in), signature: PhantomData }
    }

    /// Looks the function up. This takes the loader's lock, so it is done at start-up.
    pub fn resolve(&self) -> Option<F> {
        let found = following(self.name);
        if !found.is_null() {
            self.address.store(found, Ordering::Release);
        }
        self.known()
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.address.load(Ordering::Acquire) as usize
    }

    #[inline(always)]
    pub fn known(&self) -> Option<F> {
        const { assert!(size_of::<Option<F>>() == size_of::<usize>()) };
        // SAFETY: `F` is the function pointer type of the C function of this name, and null is `None`.
        unsafe { std::mem::transmute_copy(&self.address()) }
    }

    /// For a function that a constructor may call before ours has resolved it.
    pub fn get(&self) -> Option<F> {
        self.known().or_else(|| self.resolve())
    }
}

/// The definition that the program would use without this library.
pub fn following(name: &CStr) -> *mut c_void {
    attach::bound_to(name).unwrap_or_else(|| lookup(libc::RTLD_NEXT, name))
}

/// `dlsym`, leaving no error behind for the program's `dlerror`.
pub fn lookup(scope: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: plain look-ups. One that succeeds frees the message of one that failed.
    local().acting_as(Role::Recorder, || unsafe {
        let found = libc::dlsym(scope, name.as_ptr());
        if found.is_null() {
            libc::dlsym(libc::RTLD_NEXT, c"malloc".as_ptr());
        }
        found
    })
}

/// For no module, so that no unloading runs it early.
pub fn at_exit(handler: fn()) {
    unsafe extern "C" {
        fn __cxa_atexit(handler: unsafe extern "C" fn(*mut c_void), argument: Pointer, module: Pointer) -> c_int;
    }
    unsafe extern "C" fn run(handler: *mut c_void) {
        // SAFETY: it is the function that was registered below.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(handler)() }
    }

    // SAFETY: the handler stays loaded.
    local().acting_as(Role::Recorder, || unsafe { __cxa_atexit(run, handler as Pointer, null_mut()) });
}

type Pointer = *mut c_void;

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
static ALLOCATOR_MODULE: Extent = Extent::new();
static OWN_MODULE: Extent = Extent::new();

pub struct Extent([AtomicUsize; 2]);

impl Extent {
    pub const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; 2])
    }

    pub fn set_to_module_of(&self, address: usize) {
        if let Some(module) = loaded::find(address) {
            self.0[0].store(module.range.start, Ordering::Relaxed);
            self.0[1].store(module.range.end, Ordering::Relaxed);
        }
    }

    pub fn get(&self) -> Range<usize> {
        self.0[0].load(Ordering::Relaxed)..self.0[1].load(Ordering::Relaxed)
    }
}

pub fn resolve_allocator() {
    if !RESOLVED.load(Ordering::Acquire) {
        resolve_each();
        loaded::prepare(lookup(libc::RTLD_NEXT, c"_dl_find_object"), lookup(libc::RTLD_NEXT, c"_r_debug"));
        ALLOCATOR_MODULE.set_to_module_of(malloc_address());
        OWN_MODULE.set_to_module_of(resolve_allocator as *const () as usize);
        RESOLVED.store(true, Ordering::Release);
    }
}

pub fn malloc_address() -> usize {
    ALLOCATOR.malloc.address()
}

/// The addresses of the module that has the next `malloc`.
pub fn allocator_module() -> Range<usize> {
    ALLOCATOR_MODULE.get()
}

pub fn own_module() -> Range<usize> {
    OWN_MODULE.get()
}

/// The first definition of `name` in the search order, and its entry in its module's symbol table.
fn first_definition(name: &CStr, wanted: impl Fn(usize) -> bool) -> Option<(usize, NonNull<libc::Elf64_Sym>)> {
    const RTLD_DL_SYMENT: c_int = 1;
    let first = NonNull::new(lookup(libc::RTLD_DEFAULT, name)).filter(|first| wanted(first.addr().get()))?;
    let (mut info, mut symbol) = (std::mem::MaybeUninit::uninit(), null_mut());
    // SAFETY: `dladdr1` fills both.
    unsafe { libc::dladdr1(first.as_ptr(), info.as_mut_ptr(), &raw mut symbol, RTLD_DL_SYMENT) };
    Some((first.addr().get(), NonNull::new(symbol.cast())?))
}

/// The address of a definition that comes before the hook of this name, as one in the program itself does.
pub fn overriding(name: &CStr) -> Option<usize> {
    let (address, symbol) = first_definition(name, |address| !attach::is_late() && !own_module().contains(&address))?;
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
            symbols().for_each(|(_, symbol)| (&raw mut (*symbol.as_ptr()).st_value).write_volatile(0));
            let _ = mprotect(pages.start as _, pages.len(), MprotectFlags::READ);
        }
    }
}

/// Serves `dlsym`, which may allocate while it looks for the real allocator. Nothing here is ever reused.
pub mod bootstrap {
    use super::*;

    const WORDS: usize = 2048;

    #[repr(align(16))]
    struct Buffer([AtomicU64; WORDS]);

    static BUFFER: Buffer = Buffer([const { AtomicU64::new(0) }; WORDS]);
    static USED: AtomicUsize = AtomicUsize::new(0);

    #[inline(always)]
    pub fn owns(block: Pointer) -> bool {
        (block as usize).wrapping_sub(BUFFER.0.as_ptr() as usize) < size_of::<Buffer>()
    }

    /// The most that a block of the buffer can hold.
    pub fn room_at(block: Pointer) -> usize {
        BUFFER.0.as_ptr_range().end as usize - block as usize
    }

    pub extern "C" fn malloc(size: usize) -> Pointer {
        let words = (size.min(size_of::<Buffer>()) / 16 + 1) * 2;
        let start = USED.fetch_add(words, Ordering::Relaxed);
        BUFFER.0.get(start..start + words).map_or(null_mut(), |block| block.as_ptr() as Pointer)
    }

    pub extern "C" fn calloc(count: usize, size: usize) -> Pointer {
        malloc(count.saturating_mul(size))
    }

    pub extern "C" fn ignore() {}

    pub extern "C" fn refuse() -> Pointer {
        null_mut()
    }

    pub extern "C" fn no_memory() -> c_int {
        libc::ENOMEM
    }
}
