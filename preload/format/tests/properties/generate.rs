//! Histories of calls. Most behave as glibc does, so that the packer's guesses come true; the rest are extreme.

use crate::model::{Block, Call, Fact, note};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use std::collections::HashMap;
use track_format::event::{Frame, HeapId, MALLOC_HEAP, MMAP_HEAP, ThreadId, Tick};
use track_format::note::{Ending, Module, Note};

fn extreme() -> impl Strategy<Value = u64> {
    let near_a_power = (0..64_u32, -24..24_i64).prop_map(|(bit, by)| (1_u64 << bit).wrapping_add_signed(by));
    prop_oneof![any::<u64>(), near_a_power, select(&[0, 1, u64::MAX][..])]
}

fn size() -> impl Strategy<Value = u64> {
    prop_oneof![8 => select(&[0, 16, 24, 25, 100][..]), 3 => 0..9000_u64, 1 => extreme()]
}

fn heap() -> impl Strategy<Value = HeapId> {
    prop_oneof![20 => Just(MALLOC_HEAP), 2 => Just(MMAP_HEAP), 1 => any::<u32>()]
}

fn stack() -> impl Strategy<Value = Vec<Frame>> {
    // Eight callees are more than the interner links, so its hashed children are reached too.
    let usual = (0..8_u64).prop_map(|function| Frame::new(1, 0x5555_0000_1000 + function * 77));
    prop_oneof![6 => vec(usual.clone(), 0..3), 2 => vec(usual, 0..12), 1 => vec(extreme().prop_map(Frame), 0..4)]
}

fn any_note() -> impl Strategy<Value = Call> {
    (0..5, extreme(), extreme(), heap(), vec(any::<u8>(), 0..150)).prop_map(|(kind, a, b, heap, text)| {
        let text = &text[..];
        note(&match kind {
            0 => Note::Mark { label: text, time_us: a },
            1 => Note::FreeRange { heap, address: a, size: b },
            2 => Note::End { how: Ending::Exec, time_us: a, peak_rss_kib: b },
            3 => Note::Resumed,
            _ => Note::Module(Module {
                id: a as u16,
                bias: a,
                start: a,
                end: b,
                path: text,
                build_id: &text[..text.len() / 8],
                file_size: b,
                modified_ns: a,
            }),
        })
    })
}

#[derive(Debug, Clone)]
enum Move {
    Switch(ThreadId),
    Alloc {
        heap: HeapId,
        size: u64,
        frames: Vec<Frame>,
        times: usize,
    },
    FreeNewest,
    /// Frees neighbouring live blocks, oldest first.
    FreeRun(Index, usize),
    Realloc(Index, u64, Vec<Frame>),
    Verbatim(Call),
}

fn any_move() -> impl Strategy<Value = Move> {
    let block = || (extreme(), size(), stack()).prop_map(|(address, size, frames)| Block { address, size, frames });
    let verbatim = prop_oneof![
        (heap(), block()).prop_map(|(heap, block)| Call::Alloc(heap, block)),
        (heap(), extreme()).prop_map(|(heap, address)| Call::Free(heap, address)),
        extreme().prop_map(Call::ReallocBegin),
        block().prop_map(Call::Realloc),
        select(vec![Call::ReallocFreed, Call::ReallocFailed]),
        (extreme(), extreme(), 0..9000_u64, 0..9000_u64).prop_map(|(time_us, rss_kib, file_kib, recorder_kib)| {
            Call::Tick(Tick { time_us, rss_kib, file_kib, recorder_kib })
        }),
        any_note(),
    ];
    prop_oneof![
        2 => prop_oneof![8 => 0..5_u32, 1 => any::<u32>()].prop_map(Move::Switch),
        6 => (heap(), size(), stack(), prop_oneof![9 => Just(1), 1 => 2..70_usize])
            .prop_map(|(heap, size, frames, times)| Move::Alloc { heap, size, frames, times }),
        2 => Just(Move::FreeNewest),
        2 => (any::<Index>(), 1..8_usize).prop_map(|(at, count)| Move::FreeRun(at, count)),
        1 => (any::<Index>(), size(), stack()).prop_map(|(at, size, frames)| Move::Realloc(at, size, frames)),
        3 => verbatim.prop_map(Move::Verbatim),
    ]
}

#[derive(Default)]
struct Program {
    thread: ThreadId,
    used: u64,
    /// Heap, address and chunk size.
    live: Vec<(HeapId, u64, u64)>,
    bins: HashMap<u64, Vec<u64>>,
    facts: Vec<Fact>,
}

impl Program {
    fn allocate(&mut self, heap: HeapId, size: u64, frames: Vec<Frame>) -> Block {
        let chunk = (size.wrapping_add(23) & !15).max(32);
        // A small request may be cut from a larger free chunk.
        let reused = [chunk, 112].iter().find_map(|bin| self.bins.get_mut(bin)?.pop());
        let address = reused.unwrap_or_else(|| {
            let address = self.used.wrapping_add(0x5555_5555_92a0);
            self.used = self.used.wrapping_add(chunk);
            address
        });
        self.live.push((heap, address, chunk));
        Block { address, size, frames }
    }

    fn release(&mut self, at: usize) -> Option<(HeapId, u64)> {
        let (heap, address, chunk) = (at < self.live.len()).then(|| self.live.remove(at))?;
        self.bins.entry(chunk).or_default().push(address);
        Some((heap, address))
    }

    fn free(&mut self, at: usize) {
        if let Some((heap, address)) = self.release(at) {
            self.facts.push((self.thread, Call::Free(heap, address)));
        }
    }

    fn make(&mut self, step: Move) {
        let live = self.live.len().max(1);
        match step {
            Move::Switch(thread) => self.thread = thread,
            Move::Alloc { heap, size, frames, times } => {
                for _ in 0..times {
                    let block = self.allocate(heap, size, frames.clone());
                    self.facts.push((self.thread, Call::Alloc(heap, block)));
                }
            }
            Move::FreeNewest => self.free(live - 1),
            Move::FreeRun(at, count) => (0..count).for_each(|_| self.free(at.index(live))),
            Move::Realloc(at, size, frames) => {
                if let Some((_, address)) = self.release(at.index(live)) {
                    let block = self.allocate(MALLOC_HEAP, size, frames);
                    self.facts.extend([Call::ReallocBegin(address), Call::Realloc(block)].map(|c| (self.thread, c)));
                }
            }
            Move::Verbatim(call) => self.facts.push((self.thread, call)),
        }
    }
}

pub fn history(most_moves: usize) -> impl Strategy<Value = Vec<Fact>> {
    vec(any_move(), 0..most_moves).prop_map(|moves| {
        let mut program = Program::default();
        moves.into_iter().for_each(|step| program.make(step));
        program.facts
    })
}

/// Sorted positions from 0 to `length`, the last being `length` itself.
pub fn cuts(picks: &[Index], length: usize) -> Vec<usize> {
    let mut cuts: Vec<_> = picks.iter().map(|pick| pick.index(length + 1)).chain([length]).collect();
    cuts.sort_unstable();
    cuts
}
