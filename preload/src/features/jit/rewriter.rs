//! Putting numbered frames in the place of the addresses of generated code.

use super::hotspot::HotSpot;
use super::names::Names;
use crate::base::arch::read_word;
use crate::core::log::RecordLog;
use crate::core::rewriting::{Rewritten, StackRewriter, Walked};
use crate::stack::Level;
use track_format::event::{Frame, NO_MODULE};
use track_format::journal::record::MAX_DEPTH;

/// How far below its caller's stack pointer a frame of HotSpot's interpreter has its method.
const METHOD_SLOT: usize = 40;

pub struct Rewriter {
    /// The last result. It never outgrows its capacity.
    frames: Vec<Frame>,
    is_whole: bool,
}

fn is_generated(level: &Level) -> bool {
    level.frame.module() == NO_MODULE && level.stack_pointer != 0
}

impl Rewriter {
    pub fn new(depth: usize) -> Self {
        // Inlined methods get what room the depth limit leaves, and as much again.
        Self { frames: Vec::with_capacity(MAX_DEPTH.min(2 * depth) + 1), is_whole: false }
    }
}

/// Reads the word that is an interpreted frame's method, if the frame is large enough to have one.
fn method_slot(level: &Level, caller: Option<&Level>) -> Option<u64> {
    let slot = caller?.stack_pointer.checked_sub(METHOD_SLOT).filter(|&slot| slot >= level.stack_pointer)?;
    // SAFETY: a step out of generated code is taken only within the thread's own stack, and the slot lies between its ends.
    Some(unsafe { read_word(slot) } as u64)
}

impl StackRewriter for Rewriter {
    fn rewrite(&mut self, Walked { levels, .. }: Walked, log: &mut RecordLog) -> Option<Rewritten<'_>> {
        let names = Names::current().filter(|_| levels.iter().any(is_generated))?;
        let mut room = self.frames.capacity().checked_sub(levels.len())?;
        let mut kept = if std::mem::take(&mut self.is_whole) { self.frames.len() } else { 0 };
        let (jvm, mut version, mut length) = (HotSpot::get(), None, 0);
        let mut push = |frame: Frame| {
            match self.frames.get_mut(length) {
                Some(old) if *old == frame => {}
                Some(old) => {
                    *old = frame;
                    kept = kept.min(length);
                }
                None => self.frames.push(frame),
            }
            length += 1;
        };
        for (position, level) in levels.iter().enumerate() {
            if !is_generated(level) {
                push(level.frame);
                continue;
            }
            let address = level.frame.address();
            let caller = position.checked_sub(1).map(|outer| &levels[outer]);
            let numbers = match jvm.and_then(|jvm| Some((jvm, jvm.code_at(address, || method_slot(level, caller))?))) {
                Some((jvm, code)) => names.of_java(jvm, address, code, log),
                None => names.of_listed(address, *version.get_or_insert_with(|| names.catch_up()), log),
            };
            if numbers.count == 0 {
                push(level.frame);
                continue;
            }
            let inlined = room.min(numbers.count as usize - 1);
            room -= inlined;
            for frame in numbers.frames().take(1 + inlined) {
                push(frame);
            }
        }
        self.frames.truncate(length);
        self.is_whole = true;
        Some(Rewritten { frames: &self.frames, kept: kept.min(length) })
    }

    fn reset(&mut self) {
        self.is_whole = false;
    }
}
