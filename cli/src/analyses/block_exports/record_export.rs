//! Joins the beginning and the end of each block into one record.

use super::selection::{BlockSelection, BlockWeight};
use super::writer::BlockWriter;
use crate::replay::{Began, BlockEvent, Ending, Observer};
use hashbrown::HashMap;
use track_format::event::HeapId;

/// A block for as long as it kept one address and one size. A block that moves or is cut has several records.
pub struct BlockRecord<'a> {
    /// The block as it ended.
    pub block: &'a BlockEvent<'a>,
    /// The position of its site in the profile.
    pub site: u32,
    pub weight: BlockWeight,
    pub began: Began,
    /// How it ended, which is [`Ending::Live`] if it outlasted the window.
    pub ended: Ending,
}

/// A format with an entry for each block.
pub trait RecordExporter: Send + 'static {
    fn write(&mut self, selection: &BlockSelection, record: &BlockRecord);
}

/// An observer that gives an exporter the record of each selected block, when the block ends.
pub struct RecordObserver<E> {
    selection: BlockSelection,
    exporter: E,
    /// How the live blocks began that were not simply allocated. `None` marks one that began after the window.
    unusual: HashMap<(HeapId, u64), Option<Began>>,
}

impl<E> RecordObserver<E> {
    pub fn new(selection: BlockSelection, exporter: E) -> Self {
        Self { selection, exporter, unusual: HashMap::new() }
    }
}

impl<E: RecordExporter> Observer for RecordObserver<E> {
    fn began(&mut self, block: &BlockEvent, how: Began) {
        if (how != Began::Allocated || block.after_window) && self.selection.place(block).is_some() {
            self.unusual.insert((block.handle, block.address), (!block.after_window).then_some(how));
        }
    }

    fn ended(&mut self, block: &BlockEvent, how: Ending) {
        let Some((_, site)) = self.selection.place(block) else { return };
        let began = match self.unusual.remove(&(block.handle, block.address)) {
            None => Began::Allocated,
            Some(Some(began)) => began,
            Some(None) => return,
        };
        let ended = if block.after_window { Ending::Live } else { how };
        let record = BlockRecord { block, site, weight: self.selection.weight(block), began, ended };
        self.exporter.write(&self.selection, &record);
    }
}

impl<E: RecordExporter> BlockWriter for RecordObserver<E> {
    fn finish(self: Box<Self>) -> Option<String> {
        None
    }
}
