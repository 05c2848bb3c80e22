//! Listing the calling thread's Python frames, each with its place in the native stack.
//!
//! Like the unwinder, a walk stops at a frame of the thread's previous stack and only verifies the rest, with loads that
//! do not wait for each other.

use super::interpreter::Interpreter;
use super::layout::{Anchors, FRAME_BYTES, FrameLayout, Layout};
use super::memory::KnownPages;
use crate::base::arch::read_word;
use crate::stack::Level;

/// The owners from this one on are those of entry frames.
const OWNED_BY_INTERPRETER: u8 = 3;
/// The low bits of a reference to a code object, which are flags from 3.14.
const TAGS: usize = 3;
/// The offsets in a `CFrame` of 3.10, in a `_PyCFrame` of 3.11, and in one of 3.12.
const PREVIOUS_IN_3_10: usize = 8;
const FRAME_IN_3_11: usize = 8;
const PREVIOUS_IN_3_11: usize = 16;
const FRAME_IN_3_12: usize = 0;
/// The anchor of a frame that lies outside all of the native stack that is known.
pub const OUTERMOST: usize = usize::MAX;
const HINTS: usize = 512;

/// A Python frame as the interpreter has it.
#[derive(Clone, Copy, Default)]
pub struct RawFrame {
    pub address: usize,
    pub code: usize,
    pub instruction: usize,
    /// Its caller, or the entry frame that leads there.
    previous: usize,
    /// An address in the native frame that runs it.
    pub anchor: usize,
}

/// The frames of a thread's previous stack, outermost first.
pub struct PreviousFrames {
    frames: Vec<RawFrame>,
    /// A hash table from an address to the position of the frame that last had it.
    hints: [u16; HINTS],
}

impl PreviousFrames {
    /// Makes room for this many frames. It never allocates again.
    pub fn new(most: usize) -> Self {
        Self { frames: Vec::with_capacity(most), hints: [0; HINTS] }
    }

    #[inline(always)]
    pub fn truncate(&mut self, count: usize) {
        self.frames.truncate(count);
    }

    #[inline(always)]
    pub fn push(&mut self, frame: RawFrame) {
        self.hints[frame.address / 16 % HINTS] = self.frames.len() as u16;
        self.frames.push(frame);
    }
}

/// One walk's inputs.
pub struct Walk<'a> {
    pub interpreter: &'a Interpreter,
    pub layout: &'a Layout,
    pub pages: &'a mut KnownPages,
    /// The native stack, outermost first.
    pub native: &'a [Level],
    pub previous: &'a PreviousFrames,
    /// How many of the previous frames may still be joined.
    pub joinable: usize,
}

/// How many frames a walk has listed, and what lies outside them.
pub struct Listed {
    pub count: usize,
    /// That many of the previous frames.
    pub kept: usize,
    /// More than there is room for.
    pub is_cut: bool,
}

impl Listed {
    /// Ends a walk that has listed `inner` frames and then `frame`, which has taken the place of `known`.
    #[inline(always)]
    fn joined(inner: usize, frame: &RawFrame, outer: usize, known: &RawFrame) -> Self {
        let is_same = (frame.code ^ known.code) | (frame.instruction ^ known.instruction) == 0;
        Self { count: inner + usize::from(!is_same), kept: outer + usize::from(is_same), is_cut: false }
    }
}

impl Walk<'_> {
    /// Lists the frames of the thread with this state, innermost first. `None` if a pointer leads nowhere.
    #[inline(always)]
    pub fn list(self, state: usize, room: &mut [RawFrame]) -> Option<Listed> {
        let (layout, state) = (self.layout, self.pages.fields(state, FRAME_BYTES)?);
        // SAFETY: a layout's offsets lie within those bytes.
        let [c_frame, current] = [layout.c_frame, layout.current_frame.unwrap_or(0)].map(|at| unsafe { state.get(at) });
        match layout.anchors {
            Anchors::EntryFrames if layout.current_frame.is_some() => self.by_entry_frames(current, room),
            Anchors::EntryFrames => {
                let current = self.pages.read(c_frame, FRAME_IN_3_12)?;
                self.by_entry_frames(current, room)
            }
            Anchors::CFrames => self.by_c_frames(c_frame, room),
            Anchors::CFrameEach | Anchors::Evaluators => self.one_by_one(current, c_frame, room),
        }
    }

    /// Reads a frame, and gives it with its owner.
    #[inline(always)]
    fn frame(&mut self, address: usize, layout: FrameLayout, anchor: usize) -> Option<(RawFrame, u8)> {
        let fields = self.pages.fields(address, FRAME_BYTES)?;
        // SAFETY: a layout's offsets lie within those bytes.
        unsafe {
            let (code, instruction) = (fields.get::<usize>(layout.code) & !TAGS, fields.get(layout.instruction));
            let frame = RawFrame { address, code, instruction, previous: fields.get(layout.previous), anchor };
            Some((frame, fields.get(layout.owner)))
        }
    }

    /// If the previous stack has a frame in this one's place, and all outside it are as they were and fewer than `room`,
    /// gives their number and that frame. It may have moved on since, or be another call from the same line.
    #[inline(always)]
    fn join(&mut self, frame: &RawFrame, layout: FrameLayout, room: usize) -> Option<(usize, RawFrame)> {
        let position = usize::from(self.previous.hints[frame.address / 16 % HINTS]);
        let frames = self.previous.frames.get(..=position).filter(|_| position < self.joinable.min(room))?;
        let (known, outer) = frames.split_last()?;
        if (known.address ^ frame.address) | (known.previous ^ frame.previous) != 0 {
            return None;
        }
        // SAFETY: one of the thread's frames has this link, as it had when an earlier walk read the outer ones.
        match unsafe { joinable_among(outer, frame.previous, layout.previous, layout.code, layout.instruction) } {
            usize::MAX => Some((position, *known)),
            joinable => {
                self.joinable = joinable;
                None
            }
        }
    }

    /// Gives the stack pointers of the evaluator's native frames, innermost first.
    fn evaluators(native: &[Level], interpreter: &Interpreter) -> impl Iterator<Item = usize> {
        let is_evaluator = |level: &&Level| interpreter.evaluator.contains(&(level.frame.address() as usize));
        native.iter().rev().filter(is_evaluator).map(|level| level.stack_pointer)
    }

    #[inline(always)]
    fn by_entry_frames(mut self, mut next: usize, room: &mut [RawFrame]) -> Option<Listed> {
        let (layout, mut count, mut anchored, mut entries) = (self.layout.frame, 0, 0, 0);
        let anchor_all = |frames: &mut [RawFrame], anchor| {
            for frame in frames {
                frame.anchor = anchor;
            }
        };
        // Entry frames count too, or a circle of them would never end.
        while next != 0 && entries <= room.len() + 1 {
            let (frame, owner) = self.frame(next, layout, OUTERMOST)?;
            if owner >= OWNED_BY_INTERPRETER {
                anchor_all(&mut room[anchored..count], next);
                anchored = count;
                entries += 1;
            } else {
                let Some(place) = room.get_mut(count) else { break };
                *place = frame;
                if let Some((outer, known)) = self.join(&frame, layout, room.len() - count) {
                    anchor_all(&mut room[anchored..=count], known.anchor);
                    return Some(Listed::joined(count, &frame, outer, &known));
                }
                count += 1;
            }
            next = frame.previous;
        }
        if anchored < count {
            let anchor = Self::evaluators(self.native, self.interpreter).nth(entries);
            anchor_all(&mut room[anchored..count], anchor.unwrap_or(OUTERMOST));
        }
        Some(Listed { count, kept: 0, is_cut: next != 0 })
    }

    /// Lists frames whose anchors are known before they are read. `anchor_of` is asked about each in turn.
    #[inline(always)]
    fn by_anchors(
        mut self,
        mut next: usize,
        room: &mut [RawFrame],
        mut anchor_of: impl FnMut(&mut Self, usize) -> Option<usize>,
    ) -> Option<Listed> {
        let (layout, most) = (self.layout.frame, room.len());
        for (count, place) in room.iter_mut().enumerate() {
            if next == 0 {
                return Some(Listed { count, kept: 0, is_cut: false });
            }
            let anchor = anchor_of(&mut self, next)?;
            let (frame, _) = self.frame(next, layout, anchor)?;
            *place = frame;
            match self.join(&frame, layout, most - count) {
                Some((outer, known)) if known.anchor == anchor => {
                    return Some(Listed::joined(count, &frame, outer, &known));
                }
                Some(_) => self.joinable = 0,
                None => {}
            }
            next = frame.previous;
        }
        Some(Listed { count: most, kept: 0, is_cut: next != 0 })
    }

    #[inline(always)]
    fn by_c_frames(mut self, mut c_frame: usize, room: &mut [RawFrame]) -> Option<Listed> {
        let (innermost, mut outer) = self.c_frame(c_frame)?;
        let (mut boundary, mut beyond) = self.c_frame(outer)?;
        self.by_anchors(
            innermost,
            room,
            #[inline(always)]
            |walk, frame| {
                if frame == boundary {
                    c_frame = outer;
                    outer = beyond;
                    (boundary, beyond) = walk.c_frame(outer)?;
                }
                Some(c_frame)
            },
        )
    }

    /// Gives the innermost frame of a `_PyCFrame`, and the next one outward. Both are 0 if the address is.
    #[inline(always)]
    fn c_frame(&mut self, address: usize) -> Option<(usize, usize)> {
        if address == 0 {
            return Some((0, 0));
        }
        let fields = self.pages.fields(address, PREVIOUS_IN_3_11 + 8)?;
        // SAFETY: both lie within those bytes.
        Some(unsafe { (fields.get(FRAME_IN_3_11), fields.get(PREVIOUS_IN_3_11)) })
    }

    fn one_by_one(self, innermost: usize, mut c_frame: usize, room: &mut [RawFrame]) -> Option<Listed> {
        let (mut evaluators, mut anchor) = (Self::evaluators(self.native, self.interpreter), 0);
        self.by_anchors(innermost, room, |walk, _| {
            if walk.layout.anchors == Anchors::Evaluators {
                anchor = evaluators.next().unwrap_or(OUTERMOST);
            } else if let outer @ 1.. = walk.pages.read(c_frame, PREVIOUS_IN_3_10)? {
                // The last is the thread's own, and lies in no native frame.
                anchor = std::mem::replace(&mut c_frame, outer);
            }
            Some(anchor)
        })
    }
}

/// Checks the frames outside one that has this `link`. Gives `usize::MAX` if they are as they were, or else how many may
/// still be joined. The other numbers are the offsets of their fields. It stands alone so that its loop has all the
/// registers.
///
/// # Safety
/// One of the calling thread's frames has the link, and an earlier walk has read these frames by following it.
#[inline(never)]
unsafe fn joinable_among(
    mut frames: &[RawFrame],
    mut link: usize,
    previous: usize,
    code: usize,
    instruction: usize,
) -> usize {
    // SAFETY: from the inside out, and stopping at a change, this reads only frames that the thread's links lead to.
    let field = |address: usize, offset: usize| unsafe { read_word(address + offset) };
    while let [outer @ .., frame] = frames {
        if link != frame.address {
            // An entry frame lies between.
            std::hint::cold_path();
            if field(link, previous) != frame.address {
                break;
            }
        }
        link = field(frame.address, previous);
        if link != frame.previous
            || field(frame.address, instruction) != frame.instruction
            || field(frame.address, code) & !TAGS != frame.code
        {
            break;
        }
        frames = outer;
    }
    match frames.len() {
        // Only an entry frame was outside the outermost.
        0 if link == 0 || field(link, previous) == 0 => usize::MAX,
        left => left,
    }
}
