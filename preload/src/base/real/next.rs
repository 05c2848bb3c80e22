//! Looking up the next definition of a function in the loader's search order.

use super::definitions;
use crate::base::local::{Role, local};
use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

/// A function that gives the definition that the program's calls by a name reach, or null.
pub type Resolver = fn(&CStr) -> *mut c_void;

static RESOLVER: OnceLock<Resolver> = OnceLock::new();
static ORIGINALS: OnceLock<Resolver> = OnceLock::new();

/// The next definition of a function of type `F`.
pub struct Next<F> {
    pub name: &'static CStr,
    pub(super) address: AtomicPtr<c_void>,
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    pub const fn new(name: &'static CStr) -> Self {
        Self::with_stand_in(name, null_mut())
    }

    pub(super) const fn with_stand_in(name: &'static CStr, stand_in: *mut c_void) -> Self {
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

    /// Gives the function, and looks it up if need be: another constructor may call it before ours has run.
    pub fn get(&self) -> Option<F> {
        self.known().or_else(|| self.resolve())
    }
}

/// Replaces the search for next definitions, in a library that is not at the front of the search order.
pub fn set_resolver(resolver: Resolver) {
    RESOLVER.get_or_init(|| resolver);
}

/// Names the function that knows the next definitions whose symbols are about to lead to the hooks.
pub fn set_originals(originals: Resolver) {
    ORIGINALS.get_or_init(|| originals);
}

pub(super) fn has_resolver() -> bool {
    RESOLVER.get().is_some()
}

/// Gives the definition that the program would use without this library, or null.
pub fn following(name: &CStr) -> *mut c_void {
    match RESOLVER.get() {
        Some(resolve) => resolve(name),
        None => {
            // In this order, since another thread may change the symbol meanwhile.
            let found = lookup(libc::RTLD_NEXT, name);
            ORIGINALS.get().map(|original| original(name)).filter(|original| !original.is_null()).unwrap_or(found)
        }
    }
}

/// Calls `dlsym`, leaving no error behind for the program's `dlerror`.
///
/// A name that no module has is not asked for. The next `dlsym` frees the message of one that failed, and if that is the
/// first call of a preloaded `free` which itself calls `dlsym`, the two call each other without end.
pub fn lookup(scope: *mut c_void, name: &CStr) -> *mut c_void {
    if !definitions::exists(name, scope == libc::RTLD_NEXT) {
        return null_mut();
    }
    // SAFETY: plain look-ups. One that succeeds frees the message of one that failed.
    local().acting_as(Role::Recorder, || unsafe {
        let found = libc::dlsym(scope, name.as_ptr());
        if found.is_null() {
            libc::dlsym(libc::RTLD_NEXT, c"malloc".as_ptr());
        }
        found
    })
}

/// Has every preloaded `free` look up the next one now. It comes before a call of the loader's that may fail, for the
/// reason given at [`lookup`].
pub fn exercise_free() {
    let [malloc, free] = [c"malloc", c"free"].map(|name| lookup(libc::RTLD_DEFAULT, name));
    // SAFETY: these are the functions' signatures, and the C library has both.
    local().acting_as(Role::Recorder, || unsafe {
        let malloc = std::mem::transmute::<Pointer, unsafe extern "C" fn(usize) -> Pointer>(malloc);
        std::mem::transmute::<Pointer, unsafe extern "C" fn(Pointer)>(free)(malloc(1));
    });
}

/// Registers an exit handler. It belongs to no module, so that no unloading runs it early.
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

/// The address of a block, as the C allocator passes it.
pub type Pointer = *mut c_void;
