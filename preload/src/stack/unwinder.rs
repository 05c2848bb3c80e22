//! The cached unwinder. It walks only until it meets the thread's previous stack, and verifies the rest.

use super::adaptive::AdaptiveCache;
use super::fallback::Fallback;
use super::own_stack::OwnStack;
use super::previous::{PreviousStack, Step};
use super::readable::ReadablePages;
use super::registers::{Registers, WalkEnd};
use super::registry::{Announce, ModuleRegistry, RuleFinder};
use crate::base::arch::{Caller, PAGE, Rule, RuleKind, return_slot};
use crate::base::cold::Cold;
use crate::base::config::UnwinderChoice;
use crate::base::loader;
use std::ops::Range;
use track_format::event::Frame;

/// A walk in progress.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    pub at: Registers,
    /// How many steps are written.
    steps: usize,
    /// The stack pointer up to which no frame can join the previous stack, since a word outside it has changed.
    pub changed_up_to: usize,
}

/// How a hook came to be entered while another seemed to be running on the thread.
pub enum Nesting {
    /// The allocator called it.
    Direct,
    /// A signal handler called it, or the stack is not whole enough to rule that out.
    Interrupt,
    /// The other is not running any more: a handler jumped out of it.
    None,
}

/// One thread's unwinder, with all that it remembers from one walk to the next.
pub struct Unwinder {
    pub stack: PreviousStack,
    pub(super) rules: RuleFinder,
    /// Scratch space for the frames of one walk.
    steps: Vec<Step>,
    /// The depth limit, in frames.
    depth: usize,
    choice: UnwinderChoice,
    pub(super) readable: ReadablePages,
    pub(super) own_stack: OwnStack,
    /// Whether the trace has been told that stacks go on past generated code.
    pub(super) has_guessed: bool,
    pub cache: AdaptiveCache,
}

impl Unwinder {
    pub fn new(registry: &'static ModuleRegistry, depth: usize, choice: UnwinderChoice, cold: &Cold) -> Self {
        Self {
            stack: PreviousStack::new(depth),
            rules: RuleFinder::new(registry, cold),
            steps: Vec::with_capacity(depth),
            depth,
            choice,
            readable: ReadablePages::new(),
            own_stack: OwnStack::default(),
            has_guessed: false,
            cache: AdaptiveCache::new(choice == UnwinderChoice::Compare),
        }
    }

    /// Drops what it knows of a thread's stack.
    pub fn reset(&mut self) {
        self.forget_stacks();
        self.readable = ReadablePages::new();
        self.own_stack = OwnStack::default();
    }

    /// Drops what it knows of code that has since been unloaded.
    pub fn catch_up(&mut self, cold: &Cold) {
        if self.rules.notice_unloads(cold) {
            self.forget_stacks();
        }
    }

    fn forget_stacks(&mut self) {
        self.stack.clear();
        self.cache.clear();
    }

    /// Makes `self.stack` the caller's.
    #[inline(always)]
    pub fn capture(&mut self, caller: Caller, announce: Announce) {
        let at = Registers::of(caller);
        let mut walk = Walk { at, steps: 0, changed_up_to: if self.stack.reusable { 0 } else { usize::MAX } };
        if self.choice != UnwinderChoice::Cached || !self.walk_to_known::<true>(&mut walk) {
            self.finish(walk, caller, announce);
        }
    }

    #[inline(never)]
    fn finish(&mut self, mut walk: Walk, caller: Caller, announce: Announce) {
        let walked = match self.choice {
            UnwinderChoice::Cached => self.walk_carefully(walk, announce),
            UnwinderChoice::Compare => self.walk_to_known::<true>(&mut walk) || self.walk_carefully(walk, announce),
            UnwinderChoice::Backtrace => false,
        };
        let mut fallback =
            Fallback { stack: &mut self.stack, steps: &mut self.steps, rules: &mut self.rules, depth: self.depth };
        if !walked {
            fallback.capture(caller, announce);
        } else if self.choice == UnwinderChoice::Compare {
            fallback.compare(caller, announce);
        }
    }

    /// Takes ordinary steps by rules at hand. True if that reached the previous stack, and so finished the job.
    /// `ORDINARY` promises that the steps so far were.
    #[inline(always)]
    fn walk_to_known<const ORDINARY: bool>(&mut self, walk: &mut Walk) -> bool {
        let (table, bounds, steps) = (self.rules.table, self.readable.bounds(), self.steps.as_mut_ptr());
        loop {
            let at = walk.at;
            if self.join::<ORDINARY>(walk) {
                return true;
            }
            let Some((frame, rule)) = table.get(at.address as u64) else { return false };
            let cfa = at.cfa(rule);
            if !rule.is_ordinary() || !bounds.allow(cfa) || walk.steps == self.depth {
                return false;
            }
            // SAFETY: there is room for `depth` steps, and the bounds allow the CFA.
            unsafe {
                steps.add(walk.steps).write(at.step(frame, rule));
                walk.at = at.ordinary_caller(rule, cfa);
            }
            walk.steps += 1;
        }
    }

    /// Finishes the job if the previous stack has the frame that the walk is at, and still holds from there outwards.
    #[inline(always)]
    pub(super) fn join<const ORDINARY: bool>(&mut self, walk: &mut Walk) -> bool {
        let (at, steps) = (walk.at, self.steps.as_ptr());
        if let Some((keep, level)) = self.stack.find(at.address, at.stack_pointer)
            && (!level.needs_frame_pointer || level.frame_pointer == at.frame_pointer)
            && at.stack_pointer > walk.changed_up_to
            && self.fits(keep + walk.steps)
        {
            // SAFETY: `changed_up_to` rules out a stack that is not reusable, and this level matches.
            match unsafe { self.stack.verify(level) } {
                Ok(()) => {
                    // SAFETY: that many steps were written, and the result fits.
                    unsafe { self.stack.extend::<ORDINARY>(keep, std::slice::from_raw_parts(steps, walk.steps)) };
                    return true;
                }
                Err(slot) => walk.changed_up_to = slot,
            }
        }
        false
    }

    /// Adds the frame that the walk is at, unless the depth limit is reached.
    pub(super) fn add_step(&mut self, walk: &mut Walk, frame: Frame, rule: Rule) -> bool {
        let has_room = walk.steps < self.depth;
        if has_room {
            // SAFETY: there is room for `depth` steps.
            unsafe { self.steps.as_mut_ptr().add(walk.steps).write(walk.at.step(frame, rule)) };
            walk.steps += 1;
        }
        has_room
    }

    /// Makes the walk's steps the whole stack.
    pub(super) fn replace_stack(&mut self, walk: &Walk, marker: Option<Frame>, reusable: bool) {
        // SAFETY: that many steps were written.
        self.stack.replace(unsafe { std::slice::from_raw_parts(self.steps.as_ptr(), walk.steps) }, marker, reusable);
    }

    /// Takes the steps that [`Self::walk_to_known`] stops at. False if it meets a rule that it cannot follow.
    fn walk_carefully(&mut self, mut walk: Walk, announce: Announce) -> bool {
        let mut reusable = true;
        let marker = loop {
            let at = walk.at;
            if let Err(end) = at.check() {
                reusable = false;
                break (end != WalkEnd::NullReturn).then_some(Frame::BROKEN);
            }
            if walk.steps == self.depth {
                break Some(Frame::CUT);
            }
            let (frame, rule) = self.rules.get(at.address, announce);
            self.add_step(&mut walk, frame, rule);
            if rule.lacks_table() && !self.own_stack.above(at.stack_pointer).is_empty() || rule.is(RuleKind::Go) {
                self.walk_by_guesses(walk, rule, reusable, announce);
                return true;
            }
            walk.at = match at.outward(rule, &mut self.readable) {
                Ok(outer) => outer,
                Err(_) if rule.is(RuleKind::Unusual) && loader::is_lock_free() => return false,
                Err(end) => {
                    reusable &= end == WalkEnd::ByRule;
                    break (!rule.is(RuleKind::Outermost)).then_some(Frame::BROKEN);
                }
            };
            if rule.is(RuleKind::Signal) {
                walk.changed_up_to = usize::MAX;
                reusable = false;
            }
            if self.walk_to_known::<false>(&mut walk) {
                return true;
            }
        };
        // SAFETY: that many steps were written.
        let steps = unsafe { std::slice::from_raw_parts(self.steps.as_ptr(), walk.steps) };
        if may_have_left_stack(steps, walk.at) {
            self.readable = ReadablePages::new();
            reusable = false;
        }
        self.stack.replace(steps, marker, reusable);
        true
    }

    /// Looks for a frame of the hooks, which lie in `library`, however deep the stack.
    pub fn nesting(&mut self, caller: Caller, library: &Range<usize>, announce: Announce) -> Nesting {
        // Wrong tables can lead in a circle.
        const MOST_FRAMES: usize = 1 << 20;
        let (mut at, mut interrupted) = (Registers::of(caller), false);
        // Kept only if the walk ends well: otherwise its pages may not be a stack's.
        let mut readable = self.readable.clone();
        for _ in 0..MOST_FRAMES {
            if library.contains(&at.address) {
                self.readable = readable;
                return if interrupted { Nesting::Interrupt } else { Nesting::Direct };
            }
            let (_, rule) = self.rules.get(at.address, announce);
            interrupted |= rule.is(RuleKind::Signal);
            match at.outward(rule, &mut readable).and_then(|outer| outer.check().map(|()| outer)) {
                Ok(outer) => at = outer,
                Err(end) if end == WalkEnd::NullReturn || rule.is(RuleKind::Outermost) => return Nesting::None,
                Err(_) => break,
            }
        }
        Nesting::Interrupt
    }

    /// Tells whether a walk would have ended where the previous stack does, given the levels that the result would
    /// have.
    #[inline(always)]
    fn fits(&self, levels: usize) -> bool {
        if self.stack.is_cut { levels == self.depth + 1 } else { levels <= self.depth }
    }
}

/// Tells whether the last return address, which gave `end`, is no code and was read from a page that had no frame. A
/// wrong table may then have led off the stack, into memory that is readable now and later is not.
fn may_have_left_stack(steps: &[Step], end: Registers) -> bool {
    let page_of_return_slot = |stack_pointer: usize| return_slot(stack_pointer) / PAGE;
    let inner = steps.iter().rev().map(|step| step.stack_pointer).find(|&it| it != end.stack_pointer);
    inner.is_some_and(|inner| page_of_return_slot(inner) != page_of_return_slot(end.stack_pointer))
        && (end.check().is_err() || !loader::may_be_code(end.address))
}
