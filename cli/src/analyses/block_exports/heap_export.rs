//! Follows one heap through the window, for the formats that describe it over time.

use super::selection::{BlockSelection, BlockWeight};
use super::writer::BlockWriter;
use crate::replay::{Began, BlockEvent, Ending, Observer};

/// A format that follows one heap, from the opening of the window to its closing.
///
/// `stack` is the format's own number for a block's stack; see [`ExportObserver::stack_numbers`].
pub trait HeapExporter: Send + 'static {
    fn began(&mut self, stack: u32, weight: BlockWeight, how: Began);
    fn ended(&mut self, stack: u32, weight: BlockWeight, how: Ending);
    /// Advances the clock, which counts from the opening and never falls. `rss_bytes` is 0 if unknown.
    fn tick(&mut self, time_us: u64, rss_bytes: u64);
    /// Writes what is left, and may give a warning.
    fn finish(self, selection: &BlockSelection) -> Option<String>;
}

/// An observer that passes the events of the selected blocks on to an exporter.
pub struct ExportObserver<E> {
    pub selection: BlockSelection,
    /// The exporter's number for each node of the profile's tree.
    pub stack_numbers: Vec<u32>,
    pub exporter: E,
}

impl<E> ExportObserver<E> {
    /// The stack and the weight of a block, if it is selected and the window is still open.
    fn select(&self, block: &BlockEvent) -> Option<(u32, BlockWeight)> {
        let (node, _) = self.selection.place(block).filter(|_| !block.after_window)?;
        Some((self.stack_numbers[node as usize], self.selection.weight(block)))
    }
}

impl<E: HeapExporter> Observer for ExportObserver<E> {
    fn began(&mut self, block: &BlockEvent, how: Began) {
        if let Some((stack, weight)) = self.select(block) {
            self.exporter.began(stack, weight, how);
        }
    }

    fn ended(&mut self, block: &BlockEvent, how: Ending) {
        if how == Ending::Live {
            return;
        }
        if let Some((stack, weight)) = self.select(block) {
            self.exporter.ended(stack, weight, how);
        }
    }

    fn tick(&mut self, time_us: u64, rss_bytes: u64) {
        let (start_us, end_us) = self.selection.span_us();
        if (start_us..=end_us).contains(&time_us) {
            self.exporter.tick(time_us - start_us, rss_bytes);
        }
    }
}

impl<E: HeapExporter> BlockWriter for ExportObserver<E> {
    fn finish(mut self: Box<Self>) -> Option<String> {
        let (start_us, end_us) = self.selection.span_us();
        self.exporter.tick(end_us - start_us, 0);
        self.exporter.finish(&self.selection)
    }
}
