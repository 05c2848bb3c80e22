//! The cached unwinder. It walks only until it meets the thread's previous stack, and verifies the rest.

use super::cache::Table;
use super::recall::Recall;
use super::registers::{End, Registers};
use super::rule::{Kind, Rule};
use super::stack::{Stack, Step};
use super::window::Window;
use super::{Code, code, general, loaded};
use crate::arch::{Caller, PAGE};
use crate::cold::cold;
use crate::config::Unwinder;
use crate::recorder::Recorder;
use std::ops::Range;
use track_format::event::Frame;
use track_format::note::Note;

/// A walk in progress.
#[derive(Clone, Copy)]
struct Walk {
    at: Registers,
    /// How many steps are written.
    steps: usize,
    /// The previous stack is known not to hold from any frame up to this stack pointer.
    changed_up_to: usize,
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

/// Finds rules, and records the modules that it meets through `announce`.
pub(super) struct Rules {
    recorder: &'static Recorder,
    table: Table,
}

pub(super) type Announce<'a> = &'a mut dyn FnMut(&Note);

impl Rules {
    pub fn get(&mut self, address: usize, announce: Announce) -> (Frame, Rule) {
        self.table.get(address as u64).unwrap_or_else(|| self.learn(address as u64, announce))
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, address: u64, announce: Announce) -> (Frame, Rule) {
        let learn = |cold: &_| {
            let mut code = self.recorder.code.get(cold);
            let learnt = code.learn(address, self.recorder.link, cold, announce);
            self.table = code.table();
            learnt
        };
        let learnt =
            if self.recorder.is_current() && loaded::may_be_code(address as usize) { cold(learn) } else { None };
        learnt.unwrap_or_else(|| code::unknown(address))
    }
}

pub struct Walker {
    pub stack: Stack,
    pub(super) rules: Rules,
    /// Scratch space for the frames of one walk.
    pub(super) steps: Vec<Step>,
    pub(super) depth: usize,
    unwinder: Unwinder,
    generation: u64,
    pub(super) window: Window,
    pub recall: Recall,
}

impl Walker {
    pub fn new(recorder: &'static Recorder, code: &Code) -> Self {
        let depth = recorder.config.depth;
        Self {
            stack: Stack::new(depth),
            rules: Rules { recorder, table: code.table() },
            steps: Vec::with_capacity(depth),
            depth,
            unwinder: recorder.config.unwinder,
            generation: code.generation,
            window: Window::new(),
            recall: Recall::new(recorder.config.unwinder == Unwinder::Compare),
        }
    }

    /// Drops what it knows of a thread's stack.
    pub fn reset(&mut self) {
        self.forget_stacks();
        self.window = Window::new();
    }

    /// Drops what it knows of code that has since been unloaded.
    pub fn catch_up(&mut self, code: &Code) {
        if std::mem::replace(&mut self.generation, code.generation) != code.generation {
            self.forget_stacks();
            self.rules.table = code.table();
        }
    }

    fn forget_stacks(&mut self) {
        self.stack.clear();
        self.recall.clear();
    }

    /// Makes `self.stack` the caller's.
    #[inline(always)]
    pub fn capture(&mut self, caller: Caller, announce: Announce) {
        let at = Registers::of(caller);
        let mut walk = Walk { at, steps: 0, changed_up_to: if self.stack.reusable { 0 } else { usize::MAX } };
        if self.unwinder != Unwinder::Cached || !self.walk_to_known::<true>(&mut walk) {
            self.finish(walk, caller, announce);
        }
    }

    #[inline(never)]
    fn finish(&mut self, mut walk: Walk, caller: Caller, announce: Announce) {
        let walked = match self.unwinder {
            Unwinder::Cached => self.walk_carefully(walk, announce),
            Unwinder::Compare => self.walk_to_known::<true>(&mut walk) || self.walk_carefully(walk, announce),
            Unwinder::Backtrace => false,
        };
        if !walked {
            general::capture(self, caller, announce);
        } else if self.unwinder == Unwinder::Compare {
            general::compare(self, caller, announce);
        }
    }

    /// Takes ordinary steps by rules at hand. True if that reached the previous stack, and so finished the job.
    /// `ORDINARY` promises that the steps so far were.
    #[inline(always)]
    fn walk_to_known<const ORDINARY: bool>(&mut self, walk: &mut Walk) -> bool {
        let (table, bounds, steps) = (self.rules.table, self.window.bounds(), self.steps.as_mut_ptr());
        loop {
            let at = walk.at;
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

    /// Takes the steps that [`Self::walk_to_known`] stops at. False if it meets a rule that it cannot follow.
    fn walk_carefully(&mut self, mut walk: Walk, announce: Announce) -> bool {
        let mut reusable = true;
        let marker = loop {
            let at = walk.at;
            if let Err(end) = at.check() {
                reusable = false;
                break (end != End::NullReturn).then_some(Frame::BROKEN);
            }
            if walk.steps == self.depth {
                break Some(Frame::CUT);
            }
            let (frame, rule) = self.rules.get(at.address, announce);
            // SAFETY: there is room for `depth` steps.
            unsafe { self.steps.as_mut_ptr().add(walk.steps).write(at.step(frame, rule)) };
            walk.steps += 1;
            walk.at = match at.outward(rule, &mut self.window) {
                Ok(outer) => outer,
                Err(_) if rule.is(Kind::Unusual) && loaded::is_lock_free() => return false,
                Err(end) => {
                    reusable &= end == End::ByRule;
                    break (!rule.is(Kind::Outermost)).then_some(Frame::BROKEN);
                }
            };
            if rule.is(Kind::Signal) {
                (walk.changed_up_to, reusable) = (usize::MAX, false);
            }
            if self.walk_to_known::<false>(&mut walk) {
                return true;
            }
        };
        // SAFETY: that many steps were written.
        let steps = unsafe { std::slice::from_raw_parts(self.steps.as_ptr(), walk.steps) };
        if may_have_left_stack(steps, walk.at) {
            (self.window, reusable) = (Window::new(), false);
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
        let mut window = self.window.clone();
        for _ in 0..MOST_FRAMES {
            if library.contains(&at.address) {
                self.window = window;
                return if interrupted { Nesting::Interrupt } else { Nesting::Direct };
            }
            let (_, rule) = self.rules.get(at.address, announce);
            interrupted |= rule.is(Kind::Signal);
            match at.outward(rule, &mut window).and_then(|outer| outer.check().map(|()| outer)) {
                Ok(outer) => at = outer,
                Err(end) if end == End::NullReturn || rule.is(Kind::Outermost) => return Nesting::None,
                Err(_) => break,
            }
        }
        Nesting::Interrupt
    }

    /// Whether a walk would have ended where the previous stack does, given the levels that the result would have.
    #[inline(always)]
    fn fits(&self, levels: usize) -> bool {
        if self.stack.is_cut { levels == self.depth + 1 } else { levels <= self.depth }
    }
}

/// Whether the last return address, which gave `end`, is no code and was read from a page that had no frame. A wrong
/// table may then have led off the stack, into memory that is readable now and later is not.
fn may_have_left_stack(steps: &[Step], end: Registers) -> bool {
    let page_of_return_slot = |stack_pointer: usize| stack_pointer.wrapping_sub(8) / PAGE;
    let inner = steps.iter().rev().map(|step| step.stack_pointer).find(|&it| it != end.stack_pointer);
    inner.is_some_and(|inner| page_of_return_slot(inner) != page_of_return_slot(end.stack_pointer))
        && (end.check().is_err() || !loaded::may_be_code(end.address))
}
