//! Follows the notes of a process's scans, and keeps the last scan that was whole.

mod folding;

pub(crate) use folding::ScanNotes;

use super::capture::capture;
use super::linker::{Linker, targets};
use crate::model::graph::Vertex;
use crate::replay::heaps::{Calls, Heaps, ReallocInProgress};
use crate::replay::limits::MemoryUse;
use crate::replay::scanned::{ProcessScans, RootRange, Scan, ScanModule, ScannedPages};
use crate::replay::stacks::StackTable;
use crate::replay::text::lossy_text;
use std::ops::Range;
use std::sync::Arc;
use track_format::scan::{Missing, Obstacle, ScanNote, Trigger, Words};

/// How many words are linked at a time.
const WORDS_IN_STEP: usize = 64;
/// The most blocks, and the most pointers, that a graph's 32-bit numbers are asked to count.
const MAX_COUNT: usize = 1 << 30;
const DAMAGED: &str = "is damaged";

/// The state of the process at one of a scan's notes.
pub(crate) struct Instant<'a> {
    pub heaps: &'a Heaps,
    pub stacks: &'a StackTable,
    pub calls: &'a mut Calls,
    /// The time at which the process started.
    pub start_us: u64,
    /// Whether the window's closing moment has passed.
    pub is_after_window: bool,
    pub has_unseen_blocks: bool,
    /// Whether events are missing, so that a block which seems live may have been freed.
    pub has_lost_events: bool,
}

/// A scan that has begun and not ended.
struct OpenScan {
    scan: Scan,
    /// It is made at the first word.
    linker: Option<Linker>,
    reallocating: Vec<Range<u64>>,
    words: u64,
    last_location: u64,
    unread: Vec<(Range<u64>, Obstacle)>,
    /// The memory that the notes other than words take.
    other_bytes: usize,
}

#[derive(Default)]
pub(crate) struct ScanReader {
    open: Option<Box<OpenScan>>,
    last: Option<Arc<Scan>>,
    last_footprint: usize,
    skipped: Option<Obstacle>,
    failure: Option<String>,
}

impl ScanReader {
    pub fn read(&mut self, note: ScanNote, instant: Instant) {
        match note {
            ScanNote::Begin { trigger, time_us, label, cleared } => {
                self.cut_short();
                if instant.is_after_window {
                    return;
                }
                if instant.heaps.spaces().map(|(.., store)| store.count()).sum::<usize>() > MAX_COUNT {
                    return self.fail("has too many blocks to analyse");
                }
                let scan = Scan {
                    label: lossy_text(label),
                    time_us: instant.start_us.saturating_add(time_us),
                    at_exit: trigger == Trigger::Exit,
                    cleared,
                    birth: instant.calls.clock.birth,
                    blocks: capture(instant.heaps, instant.stacks),
                    has_unseen_blocks: instant.has_unseen_blocks,
                    ..Scan::default()
                };
                let reallocating = instant.calls.watch_reallocs(self.last.as_ref().map(|last| last.birth));
                self.open = Some(Box::new(OpenScan::new(scan, reallocating)));
            }
            ScanNote::Skipped { why, .. } if !instant.is_after_window => self.skipped = Some(why),
            ScanNote::End { failure, words, pause_us, .. } => {
                let Some(open) = self.open.take() else { return };
                match failure {
                    Some(why) => self.fail(&format!("failed because {}", why.describe())),
                    None if words != open.words => self.fail(DAMAGED),
                    None => {
                        let last_footprint = open.footprint();
                        let last = Some(Arc::new(open.finish(pause_us, instant.has_lost_events)));
                        *self = Self { last, last_footprint, ..Self::default() };
                    }
                }
            }
            _ => {
                if let Some(Err(problem)) = self.open.as_mut().map(|open| open.add(note)) {
                    self.fail(problem);
                }
            }
        }
    }

    /// Gives up a scan that has not ended, since no more of it will come.
    pub fn cut_short(&mut self) {
        if self.open.is_some() {
            self.fail("was cut short");
        }
    }

    fn fail(&mut self, problem: &str) {
        self.open = None;
        self.failure = Some(problem.to_owned());
    }

    pub fn holdings(&self) -> MemoryUse {
        let scans = self.last.as_deref().into_iter().chain(self.open.as_ref().map(|open| &open.scan));
        let blocks = scans.map(|scan| scan.blocks.count() as usize).max().unwrap_or(0);
        ("scanned blocks", blocks, self.last_footprint + self.open.as_ref().map_or(0, |open| open.footprint()))
    }

    /// What the scans give, in the light of all events since; `None` if none was ever due.
    pub fn summary(&self, heaps: &Heaps, calls: &Calls) -> Option<ProcessScans> {
        let unfinished = self.open.as_ref().map(|_| "is not finished yet".to_owned());
        let failure = unfinished.or_else(|| self.failure.clone());
        let mut scans = ProcessScans { last: self.last.clone(), skipped: self.skipped, failure, ..Default::default() };
        if let Some(scan) = &self.last {
            scans.ended_later = ended_later(scan, heaps);
            scans.in_realloc = held_by_reallocs(scan, calls.watched_reallocs(scan.birth).collect());
        }
        (scans.last.is_some() || scans.skipped.is_some() || scans.failure.is_some()).then_some(scans)
    }
}

fn ended_later(scan: &Scan, heaps: &Heaps) -> Vec<bool> {
    let stores: Vec<_> = scan.blocks.origins.iter().map(|origin| heaps.store(origin.handle)).collect();
    let has_ended = |block| {
        let now = stores[scan.blocks.origin_id(block) as usize].and_then(|store| store.get(scan.blocks.start(block)));
        now.is_none_or(|now| now.birth > scan.birth || now.size != scan.blocks.size(block))
    };
    (0..scan.blocks.count()).map(has_ended).collect()
}

/// The blocks that the old and new blocks of these calls point to. One that never returned may have copied anywhere.
fn held_by_reallocs(scan: &Scan, calls: Vec<&ReallocInProgress>) -> Vec<Vertex> {
    if calls.iter().any(|call| call.new.is_none()) {
        return scan.strays.iter().map(|word| word.target).collect();
    }
    let mut ranges: Vec<_> = calls.iter().flat_map(|call| call.new.iter().chain([&call.old])).collect();
    ranges.sort_by_key(|range| range.start);
    let (mut held, mut covered) = (Vec::new(), 0);
    for range in ranges {
        let [first, end] = [range.start, range.end].map(|at| scan.strays.partition_point(|word| word.location < at));
        held.extend(scan.strays[first.max(covered)..end.max(covered)].iter().map(|word| word.target));
        covered = covered.max(end);
    }
    held
}

impl OpenScan {
    fn new(scan: Scan, reallocating: Vec<Range<u64>>) -> Self {
        Self { scan, linker: None, reallocating, words: 0, last_location: 0, unread: Vec::new(), other_bytes: 0 }
    }

    fn footprint(&self) -> usize {
        let (edges, kept) = self.linker.as_ref().map_or((0, 0), |it| (it.edges.edge_count(), it.kept_words));
        self.scan.footprint(edges) + kept * 32 + self.scan.registers.len() * 32 + self.other_bytes
    }

    fn add(&mut self, note: ScanNote) -> Result<(), &'static str> {
        self.other_bytes += 128;
        let scan = &mut self.scan;
        match note {
            ScanNote::Words(words) => self.add_words(words)?,
            ScanNote::Module { .. } | ScanNote::Root { .. } if self.linker.is_some() => return Err(DAMAGED),
            ScanNote::Module { module, is_loader } => {
                self.other_bytes += module.path.len() + module.build_id.len();
                let (file, addresses) = ((&module).into(), module.start..module.end);
                scan.modules.insert(module.id, ScanModule { file, bias: module.bias, addresses, is_loader });
            }
            ScanNote::Root { start, end, .. } if start > end => return Err(DAMAGED),
            ScanNote::Root { start, end, kind } => {
                scan.roots.push(RootRange { addresses: start..end, kind, words: Vec::new() });
            }
            ScanNote::Thread { tid, name } => {
                self.other_bytes += name.len();
                scan.thread_names.insert(tid, lossy_text(name));
            }
            ScanNote::Registers { tid, words } => {
                for word in words.iter() {
                    let value = word.map_err(|_| DAMAGED)?.value;
                    let blocks = targets(&scan.blocks, scan.blocks.candidates(value), value);
                    scan.registers.extend(blocks.into_iter().flatten().map(|block| (tid, block)));
                }
            }
            ScanNote::Missing { what: Missing::Memory { start, end }, why } => self.unread.push((start..end, why)),
            ScanNote::Missing { what, why } => {
                let what = match what {
                    Missing::Registers { .. } => "a thread's registers were",
                    _ => "a thread's stack and registers were",
                };
                scan.doubt.get_or_insert_with(|| format!("{what} not read, because {}", why.describe()));
            }
            ScanNote::Pages { page_bytes, has_glibc_malloc } => {
                scan.pages = Some(ScannedPages::new(page_bytes, has_glibc_malloc).ok_or(DAMAGED)?);
            }
            _ => {
                if let Some(pages) = &mut scan.pages {
                    pages.add(note, scan.has_unseen_blocks).map_err(|_| DAMAGED)?;
                }
            }
        }
        Ok(())
    }

    fn add_words(&mut self, words: Words) -> Result<(), &'static str> {
        let linker =
            self.linker.get_or_insert_with(|| Linker::new(&mut self.scan, std::mem::take(&mut self.reallocating)));
        let (mut step, mut candidates) = (Vec::with_capacity(WORDS_IN_STEP), Vec::new());
        for word in words.iter() {
            let word = word.ok().filter(|word| word.location > self.last_location).ok_or(DAMAGED)?;
            self.last_location = word.location;
            self.words += 1;
            step.push(word);
            if step.len() == WORDS_IN_STEP {
                linker.link(&mut self.scan, &step, &mut candidates);
                step.clear();
            }
        }
        linker.link(&mut self.scan, &step, &mut candidates);
        if linker.edges.edge_count() + linker.kept_words > MAX_COUNT {
            return Err("has too many pointers to analyse");
        }
        Ok(())
    }

    fn finish(self, pause_us: u64, has_lost_events: bool) -> Scan {
        let Self { mut scan, linker, reallocating, unread, .. } = self;
        let linker = linker.unwrap_or_else(|| Linker::new(&mut scan, reallocating));
        scan.graph = linker.edges.finish(scan.blocks.count() as usize);
        scan.pause_us = pause_us;
        let matters = |range: &Range<u64>| {
            let next_root = scan.roots.partition_point(|root| root.addresses.end <= range.start);
            scan.has_unseen_blocks
                || scan.blocks.overlaps(range)
                || scan.roots.get(next_root).is_some_and(|root| root.addresses.start < range.end)
        };
        if let Some((_, why)) = unread.iter().find(|(range, _)| matters(range)) {
            scan.doubt.get_or_insert_with(|| format!("some memory was not read, because {}", why.describe()));
        }
        if scan.roots.is_empty() {
            scan.doubt.get_or_insert_with(|| "it lists no roots".to_owned());
        }
        if has_lost_events {
            scan.doubt = Some("events before it are missing".to_owned());
        }
        scan
    }
}
