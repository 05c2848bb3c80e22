//! Telling whether the frames of a thread's state are that thread's own.
//!
//! A program that embeds the interpreter may hand one thread's state to another. The first is still given that state
//! when it asks, but the frames in it are the other's, and are freed at any moment.

use super::interpreter::Interpreter;
use super::walk::OUTERMOST;
use crate::stack::{self, Level};
use track_format::event::ModuleId;

/// What is known of one thread.
pub struct Ownership {
    stack_end: usize,
    /// Whether its state has had frames that were not its own, or could not be read.
    is_in_doubt: bool,
}

fn is_whole(native: &[Level]) -> bool {
    native.first().is_some_and(|outermost| outermost.stack_pointer != 0)
}

/// Tells whether a thread with this native stack may be inside the interpreter, which is then sure to be loaded.
#[inline(always)]
pub fn may_be_inside(native: &[Level], interpreter: &Interpreter, module: ModuleId) -> bool {
    interpreter.is_permanent && !is_whole(native) || native.iter().any(|level| level.frame.module() == module)
}

impl Ownership {
    pub fn of_this_thread() -> Self {
        Self { stack_end: stack::own_stack_end(), is_in_doubt: false }
    }

    /// Tells whether the frames may be read. A frame of the evaluator is asked for only in doubt, since a compiler may
    /// have moved parts of that function elsewhere.
    #[inline(always)]
    pub fn allows_walk(&self, native: &[Level], interpreter: &Interpreter) -> bool {
        !self.is_in_doubt || native.iter().any(|level| interpreter.evaluator.contains(&(level.frame.address() as _)))
    }

    pub fn doubt(&mut self) {
        self.is_in_doubt = true;
    }

    /// Tells whether this thread runs the frames that a walk has listed, given the anchor of the innermost.
    /// `needs_anchor` says that the thread's own would have one, if its native stack is whole.
    #[inline(always)]
    pub fn has(&self, anchor: usize, needs_anchor: bool, native: &[Level]) -> bool {
        if anchor == OUTERMOST {
            return !needs_anchor || !is_whole(native);
        }
        let stack_pointer = native.last().map_or(0, |level| level.stack_pointer);
        // Past the end, the thread is on a coroutine's stack, whose own end is unknown.
        anchor >= stack_pointer && (anchor < self.stack_end || stack_pointer > self.stack_end)
    }
}
