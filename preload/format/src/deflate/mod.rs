//! A quick compressor for the columns of a member. It writes plain deflate data, as RFC 1951 has it.
//!
//! zlib's quick levels take every match of four bytes. Operations are so few that such a match costs more than its
//! literals, and among addresses the search for one seldom pays. This takes the shortest match from the column's entropy.

mod block;
mod huffman;
mod matches;

pub use block::BitWriter;
use matches::Matcher;

/// A compressor, which keeps its tables from one use to the next.
#[derive(Default)]
pub struct Deflater(Matcher);

impl Deflater {
    /// Writes blocks that hold `data`, and refer to nothing before it.
    pub fn deflate(&mut self, data: &[u8], out: &mut BitWriter) {
        let mut start = 0;
        while start < data.len() {
            let (tokens, end) = self.0.tokens_from(data, start);
            out.cheapest_block(tokens, &data[start..end]);
            start = end;
        }
    }
}
