//! Making a scan's notes from the memory of the calling process, which nothing changes meanwhile.

use super::glibc::{self, Layout};
use super::mappings::{self, Mapping};
use super::notes::{NOTE_BYTES, Sink, store_ranges};
use super::pages::{Memory, PAGES_AT_ONCE};
use super::ranges::RangeSet;
use super::request::Request;
use super::roots::{self, Roots, ThreadState};
use super::{glibc_heaps, residency, thread_cache, unrecorded};
use crate::base::arch::{ADDRESS_LIMIT, PAGE};
use crate::base::loader::{self, LoadedModule};
use crate::base::sys::descriptors::read_file;
use crate::base::sys::own_ranges;
use rustix::fd::BorrowedFd;
use std::ops::Range;
use track_format::event::ModuleId;
use track_format::note::{MAX_TEXT, Module};
use track_format::scan::{Missing, Obstacle, RangeKind, RootKind, ScanNote, WordEncoder};

const WORDS_AT_ONCE: usize = 4096;

/// The process's mappings, and the means of reading them.
pub struct Survey<'a> {
    process: BorrowedFd<'a>,
    layout: &'static Layout,
    memory: Memory,
    mappings: Vec<Mapping>,
    /// The recorder's own memory, which holds the address of nearly every block.
    own: RangeSet,
    /// The program's memory that this process, being a copy, has not got.
    pub withheld: Vec<Range<usize>>,
    /// Whether CUPTI may be loaded. Its blocks are left out of the trace, may lie anywhere, and point to others.
    has_gpu: bool,
}

impl<'a> Survey<'a> {
    pub fn take(request: Request, process: BorrowedFd<'a>, is_confined: bool) -> Result<Self, Obstacle> {
        let mappings = mappings::read(process)?;
        request.check_size(&mappings)?;
        let own = RangeSet::new(own_ranges::all().chain([crate::base::real::own_module()]));
        let layout = glibc::layout().ok_or(Obstacle::Unsupported)?;
        let memory = Memory::open(process, is_confined)?;
        let has_gpu = request.recorder.config.gpu;
        Ok(Self { process, layout, memory, mappings, own, withheld: Vec::new(), has_gpu })
    }

    /// Finds the start of the control block that holds `address`, by the word that points to itself.
    pub fn control_block_of(&self, address: usize) -> Option<usize> {
        let starts = (address.checked_sub(self.layout.control_block_bytes)? / 64 + 1..=address / 64).map(|it| it * 64);
        starts.rev().find(|&start| [0, 16].iter().all(|offset| self.memory.word(start + offset) == Some(start)))
    }

    /// Makes the notes on resident pages, which a copy cannot.
    pub fn describe_pages(&self, sink: Sink) -> Result<(), Obstacle> {
        residency::describe(&self.memory, &self.mappings, &self.own, sink)
    }

    /// Makes the other notes between a scan's first and its last, and gives the number of words.
    pub fn describe(&self, threads: &[ThreadState], sink: Sink) -> Result<u64, Obstacle> {
        let mut buffer = vec![0; NOTE_BYTES];
        let mut encoder = WordEncoder::new(&mut buffer);
        let targets = self.targets();
        let mut roots = Roots::new(&self.memory, &self.mappings, self.layout);
        let mut modules = 0;
        for (id, module) in (1..=ModuleId::MAX).zip(loader::all()) {
            self.announce(id, &module, sink)?;
            roots.add_module(id, &module);
            modules += 1;
        }
        if modules == 0 {
            return Err(Obstacle::Unsupported);
        }
        for thread in threads {
            let tid = thread.tid;
            let name = read_file(self.process, &format!("task/{tid}/comm")).unwrap_or_default();
            sink(ScanNote::Thread { tid, name: name.trim_ascii_end() })?;
            if !roots.add_thread(thread) {
                let why = thread.obstacle.unwrap_or(Obstacle::Unsupported);
                sink(ScanNote::Missing { what: Missing::Thread { tid }, why })?;
            } else if let Some(why) = thread.obstacle {
                sink(ScanNote::Missing { what: Missing::Registers { tid }, why })?;
            }
            // A coroutine's stack may be a block to which only the stack pointer leads.
            let values = thread.registers.iter().copied().chain([thread.stack_start, thread.thread_pointer]);
            for value in values.filter(|&value| targets.find(value).is_some()) {
                encoder.push(0, value as u64);
            }
            sink(ScanNote::Registers { tid, words: encoder.take() })?;
        }
        for part in &self.withheld {
            let what = Missing::Memory { start: part.start as u64, end: part.end as u64 };
            sink(ScanNote::Missing { what, why: Obstacle::NotInherited })?;
        }
        roots.add_threads_not_running(threads);
        roots.add_environment();
        let stacks = RangeSet::new(std::mem::take(&mut roots.stacks));
        store_ranges(RangeKind::Stack, stacks.ranges().iter().cloned(), sink)?;
        let malloc_locals = roots.malloc_locals();
        let ignored = self.announce_roots(roots, sink)?;

        let mut reader = WordReader { memory: &self.memory, targets, encoder, words: vec![0; WORDS_AT_ONCE], count: 0 };
        for mapping in self.mappings.iter().filter(|mapping| mapping.is_worth_reading()) {
            for part in ignored.parts_outside(mapping.range.clone()) {
                reader.read_written(mapping, part, sink)?;
            }
        }
        if !reader.encoder.is_empty() {
            sink(ScanNote::Words(reader.encoder.take()))?;
        }
        if glibc::provides_malloc() {
            glibc_heaps::describe(&self.memory, &self.mappings, &self.own, sink)?;
            let cached = RangeSet::new(malloc_locals.iter().flat_map(|it| thread_cache::chunks(&self.memory, it)));
            store_ranges(RangeKind::CachedChunk, cached.ranges().iter().cloned(), sink)?;
        }
        Ok(reader.count)
    }

    /// Gives the values that count as pointers. An empty block may lie at the very end of a mapping.
    fn targets(&self) -> RangeSet {
        let mappings = self.mappings.iter().filter(|it| !it.is_journal() && it.range.start < ADDRESS_LIMIT);
        let parts = mappings.flat_map(|mapping| self.own.parts_outside(mapping.range.clone()));
        RangeSet::new(parts.chain(self.withheld.iter().cloned()).map(|part| part.start..part.end + 1))
    }

    fn announce(&self, id: ModuleId, module: &LoadedModule, sink: Sink) -> Result<(), Obstacle> {
        let position = self.mappings.partition_point(|mapping| mapping.range.end <= module.range.start);
        let mapped = self.mappings.get(position).filter(|mapping| mapping.is_file());
        let path = match mapped {
            Some(mapping) if !module.name().starts_with(b"/") => &mapping.name,
            _ => module.name(),
        };
        let stat = rustix::fs::stat(path).ok().filter(|_| path.starts_with(b"/"));
        let modified_ns =
            |it: rustix::fs::Stat| (it.st_mtime as u64).wrapping_mul(1_000_000_000).wrapping_add(it.st_mtime_nsec);
        let described = Module {
            id,
            bias: module.bias() as u64,
            start: module.range.start as u64,
            end: module.range.end as u64,
            path: &path[..path.len().min(MAX_TEXT)],
            build_id: module.build_id(),
            file_size: stat.map_or(0, |stat| stat.st_size as u64),
            modified_ns: stat.map_or(0, modified_ns),
        };
        sink(ScanNote::Module { module: described, is_loader: module.is_loader() || roots::is_allocator(module) })
    }

    /// Stores the roots, and gives the memory that need not be read.
    fn announce_roots(&self, roots: Roots, sink: Sink) -> Result<RangeSet, Obstacle> {
        let Roots { mut found, ignored, .. } = roots;
        let ignored = RangeSet::new(ignored.into_iter().chain(self.own.ranges().iter().cloned()));
        let rooted = RangeSet::new(found.iter().map(|(range, _)| range.clone()));
        let explained = RangeSet::new(ignored.ranges().iter().chain(rooted.ranges()).cloned());
        let whole = self.mappings.iter().filter(|it| it.is_worth_reading() && (it.is_file() || self.has_gpu));
        let unrecorded = unrecorded::find(&self.memory, &self.mappings, self.layout);
        for range in RangeSet::new(whole.map(|it| it.range.clone()).chain(unrecorded)).ranges() {
            found.extend(explained.parts_outside(range.clone()).into_iter().map(|it| (it, RootKind::Mapping)));
        }
        found.sort_unstable_by_key(|(range, _)| range.start);
        let mut covered = 0;
        for (range, kind) in found {
            // A stack or an environment may be a global.
            let start = range.start.max(covered);
            if start < range.end {
                sink(ScanNote::Root { start: start as u64, end: range.end as u64, kind })?;
                covered = range.end;
            }
        }
        Ok(RangeSet::new(ignored.ranges().iter().flat_map(|range| rooted.parts_outside(range.clone()))))
    }
}

/// The part of a scan that turns memory into `Words` notes.
struct WordReader<'a> {
    memory: &'a Memory,
    targets: RangeSet,
    encoder: WordEncoder<'a>,
    words: Vec<usize>,
    count: u64,
}

impl WordReader<'_> {
    /// Reads the pages in a part of a mapping that the program may have written.
    fn read_written(&mut self, mapping: &Mapping, part: Range<usize>, sink: Sink) -> Result<(), Obstacle> {
        let mut written = [false; PAGES_AT_ONCE];
        let mut page = part.start / PAGE * PAGE;
        while page < part.end {
            let written = &mut written[..(part.end - page).div_ceil(PAGE).min(PAGES_AT_ONCE)];
            self.memory.find_written(mapping, page, written);
            for run in written.chunk_by(|first, second| first == second) {
                let end = page + run.len() * PAGE;
                if run[0] {
                    self.read(page.max(part.start.next_multiple_of(8))..end.min(part.end & !7), sink)?;
                }
                page = end;
            }
        }
        Ok(())
    }

    fn read(&mut self, range: Range<usize>, sink: Sink) -> Result<(), Obstacle> {
        let mut at = range.start;
        while at < range.end {
            let wanted = ((range.end - at) / 8).min(WORDS_AT_ONCE);
            let count = self.memory.read(at, &mut self.words[..wanted]);
            if count == 0 {
                let start = at;
                while at < range.end && self.memory.word(at).is_none() || at == start {
                    at = (at + 1).next_multiple_of(PAGE);
                }
                let what = Missing::Memory { start: start as u64, end: at.min(range.end) as u64 };
                sink(ScanNote::Missing { what, why: Obstacle::Unreadable })?;
            }
            self.encode(at, count, sink)?;
            at += 8 * count;
        }
        Ok(())
    }

    /// Encodes the pointers among the first `count` of the words, which were read from `start`.
    fn encode(&mut self, start: usize, count: usize, sink: Sink) -> Result<(), Obstacle> {
        let ranges = self.targets.ranges();
        let span = ranges.first().map_or(0, |it| it.start)..ranges.last().map_or(0, |it| it.end);
        let mut recent = 0..0;
        for (position, &value) in self.words[..count].iter().enumerate() {
            if !span.contains(&value) {
                continue;
            }
            if !recent.contains(&value) {
                let Some(target) = self.targets.find(value) else { continue };
                recent = target.clone();
            }
            if self.encoder.is_full() {
                sink(ScanNote::Words(self.encoder.take()))?;
            }
            self.encoder.push((start + 8 * position) as u64, value as u64);
            self.count += 1;
        }
        Ok(())
    }
}
