//! The output of Valgrind's Massif: snapshots over time, some with a tree of sites and their callers.

use super::captions::remarks;
use super::paths::{ExportedStacks, FrameLabel};
use super::process;
use crate::analyses::block_exports::{
    BlockSelection, BlockWeight, BlockWriter, ChunkStream, ExportObserver, HeapExporter, HeapUsage, StackUsage,
};
use crate::replay::{Began, Ending};
use crate::views::escape::printable;
use crate::views::frame_tree::{FrameTree, LabelId, PathId, ROOT};
use hashbrown::HashMap;
use std::cmp::Reverse;

const SNAPSHOTS: u64 = 100;
const DETAILED_EVERY: usize = 5;
const ROOT_TEXT: &str = "(heap allocation functions) malloc/new/new[], --alloc-fns, etc.";

pub fn writer(selection: BlockSelection, stream: ChunkStream) -> Box<dyn BlockWriter> {
    let ExportedStacks { tree, of_stacks } = process::paths(&selection);
    let (start_us, end_us) = selection.span_us();
    let exporter = Massif {
        paths: tree,
        stream,
        usage: HeapUsage::default(),
        snapshots: vec![MassifSnapshot::default()],
        step_us: ((end_us - start_us) / SNAPSHOTS).max(1),
    };
    Box::new(ExportObserver { selection, stack_numbers: of_stacks, exporter })
}

#[derive(Default)]
struct MassifSnapshot {
    time_us: u64,
    bytes: u64,
    /// How often the peak had risen by then.
    peaks: u64,
    tree: Option<String>,
}

struct Massif {
    paths: FrameTree<FrameLabel>,
    stream: ChunkStream,
    usage: HeapUsage,
    snapshots: Vec<MassifSnapshot>,
    step_us: u64,
}

/// A text without `#`, after which `ms_print` takes the rest of a line for a comment.
fn uncommented(text: &str) -> String {
    printable(text).replace('#', "_")
}

/// A line of the tree. Each of its `parts` is the rest of a path, outwards from this line, and its bytes.
struct MassifNode {
    text: String,
    bytes: u64,
    parts: Vec<(PathId, u64)>,
}

impl Massif {
    fn snapshot(&self, detailed: bool) -> MassifSnapshot {
        let HeapUsage { now_us: time_us, live_bytes: bytes, peaks, .. } = self.usage;
        MassifSnapshot {
            time_us,
            bytes,
            peaks,
            tree: detailed.then(|| self.tree(bytes, |account| account.live.now().bytes)),
        }
    }

    fn tree(&self, whole: u64, bytes_of: impl Fn(&StackUsage) -> u64) -> String {
        let parts = self.usage.accounts().map(|(path, account)| (path, bytes_of(&account))).filter(|part| part.1 != 0);
        let root = MassifNode { text: ROOT_TEXT.to_owned(), bytes: whole, parts: parts.collect() };
        let mut lines = String::new();
        let mut ahead = vec![(0, root)];
        while let Some((depth, MassifNode { text, bytes, parts })) = ahead.pop() {
            let callers = self.callers(parts, whole.div_ceil(100));
            lines += &format!("{}n{}: {bytes} {text}\n", " ".repeat(depth), callers.len());
            ahead.extend(callers.into_iter().rev().map(|caller| (depth + 1, caller)));
        }
        lines
    }

    /// The lines under a line, the largest first. The callers below the threshold share the last one.
    fn callers(&self, parts: Vec<(PathId, u64)>, threshold: u64) -> Vec<MassifNode> {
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
            let text = format!("{:#X}: {}", label + 1, uncommented(&self.paths.labels()[label as usize].in_words()));
            MassifNode { text, bytes, parts }
        };
        let places = if small.len() == 1 { "1 place,".to_owned() } else { format!("{} places, all", small.len()) };
        let others = small.iter().map(|(_, (bytes, _))| *bytes).reduce(u64::saturating_add).map(|bytes| MassifNode {
            text: format!("in {places} below massif's threshold (1.00%)"),
            bytes,
            parts: Vec::new(),
        });
        large.into_iter().map(branch).chain(others).collect()
    }
}

impl HeapExporter for Massif {
    fn began(&mut self, path: PathId, weight: BlockWeight, how: Began) {
        self.usage.hold(path, weight, how);
    }

    fn ended(&mut self, path: PathId, weight: BlockWeight, _: Ending) {
        self.usage.release(path, weight);
    }

    fn tick(&mut self, time_us: u64, _: u64) {
        self.usage.now_us = time_us;
        if self.snapshots.last().is_some_and(|last| time_us / self.step_us > last.time_us / self.step_us) {
            self.snapshots.push(self.snapshot(self.snapshots.len().is_multiple_of(DETAILED_EVERY)));
        }
    }

    fn finish(mut self, selection: &BlockSelection) -> Option<String> {
        let last = self.snapshot(true);
        self.snapshots.pop_if(|snapshot| snapshot.time_us == last.time_us && snapshot.time_us != 0);
        self.snapshots.push(last);
        let HeapUsage { peak_us: time_us, peak_bytes: bytes, peaks, .. } = self.usage;
        let peak = MassifSnapshot {
            time_us,
            bytes,
            peaks,
            tree: Some(self.tree(bytes, |account| account.live.at_peak(peaks).bytes)),
        };
        let peak_position = self.snapshots.partition_point(|snapshot| snapshot.peaks < peaks);
        self.snapshots.insert(peak_position, peak);

        let remarks = remarks(&selection.profile, &Default::default()).into_iter().skip(1);
        let mut text = "desc: exported by tracker\n".to_owned();
        text.extend(remarks.map(|remark| format!("desc: {}\n", uncommented(&remark))));
        text += &format!("cmd: {}\ntime_unit: ms\n", uncommented(&process::title(selection)));
        for (number, MassifSnapshot { time_us, bytes, tree, .. }) in self.snapshots.iter().enumerate() {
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
