//! The functions that the library exports, a file for each family.

mod api;
mod attach;
mod cuda;
mod cxx;
mod exec;
mod exit;
mod heaptrack;
mod identity;
mod malloc;
mod mapping;
mod sandbox;
mod syscall;
mod threads;
mod unload;

use crate::local::{Role, local};
use crate::sys::heap::Heap;
use crate::{lifecycle, recorder};

// The private copy of the unwinder comes first, so that the program is not made to load libgcc_s.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

#[global_allocator]
static HEAP: Heap = Heap { out_of_memory: recorder::abandon };

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;

/// Does what is not safe inside an allocator call, which is where recording usually starts.
extern "C" fn construct() {
    if crate::attach::notice_late_load() {
        crate::next::resolve_allocator();
    } else if !recorder::was_tried() {
        lifecycle::start();
    }
    lifecycle::export_run();
    crate::gpu::prepare();
    // Now, because a look-up is not safe in a signal handler or a vfork child.
    cxx::prepare();
    exec::prepare();
    identity::prepare();
    mapping::prepare();
    sandbox::prepare();
    syscall::prepare();
    threads::prepare();
    unload::prepare();
    local().acting_as(Role::Recorder, || {
        exit::prepare();
        let (before, parent, child) =
            (lifecycle::before_fork, lifecycle::after_fork_in_parent, lifecycle::after_fork_in_child);
        // SAFETY: the handlers stay loaded. With no module named, the library's finalisers do not remove them.
        unsafe { __register_atfork(before, parent, child, std::ptr::null()) };
    });
}

unsafe extern "C" {
    fn __register_atfork(
        before: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        module: *const u8,
    ) -> libc::c_int;
}

fn errno() -> libc::c_int {
    // SAFETY: this thread's errno.
    unsafe { *libc::__errno_location() }
}

fn set_errno(value: libc::c_int) {
    // SAFETY: this thread's errno.
    unsafe { *libc::__errno_location() = value };
}

/// The answer of a hook whose function this C library lacks.
fn unsupported<T: From<i8>>() -> T {
    set_errno(libc::ENOSYS);
    T::from(-1)
}
