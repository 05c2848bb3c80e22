//! Deciding when a thread's [`StackCache`] is worth its misses.

use super::cache::{CacheHit, StackCache};
use super::fallback;
use super::previous::PreviousStack;
use super::registers::Registers;
use crate::base::arch::Caller;
use crate::base::cold::cold;
use track_format::journal::record::REMEMBERED_STACKS;

/// The number of walks after which the cache is judged. A thread that makes fewer never has one.
const WALKS_PER_ROUND: u32 = 256;
/// The number of rounds for which the cache is unused, after a round with more walks than hits.
const ROUNDS_OF_REST: u32 = 8;

/// A stack cache that is made once a thread is busy, and is left unused for a while whenever it mostly misses.
pub struct AdaptiveCache {
    cache: Option<Box<StackCache>>,
    rounds_to_rest: u32,
    hits: u32,
    walks: u32,
    /// A hash of each remembered stack, if hits are to be checked against walks; otherwise empty.
    digests: Vec<u64>,
}

impl AdaptiveCache {
    pub(super) fn new(checked: bool) -> Self {
        let digests = vec![0; if checked { REMEMBERED_STACKS } else { 0 }];
        Self { cache: None, rounds_to_rest: 0, hits: 0, walks: 0, digests }
    }

    pub(super) fn clear(&mut self) {
        if let Some(cache) = &mut self.cache {
            cache.clear();
        }
    }

    /// Leaves the cache unused, for more rounds than any thread lives to see.
    #[inline(always)]
    pub fn switch_off(&mut self) {
        self.rounds_to_rest = u32::MAX;
    }

    /// Finds the caller's stack if the thread has had it before, and its number if it has one in this chunk.
    #[inline(always)]
    pub fn find(&mut self, caller: Caller, chunk: u32) -> (Option<CacheHit>, Option<u16>) {
        let (Some(cache), 0) = (&mut self.cache, self.rounds_to_rest) else { return (None, None) };
        let Some(hit) = cache.find(Registers::of(caller)) else { return (None, None) };
        self.hits = self.hits.wrapping_add(1);
        (Some(hit), cache.number_in(hit, chunk))
    }

    /// Takes in the stack that a walk found after [`Self::find`] gave `hit`, and gives its number in this chunk.
    #[inline]
    pub fn learn(&mut self, hit: Option<CacheHit>, stack: &PreviousStack, chunk: u32) -> Option<u16> {
        let cache = self.cache.as_mut().filter(|_| self.rounds_to_rest == 0)?;
        let entry = hit.or_else(|| cache.remember(stack))?;
        if self.digests.is_empty() {
            return Some(cache.record_in(entry, chunk));
        }
        // In no chunk, so that each hit is followed by a walk.
        let (known, digest) = (self.digests.get_mut(usize::from(cache.record_in(entry, 0)))?, stack.digest());
        if std::mem::replace(known, digest) != digest && hit.is_some() {
            fallback::count_difference();
        }
        None
    }

    #[inline]
    pub fn count_walk(&mut self) {
        self.walks += 1;
        if self.walks >= WALKS_PER_ROUND {
            self.end_round();
        }
    }

    #[cold]
    fn end_round(&mut self) {
        if self.rounds_to_rest > 0 {
            self.rounds_to_rest -= 1;
        } else if self.cache.is_none() {
            self.cache = cold(|_| StackCache::new());
        } else if self.hits < WALKS_PER_ROUND && self.digests.is_empty() {
            self.rounds_to_rest = ROUNDS_OF_REST;
        }
        self.hits = 0;
        self.walks = 0;
    }
}
