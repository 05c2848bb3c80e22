//! C++'s `operator new` and `operator delete`.
//!
//! The runtime's operators, and those of jemalloc and its like, are the next `malloc` by another name. The hooks then
//! call that directly, which counts each call once and at its requested size, and go to the real operator only on
//! failure, for its `new_handler` and its exception. If the program replaces any operator or `malloc`, the standard
//! has the others build on the replacement, so the hooks only forward, and what reaches `malloc` is recorded there.

use super::blocks::allocate;
use super::malloc::on_free;
use crate::base::arch::{Caller, ResultOrForward, export_or_forward, export_with_caller};
use crate::base::loader;
use crate::base::local::{Role, local};
use crate::base::real::{self, Next, Pointer};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU8, Ordering};

type Operator = Next<unsafe extern "C" fn(usize, usize, usize)>;

const UNDECIDED: u8 = 0;
const DIRECT: u8 = 1;
const FORWARD: u8 = 2;
static MODE: AtomicU8 = AtomicU8::new(UNDECIDED);

const fn name_of(with_terminator: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(with_terminator.as_bytes()) {
        Ok(name) => name,
        Err(_) => c"",
    }
}

macro_rules! operators {
    (new { $($new:ident aligned $aligned:literal;)* } delete { $($delete:ident;)* }) => {
        $(#[allow(non_snake_case)]
        mod $new {
            use super::*;
            pub static REAL: Operator = Next::new(name_of(concat!(stringify!($new), "\0")));
            export_or_forward! { $new => body; }
            extern "C" fn body(size: usize, alignment: usize, _: usize, caller: Caller) -> ResultOrForward {
                on_new(&REAL, size, $aligned.then_some(alignment), caller)
            }
        })*
        $(#[allow(non_snake_case)]
        mod $delete {
            use super::*;
            pub static REAL: Operator = Next::new(name_of(concat!(stringify!($delete), "\0")));
            export_with_caller! { $delete => body; }
            unsafe extern "C" fn body(block: Pointer, second: usize, third: usize, caller: Caller) {
                // SAFETY: the program's own call, passed on.
                unsafe { on_delete(&REAL, block, [second, third], caller) }
            }
        })*
        static OPERATORS: &[&Operator] = &[$(&$new::REAL,)* $(&$delete::REAL,)*];
    };
}

operators! {
    new {
        _Znwm aligned false;
        _Znam aligned false;
        _ZnwmRKSt9nothrow_t aligned false;
        _ZnamRKSt9nothrow_t aligned false;
        _ZnwmSt11align_val_t aligned true;
        _ZnamSt11align_val_t aligned true;
        _ZnwmSt11align_val_tRKSt9nothrow_t aligned true;
        _ZnamSt11align_val_tRKSt9nothrow_t aligned true;
    }
    delete {
        _ZdlPv;
        _ZdaPv;
        _ZdlPvm;
        _ZdaPvm;
        _ZdlPvRKSt9nothrow_t;
        _ZdaPvRKSt9nothrow_t;
        _ZdlPvSt11align_val_t;
        _ZdaPvSt11align_val_t;
        _ZdlPvmSt11align_val_t;
        _ZdaPvmSt11align_val_t;
        _ZdlPvSt11align_val_tRKSt9nothrow_t;
        _ZdaPvSt11align_val_tRKSt9nothrow_t;
    }
}

#[inline(always)]
fn is_direct() -> bool {
    MODE.load(Ordering::Acquire) == DIRECT
}

#[inline(never)]
pub fn prepare() -> u8 {
    if MODE.load(Ordering::Acquire) == UNDECIDED {
        MODE.store(if are_plain_malloc() { DIRECT } else { FORWARD }, Ordering::Release);
    }
    MODE.load(Ordering::Acquire)
}

fn are_plain_malloc() -> bool {
    real::resolve_allocator();
    // A C program has none. The hooks would come before those of a C++ plugin that it loads later, which may be the
    // plugin's own, so they step aside.
    if _Znwm::REAL.resolve().is_none() {
        real::withdraw(OPERATORS.iter().map(|operator| operator.name));
        return true;
    }
    let runtime = loader::find(real::following(c"_ZSt15set_new_handlerPFvvE") as usize);
    let is_malloc = |address| {
        real::allocator_module().contains(&address) || runtime.as_ref().is_some_and(|it| it.range.contains(&address))
    };
    let foreign =
        OPERATORS.iter().filter(|operator| operator.resolve().is_some() && !is_malloc(operator.address())).count();
    let mut names = OPERATORS.iter().map(|operator| operator.name).chain([c"malloc"]);
    foreign == 0 && names.all(|name| real::overriding(name).is_none())
}

#[inline(always)]
fn on_new(real: &Operator, size: usize, alignment: Option<usize>, caller: Caller) -> ResultOrForward {
    let result =
        if is_direct() { as_malloc(size, alignment, caller) } else { new_indirectly(real, size, alignment, caller) };
    if result.is_null() { forward(real, caller) } else { ResultOrForward { result, forward_to: 0 } }
}

#[inline(always)]
fn as_malloc(size: usize, alignment: Option<usize>, caller: Caller) -> Pointer {
    // SAFETY: any size may be asked for. C++ wants a distinct block even for none.
    unsafe {
        let Some(alignment) = alignment else { return allocate(size, caller, |size| real::malloc(size.max(1))) };
        allocate(size, caller, move |size| {
            let mut block = null_mut();
            real::posix_memalign(&mut block, alignment.max(size_of::<Pointer>()), size.max(1));
            block
        })
    }
}

#[cold]
#[inline(never)]
fn new_indirectly(real: &Operator, size: usize, alignment: Option<usize>, caller: Caller) -> Pointer {
    if prepare() == DIRECT || real.known().is_none() { as_malloc(size, alignment, caller) } else { null_mut() }
}

#[cold]
#[inline(never)]
fn forward(real: &Operator, caller: Caller) -> ResultOrForward {
    let forward_to = if real.known().is_some() { real.address() } else { seen_from(caller, real.name) };
    ResultOrForward { result: null_mut(), forward_to }
}

/// Finds the operator that a plugin would have bound to, had it not found the hooks first. Only a failed allocation
/// needs it.
#[cold]
fn seen_from(caller: Caller, name: &CStr) -> usize {
    extern "C" fn no_runtime() -> ! {
        std::process::abort()
    }

    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` fills `info`, and a handle that is only looked up is closed again.
    let found = local().acting_as(Role::Recorder, || unsafe {
        libc::dladdr(caller.return_address() as _, info.as_mut_ptr());
        // The caller may be the program, if the plugin's function ended in a tail call.
        let modules = [info.assume_init().dli_fname, c"libstdc++.so.6".as_ptr(), c"libc++.so.1".as_ptr()];
        modules.into_iter().find_map(|module| {
            let handle = std::ptr::NonNull::new(libc::dlopen(module, libc::RTLD_LAZY | libc::RTLD_NOLOAD))?.as_ptr();
            let address = real::lookup(handle, name) as usize;
            libc::dlclose(handle);
            (address != 0 && !real::own_module().contains(&address)).then_some(address)
        })
    });
    found.unwrap_or(no_runtime as *const () as usize)
}

#[inline(always)]
unsafe fn on_delete(real: &Operator, block: Pointer, [second, third]: [usize; 2], caller: Caller) {
    // SAFETY: by the caller.
    unsafe { if is_direct() { on_free(block, caller) } else { delete_indirectly(block, second, third, real, caller) } }
}

#[cold]
#[inline(never)]
unsafe fn delete_indirectly(block: Pointer, second: usize, third: usize, real: &Operator, caller: Caller) {
    // SAFETY: by the caller. Arguments that an operator does not have are only registers that it ignores.
    unsafe {
        match (prepare() != DIRECT).then(|| real.known()).flatten() {
            Some(real) => real(block as usize, second, third),
            None => on_free(block, caller),
        }
    }
}
