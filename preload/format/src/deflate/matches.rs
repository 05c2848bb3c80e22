//! Finding repeats. Each position looks up its next eight bytes in one table, and its next few in another.

use super::block::{LONGEST_MATCH, SHORTEST_MATCH, Token, WINDOW, literal, repeat};
use crate::table::filled;
use std::hint::select_unpredictable;

const SLOTS: usize = 1 << 14;
/// The most tokens in a block.
const TOKENS: usize = 1 << 14;
/// About how many quarters of a bit a match takes.
const MATCH_COST: usize = 72;
const WORD: usize = 8;

pub struct Matcher {
    /// The low bits of the position at which each hash last was.
    long: Box<[u16; SLOTS]>,
    short: Box<[u16; SLOTS]>,
    /// The length of the shortest match that is worth its bits.
    shortest: usize,
    tokens: Box<[Token; TOKENS]>,
}

impl Default for Matcher {
    fn default() -> Self {
        Self { long: filled(0), short: filled(0), shortest: SHORTEST_MATCH, tokens: filled(0) }
    }
}

/// Reads a word, or gives 0 at the end.
#[inline(always)]
fn word_at(data: &[u8], at: usize) -> u64 {
    match data.get(at..at.wrapping_add(WORD)).and_then(<[u8]>::first_chunk) {
        Some(&bytes) => u64::from_le_bytes(bytes),
        None => {
            std::hint::cold_path();
            0
        }
    }
}

/// Enters a position, and gives an earlier one within the window, which is the last with this key if there is any.
#[inline(always)]
fn exchange(table: &mut [u16; SLOTS], key: u64, at: usize) -> usize {
    let slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize;
    let last = usize::from(std::mem::replace(&mut table[slot], at as u16));
    (at - 1).saturating_sub((at - 1).wrapping_sub(last) % WINDOW)
}

/// Gives the length of a match, as far as whole words can tell.
#[inline(always)]
fn length_of(data: &[u8], from: usize, at: usize) -> usize {
    let most = (data.len() - at).min(LONGEST_MATCH + WORD);
    let mut length = 0;
    while length + WORD <= most {
        let difference = word_at(data, from + length) ^ word_at(data, at + length);
        length += difference.trailing_zeros() as usize / 8;
        if difference != 0 {
            break;
        }
    }
    length.min(LONGEST_MATCH)
}

/// Estimates from a sample how many quarters of a bit a literal takes.
fn literal_cost(data: &[u8]) -> usize {
    let mut counts = [0_u64; 256];
    for piece in data.chunks(data.len() / 64 + 1) {
        for &byte in piece.iter().take(16) {
            counts[usize::from(byte)] += 1;
        }
    }
    let total: u64 = counts.iter().sum();
    let cost = |count: u64| count * u64::from((total * 16 / count).pow(4).ilog2() - 16);
    (counts.into_iter().filter(|&count| count != 0).map(cost).sum::<u64>() / total.max(1)) as usize
}

impl Matcher {
    fn begin(&mut self, data: &[u8]) {
        self.long.fill(0);
        self.short.fill(0);
        self.shortest = (MATCH_COST / literal_cost(data).max(1)).clamp(SHORTEST_MATCH, WORD - 1);
    }

    /// Makes the tokens of a block that begins at `start`, and gives them with its end. Blocks are asked for in order.
    #[inline(never)]
    pub fn tokens_from(&mut self, data: &[u8], start: usize) -> (&[Token], usize) {
        if start == 0 {
            self.begin(data);
        }
        let (long, short, tokens) = (&mut *self.long, &mut *self.short, &mut *self.tokens);
        let mask = u64::MAX >> (8 * (WORD - self.shortest));
        let searched = data.len().saturating_sub(WORD);
        tokens[0] = literal(data[start]);
        let (mut at, mut count, mut first_literal) = (start + 1, 1, start + 1);
        while at < searched && count < TOKENS {
            let word = word_at(data, at);
            let (of_long, of_short) = (exchange(long, word, at), exchange(short, word & mask, at));
            let mut from = select_unpredictable(word_at(data, of_long) == word, of_long, of_short);
            if (word_at(data, from) ^ word) & mask != 0 {
                tokens[count] = literal(word as u8);
                (at, count) = (at + 1, count + 1);
                continue;
            }
            let (found_at, mut length) = (at, length_of(data, from, at));
            while at > first_literal && from > 0 && length < LONGEST_MATCH && data[at - 1] == data[from - 1] {
                (at, from, length, count) = (at - 1, from - 1, length + 1, count - 1);
            }
            tokens[count] = repeat(length, at - from);
            (at, count, first_literal) = (at + length, count + 1, at + length);
            // Of the positions inside a match, those at its ends are the likeliest to begin another.
            for inside in [found_at + 1, found_at + 2, at - 2, at - 1] {
                let word = word_at(data, inside);
                exchange(long, word, inside);
                exchange(short, word & mask, inside);
            }
        }
        for (token, &byte) in tokens[count..].iter_mut().zip(&data[at..]) {
            *token = literal(byte);
            (at, count) = (at + 1, count + 1);
        }
        (&tokens[..count], at)
    }
}
