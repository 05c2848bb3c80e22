//! Makes one deflate stream of a member's parts, and chooses for each part how.

use crate::deflate::{BitWriter, Deflater};
use flate2::{Compress, Compression, FlushCompress, Status};

/// The length from which a part gets blocks, and so Huffman codes, of its own.
const OWN_BLOCK: usize = 1024;
/// The number of members after which a part that has not shrunk by half is tried again.
const SKIPS: u8 = 7;
const ZLIB_LEVEL: u32 = 4;

/// The compressors, each made when it is first needed.
#[derive(Default)]
pub struct Compressors {
    quick: Option<Deflater>,
    zlib: Option<Compress>,
    /// For each part of a hurried member, how many more times it is stored.
    to_store: Vec<u8>,
    /// For each part of a thorough member, how many more times it gets the quick compressor. zlib would do no better.
    to_hasten: Vec<u8>,
}

fn skips_after(part: &[u8], compressed_len: usize) -> u8 {
    if compressed_len > part.len() / 2 { SKIPS } else { 0 }
}

impl Compressors {
    /// Appends the stream that the quick compressor makes. In a hurry, parts that have lately not shrunk by half are
    /// stored.
    pub fn quickly(&mut self, head: &[u8], parts: &[&[u8]], is_hurried: bool, out: &mut Vec<u8>) {
        let (deflater, mut stream) = (self.quick.get_or_insert_default(), BitWriter::new(out));
        self.to_store.resize(parts.len(), 0);
        let mut short_parts = head.to_vec();
        for (part, skips) in parts.iter().zip(&mut self.to_store) {
            if part.len() < OWN_BLOCK {
                short_parts.extend_from_slice(part);
                continue;
            }
            deflater.deflate(&short_parts, &mut stream);
            short_parts.clear();
            if is_hurried && *skips > 0 {
                *skips -= 1;
                stream.store(part);
            } else {
                let start = stream.position();
                deflater.deflate(part, &mut stream);
                if is_hurried {
                    *skips = skips_after(part, stream.position() - start);
                }
            }
        }
        deflater.deflate(&short_parts, &mut stream);
        stream.finish();
    }

    /// Appends the stream that zlib makes. `None` if it fails, which leaves a part of the stream behind.
    pub fn thoroughly(&mut self, head: &[u8], parts: &[&[u8]], out: &mut Vec<u8>) -> Option<()> {
        let zlib = self.zlib.get_or_insert_with(|| Compress::new(Compression::new(ZLIB_LEVEL), false));
        self.to_hasten.resize(parts.len(), 0);
        zlib.reset();
        feed(zlib, head, FlushCompress::None, out)?;
        for (part, skips) in parts.iter().zip(&mut self.to_hasten).filter(|(part, _)| !part.is_empty()) {
            if part.len() < OWN_BLOCK {
                feed(zlib, part, FlushCompress::None, out)?;
            } else if *skips > 0 {
                *skips -= 1;
                // zlib must end on a byte, and must not refer back past bytes that it has not seen.
                let (first, rest) = part.split_at(1);
                feed(zlib, first, FlushCompress::Sync, out)?;
                zlib.reset();
                let mut stream = BitWriter::new(out);
                self.quick.get_or_insert_default().deflate(rest, &mut stream);
                stream.pause();
            } else {
                let start = out.len();
                feed(zlib, part, FlushCompress::Sync, out)?;
                *skips = skips_after(part, out.len() - start);
            }
        }
        out.reserve(16 * OWN_BLOCK);
        (zlib.compress_vec(&[], out, FlushCompress::Finish).ok()? == Status::StreamEnd).then_some(())
    }
}

fn feed(zlib: &mut Compress, part: &[u8], flush: FlushCompress, out: &mut Vec<u8>) -> Option<()> {
    let before = zlib.total_in();
    out.reserve(part.len() + part.len() / 4 + 16 * OWN_BLOCK);
    zlib.compress_vec(part, out, flush).ok()?;
    (zlib.total_in() - before == part.len() as u64).then_some(())
}
