//! The generated code that a process has now, by address.

use super::frame_cache::Numbers;
use std::collections::BTreeMap;
use std::ops::Range;

/// The most memory that the map takes. Past it, new code has no name.
const MOST_BYTES: usize = 64 << 20;

/// One function, or another piece of code.
pub struct Code {
    end: u64,
    pub name: Box<[u8]>,
    /// Its frame, once a stack has had it.
    pub numbers: Option<Numbers>,
}

impl Code {
    /// The recorder's allocator rounds up to a power of two, and a tree's nodes are half empty at worst.
    fn bytes(&self) -> usize {
        self.name.len().next_power_of_two() + 3 * size_of::<(u64, Self)>()
    }
}

/// Pieces of code that do not overlap.
#[derive(Default)]
pub struct CodeMap {
    by_start: BTreeMap<u64, Code>,
    bytes: usize,
}

impl CodeMap {
    pub fn at(&mut self, address: u64) -> Option<&mut Code> {
        self.by_start.range_mut(..=address).next_back().map(|(_, code)| code).filter(|code| address < code.end)
    }

    /// Adds code in the place of all that it overlaps, and tells whether a stack has had any of that.
    pub fn insert(&mut self, addresses: Range<u64>, name: &[u8]) -> bool {
        if addresses.is_empty() {
            return false;
        }
        let mut was_used = false;
        while let Some((&start, old)) = self.by_start.range(..addresses.end).next_back()
            && old.end > addresses.start
        {
            was_used |= old.numbers.is_some();
            self.bytes -= old.bytes();
            self.by_start.remove(&start);
        }
        let code = Code { end: addresses.end, name: name.into(), numbers: None };
        if self.bytes + code.bytes() <= MOST_BYTES {
            self.bytes += code.bytes();
            self.by_start.insert(addresses.start, code);
        }
        was_used
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_code_replaces_all_that_it_overlaps() {
        let mut map = CodeMap::default();
        for (start, name) in [(10, b"a"), (20, b"b"), (30, b"c"), (40, b"d")] {
            assert!(!map.insert(start..start + 10, name));
        }
        map.at(39).unwrap().numbers = Some(Numbers::default());
        assert!(map.insert(25..35, b"e"));
        let names = [9, 19, 20, 25, 34, 35, 40, 50].map(|at| map.at(at).map_or('-', |code| code.name[0].into()));
        assert_eq!(String::from_iter(names), "-a-ee-d-");
    }

    #[test]
    fn a_full_map_forgets_replaced_code_and_takes_no_more() {
        let (mut map, name) = (CodeMap::default(), [b'x'; 4096]);
        for start in 0..20_000 {
            map.insert(start..start + 1, &name);
        }
        assert!(map.bytes <= MOST_BYTES && map.at(19_999).is_none());
        map.insert(0..1, b"new");
        assert_eq!(&*map.at(0).unwrap().name, b"new");
    }
}
