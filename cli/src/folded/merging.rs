//! Adds up ended processes, so that a server which forks for ever has a fold of a bounded size.

use super::encoding::{Bytes, encoded_note};
use super::heap::{Account, Charge, Class, Estimate, Growth, Heap, History, Point};
use super::process::{Facts, Gpu, Node, Process, Unwinders};
use hashbrown::{HashMap, HashSet};
use track_format::blind_spot::BlindSpotNote;
use track_format::event::{Frame, ModuleId, NO_MODULE};
use track_format::extra_note::ExtraNote;
use track_format::note::{Module, Note};
use track_format::python::PythonNote;

/// The most different texts of each sort that are kept.
const MAX_TEXTS: usize = 8;
const MAX_LAUNCHES: usize = 1000;
const MAX_MARKS: usize = 100_000;
/// The first [`Estimate::what`] that is about the peak.
const AT_PEAK: u32 = 4;

/// The sum of some ended processes. Counts and leaks add up, and each peak is that of the highest.
/// Live blocks, threads, scans and the history of growth are left out.
#[derive(Default)]
pub struct Merger {
    sum: Process,
    /// The number of each module and of each named frame, by its note with a number of 0.
    modules: HashMap<Bytes, ModuleId>,
    named: HashMap<Bytes, Frame>,
    other_notes: HashSet<Bytes>,
    frames: HashMap<Frame, u32>,
    nodes: HashMap<(u32, u32), u32>,
    marks: HashMap<String, usize>,
}

/// What the frames of one process become.
#[derive(Default)]
struct FrameMap {
    /// The new id and the old bias of each module.
    modules: HashMap<ModuleId, (ModuleId, u64)>,
    named: HashMap<Frame, Frame>,
}

impl FrameMap {
    fn get(&self, frame: Frame) -> Frame {
        match (self.named.get(&frame), self.modules.get(&frame.module())) {
            (Some(&named), _) => named,
            (_, Some(&(id, bias))) => Frame::new(id, frame.address().wrapping_sub(bias)),
            _ if frame.module() == Frame::NUMBERED => Frame::numbered(0),
            _ => Frame::new(NO_MODULE, frame.address()),
        }
    }
}

/// A module as it is in every process that loads its file.
fn unplaced(module: Module, id: ModuleId) -> Module {
    Module { id, bias: 0, start: 0, end: 0, ..module }
}

fn module_note(module: Module) -> Bytes {
    let note = Note::Module(module);
    let mut bytes = vec![0; note.encoded_len()];
    note.encode_into(&mut bytes);
    bytes.into()
}

impl Merger {
    /// Adds a process as the replay has folded it. It may be a sum itself.
    pub fn add(&mut self, mut process: Process) {
        let frames = self.add_notes(&process.notes);
        let stacks = self.add_stacks(&process, &frames);
        self.add_facts(&mut process.facts);
        add_gpu(&mut self.sum.gpu, process.gpu);
        let sum = &mut self.sum;
        sum.merged += process.merged.max(1);
        sum.clock.birth = sum.clock.birth.max(process.clock.birth);
        sum.clock.time_us = sum.facts.end_us;
        for heap in process.heaps {
            let position = sum.heaps.iter().position(|known| known.name == heap.name).unwrap_or_else(|| {
                let History { start_us, slot_us, .. } = heap.history;
                let history = History { start_us, slot_us, ..History::default() };
                sum.heaps.push(Heap { name: heap.name.clone(), kind: heap.kind, history, ..Heap::default() });
                sum.heaps.len() - 1
            });
            add_heap(&mut sum.heaps[position], heap, &stacks);
        }
        let peak_of = |it: &super::Resident| it.highest_ever_bytes.max(it.kernel_peak_bytes);
        if sum.resident.slot_us == 0 || peak_of(&process.resident) > peak_of(&sum.resident) {
            sum.resident = process.resident;
        }
        sum.scans.skipped = sum.scans.skipped.take().or(process.scans.skipped);
        if process.scans.last.is_some() || process.scans.failure.is_some() {
            sum.scans.failure = Some("was dropped when the trace was folded".to_owned());
        }
    }

    /// The sum. Its accounts and its points are still one for each process.
    pub fn finish(mut self) -> Process {
        for heap in &mut self.sum.heaps {
            heap.timeline.sort_by_key(|point| point.time_us);
        }
        self.sum
    }

    fn add_notes(&mut self, notes: &[Bytes]) -> FrameMap {
        let mut map = FrameMap::default();
        for bytes in notes {
            if let Ok(Some(Note::Module(module))) = Note::decode(bytes) {
                let next = self.modules.len() + 1;
                if next < Frame::NUMBERED.into() {
                    let id = *self.modules.entry(module_note(unplaced(module, 0))).or_insert_with(|| {
                        self.sum.notes.push(module_note(unplaced(module, next as ModuleId)));
                        next as ModuleId
                    });
                    map.modules.insert(module.id, (id, module.bias));
                }
            } else if let Some(ExtraNote::NamedFrame(mut name)) = ExtraNote::decode(bytes) {
                let (old, next) = (std::mem::take(&mut name.frame), Frame::numbered(self.named.len() as u64 + 1));
                let new = *self.named.entry(encoded_note(&ExtraNote::NamedFrame(name))).or_insert_with(|| {
                    name.frame = next.0;
                    self.sum.notes.push(encoded_note(&ExtraNote::NamedFrame(name)));
                    next
                });
                map.named.insert(Frame(old), new);
            }
        }
        for mut note in notes.iter().filter_map(|bytes| ExtraNote::decode(bytes)) {
            match &mut note {
                ExtraNote::NamedFrame(_) => continue,
                ExtraNote::NoUnwindTable { frame } => *frame = map.get(Frame(*frame)).0,
                ExtraNote::Python(PythonNote::Interpreter { module }) => {
                    *module = map.get(Frame::new(*module, 0)).module();
                }
                ExtraNote::BuiltIn(outcome) => outcome.start = 0,
                ExtraNote::BlindSpot(BlindSpotNote::Suspect { module, .. }) => *module = unplaced(*module, 0),
                _ => {}
            }
            let bytes = encoded_note(&note);
            if self.other_notes.insert(bytes.clone()) {
                self.sum.notes.push(bytes);
            }
        }
        map
    }

    /// Gives the sum's number for each of the process's stacks.
    fn add_stacks(&mut self, process: &Process, map: &FrameMap) -> Vec<u32> {
        let (own, sum) = (&process.stacks, &mut self.sum.stacks);
        let mut numbers = vec![0];
        for node in &own.nodes {
            let frame = *self.frames.entry(map.get(Frame(own.frames[node.frame as usize]))).or_insert_with_key(|it| {
                sum.frames.push(it.0);
                sum.frames.len() as u32 - 1
            });
            let parent = numbers[numbers.len() - node.distance as usize];
            numbers.push(*self.nodes.entry((parent, frame)).or_insert_with(|| {
                sum.nodes.push(Node { distance: sum.nodes.len() as u32 + 1 - parent, frame });
                sum.nodes.len() as u32
            }));
        }
        numbers
    }

    fn add_facts(&mut self, more: &mut Facts) {
        let sum = &mut self.sum.facts;
        sum.end_us = sum.end_us.max(more.end_us);
        sum.ending = more.ending;
        sum.missed_allocations |= more.missed_allocations;
        sum.paused_us = sum.paused_us.max(more.paused_us);
        if let Some(since_us) = more.paused_since_us {
            let paused_us = more.paused_us.unwrap_or(0).saturating_add(more.end_us.saturating_sub(since_us));
            sum.paused_us = sum.paused_us.max(Some(paused_us));
        }
        sum.unmatched_frees += more.unmatched_frees;
        sum.unknown_handles += more.unknown_handles;
        add_different(&mut sum.losses, more.losses.drain(..));
        sum.refusals.append(&mut more.refusals);
        sum.launches.append(&mut more.launches);
        sum.launches.truncate(MAX_LAUNCHES);
        if let Some(Unwinders { stacks, differences }) = more.unwinders {
            let sum = sum.unwinders.get_or_insert_default();
            *sum = Unwinders { stacks: sum.stacks + stacks, differences: sum.differences + differences };
        }
        // Only the first mark of a label is a moment.
        for mark in more.marks.drain(..) {
            if let Some(&known) = self.marks.get(&mark.label) {
                sum.marks[known].time_us = sum.marks[known].time_us.min(mark.time_us);
            } else if sum.marks.len() < MAX_MARKS {
                self.marks.insert(mark.label.clone(), sum.marks.len());
                sum.marks.push(mark);
            }
        }
    }
}

fn add_different<T: PartialEq>(sum: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if sum.len() < MAX_TEXTS && !sum.contains(&item) {
            sum.push(item);
        }
    }
}

fn add_gpu(sum: &mut Gpu, more: Gpu) {
    sum.stage = sum.stage.max(more.stage);
    add_different(&mut sum.troubles, more.troubles);
    let (sum, more) = (&mut sum.totals, more.totals);
    for (sum, more) in sum.traffic.iter_mut().zip(more.traffic) {
        *sum = sum.wrapping_add(more);
    }
    sum.unplaced_bytes = sum.unplaced_bytes.wrapping_add(more.unplaced_bytes);
    sum.unplaced_faults = sum.unplaced_faults.wrapping_add(more.unplaced_faults);
    sum.dropped_records = sum.dropped_records.saturating_add(more.dropped_records);
    sum.overdue_records = sum.overdue_records.saturating_add(more.overdue_records);
}

fn add_heap(sum: &mut Heap, mut more: Heap, stacks: &[u32]) {
    let lower = if more.peak.bytes > sum.peak.bytes {
        sum.peak = more.peak;
        &mut *sum
    } else {
        &mut more
    };
    lower.accounts.iter_mut().for_each(|account| account.peak_bytes = 0);
    lower.estimates.retain(|estimate| estimate.what < AT_PEAK);

    let (first, names) = (sum.accounts.len() as u32, sum.names.len() as u32);
    sum.accounts.extend(more.accounts.iter().map(|&account| Account {
        stack: stacks[account.stack as usize],
        thread: 0,
        name: if account.name == 0 { 0 } else { names + account.name },
        unread_bytes: 0,
        ..account
    }));
    sum.names.append(&mut more.names);
    sum.classes.extend(more.classes.iter().map(|&it| Class { account: first + it.account, ..it }));
    sum.growths.extend(more.growths.iter().map(|&it| Growth { account: first + it.account, ..it }));
    sum.charges.extend(more.charges.iter().map(|&it| Charge { account: first + it.account, ..it }));
    sum.estimates.extend(more.estimates.iter().map(|&it| Estimate { account: first + it.account, ..it }));
    sum.faults.append(&mut more.faults);
    sum.fullness.held_bytes = sum.fullness.held_bytes.wrapping_add(more.fullness.held_bytes);
    sum.fullness.backing_bytes = sum.fullness.backing_bytes.wrapping_add(more.fullness.backing_bytes);
    sum.overwritten += more.overwritten;
    sum.slot_us = sum.slot_us.max(more.slot_us);
    sum.timeline.extend(more.timeline.iter().map(|&point| Point { last_bytes: 0, last_birth: 0, ..point }));
}
