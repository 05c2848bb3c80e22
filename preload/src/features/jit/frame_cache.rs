//! What each address of generated code has been named as, where hooks can find it without a lock.

use std::sync::atomic::{AtomicU64, Ordering};
use track_format::event::Frame;

/// Few enough for a forked child to inherit them, since it may be in a hook of its parent's.
const ENTRIES: usize = 8192;
/// The lower numbers are Python's.
const FIRST_NUMBER: u64 = 1 << 46;

/// The frames that stand for one address, outermost first: several where functions were inlined, and none for no name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Numbers {
    pub first: u32,
    pub count: u32,
}

impl Numbers {
    pub fn frames(self) -> impl ExactSizeIterator<Item = Frame> {
        (0..self.count).map(move |at| Frame::numbered(FIRST_NUMBER + u64::from(self.first) + u64::from(at)))
    }
}

/// An address, and a word that changes when other code comes to be there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub address: u64,
    pub version: u64,
}

fn mix(word: u64) -> u64 {
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

impl Key {
    fn hash(self) -> u64 {
        mix(mix(self.address) ^ self.version)
    }
}

/// A table in which each key has one place. An entry is a value and a checksum of it with its key, so one that is read
/// while it is written is a miss.
pub struct FrameCache(Box<[[AtomicU64; 2]]>);

impl FrameCache {
    pub fn new() -> Self {
        Self((0..ENTRIES).map(|_| Default::default()).collect())
    }

    pub fn get(&self, key: Key) -> Option<Numbers> {
        let hash = key.hash();
        let [value, checksum] = self.0[hash as usize % ENTRIES].each_ref().map(|word| word.load(Ordering::Relaxed));
        (checksum == hash ^ mix(value)).then_some(Numbers { first: value as u32, count: (value >> 32) as u32 })
    }

    pub fn put(&self, key: Key, numbers: Numbers) {
        let (hash, word) = (key.hash(), u64::from(numbers.count) << 32 | u64::from(numbers.first));
        let [value, checksum] = &self.0[hash as usize % ENTRIES];
        value.store(word, Ordering::Relaxed);
        checksum.store(hash ^ mix(word), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_found_only_by_its_address_and_version() {
        let (cache, key, numbers) =
            (FrameCache::new(), Key { address: 0x7000, version: 0 }, Numbers { first: 7, count: 2 });
        assert_eq!(cache.get(key), None);
        cache.put(key, numbers);
        assert_eq!(cache.get(key), Some(numbers));
        for other in 1..100_000 {
            assert_eq!(cache.get(Key { version: other, ..key }), None);
            assert_eq!(cache.get(Key { address: key.address + other, ..key }), None);
        }
    }
}
