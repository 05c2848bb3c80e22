//! A thread's previous stack, with what must still be in memory for its outer part to hold.

use super::rule::{Kind, Rule};
use std::ops::Range;
use track_format::event::Frame;

/// One frame as the walk found it.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub frame: Frame,
    pub rule: Rule,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

impl Step {
    /// Stands outermost, and matches no real frame.
    pub const fn marker(frame: Frame) -> Self {
        Self { frame, rule: Rule::of(Kind::Outermost), stack_pointer: usize::MAX, frame_pointer: 0 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Level {
    pub step: Step,
    /// How many checks vouch for the frames outside this one.
    checks: u32,
    /// The way outward depends on the frame pointer that this frame has.
    pub needs_frame_pointer: bool,
}

/// A word that the walk read, and its value then.
#[derive(Clone, Copy)]
struct Check {
    slot: usize,
    value: usize,
}

const CHECKS_PER_LEVEL: usize = 3;

pub struct Stack {
    /// Outermost first.
    pub(super) levels: Vec<Level>,
    checks: Vec<Check>,
    /// How many outermost frames the last recorded stack shares with this one.
    kept: usize,
    /// False if the checks do not cover all that the walk read.
    pub(super) reusable: bool,
}

/// How a hook came to be entered while another was running on the thread.
#[derive(PartialEq, Eq)]
pub enum Nesting {
    /// The allocator called it.
    Direct,
    /// A signal handler called it.
    Interrupt,
    /// The other is not running any more: a handler jumped out of it.
    None,
    /// The stack is not whole enough to tell.
    Unclear,
}

impl Stack {
    /// With room for `depth` frames and a marker. It never allocates again.
    pub(super) fn new(depth: usize) -> Self {
        let checks = Vec::with_capacity((depth + 1) * CHECKS_PER_LEVEL);
        Self { levels: Vec::with_capacity(depth + 1), checks, kept: 0, reusable: false }
    }

    pub(super) fn clear(&mut self) {
        self.levels.clear();
        (self.kept, self.reusable) = (0, false);
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.levels.len()
    }

    /// Makes the next [`Self::take_change`] give the whole stack.
    pub fn forget_recorded(&mut self) {
        self.kept = 0;
    }

    #[inline(always)]
    pub fn changed(&self) -> usize {
        self.levels.len() - self.kept
    }

    /// The number of outer frames that the last recorded stack shares, and the others, outermost first.
    #[inline(always)]
    pub fn take_change(&mut self) -> (usize, impl Iterator<Item = Frame>) {
        let kept = std::mem::replace(&mut self.kept, self.levels.len());
        // SAFETY: `kept` never exceeds the length.
        (kept, unsafe { self.levels.get_unchecked(kept..) }.iter().map(|level| level.step.frame))
    }

    /// Innermost first, without a marker.
    pub(super) fn frames(&self) -> impl Iterator<Item = Frame> {
        self.levels.iter().rev().map(|level| level.step.frame).filter(|&it| it != Frame::CUT && it != Frame::BROKEN)
    }

    #[inline(always)]
    pub(super) fn is_cut(&self) -> bool {
        self.levels.first().is_some_and(|level| level.step.frame == Frame::CUT)
    }

    /// `Ok` if the frames outside `level` are still those on the stack; otherwise the address of a word that changed.
    ///
    /// # Safety
    /// The stack is reusable, and the calling thread has a frame that matches `level`.
    #[inline(always)]
    pub(super) unsafe fn verify(&self, level: &Level) -> Result<(), usize> {
        // SAFETY: from the inside out, and stopping at a change, this reads just what a walk from that frame would.
        let check = |check: &Check| match unsafe { (check.slot as *const usize).read_volatile() } == check.value {
            true => Ok(()),
            false => Err(check.slot),
        };
        // SAFETY: `extend` wrote that many.
        let checks = unsafe { std::slice::from_raw_parts(self.checks.as_ptr(), level.checks as usize) };
        let (outermost, groups) = checks.as_rchunks::<4>();
        for group in groups.iter().rev() {
            group.iter().rev().try_for_each(check)?;
        }
        outermost.iter().rev().try_for_each(check)
    }

    /// Keeps the outermost `keep` levels and adds `steps`, which are innermost first.
    ///
    /// # Safety
    /// There are that many levels, and the result is no deeper than the stack has room for.
    #[inline(always)]
    pub(super) unsafe fn extend(&mut self, keep: usize, steps: &[Step]) {
        self.kept = self.kept.min(keep);
        let (levels, checks) = (self.levels.as_mut_ptr(), self.checks.as_mut_ptr());
        // SAFETY: by the caller, and each level adds at most `CHECKS_PER_LEVEL` checks.
        unsafe {
            let mut outer = *levels.add(keep - 1);
            for (position, &step) in (keep..).zip(steps.iter().rev()) {
                let mut count = outer.checks as usize;
                let mut check_if = |wanted: bool, slot: usize, value: usize| {
                    checks.add(count).write(Check { slot, value });
                    count += usize::from(wanted);
                };
                let (cfa, rule) = (outer.step.stack_pointer, step.rule);
                let saved_at = cfa.wrapping_add_signed(rule.saved_frame_pointer.into());
                let (saves, return_address) = (rule.saved_frame_pointer != 0, outer.step.frame.address() as usize + 1);
                // Pushed in the reverse of the order in which they are safe to read.
                if rule.kind == Kind::Realigned {
                    check_if(outer.needs_frame_pointer, step.frame_pointer, outer.step.frame_pointer);
                    check_if(true, cfa.wrapping_sub(8), return_address);
                    check_if(true, step.frame_pointer.wrapping_add_signed(rule.offset as isize), cfa);
                } else {
                    check_if(saves & outer.needs_frame_pointer, saved_at, outer.step.frame_pointer);
                    check_if(true, cfa.wrapping_sub(8), return_address);
                }
                let needs_frame_pointer = (rule.kind != Kind::StackPointer) | (!saves & outer.needs_frame_pointer);
                outer = Level { step, checks: count as u32, needs_frame_pointer };
                levels.add(position).write(outer);
            }
            self.levels.set_len(keep + steps.len());
        }
    }

    /// Replaces the whole stack with `steps`, innermost first, under `marker` if there is one.
    pub(super) fn replace(&mut self, steps: &[Step], marker: Option<Frame>, reusable: bool) {
        let outermost_first = marker.into_iter().chain(steps.iter().rev().map(|step| step.frame));
        let same = outermost_first.zip(&self.levels).take_while(|(new, old)| *new == old.step.frame).count();
        let kept = self.kept.min(same);
        self.levels.clear();
        // The outermost real frame needs no check: its rule ended the walk, or the depth limit did.
        let outermost = steps.last().map(|&step| Level { step, checks: 0, needs_frame_pointer: false });
        let marker = marker.map(|frame| Level { step: Step::marker(frame), checks: 0, needs_frame_pointer: false });
        if steps.len() < self.levels.capacity() {
            self.levels.extend(marker.into_iter().chain(outermost));
            if let Some((_, inner)) = steps.split_last() {
                // SAFETY: the levels were just pushed, and the capacity was just checked.
                unsafe { self.extend(self.levels.len(), inner) };
            }
        }
        (self.kept, self.reusable) = (kept.min(self.levels.len()), reusable);
    }

    /// Looks for a frame of the hooks, which lie in `library`.
    pub fn nesting(&self, library: &Range<usize>) -> Nesting {
        let mut interrupted = false;
        for Level { step, .. } in self.levels.iter().rev() {
            if library.contains(&(step.frame.address() as usize)) {
                return if interrupted { Nesting::Interrupt } else { Nesting::Direct };
            }
            interrupted |= step.rule.kind == Kind::Signal;
        }
        match self.frames().count() {
            whole if whole == self.len() && whole > 0 => Nesting::None,
            _ if interrupted => Nesting::Interrupt,
            _ => Nesting::Unclear,
        }
    }
}
