//! The JSON of Valgrind's DHAT, with lifetimes and without access counts.

use super::blocks::{BlockWriter, Selection, Story, Stream, Teller, Weight};
use super::paths::{PathId, Paths};
use super::usage::{Amount, Usage};
use crate::model::figures::Rounder;
use crate::replay::{Began, Ending};
use serde_json::json;
use std::sync::Arc;

pub fn writer(selection: Selection, stream: Stream) -> Box<dyn BlockWriter> {
    let paths = Arc::new(selection.paths());
    let story = Dhat { paths: Arc::clone(&paths), stream, usage: Usage::default() };
    Box::new(Teller { selection, paths, story })
}

struct Dhat {
    paths: Arc<Paths>,
    stream: Stream,
    usage: Usage,
}

impl Story for Dhat {
    fn began(&mut self, path: PathId, weight: Weight, how: Began) {
        self.usage.hold(path, weight, how);
    }

    fn ended(&mut self, path: PathId, weight: Weight, _: Ending) {
        self.usage.release(path, weight);
    }

    fn tick(&mut self, time_us: u64, _: u64) {
        self.usage.now_us = time_us;
    }

    fn finish(mut self, selection: &Selection) -> Option<String> {
        let (start, labels) = (&selection.facts.start, self.paths.labels.iter().zip(1..));
        // A frame stands for all the addresses on its line, so it has a number in their place.
        let frames = labels.map(|(label, number): (_, u32)| format!("{number:#X}: {}", label.in_words()));
        let frames: Vec<_> = ["[root]".to_owned()].into_iter().chain(frames).collect();
        let head = json!({
            "dhatFileVersion": 2, "mode": "heap", "verb": "Allocated", "bklt": true, "bkacc": false,
            "tu": "µs", "Mtu": "s", "cmd": selection.title(), "pid": start.pid, "ftbl": frames,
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
            let amounts = [('t', account.allocated), ('m', account.most), ('g', account.at_peak), ('e', account.live)];
            for ((letter, Amount { bytes, blocks }), rounder) in amounts.into_iter().zip(&mut rounders) {
                entry += &format!(r#""{letter}b":{bytes},"{letter}bk":{},"#, rounder.round(blocks).max(0));
            }
            let frames: Vec<_> = self.paths.innermost_first(path).into_iter().map(|label| label + 1).collect();
            entry += &format!(r#""tl":{},"fs":{}}}"#, account.lifetimes_us.round() as u64, json!(frames));
            self.stream.text.extend(entry.as_bytes());
            self.stream.pass_on_if_full();
        }
        self.stream.text.extend(b"]}\n");
        None
    }
}
