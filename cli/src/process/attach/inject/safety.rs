//! Judges whether a stopped thread could call `dlopen` just where it is.
//!
//! Other threads go on running, so only what this one holds or has left half done can matter.

use super::address_space::{AddressSpace, ModuleRole};
use super::backtrace::{RemoteFrame, backtrace};
use super::tracee::Tracee;
use crate::process::attach::arch::{Restart, ThreadRegisters};
use std::ops::Range;

/// Whether a thread may be borrowed.
pub enum Safety {
    Safe,
    /// The thread will be safe once it has returned through the stack word at this address.
    AfterReturn(u64),
    Unsafe,
}

/// Judges the thread that has these registers. `own_id` is its id in its own pid namespace.
/// `in_handlers` allows a thread that is in a signal handler, where that is safe.
pub fn judge(
    tracee: &Tracee,
    space: &AddressSpace,
    registers: &ThreadRegisters,
    own_id: u32,
    in_handlers: bool,
) -> Safety {
    let frames = backtrace(tracee, space, registers);
    let role = |frame: &RemoteFrame| space.module_at(frame.address).map_or(ModuleRole::Other, |module| module.role);
    let has_interrupted_quiet_call = |depth: usize| {
        let interrupted = &frames[depth + 1..];
        let in_library = interrupted.iter().position(|frame| role(frame) != ModuleRole::CLibrary || frame.is_signal);
        in_library.is_some_and(|count| {
            count != 0
                && role(&interrupted[count]) == ModuleRole::Other
                && is_in(&space.quiet_functions, &interrupted[count - 1])
        })
    };
    let mut signals = (0..frames.len()).filter(|&depth| frames[depth].is_signal);
    // A thread that the C library did not start has no thread-locals for it.
    if !registers.is_pthread(tracee)
        || !signals.all(|depth| in_handlers && has_interrupted_quiet_call(depth))
        || tracee.is_in_restartable_sequence(registers.program_counter())
    {
        return Safety::Unsafe;
    }

    let may_hold_lock = |(depth, frame): (usize, &RemoteFrame)| match role(frame) {
        ModuleRole::Loader | ModuleRole::Allocator => true,
        ModuleRole::CLibrary => is_in(&space.locking_functions, frame) || depth == 0 && !is_waiting(space, registers),
        ModuleRole::Other => false,
    };
    let Some(outermost) = frames.iter().enumerate().rposition(may_hold_lock) else {
        // The walk may have ended before it came to the loader.
        let holds_lock = space.loader_lock_owners(tracee).contains(&own_id.into());
        return if holds_lock { Safety::Unsafe } else { Safety::Safe };
    };

    // The thread is safe once the function that the program called has returned.
    let Some(to_program) = frames[outermost..].iter().position(|frame| role(frame) == ModuleRole::Other) else {
        return Safety::Unsafe;
    };
    let depth = outermost + to_program - 1;
    let called = &frames[depth];
    // Lazy binding goes on to a function, which may be one that asks who called it.
    let may_read_slot = role(called) == ModuleRole::Loader || depth == 0 && is_in(&space.loader_functions, called);
    // No exception can cross a detour, and other functions may call back into the program.
    let is_leaf = called.return_slot == Some(registers.stack_pointer());
    let cannot_throw = is_leaf
        || role(called) == ModuleRole::Allocator
        || is_in(&space.locking_functions, called) && !space.dl_iterate_phdr.contains(&called.address);
    match called.return_slot {
        Some(slot) if cannot_throw && !may_read_slot => Safety::AfterReturn(slot),
        _ => Safety::Unsafe,
    }
}

fn is_in(functions: &[Range<u64>], frame: &RemoteFrame) -> bool {
    functions.iter().any(|function| function.contains(&frame.address))
}

/// Whether the thread is blocked in a system call. A wait for one of the C library's locks does not count, since the
/// thread may hold others.
fn is_waiting(space: &AddressSpace, registers: &ThreadRegisters) -> bool {
    let futex_operation = registers.syscall_arguments()[1] as i32 & libc::FUTEX_CMD_MASK;
    let waits_for_lock = registers.syscall() == Some(libc::SYS_futex)
        && futex_operation == libc::FUTEX_WAIT
        && !space.syscall_function.contains(&registers.program_counter());
    registers.pending_restart().is_some_and(|restart| restart != Restart::Always) && !waits_for_lock
}
