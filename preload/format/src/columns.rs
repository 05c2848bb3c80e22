//! The layout of an events body: a column for each kind of field, so that like bytes stand together for gzip.

use crate::Error;

/// The most operations, frames or nodes in one member.
pub const MAX_OPS: usize = 1 << 22;
/// The most frames or nodes in one stack table. The recorder starts a new table before it gets there.
pub const MAX_NODES: u32 = 1 << 26;

#[derive(Clone, Copy)]
pub enum Column {
    Frames,
    Parents,
    NodeFrames,
    Ops,
    Stacks,
    Sizes,
    AllocAddresses,
    FreeDistances,
    FreeAddresses,
    Switches,
    Ticks,
    Notes,
}

pub const COLUMNS: usize = Column::Notes as usize + 1;

/// The bytes of [`Column::Ops`].
pub mod op {
    // Below FREE, an allocation: one choice for its address, one for its stack, and two flags.
    pub const ADDRESS_MASK: u8 = 0x03;
    pub const ADDRESS_OF_CLASS: u8 = 0x00;
    pub const ADDRESS_ADJACENT: u8 = 0x01;
    pub const ADDRESS_FREED: u8 = 0x02;
    pub const ADDRESS_DELTA: u8 = 0x03;
    pub const STACK_MASK: u8 = 0x0c;
    pub const STACK_EXPECTED: u8 = 0x00;
    pub const STACK_NEXT_RUN: u8 = 0x04;
    pub const STACK_DELTA: u8 = 0x08;
    pub const SIZE_GIVEN: u8 = 0x10;
    pub const REALLOC: u8 = 0x20;

    // From FREE to THREAD, a free: a small distance in the low six bits, or one of the three values after them.
    pub const FREE: u8 = 0x40;
    pub const REALLOC_BEGIN: u8 = 0x80;
    pub const FREE_MASK: u8 = 0x3f;
    pub const FREE_FAR: u8 = 61;
    pub const FREE_BESIDE_LAST: u8 = 62;
    pub const FREE_DELTA: u8 = 63;

    pub const THREAD: u8 = 0xc0;
    pub const HEAP: u8 = 0xc1;
    pub const REALLOC_FREED: u8 = 0xc2;
    pub const REALLOC_FAILED: u8 = 0xc3;
    pub const TICK: u8 = 0xc4;
    pub const NOTE: u8 = 0xc5;
}

#[inline]
pub fn put(column: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        column.push(value as u8 | 0x80);
        value >>= 7;
    }
    column.push(value as u8);
}

/// The continuation bits of a number below 2^28 and how many bytes follow its first, by its highest bit.
const FORMS: [(u32, u32); 32] = {
    let (mut forms, mut bit) = ([(0, 0); 32], 0);
    while bit < 28 {
        forms[bit as usize] = (0x80_8080 & ((1 << (8 * (bit / 7))) - 1), bit / 7);
        bit += 1;
    }
    forms
};

/// Puts numbers whose lengths cannot be predicted.
pub fn put_without_branch(column: &mut Vec<u8>, values: &[u64]) {
    let mut length = column.len();
    column.resize(length + 4 * values.len(), 0);
    for (position, &value) in values.iter().enumerate() {
        if value >> 28 != 0 {
            std::hint::cold_path();
            column.truncate(length);
            return values[position..].iter().for_each(|&value| put(column, value));
        }
        let value = value as u32;
        // Each addition doubles all above a group of seven bits, and so opens a gap for a continuation bit.
        let groups = [7, 15, 23].into_iter().fold(value, |groups, gap| groups + (groups & (u32::MAX << gap)));
        let (continuation_bits, more) = FORMS[(value | 1).ilog2() as usize];
        column[length..length + 4].copy_from_slice(&(groups | continuation_bits).to_le_bytes());
        length += 1 + more as usize;
    }
    column.truncate(length);
}

/// Folds a wrapping difference so that small steps either way are small numbers.
#[inline]
pub fn step(from: u64, to: u64) -> u64 {
    let difference = to.wrapping_sub(from) as i64;
    (difference << 1 ^ difference >> 63) as u64
}

#[inline]
pub fn after_step(from: u64, step: u64) -> u64 {
    from.wrapping_add(step >> 1 ^ (step & 1).wrapping_neg())
}

/// Gives a step between addresses, rotated first so that the four bits that alignment leaves empty cost nothing.
#[inline]
pub fn address_step(from: u64, to: u64) -> u64 {
    step(from.rotate_right(4), to.rotate_right(4))
}

#[inline]
pub fn after_address_step(from: u64, step: u64) -> u64 {
    after_step(from.rotate_right(4), step).rotate_left(4)
}

/// The unread part of a column.
#[derive(Clone, Copy, Default)]
pub struct ColumnReader<'a>(pub &'a [u8]);

impl<'a> ColumnReader<'a> {
    #[inline]
    pub fn number(&mut self) -> Result<u64, Error> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let (&byte, rest) = self.0.split_first().ok_or(Error::Truncated)?;
            self.0 = rest;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::Malformed("a number"))
    }

    #[inline]
    pub fn small_number(&mut self) -> Result<u32, Error> {
        self.number()?.try_into().map_err(|_| Error::Malformed("a 32-bit number"))
    }

    pub fn bytes(&mut self, length: u32) -> Result<&'a [u8], Error> {
        self.0.split_off(..length as usize).ok_or(Error::Truncated)
    }
}
