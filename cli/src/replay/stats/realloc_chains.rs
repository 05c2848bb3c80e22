//! Counts how often `realloc` has grown the same buffer.

use crate::folded;
use crate::model::ids::Birth;
use crate::replay::blocks::{Block, BlockTable};
use hashbrown::HashMap;
use serde::Serialize;
use std::cmp::Reverse;

/// The most buffers that are followed. At this many, the freed buffers are forgotten, and then those with the shortest
/// chains.
const MAX_FOLLOWED: usize = 14_000;

/// The calls of `realloc` that made a block larger.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
pub struct Reallocs {
    pub count: i64,
    /// The old sizes, where the address changed.
    pub moved_bytes: i64,
    /// The most times that one buffer had been grown, anywhere, when it was grown here; and its size then.
    pub longest_chain: i64,
    pub longest_chain_bytes: i64,
}

impl Reallocs {
    pub(crate) fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.moved_bytes = self.moved_bytes.wrapping_add(other.moved_bytes);
        if (other.longest_chain, other.longest_chain_bytes) > (self.longest_chain, self.longest_chain_bytes) {
            self.longest_chain = other.longest_chain;
            self.longest_chain_bytes = other.longest_chain_bytes;
        }
    }
}

#[derive(Default)]
pub(crate) struct ReallocChains {
    /// The block at each address, and how often it was grown. A free leaves its entry behind, and so costs nothing.
    followed: HashMap<u64, (Birth, i64)>,
}

impl ReallocChains {
    /// Follows one `realloc`. Each block comes with its address. Gives what the call counts for, if it grew the block.
    pub fn extend(&mut self, old: (u64, Block), new: (u64, Block), live: Option<&BlockTable>) -> Option<Reallocs> {
        let ((from, old), (to, new)) = (old, new);
        let before = self.followed.remove(&from).filter(|&(birth, _)| birth == old.birth).map_or(0, |chain| chain.1);
        let length = before + i64::from(new.size > old.size);
        if length != 0 {
            if self.followed.len() == MAX_FOLLOWED {
                self.forget_some(live);
            }
            self.followed.insert(to, (new.birth, length));
        }
        (length > before).then_some(Reallocs {
            count: 1,
            moved_bytes: if from == to { 0 } else { old.size as i64 },
            longest_chain: length,
            longest_chain_bytes: new.size as i64,
        })
    }

    #[cold]
    fn forget_some(&mut self, live: Option<&BlockTable>) {
        let is_live = |&(address, (birth, _)): &(u64, (Birth, i64))| {
            live.is_none_or(|live| live.get(address).is_some_and(|block| block.birth == birth))
        };
        let mut kept: Vec<_> = self.followed.drain().filter(is_live).collect();
        kept.sort_unstable_by_key(|&(_, (birth, length))| (Reverse(length), birth));
        self.followed.extend(kept.into_iter().take(MAX_FOLLOWED / 2));
    }
}

impl ReallocChains {
    pub fn fold(&self) -> Vec<folded::ReallocChain> {
        let chain = |(&address, &(birth, length))| folded::ReallocChain { address, birth, length };
        let mut chains: Vec<_> = self.followed.iter().map(chain).collect();
        chains.sort_unstable_by_key(|chain| chain.address);
        chains
    }

    pub fn unfold(chains: &[folded::ReallocChain]) -> Self {
        Self { followed: chains.iter().take(MAX_FOLLOWED).map(|it| (it.address, (it.birth, it.length))).collect() }
    }
}
