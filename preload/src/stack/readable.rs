//! The part of a stack that is known to be readable. Unwind tables can be wrong, so the kernel is asked about each
//! page once.

use crate::base::arch::{PAGE, Rule, read_word};
use crate::base::sys::memory;

const KNOWN_PAGES: usize = 128;
/// The range grows across a gap of up to this, and otherwise moves.
const WIDEST_GAP: usize = 64 * PAGE;

/// A range of pages that the kernel has confirmed to be readable, and single pages outside it.
#[derive(Clone)]
pub struct ReadablePages {
    start: usize,
    end: usize,
    /// The last bytes of pages that were found readable, so that a switch between fibers costs no system call.
    known: [usize; KNOWN_PAGES],
}

/// The CFAs from which an ordinary step can be read.
#[derive(Clone, Copy)]
pub struct CfaBounds {
    lowest: usize,
    count: usize,
}

impl CfaBounds {
    #[inline(always)]
    pub fn allow(self, cfa: usize) -> bool {
        cfa.wrapping_sub(self.lowest) < self.count
    }
}

impl ReadablePages {
    pub const fn new() -> Self {
        Self { start: 0, end: 0, known: [0; KNOWN_PAGES] }
    }

    #[inline(always)]
    pub fn bounds(&self) -> CfaBounds {
        CfaBounds { lowest: self.start + Rule::REACH, count: (self.end + 1).saturating_sub(self.start + Rule::REACH) }
    }

    /// Tries to make [`Self::bounds`] allow this CFA.
    pub fn cover(&mut self, cfa: usize) {
        let (Some(lowest), Some(end)) = (cfa.checked_sub(Rule::REACH), cfa.checked_next_multiple_of(PAGE)) else {
            return;
        };
        let start = lowest / PAGE * PAGE;
        let is_near = start.saturating_sub(self.end).max(self.start.saturating_sub(end)) <= WIDEST_GAP;
        if is_near && self.are_readable(start, self.start) && self.are_readable(self.end, end) {
            self.start = self.start.min(start);
            self.end = self.end.max(end);
        } else if self.are_readable(start, end) {
            self.start = start;
            self.end = end;
        }
    }

    fn are_readable(&mut self, start: usize, end: usize) -> bool {
        (start..end).step_by(PAGE).all(|page| {
            let (known, last_byte) = (&mut self.known[page / PAGE % KNOWN_PAGES], page | (PAGE - 1));
            if *known != last_byte && memory::is_readable(page) {
                *known = last_byte;
            }
            *known == last_byte
        })
    }

    pub fn word(&mut self, address: usize) -> Option<usize> {
        let readable = address.is_multiple_of(8) && self.are_readable(address / PAGE * PAGE, address.checked_add(1)?);
        // SAFETY: the page was readable, and a stack stays mapped while it has frames.
        readable.then(|| unsafe { read_word(address) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_never_takes_in_a_guard_page() {
        let top = memory::map_stack(3 * PAGE).unwrap().as_ptr() as usize;
        let (bottom, mut readable) = (top - 3 * PAGE, ReadablePages::new());
        for cfa in [top, bottom + Rule::REACH, bottom + 8, bottom - 8, 16, usize::MAX] {
            readable.cover(cfa);
            assert_eq!(readable.bounds().allow(cfa), (bottom + Rule::REACH..=top).contains(&cfa), "{cfa:#x}");
        }
        assert!(readable.bounds().allow(top));
        assert_eq!((readable.word(bottom), readable.word(bottom - 8), readable.word(0)), (Some(0), None, None));
    }
}
