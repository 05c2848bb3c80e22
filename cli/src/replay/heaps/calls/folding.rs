//! Turns the state of a process's threads into its folded form, and back.

use super::{Calls, ReallocInProgress, ThreadState};
use crate::folded;
use crate::replay::blocks::Block;
use crate::replay::clock::Clock;
use crate::replay::stats::{CopyChains, ReallocChains, YoungBlocks};

impl Calls {
    pub(crate) fn fold(&self) -> folded::Calls {
        let mut ids = vec![0; self.threads.len()];
        for (&id, &position) in &self.positions {
            ids[position] = id;
        }
        let thread = |(state, &thread): (&ThreadState, _)| folded::Thread {
            thread,
            just_allocated: state.just_allocated,
            latest: state.latest.map(Into::into).unwrap_or_default(),
            reallocating_address: state.reallocating.map_or(0, |(address, _)| address),
            reallocating: state.reallocating.map(|(_, block)| block.into()).unwrap_or_default(),
            remaps_unknown: state.remaps_unknown,
        };
        let scanned = |call: &ReallocInProgress| folded::ScannedRealloc {
            scan: call.scan,
            thread: ids[call.thread],
            old: call.old.clone().into(),
            has_returned: call.new.is_some(),
            new: call.new.clone().unwrap_or_default().into(),
        };
        let (successors, copy_chains) = self.copies.fold(&ids);
        folded::Calls {
            threads: self.threads.iter().zip(&ids).map(thread).collect(),
            young: self.young.fold(&ids),
            realloc_chains: self.chains.fold(),
            successors,
            copy_chains,
            scanned_reallocs: self.watched.iter().map(scanned).collect(),
        }
    }

    /// `accounts` has the malloc heap's number for each of the fold's accounts.
    pub(crate) fn unfold(&mut self, calls: &folded::Calls, accounts: &[u32], clock: Clock) -> Option<()> {
        let block = |stored| Block::unfold(stored, accounts, clock.birth);
        let optional = |stored: folded::Block| if stored.birth == 0 { Some(None) } else { block(stored).map(Some) };
        for stored in &calls.threads {
            self.switch_to(stored.thread);
            self.threads[self.current] = ThreadState {
                just_allocated: stored.just_allocated,
                latest: optional(stored.latest)?,
                reallocating: optional(stored.reallocating)?.map(|block| (stored.reallocating_address, block)),
                remaps_unknown: stored.remaps_unknown,
            };
        }
        self.clock = clock;
        self.switch_to(0);
        let position = |thread: u32| self.positions.get(&thread).copied();
        self.young = YoungBlocks::unfold(&calls.young, position)?;
        self.chains = ReallocChains::unfold(&calls.realloc_chains);
        self.copies = CopyChains::unfold(&calls.copy_chains);
        for successor in &calls.successors {
            self.copies.allocated(block(successor.block)?, position(successor.thread)?);
        }
        for call in &calls.scanned_reallocs {
            let (thread, new) = (position(call.thread)?, call.has_returned.then(|| call.new.into()));
            self.watched.push(ReallocInProgress { scan: call.scan, thread, old: call.old.into(), new });
        }
        Some(())
    }
}
