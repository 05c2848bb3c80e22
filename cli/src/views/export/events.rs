//! A CSV row for each block, written when it ends. A block that moves or is cut has a row for each stay.

use super::blocks::{BlockWriter, Selection, Stream};
use crate::replay::{Began, Ending, Observer, Sighting};
use crate::views::escape::csv_cell;
use crate::views::names;
use hashbrown::HashMap;
use std::io::Write;
use track_format::event::{HeapId, ThreadId};

pub const HEADER: &str = "pid,heap,address,size,weight,began,ended,allocated_us,ended_us,thread,ending_thread,name,site,function,file,line\n";

pub fn writer(selection: Selection, stream: Stream) -> Box<dyn BlockWriter> {
    let heap = cell(&selection.profile.heap);
    Box::new(Events { selection, stream, heap, unusual: HashMap::new(), sites: HashMap::new() })
}

struct Events {
    selection: Selection,
    stream: Stream,
    heap: String,
    /// How the live blocks began that were not simply allocated; `None` if it was after the window.
    unusual: HashMap<(HeapId, u64), Option<Began>>,
    /// The last four cells of each site's rows.
    sites: HashMap<u32, String>,
}

fn cell(text: &str) -> String {
    let text = csv_cell(text);
    if text.contains([',', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

/// A number, or nothing.
struct Optional<T>(Option<T>);

impl<T: std::fmt::Display> std::fmt::Display for Optional<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.as_ref().map_or(Ok(()), |value| value.fmt(f))
    }
}

fn words(began: Began, ended: Ending) -> (&'static str, &'static str) {
    let began = match began {
        Began::Allocated => "allocated",
        Began::Moved => "moved",
        Began::Cut => "cut",
        Began::Restored => "restored",
    };
    let ended = match ended {
        Ending::Freed => "freed",
        Ending::Reallocated => "reallocated",
        Ending::Cleared => "cleared",
        Ending::Overwritten => "overwritten",
        Ending::Moved => "moved",
        Ending::Cut => "cut",
        Ending::Live => "live",
    };
    (began, ended)
}

impl Observer for Events {
    fn began(&mut self, block: &Sighting, how: Began) {
        if (how != Began::Allocated || block.after_window) && self.selection.place(block).is_some() {
            self.unusual.insert((block.handle, block.address), (!block.after_window).then_some(how));
        }
    }

    fn ended(&mut self, block: &Sighting, how: Ending) {
        let Some((_, site)) = self.selection.place(block) else { return };
        let began = self.unusual.remove(&(block.handle, block.address));
        let Some(began) = began.unwrap_or(Some(Began::Allocated)) else { return };
        let is_live = how == Ending::Live || block.after_window;
        let (began, ended) = words(began, if is_live { Ending::Live } else { how });

        let Selection { profile, facts, .. } = &self.selection;
        let site = self.sites.entry(site).or_insert_with(|| {
            let site = &profile.sites[site as usize];
            let function = site.function.as_deref().map_or_else(|| names::site(site).what, str::to_owned);
            let file = cell(site.file.as_deref().unwrap_or_default());
            format!("{},{},{file},{}", site.id, cell(&function), Optional(site.line))
        });
        let tid = |thread: ThreadId| facts.threads.get(&thread).map(|thread| thread.tid);
        let (thread, ending_thread) = (tid(block.allocating_thread), tid(block.thread).filter(|_| !is_live));
        // A vector takes all that it is given.
        _ = writeln!(
            self.stream.text,
            "{},{},{:#x},{},{},{began},{ended},{},{},{},{},{},{site}",
            facts.start.pid,
            self.heap,
            block.address,
            block.size,
            self.selection.weight(block).blocks,
            block.born_us(),
            Optional((!is_live).then_some(block.time_us)),
            Optional(thread),
            Optional(ending_thread),
            Optional(block.name.map(|name| cell(name))),
        );
        self.stream.pass_on_if_full();
    }
}

impl BlockWriter for Events {
    fn finish(self: Box<Self>) -> Option<String> {
        None
    }
}
