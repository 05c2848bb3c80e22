//! The fallback unwinder, from the `backtrace` crate: far slower, but able to follow any rule, and independent enough
//! to check the cached one.

use super::previous::{PreviousStack, Step};
use super::registry::{Announce, RuleFinder};
use crate::base::arch::{Caller, RuleKind};
use crate::base::cold::cold;
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::event::Frame;

static COMPARED: AtomicU64 = AtomicU64::new(0);
static DIFFERED: AtomicU64 = AtomicU64::new(0);

/// Tells how many stacks were compared since the last call, and how many of them differed.
pub fn comparisons() -> (u64, u64) {
    (COMPARED.swap(0, Ordering::Relaxed), DIFFERED.swap(0, Ordering::Relaxed))
}

pub(super) fn count_difference() {
    DIFFERED.fetch_add(1, Ordering::Relaxed);
}

/// The parts of a thread's unwinder that the fallback works with.
pub(super) struct Fallback<'a> {
    pub stack: &'a mut PreviousStack,
    pub steps: &'a mut Vec<Step>,
    pub rules: &'a mut RuleFinder,
    pub depth: usize,
}

impl Fallback<'_> {
    /// Makes `self.stack` the caller's.
    #[cold]
    pub fn capture(&mut self, caller: Caller, announce: Announce) {
        cold(|_| {
            let marker = self.trace(caller, announce);
            self.stack.replace(self.steps, marker, false);
        });
    }

    /// Checks the stack that the cached unwinder has just taken, and counts the outcome.
    #[cold]
    pub fn compare(&mut self, caller: Caller, announce: Announce) {
        cold(|_| {
            let cut = self.trace(caller, announce) == Some(Frame::CUT);
            let traced = self.steps.iter().map(|step| step.frame);
            let same = if self.steps.last().is_some_and(|last| last.rule.lacks_table()) {
                // Only the cached unwinder guesses its way further.
                self.stack.frames().take(traced.len()).eq(traced)
            } else {
                self.stack.frames().eq(traced) && cut == self.stack.is_cut
            };
            COMPARED.fetch_add(1, Ordering::Relaxed);
            DIFFERED.fetch_add((!same).into(), Ordering::Relaxed);
        });
    }

    /// Fills `self.steps` and gives the marker that belongs outside them. It must run in cold work.
    fn trace(&mut self, caller: Caller, announce: Announce) -> Option<Frame> {
        let Self { steps, rules, depth, .. } = self;
        steps.clear();
        let mut marker = (*depth > 0).then_some(Frame::BROKEN);
        let visit = |frame: &backtrace::Frame| {
            let (return_address, stack_pointer) = (frame.ip() as usize, frame.sp() as usize);
            if steps.is_empty() && (return_address, stack_pointer) != (caller.return_address(), caller.stack_pointer())
            {
                return true;
            }
            if return_address == 0 || steps.len() == *depth {
                marker = (return_address != 0 && *depth > 0).then_some(Frame::CUT);
                return false;
            }
            let interrupted = steps.last().is_some_and(|inner| inner.rule.is(RuleKind::Signal));
            let (found, rule) = rules.get(return_address - usize::from(!interrupted), announce);
            steps.push(Step { frame: found, rule, stack_pointer, frame_pointer: 0 });
            // Where there are no tables, it would go on to read code at an address that may hold none.
            let is_dead_end = (rule.lacks_table() || rule.is(RuleKind::Outermost)) && frame.symbol_address().is_null();
            if is_dead_end && rule.is(RuleKind::Outermost) {
                marker = None;
            }
            !is_dead_end
        };
        // SAFETY: cold work is already one thread at a time.
        unsafe { backtrace::trace_unsynchronized(visit) };
        marker
    }
}
