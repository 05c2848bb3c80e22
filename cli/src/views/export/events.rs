//! A CSV row for each block, written when it ends. A block that moves or is cut gets a further row each time.

use crate::analyses::block_exports::{
    BlockRecord, BlockSelection, BlockWriter, ChunkStream, RecordExporter, RecordObserver,
};
use crate::replay::{Began, Ending};
use crate::views::escape::csv_cell;
use crate::views::names;
use hashbrown::HashMap;
use std::io::Write;
use track_format::event::ThreadId;

pub const HEADER: &str = "pid,heap,address,size,weight,began,ended,allocated_us,ended_us,thread,ending_thread,name,site,function,file,line\n";

pub fn writer(selection: BlockSelection, stream: ChunkStream) -> Box<dyn BlockWriter> {
    let heap = cell(&selection.profile.heap);
    Box::new(RecordObserver::new(selection, EventRows { stream, heap, sites: HashMap::new() }))
}

struct EventRows {
    stream: ChunkStream,
    heap: String,
    /// The last four cells of each site's rows.
    sites: HashMap<u32, String>,
}

fn cell(text: &str) -> String {
    let text = csv_cell(text);
    if text.contains([',', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

/// A cell that is empty for `None`.
struct OptionalCell<T>(Option<T>);

impl<T: std::fmt::Display> std::fmt::Display for OptionalCell<T> {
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

impl RecordExporter for EventRows {
    fn write(&mut self, BlockSelection { profile, facts, .. }: &BlockSelection, record: &BlockRecord) {
        let &BlockRecord { block, site, weight, began, ended } = record;
        let is_live = ended == Ending::Live;
        let (began, ended) = words(began, ended);
        let site = self.sites.entry(site).or_insert_with(|| {
            let site = &profile.sites[site as usize];
            let function = site.function.as_deref().map_or_else(|| names::site(site).what, str::to_owned);
            let file = cell(site.file.as_deref().unwrap_or_default());
            format!("{},{},{file},{}", site.id, cell(&function), OptionalCell(site.line))
        });
        let tid = |thread: ThreadId| facts.threads.get(&thread).map(|thread| thread.tid);
        let thread = tid(block.allocating_thread);
        let ending_thread = tid(block.thread).filter(|_| !is_live);
        // A vector takes all that it is given.
        _ = writeln!(
            self.stream.text,
            "{},{},{:#x},{},{},{began},{ended},{},{},{},{},{},{site}",
            facts.start.pid,
            self.heap,
            block.address,
            block.size,
            weight.blocks,
            block.born_us(),
            OptionalCell((!is_live).then_some(block.time_us)),
            OptionalCell(thread),
            OptionalCell(ending_thread),
            OptionalCell(block.name.map(|name| cell(name))),
        );
        self.stream.pass_on_if_full();
    }
}
