//! Folds a scan into its blocks and the notes that matter, and reads those again.

use super::{OpenScan, ScanReader};
use crate::folded::{self, Bytes, encoded_note};
use crate::model::graph::Vertex;
use crate::replay::heaps::{Calls, Heaps};
use crate::replay::scanned::{BlockOrigin, Entry, LARGE, RootRange, Scan, ScannedBlocks};
use crate::replay::scans::linker::targets;
use hashbrown::HashSet;
use std::sync::Arc;
use track_format::extra_note::ExtraNote;
use track_format::scan::{RootKind, ScanNote, Trigger, Word, WordEncoder};

const WORD_BYTES_IN_NOTE: usize = 1 << 20;
/// The size from which a block is searched for words that repeat an edge.
const REPEATS_FROM_BYTES: u64 = 4096;

/// The notes of a process's scans, which the reader itself does not keep.
#[derive(Default)]
pub(crate) struct ScanNotes {
    /// The time in the process of the scan that has begun, and its notes.
    open: Option<(u64, Vec<Bytes>)>,
    ended: Vec<(u64, Vec<Bytes>)>,
}

impl ScanNotes {
    pub fn of(scans: &folded::Scans, start_us: u64) -> Self {
        let notes = |scan: &folded::Scan| (scan.time_us.saturating_sub(start_us), scan.notes.clone());
        Self { open: scans.open.as_ref().map(notes), ended: scans.last.iter().map(notes).collect() }
    }

    pub fn add(&mut self, note: ScanNote, bytes: &[u8]) {
        match note {
            ScanNote::Begin { time_us, .. } => self.open = Some((time_us, Vec::new())),
            ScanNote::End { failure, .. } => self.ended.extend(self.open.take().filter(|_| failure.is_none())),
            ScanNote::Skipped { .. } => {}
            _ => self.open.iter_mut().for_each(|(_, notes)| notes.push(bytes.into())),
        }
    }

    /// Drops the notes of all ended scans but the one that the reader has kept.
    pub fn keep_last(&mut self, reader: &ScanReader, start_us: u64) {
        let last_us = reader.last.as_ref().map(|scan| scan.time_us);
        self.ended.retain(|&(time_us, _)| Some(start_us.saturating_add(time_us)) == last_us);
        self.ended.drain(..self.ended.len().saturating_sub(1));
    }
}

/// Whether the linker makes anything of a word. Most are in freed memory, or point to no block.
fn matters(scan: &Scan, keeps_strays: bool, word: Word) -> bool {
    let source = scan.blocks.holding(word.location);
    if targets(&scan.blocks, scan.blocks.candidates(word.value), word.value) == [None; 2] {
        return source.is_some_and(|block| scan.blocks.start(block) == word.location);
    }
    keeps_strays || source.is_some() || scan.root_at(word.location).is_some()
}

/// Finds the words that add nothing to the edges of their block. Most of a garbage collector's heap is such words.
#[derive(Default)]
struct RepeatedEdges {
    source: Vertex,
    targets: HashSet<Vertex>,
}

impl RepeatedEdges {
    fn repeats(&mut self, scan: &Scan, word: Word) -> bool {
        let Some(source) = scan.blocks.holding(word.location) else { return false };
        let is_root = |root: &RootRange| !matches!(root.kind, RootKind::Data { .. } | RootKind::Mapping);
        if scan.blocks.size(source) < REPEATS_FROM_BYTES || scan.root_at(word.location).is_some_and(is_root) {
            return false;
        }
        if self.source != source {
            *self = Self { source, targets: HashSet::new() };
        }
        match targets(&scan.blocks, scan.blocks.candidates(word.value), word.value) {
            [Some(target), None] => target == source || !self.targets.insert(target),
            _ => false,
        }
    }
}

fn fold_notes(scan: &Scan, notes: &[Bytes], keeps_strays: bool) -> Vec<Bytes> {
    let (mut kept, mut buffer) = (Vec::new(), vec![0; WORD_BYTES_IN_NOTE]);
    let (mut encoder, mut edges) = (WordEncoder::new(&mut buffer), RepeatedEdges::default());
    let flush = |encoder: &mut WordEncoder, kept: &mut Vec<Bytes>| {
        if !encoder.is_empty() {
            kept.push(encoded_note(&ExtraNote::Scan(ScanNote::Words(encoder.take()))));
        }
    };
    for note in notes {
        let Some(ExtraNote::Scan(ScanNote::Words(words))) = ExtraNote::decode(note) else {
            kept.push(note.clone());
            continue;
        };
        for word in words.iter().flatten().filter(|&word| matters(scan, keeps_strays, word)) {
            if !keeps_strays && edges.repeats(scan, word) {
                continue;
            }
            encoder.push(word.location, word.value);
            if encoder.is_full() {
                flush(&mut encoder, &mut kept);
            }
        }
    }
    flush(&mut encoder, &mut kept);
    kept
}

fn fold_scan(scan: &Scan, notes: Option<&(u64, Vec<Bytes>)>, heaps: &[folded::Heap], calls: &Calls) -> folded::Scan {
    let origin = |origin: &BlockOrigin| folded::ScannedOrigin {
        handle: origin.handle,
        heap: heaps.iter().position(|heap| *heap.name == *origin.heap).unwrap_or(0) as u32,
        account: origin.account,
        large_size: origin.large_size,
    };
    let block = |block| folded::ScannedBlock {
        address: scan.blocks.start(block),
        size: u32::try_from(scan.blocks.size(block)).unwrap_or(LARGE),
        origin: scan.blocks.origin_id(block),
    };
    let keeps_strays = scan.has_unseen_blocks || calls.watched_reallocs(scan.birth).next().is_some();
    folded::Scan {
        label: scan.label.clone(),
        time_us: scan.time_us,
        pause_us: scan.pause_us,
        at_exit: scan.at_exit,
        cleared: scan.cleared,
        birth: scan.birth,
        has_unseen_blocks: scan.has_unseen_blocks,
        doubt: scan.doubt.clone(),
        origins: scan.blocks.origins.iter().map(origin).collect(),
        blocks: (0..scan.blocks.count()).map(block).collect(),
        notes: notes.map(|(_, notes)| fold_notes(scan, notes, keeps_strays)).unwrap_or_default(),
        ..folded::Scan::default()
    }
}

fn unfold_scan(stored: &folded::Scan, heaps: &Heaps, accounts: &[Vec<u32>], calls: &Calls) -> Option<OpenScan> {
    let origin = |&folded::ScannedOrigin { handle, heap, account, large_size }: &folded::ScannedOrigin| {
        let (stats, account) = (heaps.stats_at(heap)?, *accounts[heap as usize].get(account as usize)?);
        let (heap, stack) = (stats.name.as_str().into(), stats.owner_of(account).0);
        Some(BlockOrigin { handle, heap, kind: stats.kind, account, stack, large_size })
    };
    let origins: Vec<_> = stored.origins.iter().map(origin).collect::<Option<_>>()?;
    let entry = |&folded::ScannedBlock { address, size, origin }: &folded::ScannedBlock| {
        origins.get(origin as usize).map(|_| Entry { start: address, size, origin })
    };
    let scan = Scan {
        label: stored.label.clone(),
        time_us: stored.time_us,
        at_exit: stored.at_exit,
        cleared: stored.cleared,
        birth: stored.birth,
        blocks: ScannedBlocks::new(stored.blocks.iter().map(entry).collect::<Option<_>>()?, origins),
        has_unseen_blocks: stored.has_unseen_blocks,
        doubt: stored.doubt.clone(),
        ..Scan::default()
    };
    let mut open = OpenScan::new(scan, calls.watched_reallocs(stored.birth).map(|call| call.old.clone()).collect());
    for note in stored.notes.iter().filter_map(|note| ExtraNote::decode(note)) {
        let ExtraNote::Scan(note) = note else { return None };
        open.add(note).ok()?;
    }
    open.words = stored.words;
    open.last_location = stored.last_location;
    Some(open)
}

impl ScanReader {
    pub fn fold(&self, notes: &ScanNotes, heaps: &[folded::Heap], calls: &Calls) -> folded::Scans {
        let skipped =
            |why| encoded_note(&ExtraNote::Scan(ScanNote::Skipped { trigger: Trigger::Exit, why, time_us: 0 }));
        folded::Scans {
            last: self.last.as_ref().map(|scan| fold_scan(scan, notes.ended.last(), heaps, calls)),
            open: self.open.as_ref().map(|open| folded::Scan {
                words: open.words,
                last_location: open.last_location,
                ..fold_scan(&open.scan, notes.open.as_ref(), heaps, calls)
            }),
            skipped: self.skipped.map(skipped),
            failure: self.failure.clone(),
        }
    }

    /// `accounts` has for each heap its number for each of the fold's accounts.
    pub fn unfold(stored: &folded::Scans, heaps: &Heaps, accounts: &[Vec<u32>], calls: &Calls) -> Option<Self> {
        let mut reader = Self { failure: stored.failure.clone(), ..Self::default() };
        if let Some(last) = &stored.last {
            let open = unfold_scan(last, heaps, accounts, calls)?;
            reader.last_footprint = open.footprint();
            reader.last = Some(Arc::new(open.finish(last.pause_us, false)));
        }
        if let Some(open) = &stored.open {
            reader.open = Some(Box::new(unfold_scan(open, heaps, accounts, calls)?));
        }
        if let Some(note) = &stored.skipped {
            let ExtraNote::Scan(ScanNote::Skipped { why, .. }) = ExtraNote::decode(note)? else { return None };
            reader.skipped = Some(why);
        }
        Some(reader)
    }
}
