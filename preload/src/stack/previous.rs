//! A thread's previous stack, with what must still be in memory for its outer part to hold.

use crate::base::arch::{Rule, RuleKind, read_word, return_slot};
use track_format::event::Frame;

/// One frame as the walk found it.
///
/// No two fields that are neighbours in a [`Level`] are so here. The compiler would copy them with one wide load, which
/// stalls until the walk's narrow stores have reached the cache.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Step {
    pub frame_pointer: usize,
    pub frame: Frame,
    pub rule: Rule,
    pub stack_pointer: usize,
}

/// One frame of the previous stack.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct Level {
    pub frame: Frame,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
    /// The number of checks that cover the frames outside this one.
    checks: u32,
    /// Whether the way outward depends on the frame pointer that this frame has.
    pub needs_frame_pointer: bool,
}

impl Level {
    /// Makes a level that needs no check: its rule ended the walk, or the depth limit did.
    pub const fn outermost(frame: Frame, stack_pointer: usize) -> Self {
        Self { frame, stack_pointer, frame_pointer: 0, checks: 0, needs_frame_pointer: false }
    }
}

/// A word that the walk read, and its value then.
#[derive(Clone, Copy)]
struct WordCheck {
    slot: usize,
    value: usize,
}

const CHECKS_PER_LEVEL: usize = 3;
const HINTS: usize = 1024;

/// The stack that a thread's last walk found.
pub struct PreviousStack {
    /// The frames, outermost first. Those from `len` on are left over.
    levels: Box<[Level]>,
    len: usize,
    checks: Vec<WordCheck>,
    /// How many outermost frames the last recorded stack shares with this one.
    kept: usize,
    /// Whether the checks cover all that the walk read.
    pub(super) reusable: bool,
    pub(super) is_cut: bool,
    /// A hash table from a stack pointer to the level that last had it.
    hints: [u16; HINTS],
}

#[inline(always)]
fn hint_for(stack_pointer: usize) -> usize {
    stack_pointer / 16 % HINTS
}

impl PreviousStack {
    /// Makes an empty stack with room for `depth` frames and a marker. It never allocates again.
    pub(super) fn new(depth: usize) -> Self {
        Self {
            levels: vec![Level::outermost(Frame::BROKEN, 0); depth + 1].into(),
            len: 0,
            checks: Vec::with_capacity((depth + 1) * CHECKS_PER_LEVEL),
            kept: 0,
            reusable: false,
            is_cut: false,
            hints: [0; HINTS],
        }
    }

    pub(super) fn clear(&mut self) {
        self.len = 0;
        self.kept = 0;
        self.reusable = false;
        self.is_cut = false;
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn in_use(&self, from: usize) -> &[Level] {
        // SAFETY: `len` is within `levels`, and callers pass no more than `len`.
        unsafe { self.levels.get_unchecked(from..self.len) }
    }

    /// Gives the levels, outermost first.
    #[inline(always)]
    pub fn levels(&self) -> &[Level] {
        self.in_use(0)
    }

    /// Gives the number of outer frames that the last recorded stack shares.
    #[inline(always)]
    pub fn kept(&self) -> usize {
        self.kept
    }

    /// Makes the next [`Self::take_change`] give the whole stack.
    pub fn forget_recorded(&mut self) {
        self.kept = 0;
    }

    /// Gives the number of outer frames that the last recorded stack shares, and the others, outermost first.
    #[inline(always)]
    pub fn take_change(&mut self) -> (usize, impl ExactSizeIterator<Item = Frame>) {
        let kept = std::mem::replace(&mut self.kept, self.len);
        (kept, self.in_use(kept).iter().map(|level| level.frame))
    }

    /// Gives the frames, innermost first, without a marker.
    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        self.in_use(0).iter().rev().map(|level| level.frame).filter(|&it| it != Frame::CUT && it != Frame::BROKEN)
    }

    pub(super) fn digest(&self) -> u64 {
        self.in_use(0)
            .iter()
            .fold(0, |hash, level| (hash ^ level.frame.0).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26))
    }

    /// Finds the level that has this address and stack pointer, and how many levels it makes with those outside it.
    #[inline(always)]
    pub(super) fn find(&self, address: usize, stack_pointer: usize) -> Option<(usize, &Level)> {
        let position = usize::from(self.hints[hint_for(stack_pointer)]);
        // SAFETY: hints are positions of levels.
        let level = unsafe { self.levels.get_unchecked(position) };
        // One branch for all three, since it is their conjunction that can be predicted.
        let difference = (level.stack_pointer ^ stack_pointer) | (level.frame.0 as usize ^ address) << 16;
        (difference | usize::from(position >= self.len) == 0).then_some((position + 1, level))
    }

    /// Checks that the frames outside `level` are still those on the stack. The error is the address of a word that
    /// changed.
    ///
    /// # Safety
    /// The stack is reusable, and the calling thread has a frame that matches `level`.
    #[inline(always)]
    pub(super) unsafe fn verify(&self, level: &Level) -> Result<(), usize> {
        // SAFETY: from the inside out, and stopping at a change, this reads just what a walk from that frame would.
        let check =
            |check: &WordCheck| if unsafe { read_word(check.slot) } == check.value { Ok(()) } else { Err(check.slot) };
        // SAFETY: `extend` wrote that many.
        let checks = unsafe { std::slice::from_raw_parts(self.checks.as_ptr(), level.checks as usize) };
        let (outermost, groups) = checks.as_rchunks::<4>();
        for group in groups.iter().rev() {
            group.iter().rev().try_for_each(check)?;
        }
        outermost.iter().rev().try_for_each(check)
    }

    /// Gives the innermost level, and the address and value of each word that the outer frames depend on, in the order
    /// in which they are safe to read.
    pub(super) fn proof(&self) -> Option<(&Level, impl ExactSizeIterator<Item = (usize, usize)>)> {
        let innermost = self.in_use(0).last().filter(|_| self.reusable)?;
        // SAFETY: `extend` wrote that many.
        let checks = unsafe { std::slice::from_raw_parts(self.checks.as_ptr(), innermost.checks as usize) };
        Some((innermost, checks.iter().rev().map(|check| (check.slot, check.value))))
    }

    /// Keeps the outermost `keep` levels and adds `steps`, which are innermost first.
    /// `ORDINARY` promises that all their rules are.
    ///
    /// # Safety
    /// There are that many levels, at least one, and the result is no deeper than the stack has room for.
    #[inline(always)]
    pub(super) unsafe fn extend<const ORDINARY: bool>(&mut self, keep: usize, steps: &[Step]) {
        self.kept = self.kept.min(keep);
        self.len = keep + steps.len();
        let (levels, checks) = (self.levels.as_mut_ptr(), self.checks.as_mut_ptr());
        // SAFETY: by the caller, and each level adds at most `CHECKS_PER_LEVEL` checks.
        unsafe {
            let outer = &*levels.add(keep - 1);
            let (mut count, mut needed) = (outer.checks as usize, outer.needs_frame_pointer);
            for (position, step) in (keep..).zip(steps.iter().rev()) {
                let (outer, rule) = (&*levels.add(position - 1), step.rule);
                let mut push = |slot: usize, value: usize| {
                    checks.add(count).write(WordCheck { slot, value });
                    count += 1;
                };
                let (cfa, realigned) = (outer.stack_pointer, !ORDINARY && rule.is(RuleKind::Realigned));
                // Pushed in the reverse of the order in which they are safe to read.
                if needed && (realigned || rule.saves_frame_pointer()) {
                    let slot = if realigned { step.frame_pointer } else { cfa.wrapping_add_signed(rule.save_slot()) };
                    push(slot, outer.frame_pointer);
                    needed = false;
                }
                push(return_slot(cfa), outer.frame.address() as usize + 1);
                if realigned {
                    push(step.frame_pointer.wrapping_add_signed(rule.offset()), cfa);
                }
                needed |= !rule.is(RuleKind::StackPointer);
                levels.add(position).write(Level {
                    frame: step.frame,
                    stack_pointer: step.stack_pointer,
                    frame_pointer: step.frame_pointer,
                    checks: count as u32,
                    needs_frame_pointer: needed,
                });
                self.hints[hint_for(step.stack_pointer)] = position as u16;
            }
        }
    }

    /// Replaces the whole stack with `steps`, innermost first, under `marker` if there is one.
    pub(super) fn replace(&mut self, steps: &[Step], marker: Option<Frame>, reusable: bool) {
        let outermost_first = marker.into_iter().chain(steps.iter().rev().map(|step| step.frame));
        let kept =
            outermost_first.zip(self.in_use(0)).take_while(|(new, old)| *new == old.frame).count().min(self.kept);
        self.clear();
        let Some((outermost, inner)) = steps.split_last().filter(|_| steps.len() < self.levels.len()) else { return };
        let position = usize::from(marker.is_some());
        // No real frame has the marker's stack pointer.
        self.levels[0] = Level::outermost(marker.unwrap_or_default(), 0);
        self.levels[position] = Level {
            frame_pointer: outermost.frame_pointer,
            // With another frame pointer, a guess might lead on.
            needs_frame_pointer: outermost.rule.lacks_table() && marker != Some(Frame::CUT),
            ..Level::outermost(outermost.frame, outermost.stack_pointer)
        };
        self.hints[hint_for(outermost.stack_pointer)] = position as u16;
        // SAFETY: the levels were just written, and the room was just checked.
        unsafe { self.extend::<false>(position + 1, inner) };
        self.kept = kept;
        self.reusable = reusable;
        self.is_cut = marker == Some(Frame::CUT);
    }
}
