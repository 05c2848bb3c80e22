//! The replay of one process, fed batch by batch.

mod folding;

use super::facts::{Ended, Launch, Mark, ProcessFacts, ProcessSummary, ThreadName, UnwinderComparison};
use crate::model::figures::Figure;
use crate::model::ids::Birth;
use crate::replay::boundary::Boundary;
use crate::replay::clock::{Ages, Clock};
use crate::replay::gpu::{CountedSpans, PagingRecord, Transfers, charge_copy};
use crate::replay::heaps::{Calls, HeapMut, Heaps};
use crate::replay::limits::{LimitExceeded, MAX_ACCOUNTS, MAX_THREADS, MemoryBudget, at_most};
use crate::replay::observer::Observers;
use crate::replay::options::ReplayOptions;
use crate::replay::resident::{Knowledge, RssParts, RssTracker};
use crate::replay::scans::{Instant, ScanReader};
use crate::replay::series::RssHistory;
use crate::replay::stacks::{FrameName, LoadedModule, StackTable};
use crate::replay::stats::Fault;
use crate::replay::text::lossy_text;
use crate::symbols::is_system_allocator;
use anyhow::{Result, ensure};
use std::path::Path;
use std::sync::Arc;
use track_format::event::{Event, Frame, HeapId, MALLOC_HEAP, MMAP_HEAP, Tick};
use track_format::extra_note::ExtraNote;
use track_format::note::{Direction, Ending, Note, UNJOINED_THREAD};
use track_format::process::Origin;
use track_format::scan::ScanNote;
use track_format::unpack::Batch;

/// Bounds the memory that a program can claim by marking in a loop, or by losing events for ever new reasons.
const MAX_MARKS: usize = 100_000;
pub(crate) const MAX_LOSSES: usize = 8;
pub(crate) const MAX_LAUNCHES: usize = 1 << 20;
/// A failure follows its launch at once, but for those of other threads.
const LAUNCHES_IN_FLIGHT: usize = 4096;

pub struct ProcessReplay {
    facts: ProcessFacts,
    /// The stack table. It is shared with the summaries, and copied only if it grows while one is still held.
    stacks: Arc<StackTable>,
    heaps: Heaps,
    calls: Calls,
    next_sequence: u32,
    /// The boundaries of the window that are still ahead.
    since: Option<Boundary>,
    at: Option<Boundary>,
    ending: Option<Ending>,
    resident: RssTracker,
    ages: Ages,
    paused_since_us: Option<u64>,
    counted: CountedSpans,
    scans: ScanReader,
    budget: MemoryBudget,
    /// How many names, labels and paths it keeps, and their bytes.
    texts: (usize, usize),
    /// Whether it has gone on from a fold.
    is_resumed: bool,
}

impl ProcessReplay {
    /// Starts a replay. `facts` are those that are known before any event.
    pub fn new(facts: ProcessFacts, window: [Boundary; 2], options: &ReplayOptions, budget: MemoryBudget) -> Self {
        let (clock, start) = (Clock { time_us: facts.start_us, ..Clock::default() }, &facts.start);
        let missed_allocations = start.origin == Origin::Attach || start.paused || start.sample_bytes != 0;
        let [since, at] = window.map(Some);
        let mut replay = Self {
            heaps: Heaps::new(start, !options.without_shapes, &clock),
            paused_since_us: start.paused.then_some(facts.start_us),
            ages: Ages::default(),
            counted: CountedSpans::default(),
            scans: ScanReader::default(),
            budget,
            texts: (0, 0),
            is_resumed: false,
            facts: ProcessFacts { end_us: facts.start_us, missed_allocations, ..facts },
            resident: RssTracker::default(),
            stacks: Arc::default(),
            calls: Calls::new(clock, options.by_thread),
            next_sequence: 1,
            since,
            at,
            ending: None,
        };
        replay.cross_boundaries(None);
        replay
    }

    /// Gives the process its observers. It must come before any event.
    pub fn watch(&mut self, observers: impl FnOnce(&ProcessFacts) -> Observers) {
        let observers = observers(&self.facts);
        if !observers.is_empty() {
            self.calls.by_thread = true;
            self.heaps.watch(observers);
        }
    }

    /// Counts the threads after the first so many as one. It must come before any event.
    pub fn keep_threads_apart(&mut self, count: u32) {
        self.calls.last_thread_apart = count;
    }

    pub fn observers(&self) -> Option<&Observers> {
        self.heaps.observers()
    }

    pub fn end_watch(&mut self) -> Observers {
        self.heaps.end_watch(&self.calls.clock, self.facts.end_us).unwrap_or_default()
    }

    /// Applies the member with this sequence number. After an error nothing more can be applied.
    pub fn feed(&mut self, sequence: u32, batch: &Batch) -> Result<()> {
        if sequence < self.next_sequence {
            return Ok(());
        }
        ensure!(sequence == self.next_sequence, "part {} of its events is missing", self.next_sequence);
        self.next_sequence = sequence.saturating_add(1);
        let events = Arc::make_mut(&mut self.stacks).extend(batch)?;
        self.calls.switch_to(0);
        let (mut heap, mut events) = (MALLOC_HEAP, &*events);
        while let Some(&event) = events.first() {
            let mut applied = 1;
            match event {
                Event::Heap(next) => heap = next,
                Event::Thread(thread) => self.calls.switch_to(thread),
                Event::Tick(position) => self.tick(batch.ticks[position as usize]),
                Event::Note(position) => {
                    if let Some(note) = batch.note(position) {
                        self.note(note);
                    } else if let Some(note) = batch.extra_note(position) {
                        self.extra_note(note);
                    }
                }
                Event::Alloc { address, size, stack } if heap == MMAP_HEAP => {
                    self.change(heap, |calls, mmap| calls.map(mmap, address, size, stack));
                }
                // A realloc is always malloc's, though another thread may have changed the heap since it began.
                Event::Alloc { .. } | Event::Free { .. } => applied = self.apply_calls(heap, events),
                _ if heap == MALLOC_HEAP => applied = self.apply_calls(heap, events),
                _ => applied = self.apply_calls(MALLOC_HEAP, &events[..1]),
            }
            events = &events[applied..];
        }
        Ok(self.claim_memory(true)?)
    }

    /// A member holds a few million events at most, so checking after each is soon enough.
    pub fn claim_memory(&mut self, with_blocks: bool) -> Result<(), LimitExceeded> {
        let (nodes, frames, accounts) = (self.stacks.nodes.len(), self.stacks.frames.len(), self.heaps.accounts());
        let threads = self.calls.thread_count().max(self.facts.threads.len());
        at_most(threads, MAX_THREADS, "threads")?;
        at_most(accounts.1, MAX_ACCOUNTS, accounts.0)?;
        let mut holdings = vec![
            accounts,
            ("stack nodes", nodes, nodes * 64),
            ("code addresses", frames, frames * 384),
            ("threads", threads, threads * 224 + self.calls.young_bytes()),
            ("names, labels and paths", self.texts.0, 2 * self.texts.1),
            self.scans.holdings(),
        ];
        holdings.extend(with_blocks.then(|| self.heaps.live_holdings()).into_iter().flatten());
        self.budget.claim(&holdings)
    }

    /// Its part of the memory that all may use, which is given back when that is dropped.
    pub fn into_budget(self) -> MemoryBudget {
        self.budget
    }

    /// Lets `drop_some` remove launches from its facts.
    pub fn drop_launches(&mut self, drop_some: impl FnOnce(&mut ProcessFacts)) {
        let size = |it: &ProcessFacts| (it.launches.len(), it.launches.iter().map(|it| it.path.len()).sum::<usize>());
        let before = size(&self.facts);
        drop_some(&mut self.facts);
        let after = size(&self.facts);
        self.texts = (self.texts.0 - (before.0 - after.0), self.texts.1.saturating_sub(before.1 - after.1));
    }

    fn count_text(&mut self, bytes: usize) {
        self.texts = (self.texts.0 + 1, self.texts.1 + bytes);
    }

    /// Applies at least one event, and gives how many.
    fn apply_calls(&mut self, id: HeapId, mut events: &[Event]) -> usize {
        if id != MALLOC_HEAP {
            let plain = |event: &&Event| matches!(event, Event::Alloc { .. } | Event::Free { .. });
            events = &events[..events.iter().take(4096).take_while(plain).count()];
        }
        let births = [&self.since, &self.at].into_iter().filter_map(|boundary| match boundary {
            Some(Boundary::Birth(birth)) => Some(*birth),
            _ => None,
        });
        let (last, mut applied) = (births.min().unwrap_or(Birth::MAX), 1);
        let has_all_blocks = self.stacks.python.objects != Some(id);
        match self.heaps.plain_malloc().filter(|_| id == MALLOC_HEAP) {
            Some(mut malloc) => applied = self.calls.apply(&mut malloc, events, last),
            None => self.change(id, |calls, heap| {
                applied = calls.apply(heap, events, last);
                if id != MALLOC_HEAP {
                    let unknown_frees = std::mem::take(&mut calls.unknown_frees);
                    heap.fault(Fault::UnknownFree, if has_all_blocks { unknown_frees } else { 0 });
                }
            }),
        }
        let unknown_frees = std::mem::take(&mut self.calls.unknown_frees);
        if !self.facts.has_unseen_blocks() && !self.facts.gpu.has_started() && self.ending.is_none() {
            self.facts.unmatched_frees += unknown_frees;
        }
        self.cross_boundaries(None);
        applied
    }

    /// Does something to a heap, if there is one with this handle.
    fn change(&mut self, id: HeapId, change: impl FnOnce(&mut Calls, &mut HeapMut)) {
        match self.heaps.get(id) {
            Some(mut heap) => change(&mut self.calls, &mut heap),
            None if self.facts.start.origin == Origin::Attach || !self.facts.losses.is_empty() => {}
            None => self.facts.misuse.unknown_handles += 1,
        }
        self.cross_boundaries(None);
    }

    fn free_all(&mut self, id: HeapId) {
        self.change(
            id,
            |calls, heap| if id > MMAP_HEAP { calls.free_all(heap) } else { heap.fault(Fault::BuiltIn, 1) },
        );
        self.heaps.cleared(id);
    }

    fn is_inside_window(&self) -> bool {
        self.since.is_none() && self.at.is_some()
    }

    fn transfer(&mut self, address: u64, size: u64, direction: Direction) {
        if self.is_inside_window() && size != 0 {
            let figure = if direction == Direction::ToDevice { Figure::ToDeviceBytes } else { Figure::ToHostBytes };
            let is_placed = self.heaps.transfer(address, address.saturating_add(size), figure);
            self.facts.transfers += Transfers::of(figure, size, if is_placed { 0 } else { size });
        }
    }

    /// The window or the recording has changed, at the latest time that is known.
    #[cold]
    fn note_counting(&mut self) {
        let now_ns = (self.facts.end_us - self.facts.start_us).saturating_mul(1000).max(self.heaps.managed.now_ns);
        self.counted.set(self.is_inside_window() && self.paused_since_us.is_none(), now_ns);
    }

    fn cross_boundaries(&mut self, mark: Option<&str>) {
        let clock = self.calls.clock;
        let reached = |boundary: &mut Boundary| match boundary {
            Boundary::Time(time_us) => clock.time_us >= *time_us,
            Boundary::Birth(birth) => clock.birth >= *birth,
            Boundary::Mark(label) => mark == Some(label),
            Boundary::End => false,
        };
        if self.since.take_if(reached).is_some() {
            self.facts.opened_after = Some(clock.birth);
            self.facts.window_us.0 = clock.time_us;
            self.resident.open_window();
            self.heaps.open_window(&clock);
            self.note_counting();
        }
        if let Some(at) = self.at.take_if(reached) {
            if self.since.take().is_some() {
                self.facts.window_reversed = true;
                self.heaps.open_window(&clock);
            }
            self.facts.window_us.1 = Some(clock.time_us);
            self.heaps.close_window(&clock);
            self.resident.close_window(&at);
            self.note_counting();
        }
    }

    fn run_time(&mut self, process_time_us: u64) -> u64 {
        let time_us = self.facts.start_us.saturating_add(process_time_us);
        self.facts.end_us = self.facts.end_us.max(time_us);
        time_us
    }

    fn tick(&mut self, tick: Tick) {
        let ended = self.calls.clock;
        self.calls.clock.time_us = self.run_time(tick.time_us).max(self.calls.clock.time_us);
        if tick.rss_kib != 0 {
            self.calls.clock.rss_bytes = tick.rss_kib.saturating_mul(1024);
        }
        self.resident.tick(tick, &self.calls.clock, &self.heaps);
        self.ages.tick(ended.time_us, &mut self.calls.clock);
        self.heaps.tick(&ended, &self.calls.clock);
        self.cross_boundaries(None);
    }

    fn note(&mut self, note: Note) {
        let clock = &self.calls.clock;
        match note {
            Note::Module(module) => {
                let loaded = LoadedModule { file: (&module).into(), bias: module.bias };
                Arc::make_mut(&mut self.stacks).modules.insert(module.id, loaded);
                self.count_text(module.path.len() + module.build_id.len());
            }
            Note::Thread { id, tid, name } => {
                let old = self.facts.threads.insert(id, ThreadName { tid, name: lossy_text(name) });
                self.count_text(name.len().saturating_sub(old.map_or(0, |old| old.name.len())));
            }
            Note::End { how, time_us, peak_rss_kib } => {
                // A journal can outlive its process's own ending, which recovery does not overrule.
                self.ending = self.ending.filter(|_| how == Ending::Killed).or(Some(how));
                self.run_time(time_us);
                self.resident.note_final_peak(peak_rss_kib);
            }
            Note::Resumed => self.ending = None,
            Note::Lost { reason } => self.lose(lossy_text(reason)),
            Note::UnwindersCompared { stacks, differences } => {
                self.facts.unwinders = Some(UnwinderComparison { stacks, differences });
            }
            Note::Recording { on, time_us } => {
                let time_us = self.run_time(time_us);
                if let Some(since_us) = std::mem::replace(&mut self.paused_since_us, (!on).then_some(time_us)) {
                    self.facts.add_pause(since_us, time_us);
                }
                self.facts.missed_allocations |= !on;
                self.heaps.set_recording(on);
                self.note_counting();
            }
            Note::Mark { label, time_us } => {
                let mark = Mark { label: lossy_text(label), time_us: self.run_time(time_us) };
                let awaited = Some(Boundary::Mark(mark.label.clone()));
                let keep = self.facts.marks.len() < MAX_MARKS || self.since == awaited || self.at == awaited;
                self.cross_boundaries(Some(&mark.label));
                self.heaps.mark(&mark.label, mark.time_us);
                if keep {
                    self.count_text(label.len());
                    self.facts.marks.push(mark);
                }
            }
            Note::HeapCreated { heap, kind, name } => self.heaps.create(heap, lossy_text(name), kind.into(), clock),
            Note::HeapDestroyed { heap } => {
                self.free_all(heap);
                self.heaps.destroy(heap);
            }
            Note::FreeAll { heap } => self.free_all(heap),
            Note::FreeRange { heap, address, size } => {
                self.change(heap, |calls, heap| calls.free_range(heap, address, size))
            }
            Note::Remapped { address, size } => self.change(MMAP_HEAP, |calls, mmap| calls.remap(mmap, address, size)),
            Note::Split { heap, address, old_size, new_size } => {
                self.change(heap, |calls, heap| calls.split(heap, address, old_size, new_size));
            }
            Note::Unallocated { heap, begin, end, cell } => {
                self.change(heap, |_, heap| heap.add_cells(begin, end, cell))
            }
            Note::Move { heap, from, to, size } => {
                self.change(heap, |calls, heap| calls.move_block(heap, from, to, size))
            }
            // The block may be one that a sample, a pause or a fork left out, which is no misuse.
            Note::Name { heap: MALLOC_HEAP, address, name }
                if name == UNJOINED_THREAD.as_bytes()
                    && !self.heaps.get(MALLOC_HEAP).is_some_and(|mut heap| heap.holds(address)) => {}
            Note::Name { heap, address, name } => {
                let name = self.heaps.block_name(name);
                self.change(heap, |calls, heap| heap.name(address, name, &calls.clock));
            }
            Note::Transfer { address, size, direction, .. } => self.transfer(address, size, direction),
            Note::Misuse { what } => self.facts.misuse.refuse(lossy_text(what)),
            Note::Launch { pid, path } if self.facts.launches.len() < MAX_LAUNCHES => {
                self.facts.launches.push(Launch { pid, path: lossy_text(path), time_us: clock.time_us });
                self.count_text(path.len());
            }
            Note::LaunchFailed { pid } => {
                let launches = &mut self.facts.launches;
                if let Some(age) = launches.iter().rev().take(LAUNCHES_IN_FLIGHT).position(|launch| launch.pid == pid) {
                    launches.remove(launches.len() - 1 - age);
                }
            }
            Note::Launch { .. } => {}
            Note::Gpu { stage } => self.facts.gpu.stage = Some(stage),
            Note::GpuHeap { heap, memory } => self.heaps.refine_kind(heap, memory.into()),
            // Threads read the clock a little before their records take their places.
            Note::GpuTime { time_ns } => self.heaps.managed.now_ns = self.heaps.managed.now_ns.max(time_ns),
            Note::GpuCopy { route, from, to, bytes } if self.is_inside_window() => {
                self.facts.transfers += charge_copy(&mut self.heaps, route, [from, to], bytes);
            }
            Note::GpuCopy { .. } => {}
            Note::GpuPaging { what, address, amount, time_ns } => {
                let paging = PagingRecord { what, address, amount, time_ns };
                self.facts.transfers += paging.charge(&mut self.heaps, &self.counted, &mut self.facts.gpu);
            }
            Note::GpuDropped { count } => {
                self.facts.gpu.dropped_records = self.facts.gpu.dropped_records.saturating_add(count);
            }
            Note::GpuTrouble { missing, reason } => self.facts.gpu.add_trouble(missing, reason),
        }
    }

    fn extra_note(&mut self, note: ExtraNote) {
        match note {
            ExtraNote::Scan(note) => self.scan_note(note),
            ExtraNote::NoUnwindTable { frame } => {
                Arc::make_mut(&mut self.stacks).without_table.insert(Frame(frame));
                self.count_text(2 * size_of::<Frame>());
            }
            ExtraNote::Python(note) => Arc::make_mut(&mut self.stacks).python.note(note),
            ExtraNote::Resident(reading) => self.resident.read(&reading, &self.heaps, self.knowledge()),
            ExtraNote::ResidentPeak { kib } => self.resident.note_unseen_peak(kib),
            ExtraNote::BuiltIn(outcome) => {
                Arc::make_mut(&mut self.stacks).blind_spots.note_outcome(outcome);
                self.count_text(size_of::<LoadedModule>() + note.encoded_len());
            }
            ExtraNote::BlindSpot(spot) => {
                Arc::make_mut(&mut self.stacks).blind_spots.note(spot);
                self.count_text(size_of::<LoadedModule>() + note.encoded_len());
            }
            ExtraNote::NamedFrame(named) => {
                Arc::make_mut(&mut self.stacks).name_frame(&named);
                self.count_text(size_of::<FrameName>() + named.function.len() + named.file.len());
            }
            _ => {}
        }
    }

    fn scan_note(&mut self, note: ScanNote) {
        let instant = Instant {
            heaps: &self.heaps,
            stacks: &self.stacks,
            calls: &mut self.calls,
            start_us: self.facts.start_us,
            is_after_window: self.at.is_none(),
            has_unseen_blocks: self.facts.has_unseen_blocks(),
            has_lost_events: !self.facts.losses.is_empty(),
        };
        self.scans.read(note, instant);
    }

    /// Records that events are missing.
    pub fn lose(&mut self, reason: String) {
        self.facts.missed_allocations = true;
        self.heaps.lose_events();
        if self.facts.losses.len() < MAX_LOSSES && !self.facts.losses.contains(&reason) {
            self.facts.losses.push(reason);
        }
    }

    /// The figures so far, of a process that may yet write more.
    pub fn summary(&self) -> ProcessSummary {
        let mut facts = self.facts.clone();
        facts.ended = match self.ending {
            Some(Ending::Exit) => Ended::Exit,
            Some(Ending::Exec) => Ended::Exec,
            Some(Ending::Killed) => Ended::Killed,
            Some(Ending::Detached) | None => Ended::Running,
        };
        if let Some(since_us) = self.paused_since_us {
            facts.add_pause(since_us, facts.end_us);
        }
        // A recorder that gives up ends in the same way, after a loss.
        facts.detached =
            self.ending == Some(Ending::Detached) && (facts.start.origin == Origin::Attach || facts.losses.is_empty());
        let resident = self.resident.history(&self.heaps, self.knowledge());
        self.explain_rss(&mut facts, &resident);
        let mut heaps = self.heaps.summaries(&self.calls.clock, facts.ended != Ended::Running);
        heaps[MALLOC_HEAP as usize].timeline.resident = Some(Arc::new(resident));
        if self.stacks.merged_processes != 0 {
            heaps.iter_mut().for_each(|heap| heap.count_all_as_survivors());
        }
        if self.since.is_some() {
            for heap in &mut heaps {
                heap.empty_window();
            }
        }
        let mut stacks = Arc::clone(&self.stacks);
        if stacks.scans.is_none()
            && let Some(scans) = self.scans.summary(&self.heaps, &self.calls)
        {
            Arc::make_mut(&mut stacks).scans = Some(Arc::new(scans));
        }
        let unseen_frees = self.heaps.malloc_stats().overwritten;
        if unseen_frees != 0 && !facts.missed_allocations && stacks.blind_spots.recorded().next().is_some() {
            Arc::make_mut(&mut stacks).blind_spots.unseen_frees = unseen_frees;
        }
        ProcessSummary { facts, stacks, heaps }
    }

    fn knowledge(&self) -> Knowledge {
        let ProcessFacts { start, paused_us, losses, .. } = &self.facts;
        let is_glibc = start.allocator.is_empty() || is_system_allocator(Path::new(&lossy_text(&start.allocator)));
        Knowledge {
            uses_glibc: is_glibc && self.stacks.blind_spots.recorded().next().is_none(),
            inherits: matches!(start.origin, Origin::Fork(_) | Origin::Attach),
            has_gaps: paused_us.is_some() || self.paused_since_us.is_some() || !losses.is_empty(),
        }
    }

    fn explain_rss(&self, facts: &mut ProcessFacts, resident: &RssHistory) {
        facts.peak_rss_bytes = self.resident.peak_bytes();
        facts.rss_parts = resident.peak.map(|peak| RssParts::of(&peak.shares));
        let most = self.resident.high_water(&self.heaps);
        facts.most_held_bytes = most.malloc_bytes.saturating_add(most.mmap_bytes);
        // Holes, and arenas that peak at different times, can double what malloc takes, if that much was ever freed.
        let allocated = self.heaps.malloc_stats().allocated_bytes() as u64;
        facts.rss_doubt_bytes = allocated.saturating_sub(most.malloc_bytes).min(most.malloc_bytes);
    }

    /// Notes that the process holds no lock any more. One whose recorder gave up could not say how it ended, and is
    /// taken to have exited unless its parent saw it `killed`.
    pub(crate) fn note_gone(&mut self, killed: bool) {
        let has_given_up = self.ending == Some(Ending::Detached) && !self.facts.losses.is_empty();
        if has_given_up && self.facts.start.origin != Origin::Attach {
            self.ending = Some(if killed { Ending::Killed } else { Ending::Exit });
        }
    }

    /// The figures of a process that writes no more. `still_running` says that its replay stopped early instead.
    pub fn finish(&mut self, still_running: bool) -> ProcessSummary {
        if let Some(mut malloc) = self.heaps.get(MALLOC_HEAP) {
            self.calls.abandon_reallocs(&mut malloc);
        }
        if self.ending.is_none() && !still_running {
            self.ending = Some(Ending::Killed);
            if self.facts.losses.is_empty() {
                self.lose("it was killed, or the trace was cut, before its last events were written".to_owned());
            }
        }
        self.scans.cut_short();
        // The table is now the summary's own, so it need not be copied.
        if let Some(scans) = self.scans.summary(&self.heaps, &self.calls) {
            Arc::make_mut(&mut self.stacks).scans = Some(Arc::new(scans));
        }
        self.summary()
    }
}
