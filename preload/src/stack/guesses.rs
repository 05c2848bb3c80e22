//! Going on by frame pointers from code that has no unwind table.
//!
//! The frame pointer of such code may be anything, and so may all that is found through it. From the first guess on,
//! every step therefore reads only the thread's [own stack](super::own_stack), and only above the step before. So a walk
//! can neither fault nor go in a circle.
//!
//! Go is the exception. It calls C on another stack than the goroutine's, and its calling convention keeps the frame
//! pointer, so that is believed as an unwind table would be.

use super::readable::ReadablePages;
use super::registers::{Registers, WalkEnd};
use super::registry::Announce;
use super::unwinder::{Unwinder, Walk};
use crate::base::arch::{Rule, RuleKind, read_word};
use std::ops::Range;
use track_format::event::{Frame, NO_MODULE};
use track_format::extra_note::ExtraNote;

/// The memory that the rest of a walk may read.
struct Reach {
    /// The part of the thread's own stack that the walk has not passed yet.
    ahead: Range<usize>,
    /// Whether the last step left a frame of compiled code by its table.
    follows_table: bool,
    is_on_goroutine: bool,
}

impl Reach {
    fn has(&self, address: usize) -> bool {
        address.is_multiple_of(8) && self.ahead.contains(&address)
    }

    fn step(&mut self, at: Registers, rule: Rule, readable: &mut ReadablePages) -> Option<Registers> {
        let follows_table = std::mem::replace(&mut self.follows_table, !rule.lacks_table());
        if rule.is(RuleKind::Go) && !self.has(at.frame_pointer) {
            let may_be_there = if self.is_on_goroutine { at.frame_pointer >= at.stack_pointer } else { follows_table };
            self.is_on_goroutine = true;
            return at.outward_reading(rule, |address| may_be_there.then(|| readable.word(address))?);
        }
        // SAFETY: an aligned word of the calling thread's own stack, above its stack pointer.
        let outer = at.outward_reading(rule, |address| self.has(address).then(|| unsafe { read_word(address) }))?;
        let leads_outward = outer.stack_pointer > self.ahead.start;
        self.ahead.start = outer.stack_pointer;
        self.is_on_goroutine = false;
        leads_outward.then_some(outer)
    }

    /// Tells whether a frame that a step has led to can be a real one. Nothing says where generated code lies, so such
    /// a frame must at least have a caller of its own.
    fn believes(&self, at: Registers, frame: Frame, rule: Rule) -> bool {
        match frame.module() {
            NO_MODULE => self.has(at.frame_pointer) && !self.ahead.contains(&at.address),
            _ => !rule.is(RuleKind::NotCode),
        }
    }
}

impl Unwinder {
    /// Finishes a walk whose last step is that of a frame with this rule, which lacks a table.
    #[inline(never)]
    pub(super) fn walk_by_guesses(&mut self, mut walk: Walk, mut rule: Rule, mut reusable: bool, announce: Announce) {
        if !std::mem::replace(&mut self.has_guessed, true) {
            announce.extra_note(&ExtraNote::NoUnwindTable { frame: 0 });
        }
        let ahead = self.own_stack.above(walk.at.stack_pointer);
        let mut reach = Reach { ahead, follows_table: true, is_on_goroutine: false };
        let marker = loop {
            if rule.is(RuleKind::Outermost) || rule.is(RuleKind::Go) && walk.at.frame_pointer == 0 {
                break None;
            }
            let Some(at) = reach.step(walk.at, rule, &mut self.readable) else {
                reusable &= rule.lacks_table();
                break Some(Frame::BROKEN);
            };
            if rule.is(RuleKind::Signal) {
                walk.changed_up_to = usize::MAX;
                reusable = false;
            }
            if let Err(end) = at.check() {
                reusable = false;
                break (end != WalkEnd::NullReturn || rule.lacks_table()).then_some(Frame::BROKEN);
            }
            walk.at = at;
            if self.join::<false>(&mut walk) {
                return;
            }
            let frame;
            (frame, rule) = self.rules.get(at.address, announce);
            if !reach.believes(at, frame, rule) {
                reusable = false;
                break Some(Frame::BROKEN);
            }
            if !self.add_step(&mut walk, frame, rule) {
                break Some(Frame::CUT);
            }
        };
        if reach.is_on_goroutine && marker == Some(Frame::BROKEN) {
            // It may have been no goroutine's stack, and then need not stay readable.
            self.readable = ReadablePages::new();
            reusable = false;
        }
        self.replace_stack(&walk, marker, reusable);
    }
}
