//! How the fields, records and tables of a fold become bytes. `None` from a reader means that they are malformed.

use track_format::extra_note::ExtraNote;

pub type Bytes = Box<[u8]>;

/// A part of a record.
pub trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.put(&mut out);
        out
    }
}

/// What a list or a table holds.
pub trait Item: Sized {
    fn put_all(items: &[Self], out: &mut Vec<u8>);
    fn take_all(input: &mut &[u8]) -> Option<Vec<Self>>;
}

/// A fixed count of numbers.
pub trait Row: Sized {
    const WIDTH: usize;
    fn put_cells(&self, cells: &mut Vec<u64>);
    fn take_cells(cells: &mut impl Iterator<Item = u64>) -> Option<Self>;
}

/// The position of a value in the list that gives its kind their numbers.
pub fn code_of<T: PartialEq>(list: &[T], value: T) -> u32 {
    list.iter().position(|listed| *listed == value).unwrap_or(list.len()) as u32
}

pub fn encoded_note(note: &ExtraNote) -> Bytes {
    let mut bytes = vec![0; note.encoded_len()];
    note.encode_into(&mut bytes);
    bytes.into()
}

fn put_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn take_number(input: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *input.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// A count of things that each take at least a byte of what follows.
fn take_count(input: &mut &[u8]) -> Option<usize> {
    usize::try_from(take_number(input)?).ok().filter(|&count| count <= input.len())
}

pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_number(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_count(input)?;
    input.split_off(..length)
}

pub fn put_list<T: Field>(items: &[T], out: &mut Vec<u8>) {
    put_number(items.len() as u64, out);
    items.iter().for_each(|item| item.put(out));
}

pub fn take_list<T: Field>(input: &mut &[u8]) -> Option<Vec<T>> {
    (0..take_count(input)?).map(|_| T::take(input)).collect()
}

/// The ways to write a column: each cell as it is, as a step from the cell above, or as a step from 0.
const CODINGS: [u64; 3] = [0, 1, 2];

fn coded(coding: u64, above: u64, cell: u64) -> u64 {
    let step = if coding == 1 { cell.wrapping_sub(above) } else { cell } as i64;
    if coding == 0 { cell } else { (step << 1 ^ step >> 63) as u64 }
}

fn decoded(coding: u64, above: u64, number: u64) -> u64 {
    let step = number >> 1 ^ (number & 1).wrapping_neg();
    [number, above.wrapping_add(step), step][coding as usize]
}

/// Writes a table column by column, since like numbers compress well together.
fn put_cells(cells: &[u64], width: usize, out: &mut Vec<u8>) {
    put_number((cells.len() / width) as u64, out);
    if cells.is_empty() {
        return;
    }
    put_number(width as u64, out);
    for column in 0..width {
        let numbers = |coding| {
            let cells = cells[column..].iter().step_by(width);
            cells.scan(0, move |above, &cell| Some(coded(coding, std::mem::replace(above, cell), cell)))
        };
        let bits = |&coding: &u64| numbers(coding).map(|it| u64::from(u64::BITS - it.leading_zeros())).sum::<u64>();
        let coding = CODINGS.into_iter().min_by_key(bits).unwrap_or(0);
        put_number(coding, out);
        numbers(coding).for_each(|number| put_number(number, out));
    }
}

/// Reads the cells of a table row by row, without the columns that a later release has added.
fn take_cells(input: &mut &[u8], width: usize) -> Option<Vec<u64>> {
    let rows = take_count(input)?;
    if rows == 0 {
        return Some(Vec::new());
    }
    let columns = take_count(input)?;
    if columns < width || rows.checked_mul(columns)? > input.len() {
        return None;
    }
    let mut cells = vec![0; rows * width];
    for column in 0..columns {
        let (coding, mut cell) = (take_number(input).filter(|coding| CODINGS.contains(coding))?, 0);
        for row in 0..rows {
            cell = decoded(coding, cell, take_number(input)?);
            if column < width {
                cells[row * width + column] = cell;
            }
        }
    }
    Some(cells)
}

pub fn put_table<T: Row>(rows: &[T], out: &mut Vec<u8>) {
    let mut cells = Vec::with_capacity(rows.len() * T::WIDTH);
    rows.iter().for_each(|row| row.put_cells(&mut cells));
    put_cells(&cells, T::WIDTH, out);
}

pub fn take_table<T: Row>(input: &mut &[u8]) -> Option<Vec<T>> {
    take_cells(input, T::WIDTH)?.chunks(T::WIDTH).map(|row| T::take_cells(&mut row.iter().copied())).collect()
}

/// Makes a type one number, in a record and in a row.
macro_rules! numbers {
    ($($type:ty: $to:expr, $from:expr;)*) => {$(
        impl Row for $type {
            const WIDTH: usize = 1;
            fn put_cells(&self, cells: &mut Vec<u64>) {
                cells.push($to(*self));
            }
            fn take_cells(cells: &mut impl Iterator<Item = u64>) -> Option<Self> {
                cells.next().and_then($from)
            }
        }

        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                put_number($to(*self), out);
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                take_number(input).and_then($from)
            }
        }

        impl Item for $type {
            fn put_all(items: &[Self], out: &mut Vec<u8>) {
                put_table(items, out);
            }
            fn take_all(input: &mut &[u8]) -> Option<Vec<Self>> {
                take_table(input)
            }
        }
    )*};
}

numbers! {
    u64: u64::from, Some;
    u32: u64::from, |cell| u32::try_from(cell).ok();
    i64: i64::cast_unsigned, |cell: u64| Some(cell.cast_signed());
    bool: u64::from, |cell| (cell <= 1).then_some(cell == 1);
    // With its bits reversed, a round number is short.
    f64: |it: f64| it.to_bits().reverse_bits(), |cell: u64| Some(f64::from_bits(cell.reverse_bits()));
}

impl<const N: usize> Row for [u64; N] {
    const WIDTH: usize = N;

    fn put_cells(&self, cells: &mut Vec<u64>) {
        cells.extend(self);
    }

    fn take_cells(cells: &mut impl Iterator<Item = u64>) -> Option<Self> {
        Some(std::array::from_fn(|_| cells.next().unwrap_or(0)))
    }
}

impl Field for Bytes {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self, out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_bytes(input).map(Self::from)
    }
}

impl Field for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(take_bytes(input)?.to_vec()).ok()
    }
}

impl<T: Item> Field for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put_all(self, out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        T::take_all(input)
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_list(self.as_slice(), out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if !input.is_empty() && bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

/// Makes many of a type a list.
macro_rules! listed {
    ($type:ty) => {
        impl $crate::folded::encoding::Item for $type {
            fn put_all(items: &[Self], out: &mut Vec<u8>) {
                $crate::folded::encoding::put_list(items, out);
            }
            fn take_all(input: &mut &[u8]) -> Option<Vec<Self>> {
                $crate::folded::encoding::take_list(input)
            }
        }
    };
}

listed!(Bytes);
listed!(String);

/// Declares records. Each is its length and then its fields, so a reader can skip those that it does not know.
macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl $crate::folded::encoding::Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                let mut fields = Vec::new();
                $($crate::folded::encoding::Field::put(&self.$field, &mut fields);)*
                $crate::folded::encoding::put_bytes(&fields, out);
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                let fields = &mut $crate::folded::encoding::take_bytes(input)?;
                Some(Self { $($field: $crate::folded::encoding::Field::take(fields)?,)* })
            }
        }

        $crate::folded::encoding::listed!($name);
    )*};
}

/// Declares the rows of tables. One alone is a table of one row.
macro_rules! rows {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl $crate::folded::encoding::Row for $name {
            const WIDTH: usize = 0 $(+ <$type as $crate::folded::encoding::Row>::WIDTH)*;
            fn put_cells(&self, cells: &mut Vec<u64>) {
                $($crate::folded::encoding::Row::put_cells(&self.$field, cells);)*
            }
            fn take_cells(cells: &mut impl Iterator<Item = u64>) -> Option<Self> {
                Some(Self { $($field: $crate::folded::encoding::Row::take_cells(cells)?,)* })
            }
        }

        impl $crate::folded::encoding::Item for $name {
            fn put_all(items: &[Self], out: &mut Vec<u8>) {
                $crate::folded::encoding::put_table(items, out);
            }
            fn take_all(input: &mut &[u8]) -> Option<Vec<Self>> {
                $crate::folded::encoding::take_table(input)
            }
        }

        impl $crate::folded::encoding::Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $crate::folded::encoding::put_table(std::slice::from_ref(self), out);
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                $crate::folded::encoding::take_table(input)?.pop()
            }
        }
    )*};
}

pub(super) use {listed, records, rows};

#[cfg(test)]
mod tests {
    use super::*;

    rows! {
        Narrow { address: u64, }
        Wide { address: u64, change: i64, }
    }

    records! {
        Old { rows: Vec<Narrow>, }
        New { rows: Vec<Wide>, label: String, }
    }

    /// The example of the manual.
    const NEW: &[u8] = b"\x0e\x03\x02\x01\x80\x40\x20\x20\x02\x01\x04\x05\x02hi";

    #[test]
    fn a_reader_skips_the_fields_and_columns_that_it_does_not_know() {
        let rows = [(4096, -1), (4112, 2), (4128, -3)].map(|(address, change)| Wide { address, change });
        let new = New { rows: rows.into(), label: "hi".to_owned() };
        assert_eq!(new.to_bytes(), NEW);
        assert_eq!(New::take(&mut &*NEW), Some(new));
        let old = Old { rows: rows.map(|row| Narrow { address: row.address }).into() };
        assert_eq!(New::take(&mut &*old.to_bytes()), None);
        assert_eq!(Old::take(&mut &*NEW), Some(old));
    }
}
