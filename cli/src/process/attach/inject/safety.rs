//! Whether a halted thread could call `dlopen` just where it is.
//!
//! Other threads go on running, so only what this one holds or has left half done can matter.

use super::backtrace::{Frame, backtrace};
use super::survey::{Role, Survey};
use super::tracee::{Registers, Tracee, restart};
use std::ops::Range;
use track_format::image::Memory;

pub enum Verdict {
    Safe,
    /// It will be once it has returned through this word of its stack.
    AfterReturn(u64),
    Unsafe,
}

/// `own_id` is the thread's in its pid namespace.
pub fn judge(tracee: &Tracee, survey: &Survey, at: &Registers, own_id: u32) -> Verdict {
    let frames = backtrace(tracee, survey, at);
    // A thread that the C library did not start has no thread-locals for it.
    let is_pthread =
        [0, 16].iter().all(|offset| tracee.number(at.fs_base.wrapping_add(*offset), 8) == Some(at.fs_base));
    if !is_pthread || frames.iter().any(|frame| frame.is_signal) || tracee.is_in_restartable_sequence(at.rip) {
        return Verdict::Unsafe;
    }
    let role = |frame: &Frame| survey.module_at(frame.address).map_or(Role::Other, |module| module.role);
    let is_in = |functions: &[Range<u64>], frame: &Frame| functions.iter().any(|it| it.contains(&frame.address));
    let is_delicate = |(depth, frame): (usize, &Frame)| match role(frame) {
        Role::Loader | Role::Allocator => true,
        Role::CLibrary => is_in(&survey.delicate, frame) || depth == 0 && !is_waiting(survey, at),
        Role::Other => false,
    };
    let Some(outermost) = frames.iter().enumerate().rposition(is_delicate) else {
        // The walk may have ended before it came to the loader.
        let holds_lock = survey.lock_owners(tracee).contains(&own_id.into());
        return if holds_lock { Verdict::Unsafe } else { Verdict::Safe };
    };
    let Some(beyond) = frames[outermost..].iter().position(|frame| role(frame) == Role::Other) else {
        return Verdict::Unsafe;
    };
    let (depth, called) = (outermost + beyond - 1, &frames[outermost + beyond - 1]);
    // Lazy binding goes on to a function, which may be one that asks who called it.
    let may_read_slot = role(called) == Role::Loader || depth == 0 && is_in(&survey.of_the_loader, called);
    // No exception can cross a detour, and other functions may call back into the program.
    let is_leaf = called.return_slot == Some(at.rsp);
    let cannot_throw = is_leaf
        || role(called) == Role::Allocator
        || is_in(&survey.delicate, called) && !survey.iterator.contains(&called.address);
    called.return_slot.filter(|_| cannot_throw && !may_read_slot).map_or(Verdict::Unsafe, Verdict::AfterReturn)
}

/// It is blocked in a system call, and not for one of the C library's locks, of which it may hold others.
fn is_waiting(survey: &Survey, at: &Registers) -> bool {
    let interrupted = [restart::UNLESS_HANDLER_FORBIDS, restart::UNLESS_HANDLED, restart::FROM_NOTE];
    let for_lock = at.orig_rax == libc::SYS_futex as u64
        && at.rsi as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT
        && !survey.bare_syscall.contains(&at.rip);
    at.orig_rax as i64 >= 0 && interrupted.contains(&(at.rax as i64)) && !for_lock
}
