//! The stack that a thread was started on. It stays mapped while the thread runs, so a guess may read any of it.

use crate::base::arch::{self, PAGE};
use crate::base::environment;
use crate::base::sys::{self, memory};
use std::ops::Range;

/// A stack pointer further than this from the stack's end is taken to be on another stack.
const LARGEST_STACK: usize = 1 << 30;

/// Gives the address below which the calling thread's frames lie.
pub fn own_stack_end() -> usize {
    // glibc puts the control block of every thread but the first at the end of its stack.
    if sys::tid() == sys::pid() { environment::first_stack_end() } else { arch::thread_pointer() }
}

/// What is known so far of a thread's own stack. Nothing is asked of the kernel before the first guess.
#[derive(Default)]
pub(super) struct OwnStack {
    /// The pages that are readable, without a gap, up to the stack's end.
    confirmed: Option<Range<usize>>,
    /// The end of an unreadable page below those, or 0. All that lies under it is other memory.
    floor: usize,
}

impl OwnStack {
    #[cfg(test)]
    pub fn ending_at(end: usize) -> Self {
        Self { confirmed: Some(end..end), floor: 0 }
    }

    /// Gives the stack from this stack pointer outwards. It is empty for one on another stack, such as a coroutine's.
    pub fn above(&mut self, stack_pointer: usize) -> Range<usize> {
        let confirmed = self.confirmed.get_or_insert_with(|| {
            let end = own_stack_end();
            end..end
        });
        if stack_pointer < self.floor.max(confirmed.end.saturating_sub(LARGEST_STACK)) {
            return 0..0;
        }
        if stack_pointer < confirmed.start {
            // Upwards, since the first thread's stack would grow to meet a search from above.
            let start = stack_pointer / PAGE * PAGE;
            if let Some(gap) = (start..confirmed.start).step_by(PAGE).find(|&page| !memory::is_readable(page)) {
                self.floor = gap + PAGE;
                return 0..0;
            }
            confirmed.start = start;
        }
        stack_pointer..confirmed.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_finds_its_own_stack_and_no_other() {
        let check = || {
            let (mut stack, local) = (OwnStack::default(), 0_usize);
            let other = memory::map_stack(PAGE).unwrap().as_ptr() as usize - 8;
            for _ in 0..2 {
                assert!(stack.above(other).is_empty());
                assert!(stack.above(&raw const local as usize - 64).contains(&(&raw const local as usize)));
            }
        };
        std::thread::spawn(check).join().unwrap();
    }
}
