//! Turns the body of an events member back into events. It needs no other member.

use crate::Error;
use crate::columns::{COLUMNS, Column, ColumnReader, after_address_step, after_step, op};
pub use crate::columns::{MAX_NODES, MAX_OPS};
use crate::event::{Event, Frame, Node, StackId, Tick};
use crate::extra_note::ExtraNote;
use crate::note::Note;
use crate::predict::Predictor;

/// The contents of one member. Every frame and stack number in it is below the end of its own lists.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Batch {
    /// The number of the stack table. When it differs from the previous member's, frames and nodes are numbered anew.
    pub table: u32,
    /// The number of `frames[0]`; a table's frames count from 0.
    pub first_frame: u32,
    pub frames: Vec<Frame>,
    /// The number of `nodes[0]`; a table's nodes count from 1.
    pub first_node: StackId,
    pub nodes: Vec<Node>,
    pub events: Vec<Event>,
    pub ticks: Vec<Tick>,
    /// The encoded notes, which [`Note::decode`] is known to accept.
    pub notes: Vec<Box<[u8]>>,
}

impl Batch {
    pub fn decode(body: &[u8]) -> Result<Self, Error> {
        let mut batch = Self::default();
        Unpacker::default().unpack(body, &mut batch)?;
        Ok(batch)
    }

    /// Gives the note of an [`Event::Note`], or `None` if it is of a kind that a later release added.
    pub fn note(&self, position: u32) -> Option<Note<'_>> {
        Note::decode(self.notes.get(position as usize)?).ok()?
    }

    /// Gives the note of an [`Event::Note`] for which [`Self::note`] gives none, if this release knows its kind.
    pub fn extra_note(&self, position: u32) -> Option<ExtraNote<'_>> {
        ExtraNote::decode(self.notes.get(position as usize)?)
    }

    fn check_table_size(&self) -> Result<(), Error> {
        let ends = [self.first_frame as usize + self.frames.len(), self.first_node as usize + self.nodes.len()];
        if ends.iter().any(|&end| end > MAX_NODES as usize) {
            return Err(Error::PastLimit("the size of a stack table"));
        }
        Ok(())
    }
}

/// A decoder of members, which keeps its working memory from one to the next.
pub struct Unpacker {
    predictor: Predictor,
    run_ends: Vec<StackId>,
}

impl Default for Unpacker {
    fn default() -> Self {
        Self { predictor: Predictor::new(), run_ends: Vec::new() }
    }
}

type Readers<'a> = [ColumnReader<'a>; COLUMNS];

impl Unpacker {
    /// Replaces the contents of `batch`, which mean nothing after an error.
    pub fn unpack(&mut self, body: &[u8], batch: &mut Batch) -> Result<(), Error> {
        let mut body = ColumnReader(body);
        batch.table = body.small_number()?;
        batch.first_frame = body.small_number()?;
        batch.first_node = body.small_number()?;
        batch.frames.clear();
        batch.nodes.clear();
        batch.check_table_size()?;
        if batch.first_node == 0 {
            return Err(Error::Malformed("a stack table"));
        }
        let mut lengths = [0; COLUMNS];
        for length in &mut lengths {
            *length = body.small_number()?;
        }
        let mut columns = Readers::default();
        for (column, length) in columns.iter_mut().zip(lengths) {
            *column = ColumnReader(body.bytes(length)?);
        }
        if [Column::Ops, Column::NodeFrames].iter().any(|&column| lengths[column as usize] as usize > MAX_OPS) {
            return Err(Error::PastLimit("the number of events or stacks in a member"));
        }
        self.unpack_stacks(&mut columns, batch)?;
        batch.check_table_size()?;
        self.unpack_events(&mut columns, batch)
    }

    fn unpack_stacks(&mut self, columns: &mut Readers, batch: &mut Batch) -> Result<(), Error> {
        const MALFORMED: Error = Error::Malformed("a stack table");
        self.run_ends.clear();
        let (mut parent, mut last_frame) = (0, 0);
        while !columns[Column::Parents as usize].0.is_empty() {
            parent = after_step(parent, columns[Column::Parents as usize].number()?);
            let length = columns[Column::Parents as usize].number()?;
            if length == 0 || parent >= u64::from(batch.first_node) + batch.nodes.len() as u64 {
                return Err(MALFORMED);
            }
            for _ in 0..length {
                let next_frame = batch.first_frame + batch.frames.len() as u32;
                let frame = match columns[Column::NodeFrames as usize].small_number()? {
                    0 => {
                        last_frame = after_step(last_frame, columns[Column::Frames as usize].number()?);
                        batch.frames.push(Frame(last_frame));
                        next_frame
                    }
                    known if known <= next_frame => known - 1,
                    _ => return Err(MALFORMED),
                };
                batch.nodes.push(Node { parent: parent as StackId, frame });
                parent = u64::from(batch.first_node) + batch.nodes.len() as u64 - 1;
            }
            self.run_ends.push(parent as StackId);
        }
        Ok(())
    }

    fn unpack_events(&mut self, columns: &mut Readers, batch: &mut Batch) -> Result<(), Error> {
        let ops = columns[Column::Ops as usize].0;
        batch.events.clear();
        batch.events.reserve(ops.len());
        batch.ticks.clear();
        batch.notes.clear();
        self.predictor.reset();
        let mut run_ends = self.run_ends.iter();
        let stack_limit = u64::from(batch.first_node) + batch.nodes.len() as u64;
        for &op in ops {
            let event = match op {
                ..op::FREE => allocation(op, &mut self.predictor, columns, &mut run_ends, stack_limit)?,
                op::FREE..op::THREAD => release(op, &mut self.predictor, columns)?,
                _ => rare_event(op, columns, batch)?,
            };
            batch.events.push(event);
        }
        Ok(())
    }
}

#[inline(always)]
fn allocation(
    op: u8,
    predictor: &mut Predictor,
    columns: &mut Readers,
    run_ends: &mut std::slice::Iter<StackId>,
    stack_limit: u64,
) -> Result<Event, Error> {
    const MALFORMED: Error = Error::Malformed("an allocation");
    let stack = match op & op::STACK_MASK {
        op::STACK_EXPECTED => predictor.expected_stack(),
        op::STACK_NEXT_RUN => *run_ends.next().ok_or(MALFORMED)?,
        op::STACK_DELTA => {
            let stack = after_step(predictor.last_stack.into(), columns[Column::Stacks as usize].number()?);
            if stack < stack_limit { stack as StackId } else { return Err(MALFORMED) }
        }
        _ => return Err(MALFORMED),
    };
    let size = match op & op::SIZE_GIVEN {
        0 => predictor.expected_size(stack),
        _ => columns[Column::Sizes as usize].number()?,
    };
    let given = &mut columns[Column::AllocAddresses as usize];
    let address = match op & op::ADDRESS_MASK {
        op::ADDRESS_OF_CLASS => predictor.top_of_class(size).ok_or(MALFORMED)?,
        op::ADDRESS_ADJACENT => predictor.adjacent,
        op::ADDRESS_FREED => predictor.freed.iter().nth_back(given.number()? as usize).ok_or(MALFORMED)?.address,
        _ => after_address_step(predictor.adjacent, given.number()?),
    };
    match op & op::ADDRESS_MASK {
        op::ADDRESS_OF_CLASS => predictor.pop_class(size),
        _ => predictor.took_fresh(address, size),
    }
    predictor.allocate(address, size, stack);
    Ok(match op & op::REALLOC {
        0 => Event::Alloc { address, size, stack },
        _ => Event::Realloc { address, size, stack },
    })
}

#[inline(always)]
fn release(op: u8, predictor: &mut Predictor, columns: &mut Readers) -> Result<Event, Error> {
    let address = if op & op::FREE_MASK == op::FREE_DELTA {
        let address =
            after_address_step(predictor.last_unknown_free, columns[Column::FreeAddresses as usize].number()?);
        predictor.free_unknown(address);
        address
    } else {
        let newest = (predictor.allocated.len() as u64).wrapping_sub(1);
        let given = &mut columns[Column::FreeDistances as usize];
        let position = match op & op::FREE_MASK {
            op::FREE_FAR => newest.wrapping_sub(given.number()?),
            op::FREE_BESIDE_LAST => after_step(predictor.last_freed_position, given.number()?),
            distance => newest.wrapping_sub(distance.into()),
        };
        predictor.free_known(position).ok_or(Error::Malformed("a free"))?
    };
    Ok(if op < op::REALLOC_BEGIN { Event::Free { address } } else { Event::ReallocBegin { address } })
}

fn rare_event(op: u8, columns: &mut Readers, batch: &mut Batch) -> Result<Event, Error> {
    Ok(match op {
        op::THREAD => Event::Thread(columns[Column::Switches as usize].small_number()?),
        op::HEAP => Event::Heap(columns[Column::Switches as usize].small_number()?),
        op::REALLOC_FREED => Event::ReallocFreed,
        op::REALLOC_FAILED => Event::ReallocFailed,
        op::TICK => {
            let column = &mut columns[Column::Ticks as usize];
            let last = batch.ticks.last().copied().unwrap_or_default();
            batch.ticks.push(Tick {
                time_us: after_step(last.time_us, column.number()?),
                rss_kib: after_step(last.rss_kib, column.number()?),
                file_kib: after_step(last.file_kib, column.number()?),
                recorder_kib: after_step(last.recorder_kib, column.number()?),
            });
            Event::Tick(batch.ticks.len() as u32 - 1)
        }
        op::NOTE => {
            let column = &mut columns[Column::Notes as usize];
            let length = column.small_number()?;
            let bytes = column.bytes(length)?;
            Note::decode(bytes)?;
            batch.notes.push(bytes.into());
            Event::Note(batch.notes.len() as u32 - 1)
        }
        _ => return Err(Error::Malformed("an event")),
    })
}
