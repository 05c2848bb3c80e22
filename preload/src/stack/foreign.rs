//! Finding the program's call beneath the frames of a library that calls the recorder back.

use super::readable::ReadablePages;
use super::registers::Registers;
use super::registry::{Announce, RuleFinder};
use super::unwinder::Unwinder;
use crate::base::arch::{self, Callee, Caller, RuleKind};
use crate::base::sys::memory;
use std::ops::Range;

/// How much of the stack the library's frames may take.
const SEARCHED_BYTES: usize = 64 << 10;
const MOST_FRAMES: usize = 4096;
/// The calls by which the C library starts a thread or a program go through pointers too.
const STARTING_FRAMES: usize = 3;

impl Unwinder {
    /// Finds the first frame outside these modules, and tells whether the stack had to be searched for it.
    pub fn leave(&mut self, caller: Caller, modules: &[Range<usize>], announce: Announce) -> (Caller, bool) {
        let mut at = Registers::of(caller);
        for _ in 0..MOST_FRAMES {
            if !lies_in(modules, at.address) {
                return (at.as_caller(), false);
            }
            let (_, rule) = self.rules.get(at.address, announce);
            if rule.lacks_table() {
                // With a copy of the readable, since a wrong guess may lead off the stack.
                let mut search =
                    StackSearch { rules: &mut self.rules, readable: self.readable.clone(), modules, announce };
                return search.above(at).map_or((caller, false), |found| (found.as_caller(), true));
            }
            match at.outward(rule, &mut self.readable) {
                Ok(outer) if outer.check().is_ok() && !rule.is(RuleKind::Signal) => at = outer,
                _ => break,
            }
        }
        (caller, false)
    }
}

fn lies_in(modules: &[Range<usize>], address: usize) -> bool {
    modules.iter().any(|module| module.contains(&address))
}

/// A search for a return address from which the unwind tables lead, call by call, to the start of the thread.
struct StackSearch<'a> {
    rules: &'a mut RuleFinder,
    readable: ReadablePages,
    modules: &'a [Range<usize>],
    announce: Announce<'a>,
}

/// The outcome of unwinding from a word that may be a return address.
enum Candidate {
    /// A whole stack, in which this frame calls the library, or calls through a pointer.
    Likely(Registers),
    /// A whole stack, whose first frame calls something else.
    Doubtful,
    NeedsFramePointer,
    NoStack,
}

impl StackSearch<'_> {
    /// Searches the stack above a frame that has no unwind tables. Earlier calls leave return addresses behind, which
    /// may lead into the real stack. So a frame that calls something else is only a last resort: what it called may
    /// have jumped to the library.
    fn above(&mut self, lost: Registers) -> Option<Registers> {
        let mut last_resort = None;
        for slot in (lost.stack_pointer..lost.stack_pointer + SEARCHED_BYTES).step_by(8) {
            let Some(address) = self.readable.word(slot).map(|word| word.wrapping_sub(1)) else { break };
            let mut at = Registers { address, stack_pointer: arch::cfa_of_return_slot(slot), frame_pointer: 0 };
            while at.check().is_ok() && !lies_in(self.modules, address) {
                match self.follow(at) {
                    Candidate::Likely(found) => return Some(found),
                    Candidate::NeedsFramePointer => {
                        let Some(next) = self.next_frame_pointer(lost, at) else { break };
                        at.frame_pointer = next;
                    }
                    Candidate::Doubtful => {
                        last_resort = last_resort.or(Some(at));
                        break;
                    }
                    Candidate::NoStack => break,
                }
            }
        }
        last_resort
    }

    /// Gives the next value to try as the frame pointer. The library has left the program's frame pointer alone, or
    /// saved it in its frames. The lowest is tried first.
    fn next_frame_pointer(&mut self, lost: Registers, tried: Registers) -> Option<usize> {
        const LARGEST_FRAMES: usize = 8 << 20;
        let wanted = tried.stack_pointer.max(tried.frame_pointer + 1)..tried.stack_pointer + LARGEST_FRAMES;
        let saved = (lost.stack_pointer..tried.stack_pointer).step_by(8).filter_map(|slot| self.readable.word(slot));
        saved.chain([lost.frame_pointer]).filter(|word| wanted.contains(word)).min()
    }

    fn follow(&mut self, first: Registers) -> Candidate {
        let (mut at, mut failure) = (first, Candidate::NoStack);
        let (mut calls_library, mut starts_with_pointer) = (None, false);
        for depth in 0..MOST_FRAMES {
            let (_, rule) = self.rules.get(at.address, self.announce);
            // SAFETY: only code that has unwind tables, and the stubs and slots that it calls through, is read.
            let read = |address| unsafe { memory::try_read_word(address) };
            let callee = if rule.lacks_table() { None } else { arch::callee_before(at.address + 1, read) };
            match callee {
                Some(Callee::At(target)) if lies_in(self.modules, target) => calls_library = Some(at),
                Some(Callee::At(_)) => {}
                Some(Callee::ThroughPointer) => starts_with_pointer |= depth == 0,
                None => break,
            }
            if rule.is(RuleKind::Outermost) && depth > 0 {
                let may_call_it = (starts_with_pointer && depth >= STARTING_FRAMES).then_some(first);
                return calls_library.or(may_call_it).map_or(Candidate::Doubtful, Candidate::Likely);
            }
            if at.frame_pointer == first.frame_pointer
                && (rule.is(RuleKind::FramePointer) || rule.is(RuleKind::Realigned))
            {
                failure = Candidate::NeedsFramePointer;
            }
            match at.outward(rule, &mut self.readable) {
                Ok(outer) if outer.check().is_ok() && outer.stack_pointer > at.stack_pointer => at = outer,
                _ => break,
            }
        }
        failure
    }
}
