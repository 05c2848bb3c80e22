//! The columns of the member that is being packed.
//!
//! Whether an event has a number for a column cannot be predicted, so it stores one in any case and counts it only if it
//! is wanted. The wanted ones are encoded later, many at a time.

use crate::columns::{COLUMNS, Column, put, put_without_branch};
use std::ops::{Index, IndexMut};

/// The columns whose numbers wait. An operation has at most one for each.
const WAITING: [Column; 5] =
    [Column::Stacks, Column::Sizes, Column::AllocAddresses, Column::FreeDistances, Column::FreeAddresses];

/// Values that are not in their column yet. The count cannot index past them.
struct Waiting<T> {
    values: [T; 256],
    count: u8,
}

impl<T: Copy + Default> Default for Waiting<T> {
    fn default() -> Self {
        Self { values: [T::default(); 256], count: 0 }
    }
}

impl<T> Waiting<T> {
    #[inline(always)]
    fn add_if(&mut self, wanted: bool, value: T) {
        self.values[usize::from(self.count)] = value;
        self.count += u8::from(wanted);
    }

    fn take(&mut self) -> &[T] {
        &self.values[..std::mem::take(&mut self.count).into()]
    }
}

#[derive(Default)]
pub struct ColumnWriter {
    columns: [Vec<u8>; COLUMNS],
    ops: Waiting<u8>,
    numbers: [Waiting<u64>; WAITING.len()],
}

impl ColumnWriter {
    /// Gives the next operation a number in one of the columns of allocations and frees, if it is wanted.
    #[inline(always)]
    pub fn put_if(&mut self, wanted: bool, column: Column, value: u64) {
        self.numbers[column as usize - WAITING[0] as usize].add_if(wanted, value);
    }

    /// Adds a number to one of the other columns.
    pub fn put(&mut self, column: Column, value: u64) {
        put(&mut self[column], value);
    }

    #[inline(always)]
    pub fn push_op(&mut self, op: u8) {
        self.ops.add_if(true, op);
        if self.ops.count == u8::MAX {
            self.encode_waiting();
        }
    }

    #[cold]
    #[inline(never)]
    fn encode_waiting(&mut self) {
        self.columns[Column::Ops as usize].extend_from_slice(self.ops.take());
        for (column, numbers) in WAITING.into_iter().zip(&mut self.numbers) {
            put_without_branch(&mut self.columns[column as usize], numbers.take());
        }
    }

    #[inline]
    pub fn ops(&self) -> usize {
        self[Column::Ops].len() + usize::from(self.ops.count)
    }

    /// Gives the number of bytes, with one for each number that waits.
    pub fn len(&self) -> usize {
        let waiting = self.numbers.iter().map(|numbers| numbers.count).chain([self.ops.count]).map(usize::from);
        self.columns.iter().map(Vec::len).chain(waiting).sum()
    }

    /// Gives the whole columns. They must be empty again before the next operation.
    pub fn finish(&mut self) -> &mut [Vec<u8>; COLUMNS] {
        self.encode_waiting();
        &mut self.columns
    }
}

impl Index<Column> for ColumnWriter {
    type Output = Vec<u8>;

    #[inline]
    fn index(&self, column: Column) -> &Vec<u8> {
        &self.columns[column as usize]
    }
}

impl IndexMut<Column> for ColumnWriter {
    #[inline]
    fn index_mut(&mut self, column: Column) -> &mut Vec<u8> {
        &mut self.columns[column as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wanted_numbers_are_put_in_order_and_others_not_at_all() {
        let values = (0..64).flat_map(|bit| [1 << bit, u64::MAX >> bit, 0x9e37_79b9_7f4a_7c15 >> bit]).cycle();
        let (mut writer, mut expected) = (ColumnWriter::default(), <[Vec<u8>; COLUMNS]>::default());
        for (turn, value) in values.take(1000).enumerate() {
            for (every, column) in (1..).zip(WAITING) {
                writer.put_if(turn % every == 0, column, value);
                if turn % every == 0 {
                    put(&mut expected[column as usize], value);
                }
            }
            writer.push_op(turn as u8);
            expected[Column::Ops as usize].push(turn as u8);
            assert_eq!(writer.ops(), turn + 1);
        }
        assert_eq!(*writer.finish(), expected);
    }
}
