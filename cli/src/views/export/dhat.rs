//! The JSON of Valgrind's DHAT, with lifetimes and without access counts.

use super::paths::{ExportedStacks, FrameLabel};
use super::process;
use crate::analyses::block_exports::{
    BlockSelection, BlockTotal, BlockWeight, BlockWriter, ChunkStream, ExportObserver, HeapExporter, HeapUsage,
};
use crate::model::figures::Rounder;
use crate::replay::{Began, Ending};
use crate::views::frame_tree::{FrameTree, PathId};
use serde_json::json;

pub fn writer(selection: BlockSelection, stream: ChunkStream) -> Box<dyn BlockWriter> {
    let ExportedStacks { tree, of_stacks } = process::paths(&selection);
    let exporter = Dhat { tree, stream, usage: HeapUsage::default() };
    Box::new(ExportObserver { selection, stack_numbers: of_stacks, exporter })
}

struct Dhat {
    tree: FrameTree<FrameLabel>,
    stream: ChunkStream,
    usage: HeapUsage,
}

impl HeapExporter for Dhat {
    fn began(&mut self, path: PathId, weight: BlockWeight, how: Began) {
        self.usage.hold(path, weight, how);
    }

    fn ended(&mut self, path: PathId, weight: BlockWeight, _: Ending) {
        self.usage.release(path, weight);
    }

    fn tick(&mut self, time_us: u64, _: u64) {
        self.usage.now_us = time_us;
    }

    fn finish(mut self, selection: &BlockSelection) -> Option<String> {
        let start = &selection.facts.start;
        let labels = self.tree.labels().iter().zip(1..);
        // A frame stands for all the addresses on its line, so it has a number in their place.
        let frames = labels.map(|(label, number): (_, u32)| format!("{number:#X}: {}", label.in_words()));
        let frames: Vec<_> = ["[root]".to_owned()].into_iter().chain(frames).collect();
        let head = json!({
            "dhatFileVersion": 2, "mode": "heap", "verb": "Allocated", "bklt": true, "bkacc": false,
            "tu": "µs", "Mtu": "s", "cmd": process::title(selection), "pid": start.pid, "ftbl": frames,
            "te": self.usage.now_us, "tg": self.usage.peak_us,
            // Lifetimes are known to one reading of the clock.
            "tuth": start.interval_us,
        });
        let head = head.to_string();
        self.stream.text.extend(format!("{},\"pps\":[", &head[..head.len() - 1]).as_bytes());

        let mut accounts: Vec<_> = self.usage.accounts().collect();
        accounts.sort_unstable_by_key(|&(path, _)| path);
        let mut rounders = [Rounder::default(); 4];
        for (position, (path, account)) in accounts.into_iter().enumerate() {
            let mut entry = format!("{}\n{{", if position == 0 { "" } else { "," });
            let at_peak = account.live.at_peak(self.usage.peaks);
            let amounts = [('t', account.allocated), ('m', account.most), ('g', at_peak), ('e', account.live.now())];
            for ((letter, BlockTotal { bytes, blocks }), rounder) in amounts.into_iter().zip(&mut rounders) {
                entry += &format!(r#""{letter}b":{bytes},"{letter}bk":{},"#, rounder.round(blocks).max(0));
            }
            let frames: Vec<_> = self.tree.innermost_first(path).into_iter().map(|label| label + 1).collect();
            entry += &format!(r#""tl":{},"fs":{}}}"#, account.lifetimes_us.round() as u64, json!(frames));
            self.stream.text.extend(entry.as_bytes());
            self.stream.pass_on_if_full();
        }
        self.stream.text.extend(b"]}\n");
        None
    }
}
