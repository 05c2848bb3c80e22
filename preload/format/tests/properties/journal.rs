//! Merging and recovery, against a model of the recorder that can die between any two of its steps.

use crate::generate::{cuts, history};
use crate::model::{Block, Call, Fact, finish, members, note, read};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use track_format::event::{Frame, MALLOC_HEAP, ThreadId};
use track_format::journal::{Progress, SLOT_WORDS, chunk, header, record};
use track_format::merge::{BufferState, Merged, Source, merge};
use track_format::note::{Ending, Note};
use track_format::pack::Packer;
use track_format::process::ProcessId;
use track_format::recover::{processes, recover};

pub const PROCESS: ProcessId = 0x1234_5678_9abc_def0;
const RUN: u64 = 77;
const LANES: usize = 3;

#[derive(Default)]
struct Chunk {
    serial: u64,
    records: Vec<u64>,
    packed: usize,
    progress: Progress,
}

#[derive(Default)]
struct RecoveredBuffer {
    chunks: Vec<Chunk>,
    stamp: Option<u64>,
    thread: Option<ThreadId>,
    frames: Vec<Frame>,
    /// The stacks that have a number in the open chunk.
    remembered: Vec<Vec<Frame>>,
    state: BufferState,
}

impl Source for RecoveredBuffer {
    fn pending(&mut self) -> (&[u64], &mut BufferState) {
        let mut rests = self.chunks.iter().map(|chunk| &chunk.records[chunk.packed..]);
        (rests.find(|rest| !rest.is_empty()).unwrap_or_default(), &mut self.state)
    }

    fn consume(&mut self, words: usize) {
        self.chunks.iter_mut().find(|chunk| chunk.packed < chunk.records.len()).unwrap().packed += words;
    }
}

impl RecoveredBuffer {
    fn stack(&mut self, size: u64, frames: &[Frame]) -> Vec<u64> {
        if let Some(number) = self.remembered.iter().position(|known| known == frames) {
            return vec![record::shape(size, record::REMEMBERED, number)];
        }
        let kept = self.frames.iter().zip(frames).take_while(|(old, new)| old == new).count();
        self.frames = frames.to_vec();
        let new = frames[kept..].iter().map(|frame| frame.0);
        let remember = (!frames.len().is_multiple_of(3)).then(|| {
            self.remembered.push(frames.to_vec());
            record::head(record::REMEMBER, self.remembered.len() as u64 - 1)
        });
        [record::shape(size, kept, new.len())].into_iter().chain(new).chain(remember).collect()
    }

    fn allocation(&mut self, (short, wide): (u8, u8), heap: u32, block: &Block) -> Vec<u64> {
        let &Block { address, size, ref frames } = block;
        if heap == MALLOC_HEAP && address <= record::MAX_VALUE && size <= record::MAX_SHAPE_SIZE {
            [vec![record::head(short, address)], self.stack(size, frames)].concat()
        } else {
            [vec![record::head(wide, heap.into()), address, size], self.stack(0, frames)].concat()
        }
    }

    fn encode(&mut self, call: &Call) -> Vec<u64> {
        match *call {
            Call::Alloc(heap, ref block) => self.allocation((record::ALLOC, record::HEAP_ALLOC), heap, block),
            Call::Realloc(ref block) => self.allocation((record::REALLOC, record::WIDE_REALLOC), MALLOC_HEAP, block),
            Call::Free(MALLOC_HEAP, address @ ..=record::MAX_VALUE) => vec![record::head(record::FREE, address)],
            Call::Free(heap, address) => vec![record::head(record::HEAP_FREE, heap.into()), address],
            Call::ReallocBegin(address) => vec![record::head(record::REALLOC_BEGIN, address)],
            Call::ReallocFreed => vec![record::head(record::REALLOC_FREED, 0)],
            Call::ReallocFailed => vec![record::head(record::REALLOC_FAILED, 0)],
            Call::Note(ref bytes) => {
                let words = bytes.chunks(8).map(|word| word.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)));
                [record::head(record::NOTE, bytes.len() as u64)].into_iter().chain(words).collect()
            }
            Call::Tick(_) => unreachable!("ticks never pass through the journal"),
        }
    }
}

pub struct Recorder {
    buffers: [RecoveredBuffer; LANES],
    chunk_words: usize,
    chunks_made: u64,
    stamp: u64,
    last_lane: usize,
    /// Every call so far, with its stamp.
    made: Vec<(u64, Fact)>,
    packer: Packer,
    /// The bodies of the members in the trace, which are numbered from 1.
    trace: Vec<Vec<u8>>,
    members_written: u64,
    lossy: bool,
}

impl Recorder {
    pub fn new(chunk_words: usize) -> Self {
        Self {
            buffers: Default::default(),
            chunk_words,
            chunks_made: 0,
            stamp: 0,
            last_lane: LANES,
            made: Vec::new(),
            // Small, so that tables change under remembered stacks.
            packer: Packer::new(0).with_table_size(20),
            trace: Vec::new(),
            members_written: 1,
            lossy: false,
        }
    }

    pub fn record(&mut self, fact: &Fact) {
        let (thread, call) = fact;
        if matches!(call, Call::Tick(_)) || matches!(call, Call::ReallocBegin(address) if *address > record::MAX_VALUE)
        {
            return;
        }
        // A buffer keeps its stamp for as long as no other takes one, and stamps have gaps.
        let at = *thread as usize % LANES;
        if std::mem::replace(&mut self.last_lane, at) != at || self.made.len().is_multiple_of(37) {
            self.stamp += 1 + u64::from(thread % 2);
        }
        let buffer = &mut self.buffers[at];
        if buffer.chunks.last().is_none_or(|chunk| chunk.records.len() >= self.chunk_words) {
            self.chunks_made += 1;
            buffer.chunks.push(Chunk { serial: self.chunks_made, ..Chunk::default() });
            (buffer.stamp, buffer.thread, buffer.frames, buffer.remembered) = (None, None, Vec::new(), Vec::new());
        }
        let mut words = Vec::new();
        if buffer.stamp.replace(self.stamp) != Some(self.stamp) {
            words.push(record::head(record::STAMP, self.stamp));
        }
        if buffer.thread.replace(*thread) != Some(*thread) {
            words.push(record::head(record::THREAD, (*thread).into()));
        }
        words.extend(buffer.encode(call));
        buffer.chunks.last_mut().unwrap().records.extend(words);
        self.made.push((self.stamp, fact.clone()));
    }

    /// Writes one member, calling `may_die` after each step.
    fn write(&mut self, limit: u64, mut may_die: impl FnMut(&Self)) -> Merged {
        let merged = merge(&mut self.buffers, limit, &mut self.packer).unwrap();
        let sequence = self.trace.len() as u32 + 1;
        for buffer in 0..LANES {
            for chunk in self.buffers[buffer].chunks.iter_mut().filter(|c| usize::from(c.progress.after) != c.packed) {
                chunk.progress = Progress { sequence, before: chunk.progress.after, after: chunk.packed as u16 };
            }
            may_die(self);
        }
        self.trace.push(finish(&mut self.packer));
        may_die(self);
        self.members_written += 1;
        // Only some spent chunks are reused at once.
        for buffer in &mut self.buffers[1..] {
            let open = buffer.chunks.last().map(|chunk| chunk.serial);
            buffer.chunks.retain(|chunk| chunk.packed < chunk.records.len() || Some(chunk.serial) == open);
        }
        may_die(self);
        merged
    }

    /// The slots are out of order, and another process has some.
    pub fn journal(&self) -> Vec<u8> {
        let mut journal = Vec::new();
        let mut add = |fields: &[(usize, u64)], records: &[u64]| {
            let mut slot = vec![0; SLOT_WORDS * 8];
            for (at, word) in fields.iter().copied().chain((chunk::RECORDS..).zip(records.iter().copied())) {
                slot[at * 8..][..8].copy_from_slice(&word.to_le_bytes());
            }
            journal.extend_from_slice(&slot);
        };
        let (written, lossy) = ((header::MEMBERS_WRITTEN, self.members_written), (header::LOSSY, self.lossy.into()));
        add(&[(0, header::MAGIC), (header::PROCESS, PROCESS), (header::RUN, RUN), written, lossy], &[]);
        for (buffer, chunk) in (0..LANES).flat_map(|at| self.buffers[at].chunks.iter().rev().map(move |c| (at, c))) {
            let fields = [
                (0, chunk::MAGIC),
                (chunk::PROCESS, PROCESS),
                (chunk::BUFFER, buffer as u64),
                (chunk::SERIAL, chunk.serial),
                (chunk::COMMITTED, chunk.records.len() as u64),
                (chunk::PROGRESS, chunk.progress.to_word()),
            ];
            // A record that was being written at the death follows the committed ones.
            add(&fields, &[&chunk.records[..], &[record::head(record::ALLOC, 16)]].concat());
        }
        add(&[(0, header::MAGIC), (header::PROCESS, 5)], &[]);
        add(&[(0, chunk::MAGIC), (chunk::PROCESS, 5), (chunk::COMMITTED, 1)], &[record::head(record::FREE, 16)]);
        journal
    }

    fn facts_below(&self, limit: u64) -> Vec<Fact> {
        self.made.iter().filter(|(stamp, _)| *stamp < limit).map(|(_, fact)| fact.clone()).collect()
    }

    /// What a reader finds after the process died here.
    fn recovered(&self) -> Vec<Fact> {
        let next_sequence = self.trace.len() as u32 + 1;
        let members = members(&recover(&self.journal(), PROCESS, next_sequence).unwrap());
        for ((header, _), sequence) in members.iter().zip(next_sequence..) {
            assert_eq!((header.run, header.process, header.sequence), (RUN, PROCESS, sequence));
        }
        read(self.trace.iter().cloned().chain(members.into_iter().map(|(_, body)| body)))
    }

    fn assert_nothing_lost_or_doubled(&self) {
        assert!(self.recovered() == [self.facts_below(u64::MAX), vec![killed()]].concat());
    }
}

fn killed() -> Fact {
    (0, note(&Note::End { how: Ending::Killed, time_us: 0, peak_rss_kib: 0 }))
}

/// Records `facts`, and at each pick lets `write` have a limit that lags behind the newest stamp.
fn run(facts: &[Fact], picks: &[Index], lag: u64, chunk_words: usize, mut write: impl FnMut(&mut Recorder, u64)) {
    let (mut recorder, mut start) = (Recorder::new(chunk_words), 0);
    for end in cuts(picks, facts.len()) {
        facts[std::mem::replace(&mut start, end)..end].iter().for_each(|fact| recorder.record(fact));
        let limit = (recorder.stamp + 1).saturating_sub(lag);
        write(&mut recorder, limit);
    }
}

proptest! {
    #![proptest_config(crate::seeded(96))]

    #[test]
    fn merging_gives_exactly_the_calls_below_the_limit_in_order(
        facts in history(100), picks in vec(any::<Index>(), 0..5), lag in 0..4_u64, chunk_words in 1..200_usize,
    ) {
        run(&facts, &picks, lag, chunk_words, |recorder, limit| {
            assert_eq!(recorder.write(limit, |_| {}), Merged::Everything);
            assert_eq!(read(recorder.trace.clone()), recorder.facts_below(limit));
        });
    }
}

proptest! {
    #![proptest_config(crate::seeded(32))]

    #[test]
    fn each_call_is_found_once_wherever_the_process_dies(
        facts in history(50), picks in vec(any::<Index>(), 0..4), lag in 0..4_u64, chunk_words in 20..150_usize,
    ) {
        run(&facts, &picks, lag, chunk_words, |recorder, limit| {
            recorder.write(limit, Recorder::assert_nothing_lost_or_doubled);
        });
    }
}

#[test]
fn a_backlog_longer_than_a_member_is_split_by_merging_and_by_recovery() {
    let mut recorder = Recorder::new(chunk::CAPACITY - 8);
    (0..300_000).for_each(|n| recorder.record(&(n / 1000 % 4, Call::Free(MALLOC_HEAP, u64::from(n) * 16))));
    assert_eq!(members(&recover(&recorder.journal(), PROCESS, 1).unwrap()).len(), 2);
    recorder.assert_nothing_lost_or_doubled();
    assert_eq!(recorder.write(u64::MAX, |_| {}), Merged::UntilFull);
    recorder.assert_nothing_lost_or_doubled();
    assert_eq!(recorder.write(u64::MAX, |_| {}), Merged::Everything);
    assert!(read(recorder.trace.clone()) == recorder.facts_below(u64::MAX));
}

#[test]
fn members_that_the_trace_lost_leave_a_gap_in_the_numbers() {
    let mut recorder = Recorder::new(100);
    recorder.record(&(1, Call::Free(MALLOC_HEAP, 16)));
    recorder.write(u64::MAX, |_| {});
    let recovered = members(&recover(&recorder.journal(), PROCESS, 1).unwrap());
    assert_eq!(recovered[0].0.sequence, 2);
    assert_eq!(read(recovered.into_iter().map(|(_, body)| body)), [killed()]);
}

#[test]
fn a_lossy_journal_says_so() {
    let recorder = Recorder { lossy: true, ..Recorder::new(100) };
    let [(_, Call::Note(first)), last] = &recorder.recovered()[..] else { panic!("two notes were expected") };
    assert!(matches!(Note::decode(first), Ok(Some(Note::Lost { .. }))));
    assert_eq!(*last, killed());
}

#[test]
fn the_calls_before_a_damaged_record_are_kept() {
    let mut recorder = Recorder::new(100);
    let (good, bad) = ((1, Call::Free(MALLOC_HEAP, 16)), (1, Call::Note(vec![0])));
    [&good, &bad, &good].into_iter().for_each(|fact| recorder.record(fact));
    assert_eq!(recorder.recovered(), [good, (0, note(&Note::Lost { reason: b"its journal is damaged" })), killed()]);
}

#[test]
fn only_processes_with_a_ledger_are_recovered() {
    let journal = Recorder::new(100).journal();
    assert_eq!(processes(&journal).collect::<Vec<_>>(), [PROCESS, 5]);
    assert!(recover(&journal, 6, 1).is_err());
}
