//! What the library brings with it, and what it does as it is loaded.

use super::{cxx, exec, exit, identity, mapping, sandbox, syscall, threads, unload, wait};
use crate::base::local::{Role, local};
use crate::base::status;
use crate::base::sys::heap::OwnAllocator;
use crate::core::lifecycle;
use crate::features;

// The private copy of the unwinder comes first, so that the program is not made to load libgcc_s.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

#[global_allocator]
static HEAP: OwnAllocator = OwnAllocator { out_of_memory: status::abandon };

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;

/// Does what is not safe inside an allocator call, which is where recording usually starts.
extern "C" fn construct() {
    if features::attach::notice_late_load() {
        crate::base::real::resolve_allocator();
    } else if !status::was_tried() {
        lifecycle::start();
    }
    features::register();
    lifecycle::finish_start();
    // Now, because a look-up is not safe in a signal handler or a vfork child.
    cxx::prepare();
    exec::prepare();
    identity::prepare();
    mapping::prepare();
    sandbox::prepare();
    syscall::prepare();
    threads::prepare();
    unload::prepare();
    wait::prepare();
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
