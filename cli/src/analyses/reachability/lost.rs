//! Adds up lost blocks by the shape of their owners.

use super::names::{Interner, KindKey, block_kind};
use crate::model::ids::NodeId;
use crate::profile::{Amount, CallTree, LostOwner};
use hashbrown::HashMap;
use std::cmp::Reverse;

/// A lost block, as far as its row depends on it.
#[derive(Clone, Copy)]
pub struct LostBlock {
    pub kind: u32,
    pub node: NodeId,
    /// Nothing, if the report does not count it.
    pub amount: Amount,
}

#[derive(Default)]
struct Tally {
    count: i64,
    amount: Amount,
    members: HashMap<u32, Amount>,
    held: HashMap<u32, Amount>,
    stacks: HashMap<NodeId, i64>,
}

/// The tallies of single owners by their kind, and of cycles by the set of their kinds.
#[derive(Default)]
pub struct OwnerTallies {
    single: HashMap<u32, Tally>,
    cycles: HashMap<Vec<u32>, Tally>,
}

impl OwnerTallies {
    /// Adds one block or cycle, and what it holds.
    pub fn add(&mut self, owners: &[u32], held: &[u32], describe: impl Fn(u32) -> LostBlock) {
        let mut total = Amount::default();
        for &block in owners.iter().chain(held) {
            total += describe(block).amount;
        }
        if total.blocks == 0 {
            return;
        }
        let tally = match owners {
            &[block] => self.single.entry(describe(block).kind).or_default(),
            _ => {
                let mut kinds: Vec<_> = owners.iter().map(|&block| describe(block).kind).collect();
                kinds.sort_unstable();
                kinds.dedup();
                self.cycles.entry(kinds).or_default()
            }
        };
        tally.count += 1;
        tally.amount += total;
        // What the owners hold goes to the stack of the first.
        let mut rest = total.bytes;
        for &block in owners.iter().rev() {
            let LostBlock { kind, node, amount } = describe(block);
            *tally.members.entry(kind).or_default() += Amount { blocks: 1, ..amount };
            let bytes = if block == owners[0] { rest } else { amount.bytes };
            rest = rest.wrapping_sub(bytes);
            let sum = tally.stacks.entry(node).or_default();
            *sum = sum.wrapping_add(bytes);
        }
        for LostBlock { kind, amount, .. } in held.iter().map(|&block| describe(block)) {
            if amount.blocks != 0 {
                *tally.held.entry(kind).or_default() += amount;
            }
        }
    }

    /// The rows, the largest first.
    pub fn finish(self, kinds: &Interner<KindKey>, tree: &CallTree) -> Vec<LostOwner> {
        let ranked = |amounts: HashMap<u32, Amount>| {
            let mut amounts = Vec::from_iter(amounts);
            amounts.sort_unstable_by_key(|&(kind, amount)| (Reverse(amount), kind));
            amounts.into_iter().map(|(kind, amount)| (block_kind(tree, kinds.get(kind)), amount)).collect()
        };
        let owner = |(is_cycle, Tally { count, amount, members, held, stacks })| {
            let mut stacks = Vec::from_iter(stacks);
            stacks.sort_unstable_by_key(|&(node, bytes)| (Reverse(bytes), node));
            LostOwner { is_cycle, count, amount, members: ranked(members), held: ranked(held), stacks }
        };
        let single = self.single.into_values().map(|tally| (false, tally));
        let mut owners: Vec<_> =
            single.chain(self.cycles.into_values().map(|tally| (true, tally))).map(owner).collect();
        owners.sort_by_key(|owner| (Reverse(owner.amount), owner.stacks[0].0));
        owners
    }
}
