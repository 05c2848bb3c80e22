//! heaptrack's data file, version 3: a letter and hexadecimal numbers on each line. Tables come first, then the events.

use super::blocks::{BlockWriter, Selection, Story, Stream, Teller, Weight};
use super::paths::{Label, PathId, Paths};
use crate::model::units;
use crate::replay::{Began, Ending};
use hashbrown::HashMap;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

/// The unit of RSS readings.
const PAGE: u64 = 1024;

pub fn writer(selection: Selection, stream: Stream) -> Box<dyn BlockWriter> {
    let paths = Arc::new(selection.paths());
    let mut story = Heaptrack { stream, kinds: HashMap::new(), moving: None, extra_allocations: 0 };
    story.line(format_args!("v 10400 3\nX {}\nI {PAGE:x} 0", selection.title()));
    story.tables(&paths);
    Box::new(Teller { selection, paths, story })
}

struct Heaptrack {
    stream: Stream,
    /// Events name a block by its path and size alone.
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

    /// Strings, frames and paths are numbered from 1, and 0 is none.
    fn tables(&mut self, paths: &Paths) {
        let mut strings: HashMap<&str, usize> = HashMap::from([("", 0)]);
        for (Label { function, file, line, module }, address) in paths.labels.iter().zip(1_u32..) {
            let [module, function, file] = [module, function, file].map(|text| {
                let new = strings.len();
                *strings.entry(text.as_str()).or_insert_with(|| {
                    self.line(format_args!("s {:x} {text}", text.len()));
                    new
                })
            });
            self.line(format_args!("i {address:x} {module:x} {function:x} {file:x} {line:x}"));
        }
        for path in 1..paths.len() as PathId {
            self.line(format_args!("t {:x} {:x}", paths.label_id(path) + 1, paths.parent(path)));
        }
    }

    fn kind(&mut self, path: PathId, Weight { bytes, .. }: Weight) -> usize {
        let new = self.kinds.len();
        let kind = *self.kinds.entry((path, bytes)).or_insert(new);
        if kind == new {
            self.line(format_args!("a {bytes:x} {path:x}"));
        }
        kind
    }
}

impl Story for Heaptrack {
    fn began(&mut self, path: PathId, weight: Weight, how: Began) {
        let kind = self.kind(path, weight);
        match self.moving.take_if(|_| how == Began::Moved) {
            Some(before) if before == kind => return,
            Some(before) => self.line(format_args!("- {before:x}")),
            None => {}
        }
        self.extra_allocations += i64::from(how != Began::Allocated);
        self.line(format_args!("+ {kind:x}"));
    }

    fn ended(&mut self, path: PathId, weight: Weight, how: Ending) {
        let kind = self.kind(path, weight);
        if how == Ending::Moved { self.moving = Some(kind) } else { self.line(format_args!("- {kind:x}")) }
    }

    fn tick(&mut self, time_us: u64, rss_bytes: u64) {
        self.line(format_args!("c {:x}", time_us / 1000));
        if rss_bytes != 0 {
            self.line(format_args!("R {:x}", rss_bytes / PAGE));
        }
    }

    fn finish(self, selection: &Selection) -> Option<String> {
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
