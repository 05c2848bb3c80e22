//! Counts how often a buffer was grown without `realloc`: by allocating a larger block, and freeing the old one.
//!
//! A trace does not show the copy, so a step is only likely. The tables are small and forget, since a free must be cheap.

use super::realloc_chains::Reallocs;
use crate::folded;
use crate::model::ids::Birth;
use crate::replay::blocks::Block;

const SUCCESSOR_SLOTS: usize = 256;
const CHAIN_SLOTS: usize = 1024;
/// Chains this long have slots of their own, where the many that arise by chance do not displace them.
const LONG: i64 = 4;
/// What a terminator and rounding may add to a doubled size.
const SLACK_BYTES: u64 = 32;

#[derive(Default)]
pub(crate) struct CopyChains {
    /// The latest block of a thread in an account while it lives, with that thread.
    successors: Vec<Option<(Block, usize)>>,
    /// How often the buffer in a block was grown, by the block's birth: the short chains, then the long ones.
    lengths: Vec<(Birth, i64)>,
}

fn successor_slot(account: u32, thread: usize) -> usize {
    (account as usize + thread * 61) % SUCCESSOR_SLOTS
}

fn chain_slot(birth: Birth, is_long: bool) -> usize {
    birth as usize % CHAIN_SLOTS + usize::from(is_long) * CHAIN_SLOTS
}

impl CopyChains {
    #[inline]
    pub fn allocated(&mut self, block: Block, thread: usize) {
        if self.successors.is_empty() {
            self.successors = vec![None; SUCCESSOR_SLOTS];
        }
        self.successors[successor_slot(block.account, thread)] = Some((block, thread));
    }

    /// Follows one free. `just_allocated` is the block of the thread's previous event, if that was an allocation.
    /// Gives the block that took the old one's place, if one seems to have, and what the step counts for.
    #[inline]
    pub fn freed(&mut self, old: Block, thread: usize, just_allocated: Option<Block>) -> Option<(Block, Reallocs)> {
        let latest = self.successors.get_mut(successor_slot(old.account, thread))?;
        if latest.take_if(|(block, _)| block.birth == old.birth).is_some() && just_allocated.is_none() {
            return None;
        }
        // The elements may allocate between the two calls, and one buffer may be grown from several places.
        let of_same_stack = latest.filter(|&(new, owner)| (new.account, owner) == (old.account, thread));
        let next_to_it = just_allocated.filter(|new| new.size <= 2 * old.size + SLACK_BYTES);
        let is_larger = |new: &Block| new.birth > old.birth && new.size > old.size;
        let new = of_same_stack.map(|(new, _)| new).filter(is_larger).or(next_to_it.filter(is_larger))?;
        Some((new, self.extend(old, new)))
    }

    fn length(&self, birth: Birth) -> i64 {
        let mut entries = [true, false].into_iter().map(|is_long| self.lengths[chain_slot(birth, is_long)]);
        entries.find(|entry| entry.0 == birth).map_or(0, |entry| entry.1)
    }

    #[inline(never)]
    fn extend(&mut self, old: Block, new: Block) -> Reallocs {
        self.lengths.resize(2 * CHAIN_SLOTS, (0, 0));
        let known = self.length(new.birth);
        let length = known.max(self.length(old.birth) + 1);
        self.lengths[chain_slot(new.birth, length >= LONG)] = (new.birth, length);
        // A block that outlives several others, as in `text = text + more`, is still one step.
        let count = i64::from(known == 0);
        let moved_bytes = count * old.size as i64;
        Reallocs { count, moved_bytes, longest_chain: length, longest_chain_bytes: new.size as i64 }
    }
}

impl CopyChains {
    /// `threads` has the id of the thread at each position.
    pub fn fold(&self, threads: &[u32]) -> (Vec<folded::Successor>, Vec<folded::CopyChain>) {
        let successor =
            |&(block, thread): &(Block, usize)| folded::Successor { thread: threads[thread], block: block.into() };
        let mut successors: Vec<_> = self.successors.iter().flatten().map(successor).collect();
        successors.sort_unstable_by_key(|successor| successor.block.birth);
        let chains = self.lengths.iter().filter(|chain| chain.0 != 0);
        (successors, chains.map(|&(birth, length)| folded::CopyChain { birth, length }).collect())
    }

    /// The successors are to be given to [`Self::allocated`].
    pub fn unfold(chains: &[folded::CopyChain]) -> Self {
        let mut copies = Self::default();
        if !chains.is_empty() {
            copies.lengths = vec![(0, 0); 2 * CHAIN_SLOTS];
        }
        for &folded::CopyChain { birth, length } in chains {
            copies.lengths[chain_slot(birth, length >= LONG)] = (birth, length);
        }
        copies
    }
}
