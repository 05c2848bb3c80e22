//! The three registers that unwinding follows, and one step outward.

use super::previous::Step;
use super::readable::ReadablePages;
use crate::base::arch::{ADDRESS_LIMIT, Caller, PAGE, Rule, RuleKind, read_word, return_slot, signal_frame};
use std::hint::select_unpredictable;
use track_format::event::Frame;

/// The registers of one frame.
#[derive(Clone, Copy)]
pub struct Registers {
    /// An address inside the call instruction, or that of the instruction that a signal interrupted.
    pub address: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

/// The reason why there is no further frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WalkEnd {
    /// The rule is of a kind that gives none.
    ByRule,
    /// The return address is 0, with which some fiber libraries end a stack.
    NullReturn,
    Unreadable,
}

impl Registers {
    #[inline(always)]
    pub fn of(caller: Caller) -> Self {
        let address = caller.return_address().wrapping_sub(1);
        Self { address, stack_pointer: caller.stack_pointer(), frame_pointer: caller.frame_pointer() }
    }

    /// Gives the registers as if this frame had called a hook. It must have been reached by a return address, and not
    /// through a signal.
    pub fn as_caller(self) -> Caller {
        // SAFETY: the step that led here read the return address from just below the stack pointer.
        unsafe { Caller::of_frame(self.stack_pointer, self.frame_pointer) }
    }

    /// Takes any step that a table gives.
    pub fn outward(self, rule: Rule, readable: &mut ReadablePages) -> Result<Self, WalkEnd> {
        let outer = if rule.is_ordinary() {
            readable.cover(self.cfa(rule));
            // SAFETY: the bounds allow the CFA.
            readable.bounds().allow(self.cfa(rule)).then(|| unsafe { self.ordinary_caller(rule, self.cfa(rule)) })
        } else if rule.is(RuleKind::Realigned) || rule.is(RuleKind::Signal) {
            self.outward_reading(rule, |address| readable.word(address))
        } else {
            return Err(WalkEnd::ByRule);
        };
        outer.ok_or(WalkEnd::Unreadable)
    }

    /// Checks that the step that led here found a plausible code address.
    pub fn check(self) -> Result<(), WalkEnd> {
        match self.address {
            usize::MAX => Err(WalkEnd::NullReturn),
            address if address.wrapping_sub(PAGE) >= ADDRESS_LIMIT => Err(WalkEnd::Unreadable),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn step(self, frame: Frame, rule: Rule) -> Step {
        Step { frame, rule, stack_pointer: self.stack_pointer, frame_pointer: self.frame_pointer }
    }

    /// Computes the CFA by an ordinary rule.
    #[inline(always)]
    pub fn cfa(self, rule: Rule) -> usize {
        let base = select_unpredictable(rule.is(RuleKind::StackPointer), self.stack_pointer, self.frame_pointer);
        base.wrapping_add_signed(rule.offset())
    }

    /// # Safety
    /// The [`Rule::REACH`] bytes below `cfa` are readable.
    #[inline(always)]
    pub unsafe fn ordinary_caller(self, rule: Rule, cfa: usize) -> Self {
        // SAFETY: by the caller. The save slot is read either way, since its use cannot be predicted.
        let (return_address, saved) =
            unsafe { (read_word(return_slot(cfa)), read_word(cfa.wrapping_add_signed(rule.save_slot()))) };
        let frame_pointer = select_unpredictable(rule.saves_frame_pointer(), saved, self.frame_pointer);
        Self { address: return_address.wrapping_sub(1), stack_pointer: cfa, frame_pointer }
    }

    /// Takes a step of any kind, a guess included, and reads memory only through `word`.
    pub fn outward_reading(self, rule: Rule, mut word: impl FnMut(usize) -> Option<usize>) -> Option<Self> {
        if rule.is(RuleKind::Signal) {
            let mut saved = |offset| word(self.stack_pointer.wrapping_add(offset));
            return Some(Self {
                address: saved(signal_frame::PC)?,
                stack_pointer: saved(signal_frame::STACK_POINTER)?,
                frame_pointer: saved(signal_frame::FRAME_POINTER)?,
            });
        }
        let (cfa, save_slot) = if rule.is(RuleKind::Realigned) {
            (word(self.frame_pointer.wrapping_add_signed(rule.offset()))?, Some(self.frame_pointer))
        } else {
            let cfa = (rule.is_ordinary() || rule.lacks_table()).then(|| self.cfa(rule))?;
            (cfa, rule.saves_frame_pointer().then(|| cfa.wrapping_add_signed(rule.save_slot())))
        };
        let address = word(return_slot(cfa))?.wrapping_sub(1);
        Some(Self { address, stack_pointer: cfa, frame_pointer: save_slot.map_or(Some(self.frame_pointer), word)? })
    }
}
