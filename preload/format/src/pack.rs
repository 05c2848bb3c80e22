//! Turns events into the body of an events member.

use crate::Error;
use crate::column_writer::ColumnWriter;
use crate::columns::{COLUMNS, Column, MAX_NODES, MAX_OPS, address_step, op, put, step};
use crate::event::{EMPTY_STACK, Frame, HeapId, MALLOC_HEAP, StackId, ThreadId, Tick};
use crate::extra_note::ExtraNote;
use crate::intern::{Interner, PathNode};
use crate::note::Note;
use crate::positions::Positions;
use crate::predict::Predictor;
use std::hint::select_unpredictable;

/// The number of operations at which a member is full. It is well under the limit, so the event which crosses it still
/// fits.
const FULL_OPS: usize = MAX_OPS / 16;
const FULL_NOTE_BYTES: usize = 1 << 20;

/// The state that the events of the current member have left.
#[derive(Default)]
struct MemberState {
    first_frame: u32,
    first_node: StackId,
    last_frame: Frame,
    last_parent: StackId,
    /// The last node of a run of new nodes that no event has named yet.
    unnamed_run: Option<StackId>,
    thread: ThreadId,
    heap: HeapId,
    tick: Tick,
}

pub struct Packer {
    table: u32,
    table_size: u32,
    interner: Interner,
    predictor: Predictor,
    positions: Positions,
    columns: Box<ColumnWriter>,
    context: MemberState,
}

impl Packer {
    /// Makes a packer. `table` numbers the first stack table. A second packer for one process needs a number of its
    /// own.
    pub fn new(table: u32) -> Self {
        let interner = Interner::new();
        Self {
            table,
            table_size: MAX_NODES / 4,
            context: MemberState { first_node: interner.next_node(), ..MemberState::default() },
            interner,
            predictor: Predictor::new(),
            positions: Positions::new(),
            columns: Box::default(),
        }
    }

    /// Gives the number of the stack table. Stack ids hold for as long as this stays the same. Only a merge changes it.
    pub fn table(&self) -> u32 {
        self.table
    }

    /// Makes a merge start a new table once this one has that many nodes, or takes about as much memory.
    pub fn with_table_size(self, nodes: u32) -> Self {
        Self { table_size: nodes, ..self }
    }

    pub(crate) fn wants_new_table(&self) -> bool {
        let most_hashed = (self.table_size as usize / 4).max(1 << 16);
        (self.interner.next_node() > self.table_size || self.interner.hashed() > most_hashed) && self.is_empty()
    }

    /// Starts a new stack table. The current member must still be empty.
    pub(crate) fn start_new_table(&mut self) {
        self.table = self.table.wrapping_add(1);
        self.interner.clear();
        self.context = MemberState { first_node: self.interner.next_node(), ..MemberState::default() };
    }

    /// Gives a stack's frames, outermost first.
    pub(crate) fn frames_of(&self, stack: StackId) -> Vec<u64> {
        let mut frames: Vec<_> = self.interner.frames_of(stack).map(|frame| frame.0).collect();
        frames.reverse();
        frames
    }

    /// Gives about the number of bytes packed for this member so far. It grows with each event.
    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn is_empty(&self) -> bool {
        self.columns.ops() == 0
    }

    /// Tells whether the member must be finished before much more is added.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.columns.ops() + self.columns[Column::NodeFrames].len() >= FULL_OPS
            || self.columns[Column::Notes].len() >= FULL_NOTE_BYTES
    }

    /// Extends `parent` by `frames`, outermost first, and passes each frame's node to `visit`.
    /// The next allocation must have the resulting stack.
    pub fn intern(&mut self, parent: StackId, frames: &[u64], visit: impl FnMut(StackId)) -> StackId {
        let mut path = vec![PathNode::starting_at(parent)];
        let stack = self.extend(&mut path, frames);
        path[1..].iter().map(|node| node.id).for_each(visit);
        stack
    }

    /// Does as [`Self::intern`] for the stack that ends `path`, and adds each frame's node to that.
    #[inline(always)]
    pub(crate) fn extend(&mut self, path: &mut Vec<PathNode>, frames: &[u64]) -> StackId {
        let mut at = path.last().copied().unwrap_or_default();
        let mut is_new = false;
        path.extend(frames.iter().enumerate().map(|(position, &frame)| {
            at = at.then(Frame(frame), |hash| match is_new {
                true => at.id + 1,
                false => self.interner.child(at.id, Frame(frame), hash).unwrap_or_else(|| {
                    let first = self.interner.next_node();
                    self.add_run(at.id, &frames[position..]);
                    is_new = true;
                    first
                }),
            });
            at
        }));
        at.id
    }

    #[inline(never)]
    fn add_run(&mut self, mut parent: StackId, frames: &[u64]) {
        self.columns.put(Column::Parents, step(self.context.last_parent.into(), parent.into()));
        self.columns.put(Column::Parents, frames.len() as u64);
        for &frame in frames {
            let (node, next_frame) = (self.interner.next_node(), self.interner.next_frame());
            let number = self.interner.add_child(parent, Frame(frame));
            if number == next_frame {
                self.columns.put(Column::Frames, step(self.context.last_frame.0, frame));
                self.context.last_frame = Frame(frame);
            }
            self.columns.put(Column::NodeFrames, if number == next_frame { 0 } else { u64::from(number) + 1 });
            parent = node;
        }
        self.context.last_parent = parent;
        self.context.unnamed_run = Some(parent);
    }

    /// Gives the stack with these frames, outermost first. The next allocation must have it.
    pub fn stack(&mut self, frames: &[Frame]) -> StackId {
        self.intern(EMPTY_STACK, &frames.iter().map(|frame| frame.0).collect::<Vec<_>>(), |_| {})
    }

    /// Makes the events that follow this thread's.
    #[inline]
    pub fn thread(&mut self, thread: ThreadId) {
        if self.context.thread != thread {
            self.context.thread = thread;
            self.switch(op::THREAD, thread);
        }
    }

    #[inline]
    fn heap(&mut self, heap: HeapId) {
        if self.context.heap != heap {
            self.context.heap = heap;
            self.switch(op::HEAP, heap);
        }
    }

    fn switch(&mut self, op: u8, to: u32) {
        self.columns.push_op(op);
        self.columns.put(Column::Switches, to.into());
    }

    #[inline(always)]
    pub fn alloc(&mut self, heap: HeapId, address: u64, size: u64, stack: StackId) {
        self.allocation(0, heap, address, size, stack);
    }

    #[inline]
    pub fn realloc(&mut self, address: u64, size: u64, stack: StackId) {
        self.allocation(op::REALLOC, MALLOC_HEAP, address, size, stack);
    }

    #[inline(always)]
    fn allocation(&mut self, mut op: u8, heap: HeapId, address: u64, size: u64, stack: StackId) {
        self.heap(heap);
        let Self { predictor, columns, positions, context, .. } = self;

        let is_new = context.unnamed_run.take() == Some(stack);
        let (gives_stack, gives_size) =
            (!is_new & (stack != predictor.expected_stack()), size != predictor.expected_size(stack));
        op |= (u8::from(is_new) * op::STACK_NEXT_RUN)
            | (u8::from(gives_stack) * op::STACK_DELTA)
            | (u8::from(gives_size) * op::SIZE_GIVEN);
        columns.put_if(gives_stack, Column::Stacks, step(predictor.last_stack.into(), stack.into()));
        columns.put_if(gives_size, Column::Sizes, size);

        let position = positions.note_allocated(address, predictor.allocated.len());
        if predictor.top_of_class(size) == Some(address) {
            predictor.pop_class(size);
        } else {
            // The other three ways come in no order, so the choice takes no branch.
            let newest = predictor.freed.len().wrapping_sub(1);
            let position = position.min(newest);
            let was_freed = predictor.freed.get(position).is_some_and(|block| block.address == address);
            let (how, number) = select_unpredictable(
                was_freed,
                (op::ADDRESS_FREED, (newest - position) as u64),
                (op::ADDRESS_DELTA, address_step(predictor.adjacent, address)),
            );
            let is_adjacent = predictor.adjacent == address;
            op |= select_unpredictable(is_adjacent, op::ADDRESS_ADJACENT, how);
            columns.put_if(!is_adjacent, Column::AllocAddresses, number);
            predictor.took_fresh(address, size);
        }
        predictor.allocate(address, size, stack);
        columns.push_op(op);
    }

    #[inline(always)]
    pub fn free(&mut self, heap: HeapId, address: u64) {
        self.release(op::FREE, heap, address);
    }

    #[inline]
    pub fn realloc_begin(&mut self, address: u64) {
        self.release(op::REALLOC_BEGIN, MALLOC_HEAP, address);
    }

    #[inline(always)]
    fn release(&mut self, op: u8, heap: HeapId, address: u64) {
        self.heap(heap);
        let Self { predictor, columns, positions, .. } = self;
        let position = positions.note_freed(address, predictor.freed.len()) as u64;
        let how = if predictor.allocated.get(position as usize).is_some_and(|block| block.address == address) {
            let distance = predictor.allocated.len() as u64 - 1 - position;
            let beside_last = step(predictor.last_freed_position, position);
            predictor.free_known(position);
            let is_near = distance < op::FREE_FAR.into();
            let (far, number) = select_unpredictable(
                beside_last < distance / 4,
                (op::FREE_BESIDE_LAST, beside_last),
                (op::FREE_FAR, distance),
            );
            columns.put_if(!is_near, Column::FreeDistances, number);
            select_unpredictable(is_near, distance as u8, far)
        } else {
            columns.put_if(true, Column::FreeAddresses, address_step(predictor.last_unknown_free, address));
            predictor.free_unknown(address);
            op::FREE_DELTA
        };
        columns.push_op(op | how);
    }

    pub fn realloc_freed(&mut self) {
        self.columns.push_op(op::REALLOC_FREED);
    }

    pub fn realloc_failed(&mut self) {
        self.columns.push_op(op::REALLOC_FAILED);
    }

    pub fn tick(&mut self, tick: Tick) {
        let last = std::mem::replace(&mut self.context.tick, tick);
        self.columns.push_op(op::TICK);
        let column = &mut self.columns[Column::Ticks];
        put(column, step(last.time_us, tick.time_us));
        put(column, step(last.rss_kib, tick.rss_kib));
        put(column, step(last.file_kib, tick.file_kib));
        put(column, step(last.recorder_kib, tick.recorder_kib));
    }

    /// Adds a tick that has no reading of memory, unless the member has come as far already.
    pub(crate) fn pass_time(&mut self, time_us: u64) {
        if time_us > self.context.tick.time_us {
            self.tick(Tick { time_us, ..Tick::default() });
        }
    }

    pub fn note(&mut self, note: &Note) {
        note.encode_into(self.blank_note(note.encoded_len()));
        self.columns.push_op(op::NOTE);
    }

    pub fn extra_note(&mut self, note: &ExtraNote) {
        note.encode_into(self.blank_note(note.encoded_len()));
        self.columns.push_op(op::NOTE);
    }

    /// Adds the note in the first `length` of `bytes`, unless it would make a reader refuse the whole member.
    pub(crate) fn encoded_note(&mut self, length: usize, bytes: impl Iterator<Item = u8>) -> Result<(), Error> {
        let before = self.columns[Column::Notes].len();
        let note = self.blank_note(length);
        for (to, byte) in note.iter_mut().zip(bytes) {
            *to = byte;
        }
        if let Err(error) = Note::decode(note) {
            self.columns[Column::Notes].truncate(before);
            return Err(error);
        }
        self.columns.push_op(op::NOTE);
        Ok(())
    }

    /// Adds room for a note of `length` bytes. The caller fills it, and adds the operation.
    fn blank_note(&mut self, length: usize) -> &mut [u8] {
        let column = &mut self.columns[Column::Notes];
        put(column, length as u64);
        let start = column.len();
        column.resize(start + length, 0);
        &mut column[start..]
    }

    /// Passes the body to `frame`, in parts, and starts the next member.
    pub fn finish<T>(&mut self, frame: impl FnOnce(&[&[u8]]) -> T) -> T {
        let mut preamble = Vec::new();
        for number in [self.table, self.context.first_frame, self.context.first_node] {
            put(&mut preamble, number.into());
        }
        let columns = self.columns.finish();
        for column in &*columns {
            put(&mut preamble, column.len() as u64);
        }
        let mut parts = [preamble.as_slice(); COLUMNS + 1];
        for (part, column) in parts[1..].iter_mut().zip(&*columns) {
            *part = column;
        }
        let framed = frame(&parts);

        for column in columns {
            column.clear();
        }
        self.predictor.reset();
        self.positions.forget();
        let (first_frame, first_node) = (self.interner.next_frame(), self.interner.next_node());
        self.context = MemberState { first_frame, first_node, ..MemberState::default() };
        framed
    }
}
