//! The output of Valgrind's Massif: snapshots over time, some with a tree of sites and their callers.

use super::blocks::{BlockWriter, Selection, Story, Stream, Teller, Weight};
use super::paths::{LabelId, PathId, Paths, ROOT};
use super::remarks;
use super::usage::{Account, Usage};
use crate::replay::{Began, Ending};
use crate::views::escape::printable;
use hashbrown::HashMap;
use std::cmp::Reverse;
use std::sync::Arc;

const SNAPSHOTS: u64 = 100;
const DETAILED_EVERY: usize = 5;
const ROOT_TEXT: &str = "(heap allocation functions) malloc/new/new[], --alloc-fns, etc.";

pub fn writer(selection: Selection, stream: Stream) -> Box<dyn BlockWriter> {
    let (paths, (start_us, end_us)) = (Arc::new(selection.paths()), selection.span_us());
    let story = Massif {
        paths: Arc::clone(&paths),
        stream,
        usage: Usage::default(),
        snapshots: vec![Snapshot::default()],
        step_us: ((end_us - start_us) / SNAPSHOTS).max(1),
    };
    Box::new(Teller { selection, paths, story })
}

#[derive(Default)]
struct Snapshot {
    time_us: u64,
    bytes: u64,
    /// How often the peak had risen by then.
    peaks: u64,
    tree: Option<String>,
}

struct Massif {
    paths: Arc<Paths>,
    stream: Stream,
    usage: Usage,
    snapshots: Vec<Snapshot>,
    step_us: u64,
}

/// `ms_print` takes the rest of a line after `#` for a comment.
fn uncommented(text: &str) -> String {
    printable(text).replace('#', "_")
}

/// A line of the tree, and the bytes under it by what is left of their paths.
struct Branch {
    text: String,
    bytes: u64,
    parts: Vec<(PathId, u64)>,
}

impl Massif {
    fn snapshot(&self, detailed: bool) -> Snapshot {
        let Usage { now_us: time_us, live_bytes: bytes, peaks, .. } = self.usage;
        Snapshot { time_us, bytes, peaks, tree: detailed.then(|| self.tree(bytes, |account| account.live.bytes)) }
    }

    fn tree(&self, whole: u64, bytes_of: fn(&Account) -> u64) -> String {
        let parts = self.usage.accounts().map(|(path, account)| (path, bytes_of(&account))).filter(|part| part.1 != 0);
        let root = Branch { text: ROOT_TEXT.to_owned(), bytes: whole, parts: parts.collect() };
        let (mut lines, mut ahead) = (String::new(), vec![(0, root)]);
        while let Some((depth, Branch { text, bytes, parts })) = ahead.pop() {
            let callers = self.callers(parts, whole.div_ceil(100));
            lines += &format!("{}n{}: {bytes} {text}\n", " ".repeat(depth), callers.len());
            ahead.extend(callers.into_iter().rev().map(|caller| (depth + 1, caller)));
        }
        lines
    }

    /// The largest first, and last those below the threshold, as one.
    fn callers(&self, parts: Vec<(PathId, u64)>, threshold: u64) -> Vec<Branch> {
        let mut by_label = HashMap::<LabelId, (u64, Vec<_>)>::new();
        for (path, bytes) in parts.into_iter().filter(|&(path, _)| path != ROOT) {
            let (sum, rest) = by_label.entry(self.paths.label_id(path)).or_default();
            *sum = sum.saturating_add(bytes);
            rest.push((self.paths.parent(path), bytes));
        }
        let (mut large, small): (Vec<_>, Vec<_>) = by_label.into_iter().partition(|(_, (sum, _))| *sum >= threshold);
        large.sort_unstable_by_key(|&(label, (bytes, _))| (Reverse(bytes), label));
        // A frame stands for all the addresses on its line, so it has a number in their place.
        let branch = |(label, (bytes, parts)): (LabelId, _)| {
            let text = format!("{:#X}: {}", label + 1, uncommented(&self.paths.labels[label as usize].in_words()));
            Branch { text, bytes, parts }
        };
        let places = if small.len() == 1 { "1 place,".to_owned() } else { format!("{} places, all", small.len()) };
        let others = small.iter().map(|(_, (bytes, _))| *bytes).reduce(u64::saturating_add).map(|bytes| Branch {
            text: format!("in {places} below massif's threshold (1.00%)"),
            bytes,
            parts: Vec::new(),
        });
        large.into_iter().map(branch).chain(others).collect()
    }
}

impl Story for Massif {
    fn began(&mut self, path: PathId, weight: Weight, how: Began) {
        self.usage.hold(path, weight, how);
    }

    fn ended(&mut self, path: PathId, weight: Weight, _: Ending) {
        self.usage.release(path, weight);
    }

    fn tick(&mut self, time_us: u64, _: u64) {
        self.usage.now_us = time_us;
        if self.snapshots.last().is_some_and(|last| time_us / self.step_us > last.time_us / self.step_us) {
            self.snapshots.push(self.snapshot(self.snapshots.len().is_multiple_of(DETAILED_EVERY)));
        }
    }

    fn finish(mut self, selection: &Selection) -> Option<String> {
        let last = self.snapshot(true);
        self.snapshots.pop_if(|snapshot| snapshot.time_us == last.time_us && snapshot.time_us != 0);
        self.snapshots.push(last);
        let Usage { peak_us: time_us, peak_bytes: bytes, peaks, .. } = self.usage;
        let peak = Snapshot { time_us, bytes, peaks, tree: Some(self.tree(bytes, |account| account.at_peak.bytes)) };
        let peak_position = self.snapshots.partition_point(|snapshot| snapshot.peaks < peaks);
        self.snapshots.insert(peak_position, peak);

        let remarks = remarks(&selection.profile).into_iter().skip(1);
        let mut text = "desc: exported by tracker\n".to_owned();
        text.extend(remarks.map(|remark| format!("desc: {}\n", uncommented(&remark))));
        text += &format!("cmd: {}\ntime_unit: ms\n", uncommented(&selection.title()));
        for (number, Snapshot { time_us, bytes, tree, .. }) in self.snapshots.iter().enumerate() {
            let kind = match tree {
                None => "empty",
                Some(_) if number == peak_position => "peak",
                Some(_) => "detailed",
            };
            text += &format!("#-----------\nsnapshot={number}\n#-----------\ntime={}\n", time_us / 1000);
            text += &format!("mem_heap_B={bytes}\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree={kind}\n");
            text += tree.as_deref().unwrap_or_default();
        }
        self.stream.text = text.into_bytes();
        None
    }
}
