//! Merging a thread's Python frames into its native stack. Only what has changed since the last time is done again.

use super::numbers::HIDDEN;
use crate::core::rewriting::Rewritten;
use crate::stack::Level;
use track_format::event::{Frame, ModuleId};

/// A Python frame, with an address in the native frame that runs it.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct PythonFrame {
    pub frame: Frame,
    pub anchor: usize,
}

/// Puts a frame at a position and drops those inside it, unless it is there already. Gives 1 if it is.
#[inline(always)]
pub fn put<T: PartialEq>(frames: &mut Vec<T>, position: usize, frame: T) -> usize {
    if frames.get(position) == Some(&frame) {
        return 1;
    }
    frames.truncate(position);
    frames.push(frame);
    0
}

/// A place in the merged stack.
#[derive(Clone, Copy, Default)]
struct Position {
    /// How many frames the merged stack has up to here.
    merged: usize,
    /// How many native frames it has dealt with up to here.
    native: usize,
}

/// A thread's latest merged stack. Python frames stand just outside the native frame that runs them.
pub struct MergedStack {
    frames: Vec<Frame>,
    /// The position just after each Python frame.
    after_python: Vec<Position>,
    /// The level of each native frame inside the innermost Python one.
    inner: Vec<usize>,
    /// The module that was left out.
    left_out: Option<ModuleId>,
}

impl MergedStack {
    /// Makes room for this many frames of each kind. It never allocates again.
    pub fn new(most: usize) -> Self {
        let (frames, after_python, inner) =
            (Vec::with_capacity(2 * most), Vec::with_capacity(most), Vec::with_capacity(most));
        Self { frames, after_python, inner, left_out: None }
    }

    /// Merges two stacks, each outermost first and with the number of its frames that are as they were last time.
    /// The frames of the module `left_out` are dropped.
    #[inline(always)]
    pub fn merge(
        &mut self,
        (native, native_kept): (&[Level], usize),
        (python, python_kept): (&[PythonFrame], usize),
        left_out: Option<ModuleId>,
    ) -> Rewritten<'_> {
        let is_alike = std::mem::replace(&mut self.left_out, left_out) == left_out;
        let mut placed = if is_alike { python_kept.min(self.after_python.len()) } else { 0 };
        while placed > 0 && self.after_python[placed - 1].native > native_kept {
            placed -= 1;
        }
        let mut at = self.after_python[..placed].last().copied().unwrap_or_default();
        if placed == python.len() && placed == self.after_python.len() && is_alike {
            while self.inner.pop_if(|level| *level >= native_kept).is_some() {}
            at = Position { merged: at.merged + self.inner.len(), native: native_kept };
        } else {
            self.inner.clear();
        }
        self.after_python.truncate(placed);

        // A walk often finds again what was there, and the writer pays for each frame that is said to be new.
        let (mut next, mut merged, mut kept) = (at.native, at.merged, at.merged);
        let mut add = |merged: &mut usize, frame| {
            kept += put(&mut self.frames, *merged, frame);
            *merged += 1;
        };
        for python in &python[placed..] {
            // A marker's stack pointer of 0 wraps round, and so stays outermost.
            while let Some(level) = native.get(next).filter(|it| it.stack_pointer.wrapping_sub(1) >= python.anchor) {
                if Some(level.frame.module()) != left_out {
                    add(&mut merged, level.frame);
                }
                next += 1;
            }
            if python.frame != HIDDEN {
                add(&mut merged, python.frame);
            }
            self.after_python.push(Position { merged, native: next });
        }
        for (position, level) in (next..).zip(native.get(next..).unwrap_or_default()) {
            if Some(level.frame.module()) != left_out {
                add(&mut merged, level.frame);
                self.inner.push(position);
            }
        }
        self.frames.truncate(merged);
        // With the length at hand: one wide load of the vector's fields would stall behind the store just made.
        Rewritten { frames: self.frames.get(..merged).unwrap_or_default(), kept }
    }

    pub fn clear(&mut self) {
        self.frames.clear();
        self.after_python.clear();
        self.inner.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_only_the_changes_gives_what_merging_afresh_does() {
        let mut state = 1_u64;
        let mut random = |below: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as usize % below
        };
        let stack_pointer = |level: usize| 1000 - 16 * level;
        let (mut native, mut python, mut merged) = (Vec::new(), Vec::<PythonFrame>::new(), MergedStack::new(16));
        let mut recorded = Vec::new();
        for _ in 0..20_000 {
            native.truncate(random(12));
            let native_kept = native.len();
            for level in native_kept..native_kept + 1 + random(3) {
                native.push(Level::outermost(Frame::new(1 + random(2) as u16, random(9) as u64), stack_pointer(level)));
            }
            // A frame ends with the native one that runs it, though that one may have moved on to another call.
            python.retain(|frame| frame.anchor >= stack_pointer(native_kept));
            python.truncate(random(12));
            let python_kept = python.len();
            for _ in 0..random(3) {
                let anchor = (stack_pointer(random(native.len())) + 8).min(python.last().map_or(2000, |it| it.anchor));
                python
                    .push(PythonFrame { frame: [HIDDEN, Frame::numbered(random(9) as u64)][random(4).min(1)], anchor });
            }
            let left_out = [None, Some(1)][random(4).min(1)];
            let Rewritten { frames, kept } = merged.merge((&native, native_kept), (&python, python_kept), left_out);
            recorded.truncate(kept);
            recorded.extend_from_slice(&frames[kept..]);
            assert_eq!(recorded, MergedStack::new(16).merge((&native, 0), (&python, 0), left_out).frames);
        }
    }
}
