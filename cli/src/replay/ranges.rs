//! Live blocks in the order of their addresses, for the heaps whose blocks can be cut.

use super::blocks::Block;
use super::ledger::Ledger;
use std::collections::BTreeMap;

/// Its blocks never overlap.
#[derive(Default)]
pub struct Ranges {
    blocks: BTreeMap<u64, Block>,
}

impl Ranges {
    pub fn insert(&mut self, address: u64, block: Block) -> Option<Block> {
        self.blocks.insert(address, block)
    }

    /// The blocks with a byte in `start..end`, highest first.
    pub fn overlapping(&self, start: u64, end: u64) -> impl Iterator<Item = (u64, Block)> {
        let below = self.blocks.range(..end).rev().map(|(&address, &block)| (address, block));
        below.take_while(move |(address, block)| start < end && address.saturating_add(block.size.max(1)) > start)
    }

    /// Frees every byte in `start..end`, and gives the blocks of which nothing is left.
    pub fn cut(&mut self, start: u64, end: u64, ledger: &mut Ledger) -> Vec<Block> {
        let mut gone = Vec::new();
        for (address, block) in self.overlapping(start, end).collect::<Vec<_>>() {
            self.blocks.remove(&address);
            ledger.release(block);
            let (head, tail) = (start.saturating_sub(address), address.saturating_add(block.size).saturating_sub(end));
            for (address, size) in [(address, head), (end, tail)].into_iter().filter(|&(_, size)| size != 0) {
                self.blocks.insert(address, Block { size, ..block });
                ledger.keep(Block { size, ..block });
            }
            gone.extend((head == 0 && tail == 0).then_some(block));
        }
        gone
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        self.blocks.values().copied()
    }
}
