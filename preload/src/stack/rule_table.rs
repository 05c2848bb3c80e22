//! The rule table: unwind rules by code address. Any thread reads without a lock; only cold work writes.

use crate::base::arch::Rule;
use crate::base::status;
use crate::base::sys::memory;
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::event::Frame;

const EMPTY: u64 = 0;
/// The key of a removed entry. It matches no code, yet does not end a search.
const REMOVED: u64 = Frame::new(0, 1).0;

#[repr(align(16))]
struct RuleEntry {
    frame: AtomicU64,
    rule: AtomicU64,
}

/// An open-addressed table, at most a third full. An outgrown one stays mapped for the threads that still read it.
#[derive(Clone, Copy)]
pub struct RuleTable(&'static [RuleEntry]);

impl RuleTable {
    fn new(entries: usize) -> Self {
        let start = memory::map(entries * size_of::<RuleEntry>()).unwrap_or_else(|| status::abandon());
        // SAFETY: zeroed pages are empty entries, and stay mapped as long as their cache lasts.
        Self(unsafe { std::slice::from_raw_parts(start.as_ptr().cast(), entries) })
    }

    #[inline(always)]
    fn probe(self, address: u64, attempt: usize) -> &'static RuleEntry {
        let home = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 36) as usize;
        // SAFETY: the length is a power of two.
        unsafe { self.0.get_unchecked((home + attempt) & (self.0.len() - 1)) }
    }

    #[inline(always)]
    pub fn get(self, address: u64) -> Option<(Frame, Rule)> {
        let mut attempt = 0;
        loop {
            let entry = self.probe(address, attempt);
            let frame = Frame(entry.frame.load(Ordering::Acquire));
            // An entry is reused only once its code is unloaded, so the rule is this frame's.
            if (frame.0 ^ address) << 16 == 0 && frame.0 != EMPTY {
                return Some((frame, Rule(entry.rule.load(Ordering::Relaxed))));
            }
            std::hint::cold_path();
            if frame.0 == EMPTY {
                return None;
            }
            attempt += 1;
        }
    }

    /// Tells whether that used up an empty entry.
    fn put(self, frame: Frame, rule: u64) -> bool {
        let mut entries = (0..).map(|attempt| self.probe(frame.address(), attempt));
        entries.find(|entry| matches!(entry.frame.load(Ordering::Relaxed), EMPTY | REMOVED)).is_some_and(|entry| {
            entry.rule.store(rule, Ordering::Relaxed);
            entry.frame.swap(frame.0, Ordering::Release) == EMPTY
        })
    }
}

/// The owner of the rule table, which grows it.
pub struct RuleCache {
    table: RuleTable,
    used: usize,
    outgrown: Vec<RuleTable>,
}

/// A cache is dropped only once no buffer of its recorder is left.
impl Drop for RuleCache {
    fn drop(&mut self) {
        for RuleTable(entries) in self.outgrown.iter().chain([&self.table]) {
            // SAFETY: `RuleTable::new` mapped it, and only buffers had copies.
            unsafe { memory::unmap(std::ptr::NonNull::from(*entries).cast(), size_of_val(*entries)) };
        }
    }
}

impl RuleCache {
    pub fn new() -> Self {
        Self { table: RuleTable::new(1024), used: 0, outgrown: Vec::new() }
    }

    pub fn table(&self) -> RuleTable {
        self.table
    }

    pub fn insert(&mut self, frame: Frame, rule: Rule) {
        if self.used * 3 >= self.table.0.len() {
            let outgrown = self.table;
            self.table = RuleTable::new(outgrown.0.len() * 2);
            self.used = 0;
            self.outgrown.push(outgrown);
            for entry in outgrown.0 {
                let frame = Frame(entry.frame.load(Ordering::Relaxed));
                if !matches!(frame.0, EMPTY | REMOVED) {
                    self.used += usize::from(self.table.put(frame, entry.rule.load(Ordering::Relaxed)));
                }
            }
        }
        self.used += usize::from(self.table.put(frame, rule.0));
    }

    /// Gives the addresses that have a rule.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        let frames = self.table.0.iter().map(|entry| Frame(entry.frame.load(Ordering::Relaxed)));
        frames.filter(|frame| !matches!(frame.0, EMPTY | REMOVED)).map(|frame| frame.address())
    }

    pub fn remove(&mut self, addresses: &std::ops::Range<usize>) {
        for entry in self.table.0 {
            if addresses.contains(&(Frame(entry.frame.load(Ordering::Relaxed)).address() as usize)) {
                entry.frame.store(REMOVED, Ordering::Release);
                entry.rule.store(0, Ordering::Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::arch::RuleKind;

    #[test]
    fn rules_survive_growth_and_the_removal_of_others() {
        let entry = |n: u64| (Frame::new(1, 0x1000 + n), Rule::new(RuleKind::StackPointer, n as i32, -16));
        let mut cache = RuleCache::new();
        for (frame, rule) in (0..5000).map(entry) {
            cache.insert(frame, rule);
        }
        cache.remove(&(0x1000..0x1000 + 2000));
        for n in 0..5000 {
            assert_eq!(cache.table().get(0x1000 + n), (n >= 2000).then(|| entry(n)));
        }
        assert_eq!(cache.table().get(0), None);
    }
}
