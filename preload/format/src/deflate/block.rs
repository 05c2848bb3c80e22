//! Writing deflate's three kinds of block.

use super::huffman;

pub const SHORTEST_MATCH: usize = 3;
pub const LONGEST_MATCH: usize = 258;
pub const WINDOW: usize = 32 << 10;

const END_OF_BLOCK: usize = 256;
/// The sizes of the two alphabets. Only the fixed codes have the last two symbols of each.
const SYMBOLS: usize = 288;
const DISTANCES: usize = 32;
/// The distance symbol of a literal, which takes no bits.
const NO_DISTANCE: usize = DISTANCES - 1;
/// The order in which a block's header has the lengths of its own code.
const HEADER_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
/// The first three bits of a block that is not the last.
const STORED: u64 = 0b000;
const FIXED: u64 = 0b010;
const DYNAMIC: u64 = 0b100;

/// A literal or a match. The low nine bits are the byte, or 253 more than the length. Five for the distance's symbol
/// follow, and then its extra bits.
pub type Token = u32;

/// The number of values that the low part of a token has.
const HEADS: usize = 512;

#[inline(always)]
pub fn literal(byte: u8) -> Token {
    u32::from(byte) | ((NO_DISTANCE as u32) << 9)
}

#[inline(always)]
pub fn repeat(length: usize, distance: usize) -> Token {
    let (symbol, _, extra) = split(distance as u32 - 1, 1);
    (256 + length - SHORTEST_MATCH) as u32 | (symbol << 9) | (extra << 14)
}

#[inline(always)]
fn parts_of(&token: &Token) -> (usize, usize, u64) {
    (token as usize % HEADS, (token >> 9) as usize % DISTANCES, (token >> 14).into())
}

/// Divides a length or a distance, less the least, into a symbol, a number of extra bits and their value. The symbol
/// tells the highest bit and `precision` more.
#[inline(always)]
fn split(value: u32, precision: u32) -> (u32, u32, u32) {
    let bits = (value | (1 << precision)).ilog2() - precision;
    ((bits << precision) + (value >> bits), bits, value & ((1 << bits) - 1))
}

/// Gives the symbol, the number of extra bits and their value for the low part of a token.
fn symbol_of(head: usize) -> (usize, u32, u32) {
    match head {
        ..256 => (head, 0, 0),
        511 => (285, 0, 0),
        _ => {
            let (symbol, bits, extra) = split(head as u32 - 256, 2);
            (257 + symbol as usize, bits, extra)
        }
    }
}

fn extra_bits_of_distance(symbol: usize) -> u32 {
    if symbol == NO_DISTANCE { 0 } else { (symbol as u32 / 2).saturating_sub(1) }
}

/// How often a block has each symbol, and how many extra bits it has.
struct Counts {
    symbols: [u32; SYMBOLS],
    distances: [u32; DISTANCES],
    extra_bits: usize,
}

impl Counts {
    fn of(tokens: &[Token]) -> Self {
        let (mut heads, mut distances) = ([0_u32; HEADS], [0_u32; DISTANCES]);
        for (head, distance, _) in tokens.iter().map(parts_of) {
            heads[head] += 1;
            distances[distance] += 1;
        }
        distances[NO_DISTANCE] = 0;
        let mut extra_bits: u32 =
            distances.iter().enumerate().map(|(at, count)| count * extra_bits_of_distance(at)).sum();
        let mut symbols = [0; SYMBOLS];
        symbols[END_OF_BLOCK] = 1;
        for (head, count) in heads.into_iter().enumerate() {
            let (symbol, bits, _) = symbol_of(head);
            symbols[symbol] += count;
            extra_bits += count * bits;
        }
        Self { symbols, distances, extra_bits: extra_bits as usize }
    }
}

/// The lengths of a block's two codes.
struct Code {
    symbols: [u8; SYMBOLS],
    distances: [u8; DISTANCES],
}

impl Code {
    fn fixed() -> Self {
        let length = |symbol| match symbol {
            144..256 => 9,
            256..280 => 7,
            _ => 8,
        };
        Self { symbols: std::array::from_fn(length), distances: [5; DISTANCES] }
    }

    fn bits_for(&self, counts: &Counts) -> usize {
        let pairs = counts.symbols.iter().zip(self.symbols).chain(counts.distances.iter().zip(self.distances));
        pairs.map(|(&count, length)| count as usize * usize::from(length)).sum::<usize>() + counts.extra_bits
    }

    /// Gives the fields that describe this code at the start of a block, each with its number of bits.
    fn header(&self) -> Vec<(u32, u32)> {
        let used = |lengths: &[u8]| lengths.iter().rposition(|&length| length != 0).map_or(0, |last| last + 1);
        let (symbols, distances) = (used(&self.symbols), used(&self.distances));
        let runs = runs_of(&[&self.symbols[..symbols], &self.distances[..distances]].concat());
        let mut counts = [0; HEADER_ORDER.len()];
        for &(symbol, ..) in &runs {
            counts[symbol] += 1;
        }
        let lengths = huffman::lengths(&counts, 7);
        let (codes, ordered) = (huffman::codes(&lengths), HEADER_ORDER.map(|symbol| lengths[symbol]));
        let listed = used(&ordered).max(4);
        let mut fields = vec![(symbols as u32 - 257, 5), (distances as u32 - 1, 5), (listed as u32 - 4, 4)];
        fields.extend(ordered[..listed].iter().map(|&length| (length.into(), 3)));
        fields.extend(runs.into_iter().map(|(symbol, extra, bits)| {
            (codes[symbol] | ((extra as u32) << lengths[symbol]), u32::from(lengths[symbol]) + bits)
        }));
        fields
    }
}

/// Spells lengths in the header's alphabet: each symbol, with the value and the number of its extra bits.
fn runs_of(mut lengths: &[u8]) -> Vec<(usize, usize, u32)> {
    let (mut runs, mut last) = (Vec::with_capacity(lengths.len()), 0);
    while let Some(&length) = lengths.first() {
        let run = lengths.iter().take(if length == 0 { 138 } else { 6 }).take_while(|&&it| it == length).count();
        let (taken, spelling) = match (length, run) {
            (0, 11..) => (run, (18, run - 11, 7)),
            (0, 3..) => (run, (17, run - 3, 3)),
            (_, 3..) if length == last => (run, (16, run - 3, 2)),
            _ => (1, (length.into(), 0, 0)),
        };
        runs.push(spelling);
        (last, lengths) = (length, &lengths[taken..]);
    }
    runs
}

/// A deflate stream that is being appended to a buffer.
pub struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    /// The bits that do not yet fill a byte, and their number.
    pending: u64,
    pending_bits: u32,
}

impl<'a> BitWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, pending: 0, pending_bits: 0 }
    }

    /// Gives the length of the buffer.
    pub fn position(&self) -> usize {
        self.out.len()
    }

    fn put(&mut self, value: u64, bits: u32) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += bits;
        while self.pending_bits >= 8 {
            self.out.push(self.pending as u8);
            self.pending >>= 8;
            self.pending_bits -= 8;
        }
    }

    fn fill_byte(&mut self) {
        self.put(0, (8 - self.pending_bits) % 8);
    }

    /// Leaves the stream at a whole byte, for another compressor to go on with.
    pub fn pause(mut self) {
        self.put(STORED, 3);
        self.fill_byte();
        self.put(0xffff_0000, 32);
    }

    pub fn store(&mut self, data: &[u8]) {
        for block in data.chunks(u16::MAX.into()) {
            self.put(STORED, 3);
            self.fill_byte();
            self.put(block.len() as u64, 16);
            self.put((!(block.len() as u16)).into(), 16);
            self.out.extend_from_slice(block);
        }
    }

    /// Ends the stream with an empty block of the fixed code.
    pub fn finish(mut self) {
        self.put(FIXED | 1, 3 + 7);
        self.fill_byte();
    }

    /// Writes the tokens, or the data that they stand for, in whichever way is the shortest.
    pub(super) fn cheapest_block(&mut self, tokens: &[Token], data: &[u8]) {
        let counts = Counts::of(tokens);
        let own =
            Code { symbols: huffman::lengths(&counts.symbols, 15), distances: huffman::lengths(&counts.distances, 15) };
        let (header, fixed) = (own.header(), Code::fixed());
        let (own_bits, fixed_bits) = (own.bits_for(&counts), fixed.bits_for(&counts));
        let header_bits: usize = header.iter().map(|&(_, bits)| bits as usize).sum();
        if 8 * (data.len() + 4) <= fixed_bits.min(header_bits + own_bits) {
            self.store(data);
        } else if fixed_bits <= header_bits + own_bits {
            self.put(FIXED, 3);
            self.put_tokens(tokens, &fixed, fixed_bits);
        } else {
            self.put(DYNAMIC, 3);
            for (value, bits) in header {
                self.put(value.into(), bits);
            }
            self.put_tokens(tokens, &own, own_bits);
        }
    }

    /// Writes the tokens and the end of the block, which take `total_bits`. No branch depends on a token.
    #[inline(never)]
    fn put_tokens(&mut self, tokens: &[Token], code: &Code, total_bits: usize) {
        let (symbol_codes, distance_codes) = (huffman::codes(&code.symbols), huffman::codes(&code.distances));
        let heads: [(u32, u32); HEADS] = std::array::from_fn(|head| {
            let (symbol, bits, extra) = symbol_of(head);
            (symbol_codes[symbol] | (extra << code.symbols[symbol]), u32::from(code.symbols[symbol]) + bits)
        });
        let distances: [(u32, u16, u16); DISTANCES] =
            std::array::from_fn(|symbol| match code.distances[symbol].into() {
                _ if symbol == NO_DISTANCE => (0, 0, 0),
                length => (distance_codes[symbol], length, length + extra_bits_of_distance(symbol) as u16),
            });
        let (mut at, mut pending, mut pending_bits) = (self.out.len(), self.pending, self.pending_bits);
        self.out.resize(at + total_bits / 8 + 16, 0);
        let room = self.out.as_mut_slice();
        for (head, distance, extra) in tokens.iter().map(parts_of) {
            let ((head, head_bits), (distance, length, distance_bits)) = (heads[head], distances[distance]);
            // A token has at most 48 bits.
            pending |= (u64::from(head) | ((u64::from(distance) | (extra << length)) << head_bits)) << pending_bits;
            pending_bits += head_bits + u32::from(distance_bits);
            room[at..at + 8].copy_from_slice(&pending.to_le_bytes());
            at += pending_bits as usize / 8;
            pending >>= pending_bits & !7;
            pending_bits %= 8;
        }
        self.out.truncate(at);
        (self.pending, self.pending_bits) = (pending, pending_bits);
        self.put(symbol_codes[END_OF_BLOCK].into(), code.symbols[END_OF_BLOCK].into());
    }
}
