//! The one way in which a thread of the program does anything rare or complicated.
//!
//! The work runs with signals blocked, under one lock, on a stack of the recorder's. So it needs no room on a small
//! stack, no handler can re-enter it, and a panic or a failed allocation can abandon it without harming the program.

use super::arch;
use super::local::{Role, local};
use super::sys::futex::Lock;
use super::sys::memory::{self, WipedOnFork};
use super::sys::{signals, task};
use std::cell::{RefCell, RefMut};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize, Ordering};

const STACK: usize = 512 << 10;
static STACK_TOP: AtomicPtr<u8> = AtomicPtr::new(null_mut());
/// The signal that a thread takes while it waits for the lock, or 0.
static ADMITTED_SIGNAL: AtomicI32 = AtomicI32::new(0);

pub struct ColdState {
    lock: Lock,
    way_back: AtomicUsize,
    abandoned: AtomicBool,
    /// Whether the running cold work has borrowed an inherited value.
    pub(super) has_inherited: AtomicBool,
}

pub static STATE: WipedOnFork<ColdState> = WipedOnFork::new(ColdState {
    lock: Lock::new(),
    way_back: AtomicUsize::new(0),
    abandoned: AtomicBool::new(false),
    has_inherited: AtomicBool::new(false),
});

/// A token that proves that its holder is inside [`cold`].
pub struct Cold(PhantomData<*const ()>);

/// Runs `work`, also from inside other such work. `None` means that this or earlier work had to be abandoned.
#[inline(never)]
pub fn cold<T>(work: impl FnOnce(&Cold) -> T) -> Option<T> {
    let (mut work, mut result) = (Some(work), None);
    run(&mut || result = work.take().map(|work| work(&Cold(PhantomData))));
    result
}

fn run(mut work: &mut dyn FnMut()) {
    extern "C" fn enter(work: usize) {
        // SAFETY: `run` passes the address of its own argument, and waits.
        arch::with_own_float_state(unsafe { &mut *(work as *mut &mut dyn FnMut()) });
    }

    if local().role.get() == Role::Cold {
        return work();
    }
    let _blocked = signals::Blocked::most();
    let admitted = ADMITTED_SIGNAL.load(Ordering::Relaxed);
    let open = (admitted != 0).then(|| signals::Blocked::without(admitted));
    STATE.0.lock.acquire();
    drop(open);
    if STACK_TOP.load(Ordering::Relaxed).is_null() {
        STACK_TOP.store(memory::map_stack(STACK).map_or(null_mut(), |top| top.as_ptr()), Ordering::Relaxed);
    }
    let top = STACK_TOP.load(Ordering::Relaxed);
    if !top.is_null() && !was_abandoned() {
        // SAFETY: the lock makes the stack this thread's.
        local().acting_as(Role::Cold, || unsafe {
            arch::call_on_stack(&raw mut work as usize, enter, top, STATE.0.way_back.as_ptr());
        });
    }
    STATE.0.lock.release();
}

/// Lets threads take a signal while they wait for their turn. Its handler must enter no hook.
pub fn admit_while_waiting(signal: libc::c_int) {
    ADMITTED_SIGNAL.store(signal, Ordering::Relaxed);
}

pub fn was_abandoned() -> bool {
    STATE.0.abandoned.load(Ordering::Acquire)
}

/// Leaves the running cold work, or ends the writer. What either was changing is never touched again.
pub fn abandon() -> ! {
    STATE.0.abandoned.store(true, Ordering::Release);
    match local().role.get() {
        Role::Writer => task::exit(0),
        // SAFETY: the role says that `run` is waiting on this thread; skipped destructors only leak.
        Role::Cold => unsafe { arch::leave_stack(STATE.0.way_back.load(Ordering::Relaxed)) },
        Role::Program | Role::Allocator | Role::Recorder => std::process::abort(),
    }
}

/// A cell for data that only cold work touches.
pub struct ColdCell<T>(RefCell<T>);

// SAFETY: access needs a `Cold`, and so the lock. As with a mutex, the value passes from thread to thread.
unsafe impl<T: Send> Sync for ColdCell<T> {}

impl<T> ColdCell<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    pub fn get<'a>(&'a self, _: &'a Cold) -> RefMut<'a, T> {
        self.0.borrow_mut()
    }
}
