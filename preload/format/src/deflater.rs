//! Compresses a payload's parts into one deflate stream, each as hard as has lately paid for that part.

use flate2::{Compress, Compression, FlushCompress};

/// The length from which a part ends its block, and so gets a Huffman code of its own.
const OWN_BLOCK: usize = 1024;
/// The most times that a part is stored before compression is tried again.
const MOST_SKIPS: u8 = 15;
/// The level for each effort above storing, and then that for repetitive parts.
const LEVELS: [u32; 4] = [1, 2, 4, 6];

/// How hard to compress.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// No compression. A compressor's tables would cost a short process more than its whole trace.
    Store,
    /// The fastest compression, which skips the parts that have lately not shrunk by half.
    Hurried,
    /// Fast compression, which skips those that have not shrunk by a quarter.
    Brisk,
    Thorough,
}

/// What compression last did for a part.
#[derive(Clone, Copy, Default)]
struct History {
    /// How many times the part is stored after its last try, and how many of those are left.
    pause: u8,
    skips: u8,
    /// Long matches make a thorough search as quick as a brisk one.
    is_repetitive: bool,
}

#[derive(Default)]
pub struct Deflater {
    compressors: [Option<Compress>; LEVELS.len()],
    /// The compressor that wrote the end of the stream. No other has seen those bytes, so any other must start afresh.
    current: Option<usize>,
    parts: Vec<History>,
}

impl Deflater {
    /// Appends the stream of `head` and `parts` to `out`.
    pub fn deflate(&mut self, head: &[u8], parts: &[&[u8]], effort: Effort, out: &mut Vec<u8>) {
        let start = out.len();
        if effort == Effort::Store || self.compress(head, parts, effort, out).is_none() {
            out.truncate(start);
            let blocks = std::iter::once(head).chain(parts.iter().copied()).filter_map(|part| store(part, out));
            if let Some(last) = blocks.last() {
                out[last] = 1;
            }
        }
    }

    fn compress(&mut self, head: &[u8], parts: &[&[u8]], effort: Effort, out: &mut Vec<u8>) -> Option<()> {
        const EMPTY_LAST_BLOCK: [u8; 5] = [1, 0, 0, 0xff, 0xff];
        // The level's position, and the quarters of its length that a part must shrink to.
        let (usual, worthwhile) = match effort {
            Effort::Store | Effort::Hurried => (0, 2),
            Effort::Brisk => (1, 3),
            Effort::Thorough => (2, usize::MAX),
        };
        self.current = None;
        self.parts.resize(parts.len(), History::default());
        self.feed(usual, head, FlushCompress::None, out)?;
        for (position, part) in parts.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            let History { pause, skips, is_repetitive } = self.parts[position];
            if part.len() < OWN_BLOCK {
                self.feed(self.current.unwrap_or(usual), part, FlushCompress::None, out)?;
            } else if skips > 0 && effort != Effort::Thorough {
                self.parts[position].skips -= 1;
                self.end_on_byte(out)?;
                store(part, out);
            } else {
                let start = out.len();
                self.feed(if is_repetitive && usual != 0 { 3 } else { usual }, part, FlushCompress::Sync, out)?;
                let length = out.len() - start;
                let has_paid = length <= (part.len() / 4).saturating_mul(worthwhile);
                let pause = if has_paid { 0 } else { (2 * pause + 1).min(MOST_SKIPS) };
                self.parts[position] = History { pause, skips: pause, is_repetitive: length < part.len() / 24 };
            }
        }
        self.end_on_byte(out)?;
        out.extend_from_slice(&EMPTY_LAST_BLOCK);
        Some(())
    }

    fn feed(&mut self, level: usize, part: &[u8], flush: FlushCompress, out: &mut Vec<u8>) -> Option<()> {
        if self.current != Some(level) {
            self.end_on_byte(out)?;
            self.compressors[level].iter_mut().for_each(Compress::reset);
            self.current = Some(level);
        }
        let compressor =
            self.compressors[level].get_or_insert_with(|| Compress::new(Compression::new(LEVELS[level]), false));
        let before = compressor.total_in();
        out.reserve(part.len() + part.len() / 4 + 16 * OWN_BLOCK);
        compressor.compress_vec(part, out, flush).ok()?;
        // A full buffer may mean that output is held back.
        (compressor.total_in() - before == part.len() as u64 && out.len() < out.capacity()).then_some(())
    }

    fn end_on_byte(&mut self, out: &mut Vec<u8>) -> Option<()> {
        if let Some(level) = self.current {
            self.feed(level, &[], FlushCompress::Sync, out)?;
        }
        self.current = None;
        Some(())
    }
}

/// Appends stored blocks, and gives the start of the last, if there is one.
fn store(part: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let store_block = |_, block: &[u8]| {
        let (start, length) = (out.len(), block.len() as u16);
        out.push(0);
        out.extend_from_slice(&length.to_le_bytes());
        out.extend_from_slice(&(!length).to_le_bytes());
        out.extend_from_slice(block);
        Some(start)
    };
    part.chunks(u16::MAX.into()).fold(None, store_block)
}
