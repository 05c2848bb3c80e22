//! An account is the counters for the blocks of one stack, thread and name in one heap.

use super::histograms::HistogramCounters;
use crate::model::heap_kind::HeapKind;
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::{StackId, ThreadId};

/// The counters of one account. All that an event touches lies in one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Account {
    pub allocations: i64,
    pub allocated_bytes: i64,
    pub temporary_allocations: i64,
    pub live_bytes: i64,
    pub live_allocations: i64,
    /// What `live_bytes` was at the latest peak before `epoch`. It is copied only on the first change after a peak.
    pub peak_bytes: i64,
    /// The heap's, at the latest change.
    pub epoch: u64,
    pub counters: HistogramCounters,
}

/// Numbers the accounts of a heap, and knows whose each is.
#[derive(Default)]
pub(super) struct AccountIndex {
    owners: Vec<(StackId, ThreadId)>,
    /// One more than each stack's account, or 0. It serves the malloc heap, unless threads are kept apart.
    by_stack: Vec<u32>,
    by_stack_and_thread: HashMap<(StackId, ThreadId), u32>,
    by_name: HashMap<(StackId, ThreadId, Arc<str>), u32>,
    names: HashMap<u32, Arc<str>>,
}

impl AccountIndex {
    /// The account of unnamed blocks, if it can be found without hashing.
    #[inline(always)]
    pub fn find_directly(&self, stack: StackId, thread: ThreadId) -> Option<u32> {
        match self.by_stack.get(stack as usize) {
            Some(&known) if known != 0 && thread == 0 => Some(known - 1),
            _ => None,
        }
    }

    /// The account of unnamed blocks, where [`Self::find_directly`] has found none. A new one gets the next number.
    #[inline]
    pub fn find_or_add(&mut self, stack: StackId, thread: ThreadId, kind: HeapKind) -> u32 {
        let new = self.owners.len() as u32;
        if thread == 0 && kind == HeapKind::Malloc {
            self.by_stack.resize(self.by_stack.len().max(stack as usize + 1), 0);
            self.by_stack[stack as usize] = new + 1;
        } else {
            let account = *self.by_stack_and_thread.entry((stack, thread)).or_insert(new);
            if account != new {
                return account;
            }
        }
        self.owners.push((stack, thread));
        new
    }

    /// The account of blocks with this name. A new one gets the next number.
    pub fn find_or_add_named(&mut self, stack: StackId, thread: ThreadId, name: Arc<str>) -> u32 {
        let new = self.owners.len() as u32;
        let account = *self.by_name.entry((stack, thread, Arc::clone(&name))).or_insert(new);
        if account == new {
            self.names.insert(account, name);
            self.owners.push((stack, thread));
        }
        account
    }

    pub fn owner(&self, account: u32) -> (StackId, ThreadId) {
        self.owners[account as usize]
    }

    pub fn name(&self, account: u32) -> Option<&Arc<str>> {
        self.names.get(&account)
    }

    /// The accounts that have a name, in no order.
    pub fn names(&self) -> &HashMap<u32, Arc<str>> {
        &self.names
    }
}
