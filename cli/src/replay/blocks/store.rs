//! The live blocks of one address space, in the form that the questions asked of it need.

use super::backing::BackingId;
use super::block::{Block, end_of};
use super::table::BlockTable;
use std::collections::{BTreeMap, BTreeSet};

/// A hashed block is found from inside by trying each aligned address as far back as this, unless it is indexed.
const PROBED_BYTES: u64 = 256;
const PROBE_STEP: u64 = 16;

/// A block, with what only the rarer operations need to know of it.
#[derive(Debug, Clone, Copy)]
pub struct StoredBlock {
    pub block: Block,
    pub backing_id: Option<BackingId>,
    /// Whether it was cut or resized, so its past is not that of a block of this size.
    pub altered: bool,
}

impl From<Block> for StoredBlock {
    #[inline]
    fn from(block: Block) -> Self {
        Self { block, backing_id: None, altered: false }
    }
}

/// The malloc heap starts in the first form, which is the fastest and smallest, and moves down when it must.
pub enum BlockStore {
    Hashed(BlockTable),
    /// A hash table, with the addresses of the blocks that probing would not find.
    Indexed(BlockTable, BTreeSet<u64>),
    Ordered(BTreeMap<u64, StoredBlock>),
}

impl Default for BlockStore {
    fn default() -> Self {
        Self::Ordered(BTreeMap::new())
    }
}

fn needs_index(address: u64, block: Block) -> bool {
    block.size > PROBED_BYTES || !address.is_multiple_of(PROBE_STEP)
}

impl BlockStore {
    /// The address must be vacant.
    pub fn insert(&mut self, address: u64, piece: StoredBlock) {
        match self {
            Self::Hashed(table) => _ = table.insert(address, piece.block),
            Self::Indexed(table, index) => {
                table.insert(address, piece.block);
                index.extend(needs_index(address, piece.block).then_some(address));
            }
            Self::Ordered(pieces) => _ = pieces.insert(address, piece),
        }
    }

    pub fn remove(&mut self, address: u64) -> Option<StoredBlock> {
        match self {
            Self::Hashed(table) => table.remove(address).map(StoredBlock::from),
            Self::Indexed(table, index) => {
                let block = table.remove(address)?;
                if needs_index(address, block) {
                    index.remove(&address);
                }
                Some(block.into())
            }
            Self::Ordered(pieces) => pieces.remove(&address),
        }
    }

    pub fn get(&self, address: u64) -> Option<Block> {
        match self {
            Self::Hashed(table) | Self::Indexed(table, _) => table.get(address),
            Self::Ordered(pieces) => pieces.get(&address).map(|piece| piece.block),
        }
    }

    /// The most that its blocks take.
    pub fn footprint(&self) -> usize {
        match self {
            Self::Hashed(table) => table.footprint(),
            Self::Indexed(table, index) => table.footprint() + index.len() * 24,
            Self::Ordered(pieces) => pieces.len() * 96,
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Hashed(table) | Self::Indexed(table, _) => table.count(),
            Self::Ordered(pieces) => pieces.len(),
        }
    }

    /// The blocks with their addresses, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, StoredBlock)> {
        let (table, pieces) = match self {
            Self::Hashed(table) | Self::Indexed(table, _) => (Some(table), None),
            Self::Ordered(pieces) => (None, Some(pieces)),
        };
        let hashed = table.into_iter().flat_map(BlockTable::iter).map(|(address, block)| (address, block.into()));
        hashed.chain(pieces.into_iter().flatten().map(|(&address, &piece)| (address, piece)))
    }

    /// Every large block, and at least one of each stretch of small ones. That is far quicker than all.
    pub fn landmarks(&self) -> Box<dyn Iterator<Item = (u64, Block)> + '_> {
        match self {
            Self::Hashed(table) | Self::Indexed(table, _) => Box::new(table.landmarks()),
            Self::Ordered(pieces) => Box::new(pieces.iter().map(|(&address, piece)| (address, piece.block))),
        }
    }

    /// Shows the blocks with their addresses, the lowest first.
    pub fn for_each_in_order(&self, mut visit: impl FnMut(u64, Block)) {
        match self {
            Self::Hashed(table) | Self::Indexed(table, _) => table.for_each_in_order(visit),
            Self::Ordered(pieces) => {
                for (&address, piece) in pieces {
                    visit(address, piece.block);
                }
            }
        }
    }

    /// The block that an address lies in, and where it starts.
    pub fn holding(&mut self, address: u64) -> Option<(u64, Block)> {
        let holds = |&(start, block): &(u64, Block)| address < end_of(start, block.size);
        match self {
            Self::Hashed(table) => table.get(address).map(|block| (address, block)).or_else(|| {
                self.index();
                self.holding(address)
            }),
            Self::Indexed(table, index) => {
                let at = |start| Some((start, table.get(start)?));
                let aligned = address - address % PROBE_STEP;
                let mut probes = (aligned.saturating_sub(PROBED_BYTES)..=aligned).rev().step_by(PROBE_STEP as usize);
                let indexed = index.range(..=address).next_back().copied().and_then(at);
                indexed.filter(holds).or_else(|| probes.find_map(at).filter(holds))
            }
            Self::Ordered(pieces) => {
                pieces.range(..=address).next_back().map(|(&start, piece)| (start, piece.block)).filter(holds)
            }
        }
    }

    fn index(&mut self) {
        if let Self::Hashed(table) = self {
            let hard_to_find = table.iter().filter(|&(address, block)| needs_index(address, block));
            let index = hard_to_find.map(|(address, _)| address).collect();
            *self = Self::Indexed(std::mem::take(table), index);
        }
    }

    /// Puts the blocks in address order. Only that form keeps all of a [`StoredBlock`].
    pub fn order(&mut self) -> &BTreeMap<u64, StoredBlock> {
        match self {
            Self::Ordered(pieces) => pieces,
            _ => {
                *self = Self::Ordered(self.iter().collect());
                self.order()
            }
        }
    }

    /// The blocks with an address in `start..end`, highest first.
    pub fn overlapping(&mut self, start: u64, end: u64) -> impl Iterator<Item = (u64, Block)> {
        let below = self.order().range(..end).rev().map(|(&address, piece)| (address, piece.block));
        below.take_while(move |&(address, block)| start < end && end_of(address, block.size) > start)
    }
}
