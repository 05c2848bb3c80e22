//! The numbers that stand for lines of Python in stacks.
//!
//! Both tables have a fixed size. A line that has fallen out of them gets a new number, and its name again.

use super::code::{self, CodeReader, MOST_TEXT_BYTES, NoPlace, Place};
use super::walk::RawFrame;
use crate::base::config::hash;
use crate::core::log::RecordLog;
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::event::Frame;
use track_format::extra_note::ExtraNote;
use track_format::named_frame::{Language, NamedFrame};

/// What stands for a frame that is left out of its stack.
pub const HIDDEN: Frame = Frame(0);

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
const INSTRUCTIONS: usize = 2048;
const BUCKETS: usize = 4096;
const WAYS: usize = 4;

/// A line's number, and its hash with that number mixed in. So halves of two entries match no line, and need no lock.
type SharedEntry = [AtomicU64; 2];

/// The lines that the trace has been told of, for all threads.
static LINES: [[SharedEntry; WAYS]; BUCKETS] = [const { [const { [const { AtomicU64::new(0) }; 2] }; WAYS] }; BUCKETS];
static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);

/// Gives a line's frame, and tells the trace if it is new.
fn frame_of(&Place { function, file, line }: &Place, log: &mut RecordLog) -> Frame {
    let line = line.unwrap_or(0);
    // With the process in the hash, a forked child and a later attachment find none of the earlier entries.
    let parts = [hash(function), hash(file), line.into(), 0];
    let key = parts.into_iter().fold(log.process, |key, part| (key ^ part).wrapping_mul(GOLDEN).rotate_left(29));
    let bucket = &LINES[key as usize % BUCKETS];
    let mut vacant = None;
    for entry in bucket {
        let [number, check] = entry.each_ref().map(|word| word.load(Ordering::Acquire));
        if number == 0 {
            vacant = Some(entry);
        } else if check == key ^ number.wrapping_mul(GOLDEN) {
            return Frame::numbered(number);
        }
    }
    let number = LAST_NUMBER.fetch_add(1, Ordering::Relaxed) + 1;
    let frame = Frame::numbered(number);
    log.extra_note(&ExtraNote::NamedFrame(NamedFrame {
        frame: frame.0,
        language: Language::Python,
        function,
        file,
        line,
    }));
    let entry = vacant.unwrap_or(&bucket[(number.wrapping_mul(GOLDEN) >> 32) as usize % WAYS]);
    entry[0].store(number, Ordering::Release);
    entry[1].store(key ^ number.wrapping_mul(GOLDEN), Ordering::Release);
    frame
}

#[derive(Clone, Copy)]
struct Instruction {
    code: usize,
    instruction: usize,
    generation: u32,
    frame: Frame,
}

/// The frames of the instructions that one thread has met lately.
pub struct FrameNumbers {
    /// Pairs, of which the first is the newer.
    known: [[Instruction; 2]; INSTRUCTIONS / 2],
    texts: [u8; MOST_TEXT_BYTES],
}

impl FrameNumbers {
    /// Makes an empty table. It allocates, and so must run in cold work.
    pub fn new() -> Box<Self> {
        // SAFETY: it holds only integers.
        unsafe { Box::new_zeroed().assume_init() }
    }

    #[inline(always)]
    fn position(raw: &RawFrame) -> usize {
        (((raw.code << 16 ^ raw.instruction) as u64).wrapping_mul(GOLDEN) >> 40) as usize % (INSTRUCTIONS / 2)
    }

    #[inline(always)]
    pub fn get(&self, raw: &RawFrame) -> Option<Frame> {
        let key = (raw.code, raw.instruction, code::generation(raw.code));
        self.known[Self::position(raw)]
            .iter()
            .find(|it| (it.code, it.instruction, it.generation) == key)
            .map(|it| it.frame)
    }

    /// Reads what [`Self::get`] did not have. `None` if the frame's code cannot be read.
    pub fn learn(&mut self, raw: &RawFrame, mut reader: CodeReader, log: &mut RecordLog) -> Option<Frame> {
        let frame = match reader.place(raw, &mut self.texts) {
            Ok(place) => frame_of(&place, log),
            // Not kept, since the code may be on its way out, with its generation already changed.
            Err(NoPlace::Ended) => return Some(HIDDEN),
            Err(NoPlace::NotBegun) => HIDDEN,
            Err(NoPlace::Unreadable) => return None,
        };
        let (pair, generation) = (&mut self.known[Self::position(raw)], code::generation(raw.code));
        *pair = [Instruction { code: raw.code, instruction: raw.instruction, generation, frame }, pair[0]];
        Some(frame)
    }

    /// Forgets everything, for a table whose last change may have been left half done.
    pub fn clear(&mut self) {
        for known in self.known.as_flattened_mut() {
            known.code = 0;
        }
    }
}
