//! Finds the blocks that held an address.

use crate::model::ids::Birth;
use crate::replay::end_of;
use crate::replay::{Began, BlockEvent, Ending, Observer, Progress, Replay, ReplayOptions, Snapshot};
use crate::trace::Trace;
use anyhow::Result;
use hashbrown::HashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use track_format::event::{HeapId, StackId, ThreadId};

#[derive(Debug, Clone)]
pub struct AddressSearch {
    pub address: u64,
    /// The heap to search; all heaps if `None`.
    pub heap: Option<String>,
    /// Whether to keep only the blocks that hold it when the window closes.
    pub at_closing: bool,
    /// How many blocks to keep: those that held it last.
    pub limit: usize,
}

/// A block, for one span of time in which it held the address.
#[derive(Debug, Clone)]
pub struct Holder {
    /// A position in the snapshot.
    pub process: usize,
    pub heap: String,
    pub start: u64,
    pub size: u64,
    pub name: Option<Arc<str>>,
    pub stack: StackId,
    pub thread: ThreadId,
    pub birth: Birth,
    pub allocated_us: u64,
    pub began: Began,
    pub from_us: u64,
    pub ended: Ending,
    pub until_us: u64,
    pub ending_thread: ThreadId,
}

struct Start {
    how: Began,
    time_us: u64,
    after_window: bool,
}

struct Finder {
    search: AddressSearch,
    present: HashMap<(HeapId, u64), Start>,
    found: VecDeque<Holder>,
    count: usize,
}

impl Finder {
    fn wants(&self, block: &BlockEvent) -> bool {
        (block.address..end_of(block.address, block.size)).contains(&self.search.address)
            && self.search.heap.as_ref().is_none_or(|heap| heap == block.heap)
    }
}

impl Observer for Finder {
    fn began(&mut self, block: &BlockEvent, how: Began) {
        if self.wants(block) {
            let start = Start { how, time_us: block.time_us, after_window: block.after_window };
            self.present.insert((block.handle, block.address), start);
        }
    }

    fn ended(&mut self, block: &BlockEvent, how: Ending) {
        let start = self.wants(block).then(|| self.present.remove(&(block.handle, block.address))).flatten();
        let in_time = |start: &Start| !self.search.at_closing || (!start.after_window && block.after_window);
        let Some(start) = start.filter(in_time) else { return };
        self.count += 1;
        self.found.push_back(Holder {
            process: 0,
            heap: block.heap.to_owned(),
            start: block.address,
            size: block.size,
            name: block.name.filter(|name| !name.is_empty()).cloned(),
            stack: block.stack,
            thread: block.allocating_thread,
            birth: block.birth,
            allocated_us: block.born_us(),
            began: start.how,
            from_us: start.time_us,
            ended: how,
            until_us: block.time_us,
            ending_thread: block.thread,
        });
        if self.found.len() > self.search.limit {
            self.found.pop_front();
        }
    }
}

pub struct Holders {
    pub snapshot: Snapshot,
    /// The blocks, in the order in which they came to the address.
    pub found: Vec<Holder>,
    /// How many more there were than the limit.
    pub left_out: usize,
}

impl AddressSearch {
    pub fn run(&self, traces: &[Trace], options: &ReplayOptions, progress: Progress) -> Result<Holders> {
        let finder = |_: &_| Finder { search: self.clone(), present: HashMap::new(), found: VecDeque::new(), count: 0 };
        let (snapshot, finders) = Replay::observe(traces, options, progress, finder)?;
        if let Some(heap) = &self.heap {
            snapshot.peak_of(heap)?;
        }
        let (mut found, mut count) = (Vec::new(), 0);
        for (process, finder) in finders.into_iter().enumerate() {
            if !(self.at_closing && snapshot.processes[process].facts.gone_at_closing) {
                count += finder.count;
                found.extend(finder.found.into_iter().map(|holder| Holder { process, ..holder }));
            }
        }
        found.sort_by_key(|holder| holder.until_us);
        found.drain(..found.len().saturating_sub(self.limit));
        found.sort_by_key(|holder| (holder.from_us, holder.process, holder.birth));
        Ok(Holders { snapshot, left_out: count - found.len(), found })
    }
}
