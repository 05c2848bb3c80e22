//! heaptrack's data file, version 3: a letter and hexadecimal numbers on each line. Tables come first, then the events.

use super::paths::{ExportedStacks, FrameLabel};
use super::process;
use crate::analyses::block_exports::{
    BlockSelection, BlockWeight, BlockWriter, ChunkStream, ExportObserver, HeapExporter,
};
use crate::model::units;
use crate::replay::{Began, Ending};
use crate::views::frame_tree::{FrameTree, PathId};
use hashbrown::HashMap;
use std::fmt;
use std::io::Write;

/// The unit of RSS readings.
const PAGE: u64 = 1024;

pub fn writer(selection: BlockSelection, stream: ChunkStream) -> Box<dyn BlockWriter> {
    let ExportedStacks { tree, of_stacks } = process::paths(&selection);
    let mut exporter = Heaptrack { stream, kinds: HashMap::new(), moving: None, extra_allocations: 0 };
    exporter.line(format_args!("v 10400 3\nX {}\nI {PAGE:x} 0", process::title(&selection)));
    exporter.tables(&tree);
    Box::new(ExportObserver { selection, stack_numbers: of_stacks, exporter })
}

struct Heaptrack {
    stream: ChunkStream,
    /// The number of each kind of block. Events know a block by its path and size alone.
    kinds: HashMap<(PathId, u64), usize>,
    /// The kind of a block that is about to begin again elsewhere.
    moving: Option<usize>,
    extra_allocations: i64,
}

impl Heaptrack {
    fn line(&mut self, text: fmt::Arguments) {
        // A vector takes all that it is given.
        _ = writeln!(self.stream.text, "{text}");
        self.stream.pass_on_if_full();
    }

    /// Writes the strings, frames and paths. Each is numbered from 1, and 0 is none.
    fn tables(&mut self, paths: &FrameTree<FrameLabel>) {
        let mut strings: HashMap<&str, usize> = HashMap::from([("", 0)]);
        for (FrameLabel { function, file, line, module }, address) in paths.labels().iter().zip(1_u32..) {
            let [module, function, file] = [module, function, file].map(|text| {
                let new = strings.len();
                *strings.entry(text.as_str()).or_insert_with(|| {
                    self.line(format_args!("s {:x} {text}", text.len()));
                    new
                })
            });
            self.line(format_args!("i {address:x} {module:x} {function:x} {file:x} {line:x}"));
        }
        for path in 1..paths.node_count() as PathId {
            self.line(format_args!("t {:x} {:x}", paths.label_id(path) + 1, paths.parent(path)));
        }
    }

    fn kind(&mut self, path: PathId, BlockWeight { bytes, .. }: BlockWeight) -> usize {
        let new = self.kinds.len();
        let kind = *self.kinds.entry((path, bytes)).or_insert(new);
        if kind == new {
            self.line(format_args!("a {bytes:x} {path:x}"));
        }
        kind
    }
}

impl HeapExporter for Heaptrack {
    fn began(&mut self, path: PathId, weight: BlockWeight, how: Began) {
        let kind = self.kind(path, weight);
        match self.moving.take_if(|_| how == Began::Moved) {
            Some(before) if before == kind => return,
            Some(before) => self.line(format_args!("- {before:x}")),
            None => {}
        }
        self.extra_allocations += i64::from(how != Began::Allocated);
        self.line(format_args!("+ {kind:x}"));
    }

    fn ended(&mut self, path: PathId, weight: BlockWeight, how: Ending) {
        let kind = self.kind(path, weight);
        if how == Ending::Moved { self.moving = Some(kind) } else { self.line(format_args!("- {kind:x}")) }
    }

    fn tick(&mut self, time_us: u64, rss_bytes: u64) {
        self.line(format_args!("c {:x}", time_us / 1000));
        if rss_bytes != 0 {
            self.line(format_args!("R {:x}", rss_bytes / PAGE));
        }
    }

    fn finish(self, selection: &BlockSelection) -> Option<String> {
        if selection.profile.errors.is_estimate() {
            return Some(
                "heaptrack has no weights: sizes are scaled up, but its counts are those of the samples".into(),
            );
        }
        let extra = units::counted(self.extra_allocations, "more allocation");
        (self.extra_allocations != 0).then(|| {
            format!(
                "heaptrack will count {extra}: blocks that were cut, resized in a move, or kept by a failed realloc"
            )
        })
    }
}
