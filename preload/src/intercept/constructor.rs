//! What the library brings with it, and what it does as it is loaded.

use super::{
    built_in, clone, cxx, exec, exit, identity, load, mapping, sandbox, syscall, thread_count, threads, unload, wait,
};
use crate::base::cold::cold;
use crate::base::config::Run;
use crate::base::local::{Role, local};
use crate::base::sys::heap::OwnAllocator;
use crate::base::sys::stderr;
use crate::base::{environment, glibc, status};
use crate::core::{lifecycle, recorder};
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
    status::BEFORE_ABANDONING.add(recorder::drop_writer);
    if !glibc::is_present() {
        stand_aside();
    } else if features::attach::notice_late_load() {
        crate::base::real::resolve_allocator();
    } else if !status::was_tried() {
        lifecycle::start();
    }
    features::register();
    built_in::prepare();
    lifecycle::finish_start();
    // Now, because a look-up is not safe in a signal handler or a vfork child.
    clone::prepare();
    cxx::prepare();
    exec::prepare();
    identity::prepare();
    load::prepare();
    mapping::prepare();
    sandbox::prepare();
    syscall::prepare();
    thread_count::prepare();
    threads::prepare();
    unload::prepare();
    wait::prepare();
    local().acting_as(Role::Recorder, || {
        exit::prepare();
        glibc::at_fork(lifecycle::before_fork, lifecycle::after_fork_in_parent, lifecycle::after_fork_in_child);
    });
}

/// Says that a program without glibc is not recorded. In a run the report says so instead, and a script says it once:
/// the variable that it leaves names no run, so a descendant with glibc still starts its own.
fn stand_aside() {
    lifecycle::start();
    cold(|_| {
        if environment::variable(Run::VARIABLE).is_none() {
            stderr::remember();
            stderr::say("not recording: the program uses another C library than glibc, such as musl");
            environment::export(Run::VARIABLE, b"-");
        }
    });
}
