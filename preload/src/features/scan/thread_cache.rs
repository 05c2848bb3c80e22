//! Finding the free chunks that glibc keeps for one thread. `malloc_trim` leaves them, and so their pages.
//!
//! The layout is that of glibc 2.32 to 2.41. Each chunk is checked by its header, so with another one none is found.

use super::pages::Memory;
use std::ops::Range;

const BINS: usize = 64;
/// A cache has a count of two bytes for each bin, and then a pointer for each.
const COUNT_WORDS: usize = BINS * 2 / 8;
const CACHE_CHUNK_BYTES: usize = 16 + 8 * (COUNT_WORDS + BINS);
/// The most chunks that are followed in a bin. It has 7 unless a tunable says otherwise.
const MOST_IN_BIN: usize = 1000;
/// More words than the C library's thread-locals have.
const MOST_LOCALS: usize = 64;

/// Gives a thread's cache and the chunks in it. One of the C library's thread-locals, in `locals`, points to it.
pub fn chunks(memory: &Memory, locals: &Range<usize>) -> Vec<Range<usize>> {
    let mut words = [0; MOST_LOCALS];
    let count = memory.read(locals.start, &mut words[..(locals.len() / 8).min(MOST_LOCALS)]);
    let Some(cache) = words[..count].iter().copied().find(|&it| first_word(memory, it, CACHE_CHUNK_BYTES).is_some())
    else {
        return Vec::new();
    };
    let chunk = |block: usize, size: usize| block - 16..block - 16 + size;
    let mut found = vec![chunk(cache, CACHE_CHUNK_BYTES)];
    let mut heads = [0; BINS];
    memory.read(cache + 8 * COUNT_WORDS, &mut heads);
    for (mut block, size) in heads.into_iter().zip((32..).step_by(16)) {
        for _ in 0..MOST_IN_BIN {
            let Some(link) = first_word(memory, block, size) else { break };
            found.push(chunk(block, size));
            // A link is masked with its own address.
            block = link ^ (block >> 12);
        }
    }
    found
}

/// Reads the first word of a block, if its chunk has this size.
fn first_word(memory: &Memory, block: usize, chunk_bytes: usize) -> Option<usize> {
    let mut words = [0; 2];
    let is_read = block != 0 && block.is_multiple_of(16) && memory.read(block - 8, &mut words) == words.len();
    (is_read && words[0] & !7 == chunk_bytes).then_some(words[1])
}
