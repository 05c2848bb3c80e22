//! The three registers that unwinding follows, and one step outward.

use super::rule::{Kind, Rule};
use super::stack::Step;
use super::window::Window;
use crate::arch::{Caller, PAGE, read_word, signal_frame};
use std::hint::select_unpredictable;
use track_format::event::Frame;

#[derive(Clone, Copy)]
pub struct Registers {
    /// Inside the call instruction, or at the one that a signal interrupted.
    pub address: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

/// Why there is no further frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// The rule is of a kind that gives none.
    ByRule,
    /// Some fiber libraries end a stack with a return address of 0.
    NullReturn,
    Unreadable,
}

impl Registers {
    #[inline(always)]
    pub fn of(caller: Caller) -> Self {
        let address = caller.return_address().wrapping_sub(1);
        Self { address, stack_pointer: caller.stack_pointer(), frame_pointer: caller.frame_pointer() }
    }

    /// As if this frame had called a hook. It was reached by a return address, and not through a signal.
    pub fn as_caller(self) -> Caller {
        // SAFETY: the step that led here read the return address from just below the stack pointer.
        unsafe { Caller::of_frame(self.stack_pointer, self.frame_pointer) }
    }

    /// Takes a step of any kind.
    pub fn outward(self, rule: Rule, window: &mut Window) -> Result<Self, End> {
        let outer = if rule.is_ordinary() {
            window.cover(self.cfa(rule));
            // SAFETY: the bounds allow the CFA.
            window.bounds().allow(self.cfa(rule)).then(|| unsafe { self.ordinary_caller(rule, self.cfa(rule)) })
        } else if rule.is(Kind::Realigned) {
            self.realigned_caller(rule, window)
        } else if rule.is(Kind::Signal) {
            self.interrupted(window)
        } else {
            return Err(End::ByRule);
        };
        outer.ok_or(End::Unreadable)
    }

    /// `Err` if the step that led here found no code address.
    pub fn check(self) -> Result<(), End> {
        match self.address {
            usize::MAX => Err(End::NullReturn),
            address if address.wrapping_sub(PAGE) >= 1 << 47 => Err(End::Unreadable),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn step(self, frame: Frame, rule: Rule) -> Step {
        Step { frame, rule, stack_pointer: self.stack_pointer, frame_pointer: self.frame_pointer }
    }

    /// For an ordinary rule.
    #[inline(always)]
    pub fn cfa(self, rule: Rule) -> usize {
        let base = select_unpredictable(rule.is(Kind::StackPointer), self.stack_pointer, self.frame_pointer);
        base.wrapping_add_signed(rule.offset())
    }

    /// # Safety
    /// The [`Rule::REACH`] bytes below `cfa` are readable.
    #[inline(always)]
    pub unsafe fn ordinary_caller(self, rule: Rule, cfa: usize) -> Self {
        // SAFETY: by the caller. The save slot is read either way, since its use cannot be predicted.
        let (return_address, saved) =
            unsafe { (read_word(cfa - 8), read_word(cfa.wrapping_add_signed(rule.save_slot()))) };
        let frame_pointer = select_unpredictable(rule.saves_frame_pointer(), saved, self.frame_pointer);
        Self { address: return_address.wrapping_sub(1), stack_pointer: cfa, frame_pointer }
    }

    fn realigned_caller(self, rule: Rule, window: &mut Window) -> Option<Self> {
        let cfa = window.word(self.frame_pointer.wrapping_add_signed(rule.offset()))?;
        let address = window.word(cfa.wrapping_sub(8))?.wrapping_sub(1);
        Some(Self { address, stack_pointer: cfa, frame_pointer: window.word(self.frame_pointer)? })
    }

    fn interrupted(self, window: &mut Window) -> Option<Self> {
        let mut saved = |offset| window.word(self.stack_pointer.wrapping_add(offset));
        Some(Self {
            address: saved(signal_frame::PC)?,
            stack_pointer: saved(signal_frame::STACK_POINTER)?,
            frame_pointer: saved(signal_frame::FRAME_POINTER)?,
        })
    }
}
