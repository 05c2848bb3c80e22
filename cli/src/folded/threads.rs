//! Keeps the fold of a process that starts threads for ever to a bounded size.

use super::process::{Process, ThreadName};
use hashbrown::HashSet;

/// How many of the first threads stay apart, and how many of the latest.
const KEPT_AT_EACH_END: usize = 256;

impl Process {
    /// Gives the accounts of all but the first and the latest threads to thread 0, and tells whether there were any.
    pub fn merge_threads(&mut self) -> bool {
        let named = self.facts.threads.iter().map(|named| named.thread);
        let mut all: Vec<_> = named.chain(self.calls.threads.iter().map(|state| state.thread)).collect();
        all.sort_unstable();
        all.dedup();
        if all.len() <= 2 * KEPT_AT_EACH_END {
            return false;
        }
        let merged = all[KEPT_AT_EACH_END]..all[all.len() - KEPT_AT_EACH_END];
        let accounts = self.heaps.iter_mut().flat_map(|heap| &mut heap.accounts);
        accounts.filter(|account| merged.contains(&account.thread)).for_each(|account| account.thread = 0);
        self.facts.threads.retain(|named| named.thread != 0 && !merged.contains(&named.thread));
        self.facts.threads.push(ThreadName { thread: 0, tid: 0, name: "other threads".to_owned() });

        // A thread may still run, so it keeps whatever a later figure depends on.
        let calls = &mut self.calls;
        let young = calls.young.iter().map(|block| block.thread);
        let awaited: HashSet<_> = young.chain(calls.scanned_reallocs.iter().map(|call| call.thread)).collect();
        calls.successors.retain(|successor| !merged.contains(&successor.thread));
        calls.threads.retain(|state| {
            let is_in_call = state.reallocating.birth != 0 || state.remaps_unknown;
            !merged.contains(&state.thread) || is_in_call || awaited.contains(&state.thread)
        });
        true
    }
}
