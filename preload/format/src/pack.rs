//! Turns events into the body of an events member.

use crate::Error;
use crate::columns::{COLUMNS, Column, MAX_NODES, MAX_OPS, address_step, op, put, put_if, step};
use crate::event::{EMPTY_STACK, Frame, HeapId, MALLOC_HEAP, StackId, ThreadId, Tick};
use crate::extra_note::ExtraNote;
use crate::intern::Interner;
use crate::note::Note;
use crate::positions::Positions;
use crate::predict::Predictor;
use std::hint::select_unpredictable;
use std::ops::{Index, IndexMut};

/// The number of operations at which a member is full. It is well under the limit, so the event which crosses it still
/// fits.
const FULL_OPS: usize = MAX_OPS / 16;
const FULL_NOTE_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Columns([Vec<u8>; COLUMNS]);

impl Index<Column> for Columns {
    type Output = Vec<u8>;

    #[inline]
    fn index(&self, column: Column) -> &Vec<u8> {
        &self.0[column as usize]
    }
}

impl IndexMut<Column> for Columns {
    #[inline]
    fn index_mut(&mut self, column: Column) -> &mut Vec<u8> {
        &mut self.0[column as usize]
    }
}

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
    columns: Columns,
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
            columns: Columns::default(),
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

    /// Gives the number of bytes packed for this member so far.
    pub fn len(&self) -> usize {
        self.columns.0.iter().map(Vec::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.columns[Column::Ops].is_empty()
    }

    /// Tells whether the member must be finished before much more is added.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.columns[Column::Ops].len() + self.columns[Column::NodeFrames].len() >= FULL_OPS
            || self.columns[Column::Notes].len() >= FULL_NOTE_BYTES
    }

    /// Extends `parent` by `frames`, outermost first, and passes each frame's node to `visit`.
    /// The next allocation must have the resulting stack.
    #[inline(always)]
    pub fn intern(&mut self, mut parent: StackId, mut frames: &[u64], mut visit: impl FnMut(StackId)) -> StackId {
        while let Some((&frame, inner)) = frames.split_first() {
            let Some(child) = self.interner.child(parent, Frame(frame)) else {
                let first = self.interner.next_node();
                let last = self.add_run(parent, frames);
                for node in first..=last {
                    visit(node);
                }
                return last;
            };
            visit(child);
            parent = child;
            frames = inner;
        }
        parent
    }

    #[inline(never)]
    fn add_run(&mut self, mut parent: StackId, frames: &[u64]) -> StackId {
        put(&mut self.columns[Column::Parents], step(self.context.last_parent.into(), parent.into()));
        put(&mut self.columns[Column::Parents], frames.len() as u64);
        for &frame in frames {
            let (node, next_frame) = (self.interner.next_node(), self.interner.next_frame());
            let number = self.interner.add_child(parent, Frame(frame));
            if number == next_frame {
                put(&mut self.columns[Column::Frames], step(self.context.last_frame.0, frame));
                self.context.last_frame = Frame(frame);
            }
            put(&mut self.columns[Column::NodeFrames], if number == next_frame { 0 } else { u64::from(number) + 1 });
            parent = node;
        }
        self.context.last_parent = parent;
        self.context.unnamed_run = Some(parent);
        parent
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
        self.columns[Column::Ops].push(op);
        put(&mut self.columns[Column::Switches], to.into());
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
        put_if(gives_stack, &mut columns[Column::Stacks], step(predictor.last_stack.into(), stack.into()));
        put_if(gives_size, &mut columns[Column::Sizes], size);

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
            put_if(!is_adjacent, &mut columns[Column::AllocAddresses], number);
            predictor.took_fresh(address, size);
        }
        predictor.allocate(address, size, stack);
        columns[Column::Ops].push(op);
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
            put_if(!is_near, &mut columns[Column::FreeDistances], number);
            select_unpredictable(is_near, distance as u8, far)
        } else {
            put_if(true, &mut columns[Column::FreeAddresses], address_step(predictor.last_unknown_free, address));
            predictor.free_unknown(address);
            op::FREE_DELTA
        };
        columns[Column::Ops].push(op | how);
    }

    pub fn realloc_freed(&mut self) {
        self.columns[Column::Ops].push(op::REALLOC_FREED);
    }

    pub fn realloc_failed(&mut self) {
        self.columns[Column::Ops].push(op::REALLOC_FAILED);
    }

    pub fn tick(&mut self, tick: Tick) {
        let last = std::mem::replace(&mut self.context.tick, tick);
        self.columns[Column::Ops].push(op::TICK);
        let column = &mut self.columns[Column::Ticks];
        put(column, step(last.time_us, tick.time_us));
        put(column, step(last.rss_kib, tick.rss_kib));
        put(column, step(last.file_kib, tick.file_kib));
        put(column, step(last.recorder_kib, tick.recorder_kib));
    }

    pub fn note(&mut self, note: &Note) {
        note.encode_into(self.blank_note(note.encoded_len()));
    }

    pub fn extra_note(&mut self, note: &ExtraNote) {
        note.encode_into(self.blank_note(note.encoded_len()));
    }

    /// Adds the note in the first `length` of `bytes`, unless it would make a reader refuse the whole member.
    pub(crate) fn encoded_note(&mut self, length: usize, bytes: impl Iterator<Item = u8>) -> Result<(), Error> {
        let before = self.columns[Column::Notes].len();
        let note = self.blank_note(length);
        for (to, byte) in note.iter_mut().zip(bytes) {
            *to = byte;
        }
        if let Err(error) = Note::decode(note) {
            self.columns[Column::Ops].pop();
            self.columns[Column::Notes].truncate(before);
            return Err(error);
        }
        Ok(())
    }

    /// Adds a note of `length` bytes, for the caller to fill.
    fn blank_note(&mut self, length: usize) -> &mut [u8] {
        self.columns[Column::Ops].push(op::NOTE);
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
        for column in &self.columns.0 {
            put(&mut preamble, column.len() as u64);
        }
        let mut parts = [preamble.as_slice(); COLUMNS + 1];
        for (part, column) in parts[1..].iter_mut().zip(&self.columns.0) {
            *part = column;
        }
        let framed = frame(&parts);

        for column in &mut self.columns.0 {
            column.clear();
        }
        self.predictor.reset();
        self.positions.forget();
        let (first_frame, first_node) = (self.interner.next_frame(), self.interner.next_node());
        self.context = MemberState { first_frame, first_node, ..MemberState::default() };
        framed
    }
}
