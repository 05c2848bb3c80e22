//! Events with nothing left implied, and the plainest ways to pack them and to read them back.

use track_format::event::{EMPTY_STACK, Event, Frame, HeapId, MALLOC_HEAP, Node, StackId, ThreadId, Tick};
use track_format::member::{Header, Index};
use track_format::note::Note;
use track_format::pack::Packer;
use track_format::unpack::{Batch, Unpacker};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    /// Outermost first.
    pub frames: Vec<Frame>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Call {
    Alloc(HeapId, Block),
    Free(HeapId, u64),
    ReallocBegin(u64),
    Realloc(Block),
    ReallocFreed,
    ReallocFailed,
    Tick(Tick),
    Note(Vec<u8>),
}

pub type Fact = (ThreadId, Call);

pub fn note(note: &Note) -> Call {
    let mut bytes = vec![0; note.encoded_len()];
    assert_eq!(note.encode_into(&mut bytes), Some(bytes.len()));
    assert_eq!(Note::decode(&bytes), Ok(Some(*note)));
    Call::Note(bytes)
}

pub fn finish(packer: &mut Packer) -> Vec<u8> {
    packer.finish(|parts| parts.concat())
}

/// The body of one member.
pub fn pack(packer: &mut Packer, facts: &[Fact]) -> Vec<u8> {
    for (thread, call) in facts {
        packer.thread(*thread);
        match call {
            Call::Alloc(heap, block) => {
                let stack = packer.stack(&block.frames);
                packer.alloc(*heap, block.address, block.size, stack);
            }
            Call::Realloc(block) => {
                let stack = packer.stack(&block.frames);
                packer.realloc(block.address, block.size, stack);
            }
            Call::Free(heap, address) => packer.free(*heap, *address),
            Call::ReallocBegin(address) => packer.realloc_begin(*address),
            Call::ReallocFreed => packer.realloc_freed(),
            Call::ReallocFailed => packer.realloc_failed(),
            Call::Tick(tick) => packer.tick(*tick),
            Call::Note(bytes) => packer.note(&Note::decode(bytes).unwrap().unwrap()),
        }
    }
    finish(packer)
}

/// The header and body of each member of an undamaged trace.
pub fn members(mut trace: &[u8]) -> Vec<(Header, Vec<u8>)> {
    let (mut members, mut buffer) = (Vec::new(), Vec::new());
    while !trace.is_empty() {
        let index = Index::parse(trace).unwrap();
        let payload = index.inflate(trace, &mut buffer).unwrap();
        members.push((payload.header, payload.body.to_vec()));
        trace = &trace[index.member_len as usize..];
    }
    members
}

#[derive(Default)]
struct Table {
    number: u32,
    frames: Vec<Frame>,
    nodes: Vec<Node>,
}

impl Table {
    fn extend(&mut self, batch: &Batch) {
        if self.number != batch.table {
            *self = Self { number: batch.table, ..Self::default() };
        }
        assert_eq!((batch.first_frame as usize, batch.first_node as usize), (self.frames.len(), self.nodes.len() + 1));
        self.frames.extend(&batch.frames);
        self.nodes.extend(&batch.nodes);
    }

    fn block(&self, address: u64, size: u64, mut stack: StackId) -> Block {
        let mut frames = Vec::new();
        while stack != EMPTY_STACK {
            let node = self.nodes[stack as usize - 1];
            frames.push(self.frames[node.frame as usize]);
            stack = node.parent;
        }
        frames.reverse();
        Block { address, size, frames }
    }
}

/// What the bodies of one process's members say.
pub fn read(bodies: impl IntoIterator<Item = Vec<u8>>) -> Vec<Fact> {
    let (mut unpacker, mut batch, mut table) = (Unpacker::default(), Batch::default(), Table::default());
    let mut facts = Vec::new();
    for body in bodies {
        unpacker.unpack(&body, &mut batch).unwrap();
        table.extend(&batch);
        let (mut thread, mut heap) = (0, MALLOC_HEAP);
        for &event in &batch.events {
            let mut add = |call| facts.push((thread, call));
            match event {
                Event::Thread(next) => thread = next,
                Event::Heap(next) => heap = next,
                Event::Alloc { address, size, stack } => add(Call::Alloc(heap, table.block(address, size, stack))),
                Event::Realloc { address, size, stack } => add(Call::Realloc(table.block(address, size, stack))),
                Event::Free { address } => add(Call::Free(heap, address)),
                Event::ReallocBegin { address } => add(Call::ReallocBegin(address)),
                Event::ReallocFreed => add(Call::ReallocFreed),
                Event::ReallocFailed => add(Call::ReallocFailed),
                Event::Tick(at) => add(Call::Tick(batch.ticks[at as usize])),
                Event::Note(at) => add(Call::Note(batch.notes[at as usize].to_vec())),
            }
        }
    }
    facts
}
