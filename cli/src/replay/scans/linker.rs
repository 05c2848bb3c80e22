//! Sorts a scan's words into edges, roots and the rest.

use crate::model::graph::{GraphBuilder, Vertex, preload};
use crate::replay::scanned::{RootWord, Scan, ScannedBlocks};
use hashbrown::HashMap;
use std::ops::Range;
use track_format::event::ModuleId;
use track_format::scan::{RootKind, Word};

/// The state of a scan whose words are arriving, at ascending locations. Its roots and modules are all known.
pub(super) struct Linker {
    pub edges: GraphBuilder,
    last_edge: (Vertex, Vertex),
    /// The first range of roots that does not end below the latest word.
    next_root: usize,
    /// The modules' addresses, in order.
    modules: Vec<(Range<u64>, ModuleId)>,
    first_word_positions: HashMap<u64, u32>,
    keeps_strays: bool,
    /// The old blocks of the `realloc` calls in progress, in order. Another thread may already have their addresses.
    reallocating: Vec<Range<u64>>,
    /// How many words have been kept as roots or strays.
    pub kept_words: usize,
}

impl Linker {
    pub fn new(scan: &mut Scan, mut reallocating: Vec<Range<u64>>) -> Self {
        scan.roots.sort_by_key(|root| root.addresses.start);
        reallocating.sort_by_key(|old| old.start);
        let mut modules: Vec<_> = scan.modules.iter().map(|(&id, module)| (module.addresses.clone(), id)).collect();
        modules.sort_by_key(|(addresses, _)| addresses.start);
        let mut edges = GraphBuilder::default();
        for block in 0..scan.blocks.count() {
            if let Some(container) = scan.blocks.container(block) {
                edges.add_out_of_order(block, container);
            }
        }
        Self {
            edges,
            last_edge: (0, 0),
            next_root: 0,
            modules,
            first_word_positions: HashMap::new(),
            keeps_strays: scan.has_unseen_blocks || !reallocating.is_empty(),
            reallocating,
            kept_words: 0,
        }
    }

    /// Takes a few dozen words. Their targets are looked up in steps, so that the cache misses of each step overlap.
    pub fn link(&mut self, scan: &mut Scan, words: &[Word], candidates: &mut Vec<Range<Vertex>>) {
        candidates.clear();
        candidates.extend(words.iter().map(|word| scan.blocks.candidates(word.value)));
        let nearest = candidates.iter().filter_map(|range| range.end.checked_sub(1));
        preload(nearest.map(|block| scan.blocks.origin_id(block)));
        for (word, range) in words.iter().zip(candidates.drain(..)) {
            let source = scan.blocks.holding(word.location);
            let [inside, just_before] = targets(&scan.blocks, range, word.value);
            if inside.is_none() {
                self.note_first_word(scan, source, word);
            }
            for target in [inside, just_before].into_iter().flatten() {
                self.link_word(scan, source, word, target);
            }
        }
    }

    #[inline]
    fn link_word(&mut self, scan: &mut Scan, source: Option<Vertex>, word: &Word, target: Vertex) {
        if let Some(source) = source.filter(|&source| source != target && self.last_edge != (source, target)) {
            self.last_edge = (source, target);
            self.edges.add(source, target);
        }
        while scan.roots.get(self.next_root).is_some_and(|root| root.addresses.end <= word.location) {
            self.next_root += 1;
        }
        let kept = RootWord { location: word.location, target };
        if let Some(root) = scan.roots.get_mut(self.next_root).filter(|root| root.addresses.start <= word.location) {
            let counts = match root.kind {
                // A custom heap may be carved from a global array or from a mapping.
                RootKind::Data { .. } | RootKind::Mapping => source.is_none(),
                RootKind::MallocData { .. } => !is_chunk_header(&scan.blocks, target, word.value),
                _ => true,
            };
            if counts {
                root.words.push(kept);
                self.kept_words += 1;
            }
        } else if self.keeps_strays && (source.is_none() || self.is_reallocating(word.location)) {
            scan.strays.push(kept);
            self.kept_words += 1;
        }
    }

    fn is_reallocating(&self, address: u64) -> bool {
        let position = self.reallocating.partition_point(|old| old.start <= address);
        self.reallocating[..position].last().is_some_and(|old| old.contains(&address))
    }

    fn note_first_word(&mut self, scan: &mut Scan, source: Option<Vertex>, word: &Word) {
        let Some(block) = source.filter(|&block| scan.blocks.start(block) == word.location) else { return };
        let position = self.modules.partition_point(|(addresses, _)| addresses.start <= word.value);
        if let Some(&(_, module)) = self.modules[..position].last().filter(|(range, _)| range.contains(&word.value)) {
            let value = *self.first_word_positions.entry(word.value).or_insert_with(|| {
                scan.first_word_values.push((module, word.value));
                scan.first_word_values.len() as u32 - 1
            });
            scan.first_words.push((block, value));
        }
    }
}

/// The blocks that a value keeps: the one that it lies in, and an empty array's that it lies just past.
///
/// `new T[0]` allocates only the count of elements, and gives the address after it. That count takes 8 bytes, or 16 if
/// `T` is so aligned. Some allocators pack blocks of 16 bytes, so there a pointer to the next block is only that.
#[inline]
pub(super) fn targets(blocks: &ScannedBlocks, candidates: Range<Vertex>, value: u64) -> [Option<Vertex>; 2] {
    let Some(last) = blocks.last_among(candidates, value) else { return [None, None] };
    let ends_here = |block: Vertex, size| blocks.size(block) == size && blocks.end(block) == value;
    let just_before = match last.checked_sub(1) {
        Some(previous) if blocks.start(last) == value => ends_here(previous, 8).then_some(previous),
        _ => (ends_here(last, 8) || ends_here(last, 16)).then_some(last),
    };
    [blocks.innermost_from(last, value), just_before]
}

/// Whether a value in glibc's data is the header of the next chunk, which overlaps the end of this block.
fn is_chunk_header(blocks: &ScannedBlocks, block: Vertex, value: u64) -> bool {
    value.is_multiple_of(16) && value > blocks.start(block) && blocks.end(block) - value <= 8
}
