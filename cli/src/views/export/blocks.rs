//! What the formats that follow single blocks share. They watch a second replay, for which the first has found the names.

use super::paths::{Detail, PathId, Paths};
use super::title;
use crate::profile::{NodeId, Profile};
use crate::replay::{Began, Ending, MALLOC, Observer, ProcessFacts, Sighting};
use crate::views::escape::shell_command;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use track_format::process::sample_probability;

/// Which blocks of one process are exported: those of the profile's heap and stacks that were allocated in its window.
pub struct Selection {
    pub profile: Arc<Profile>,
    pub facts: ProcessFacts,
    /// By stack of the process: its node and the position of its site, unless it is left out.
    stacks: Vec<Option<(NodeId, u32)>>,
}

/// What a block stands for. That is itself, unless the heap was sampled.
#[derive(Clone, Copy)]
pub struct Weight {
    pub bytes: u64,
    pub blocks: f64,
}

impl Selection {
    /// One for each process. `nodes` are from [`Profile::with_nodes`].
    pub fn all(profile: &Arc<Profile>, processes: Vec<ProcessFacts>, nodes: Vec<Vec<NodeId>>) -> Vec<Self> {
        let mut sites = vec![None; profile.tree.node_count()];
        for (site, position) in profile.sites.iter().zip(0..) {
            site.stacks.iter().for_each(|stack| sites[stack.node as usize] = Some(position));
        }
        let select = |(facts, nodes): (_, Vec<NodeId>)| {
            let stacks = nodes.into_iter().map(|node| Some((node, sites[node as usize]?))).collect();
            Self { profile: Arc::clone(profile), facts, stacks }
        };
        processes.into_iter().zip(nodes).map(select).collect()
    }

    /// The node and the position of the site of a block that is exported.
    pub(super) fn place(&self, block: &Sighting) -> Option<(NodeId, u32)> {
        let is_new = self.facts.opened_after.is_some_and(|birth| block.birth > birth);
        (*self.stacks.get(block.stack as usize)?).filter(|_| is_new && block.heap == self.profile.heap)
    }

    pub(super) fn weight(&self, block: &Sighting) -> Weight {
        let mean_bytes = if block.heap == MALLOC { self.facts.start.sample_bytes } else { 0 };
        let blocks = sample_probability(block.size, mean_bytes).recip();
        Weight { bytes: if mean_bytes == 0 { block.size } else { (block.size as f64 * blocks).round() as u64 }, blocks }
    }

    /// The part of the window in which the process ran, in the run's time.
    pub(super) fn span_us(&self) -> (u64, u64) {
        let (opened_us, closed_us) = self.facts.window_us;
        let end_us = closed_us.unwrap_or(self.facts.end_us);
        (if self.facts.opened_after.is_some() { opened_us.min(end_us) } else { end_us }, end_us)
    }

    pub(super) fn paths(&self) -> Paths {
        Paths::of(&self.profile, Detail::Line, self.stacks.iter().flatten().map(|&(node, _)| node))
    }

    pub(super) fn title(&self) -> String {
        let words: Vec<_> = self.facts.start.command.iter().map(|word| String::from_utf8_lossy(word).into()).collect();
        title(&self.profile, &shell_command(&words))
    }
}

/// A writer's part of the output. It is passed on in chunks, so the parts of processes mix only where a writer allows.
pub struct Stream {
    pub(super) text: Vec<u8>,
    chunks: SyncSender<Vec<u8>>,
}

impl Stream {
    pub fn to(chunks: SyncSender<Vec<u8>>) -> Self {
        Self { text: Vec::new(), chunks }
    }

    pub(super) fn pass_on_if_full(&mut self) {
        if self.text.len() >= 1 << 16 {
            self.pass_on();
        }
    }

    fn pass_on(&mut self) {
        // If the receiver has gone, it has an error of its own to report.
        _ = self.chunks.send(std::mem::take(&mut self.text));
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.pass_on();
    }
}

/// Writes the blocks of one process.
pub trait BlockWriter: Observer {
    /// Writes what is left. It may give a warning.
    fn finish(self: Box<Self>) -> Option<String>;
}

/// The observer of a process, which may have no writer.
pub struct Watcher(pub Option<Box<dyn BlockWriter>>);

impl Observer for Watcher {
    fn began(&mut self, block: &Sighting, how: Began) {
        self.0.iter_mut().for_each(|writer| writer.began(block, how));
    }

    fn ended(&mut self, block: &Sighting, how: Ending) {
        self.0.iter_mut().for_each(|writer| writer.ended(block, how));
    }

    fn tick(&mut self, time_us: u64, rss_bytes: u64) {
        self.0.iter_mut().for_each(|writer| writer.tick(time_us, rss_bytes));
    }
}

/// A format that tells the story of one heap, from the opening of the window to its closing.
pub(super) trait Story: Send + 'static {
    fn began(&mut self, path: PathId, weight: Weight, how: Began);
    fn ended(&mut self, path: PathId, weight: Weight, how: Ending);
    /// Times count from the opening, and never fall. `rss_bytes` is 0 if unknown.
    fn tick(&mut self, time_us: u64, rss_bytes: u64);
    fn finish(self, selection: &Selection) -> Option<String>;
}

/// Tells a story what concerns it.
pub(super) struct Teller<S> {
    pub selection: Selection,
    pub paths: Arc<Paths>,
    pub story: S,
}

impl<S> Teller<S> {
    fn sight(&self, block: &Sighting) -> Option<(PathId, Weight)> {
        let (node, _) = self.selection.place(block).filter(|_| !block.after_window)?;
        Some((self.paths.of_stack(node)?, self.selection.weight(block)))
    }
}

impl<S: Story> Observer for Teller<S> {
    fn began(&mut self, block: &Sighting, how: Began) {
        self.sight(block).into_iter().for_each(|(path, weight)| self.story.began(path, weight, how));
    }

    fn ended(&mut self, block: &Sighting, how: Ending) {
        let freed = self.sight(block).filter(|_| how != Ending::Live);
        freed.into_iter().for_each(|(path, weight)| self.story.ended(path, weight, how));
    }

    fn tick(&mut self, time_us: u64, rss_bytes: u64) {
        let (start_us, end_us) = self.selection.span_us();
        if (start_us..=end_us).contains(&time_us) {
            self.story.tick(time_us - start_us, rss_bytes);
        }
    }
}

impl<S: Story> BlockWriter for Teller<S> {
    fn finish(mut self: Box<Self>) -> Option<String> {
        let (start_us, end_us) = self.selection.span_us();
        self.story.tick(end_us - start_us, 0);
        self.story.finish(&self.selection)
    }
}
