//! The cached unwinder. It walks only until it meets the thread's previous stack, and verifies the rest.

use super::cache::Table;
use super::rule::{Kind, Rule};
use super::stack::{Stack, Step};
use super::{Code, code, general, loaded};
use crate::arch::{Caller, PAGE, signal_frame};
use crate::cold::cold;
use crate::config::Unwinder;
use crate::recorder::Recorder;
use crate::sys::memory;
use track_format::event::Frame;
use track_format::note::Note;

const KNOWN_PAGES: usize = 128;

/// Reads the stack. Unwind tables can be wrong, so the kernel is asked about each page once.
struct Reader {
    /// The address of the last word of each page that was found readable.
    known: [usize; KNOWN_PAGES],
}

impl Reader {
    #[inline(always)]
    fn word(&mut self, address: usize) -> Option<usize> {
        // The low bits stay, so that a misaligned address matches nothing.
        let (known, tag) = (&mut self.known[address / PAGE % KNOWN_PAGES], address | (PAGE - 8));
        if *known != tag {
            std::hint::cold_path();
            if !address.is_multiple_of(8) || !memory::is_readable(address) {
                return None;
            }
            *known = tag;
        }
        // SAFETY: the page was readable, and a stack stays mapped while it has frames.
        Some(unsafe { (address as *const usize).read_volatile() })
    }
}

/// Where a walk stands.
#[derive(Clone, Copy)]
struct Registers {
    /// Inside the call instruction, or at the one that a signal interrupted.
    address: usize,
    stack_pointer: usize,
    frame_pointer: usize,
}

/// Finds rules, and records the modules that it meets through `announce`.
pub(super) struct Rules {
    recorder: &'static Recorder,
    table: Table,
}

pub(super) type Announce<'a> = &'a mut dyn FnMut(&Note);

impl Rules {
    #[inline(always)]
    pub fn get(&mut self, address: usize, announce: Announce) -> (Frame, Rule) {
        self.table.get(address as u64).unwrap_or_else(|| self.learn(address as u64, announce))
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, address: u64, announce: Announce) -> (Frame, Rule) {
        let learn = |cold: &_| {
            let mut code = self.recorder.code.get(cold);
            let learnt = code.learn(address, self.recorder.link, cold, announce);
            self.table = code.table();
            learnt
        };
        let learnt =
            if self.recorder.is_current() && loaded::may_be_code(address as usize) { cold(learn) } else { None };
        learnt.unwrap_or_else(|| code::unknown(address))
    }
}

pub struct Walker {
    pub stack: Stack,
    pub(super) rules: Rules,
    /// Scratch space for the frames of one walk.
    pub(super) steps: Vec<Step>,
    pub(super) depth: usize,
    unwinder: Unwinder,
    generation: u64,
    reader: Reader,
}

impl Walker {
    pub fn new(recorder: &'static Recorder, code: &Code) -> Self {
        let depth = recorder.config.depth;
        Self {
            stack: Stack::new(depth),
            rules: Rules { recorder, table: code.table() },
            steps: Vec::with_capacity(depth),
            depth,
            unwinder: recorder.config.unwinder,
            generation: code.generation,
            reader: Reader { known: [0; KNOWN_PAGES] },
        }
    }

    /// Drops what it knows of a thread's stack.
    pub fn reset(&mut self) {
        self.stack.clear();
        self.reader.known.fill(0);
    }

    /// Drops what it knows of code that has since been unloaded.
    pub fn catch_up(&mut self, code: &Code) {
        if std::mem::replace(&mut self.generation, code.generation) != code.generation {
            self.stack.clear();
            self.rules.table = code.table();
        }
    }

    /// Makes `self.stack` the caller's.
    #[inline(always)]
    pub fn capture(&mut self, caller: Caller, announce: Announce) {
        if self.unwinder == Unwinder::Backtrace || !self.walk(caller, announce) {
            general::capture(self, caller, announce);
        } else if self.unwinder == Unwinder::Compare {
            general::compare(self, caller, announce);
        }
    }

    /// False if it meets a rule that it cannot follow.
    #[inline(always)]
    fn walk(&mut self, caller: Caller, announce: Announce) -> bool {
        let mut at = Registers {
            address: caller.return_address().wrapping_sub(1),
            stack_pointer: caller.stack_pointer(),
            frame_pointer: caller.frame_pointer(),
        };
        let steps = self.steps.as_mut_ptr();
        let mut walked = 0;
        // The levels of the previous stack that may still match.
        let mut candidates = if self.stack.reusable { self.stack.len() } else { 0 };
        let mut changed_slot = 0;
        let mut reusable = true;

        let marker = loop {
            while let Some(level) = self.stack.levels.get(candidates.wrapping_sub(1)) {
                let old = &level.step;
                if old.stack_pointer > at.stack_pointer {
                    break;
                }
                if old.stack_pointer == at.stack_pointer
                    && old.frame.address() == at.address as u64
                    && (!level.needs_frame_pointer || old.frame_pointer == at.frame_pointer)
                    && at.stack_pointer > changed_slot
                    && self.fits(candidates + walked)
                {
                    // SAFETY: there are candidates only in a reusable stack, and this level matches.
                    match unsafe { self.stack.verify(level) } {
                        Ok(()) => {
                            // SAFETY: that many steps were written, and the result fits.
                            unsafe { self.stack.extend(candidates, std::slice::from_raw_parts(steps, walked)) };
                            return true;
                        }
                        Err(slot) => changed_slot = slot,
                    }
                }
                candidates -= 1;
                if old.stack_pointer == at.stack_pointer {
                    break;
                }
            }
            if walked == self.depth {
                break (walked > 0).then_some(Frame::CUT);
            }

            let (frame, rule) = self.rules.get(at.address, announce);
            let step = Step { frame, rule, stack_pointer: at.stack_pointer, frame_pointer: at.frame_pointer };
            // SAFETY: there is room for `depth` steps.
            unsafe { steps.add(walked).write(step) };
            walked += 1;

            let outer = match rule.kind {
                Kind::StackPointer | Kind::FramePointer => self.ordinary_step(at, rule),
                Kind::Outermost => break None,
                Kind::Unknown => break Some(Frame::BROKEN),
                Kind::Unusual => return false,
                Kind::Realigned => self.realigned_step(at, rule),
                Kind::Signal => {
                    (candidates, reusable) = (0, false);
                    self.signal_step(at)
                }
            };
            match outer {
                Some(outer) if outer.address.wrapping_sub(PAGE) < (1 << 47) => at = outer,
                _ => {
                    reusable = false;
                    // Some fiber libraries end a stack with a return address of 0.
                    break outer.is_none_or(|outer| outer.address != usize::MAX).then_some(Frame::BROKEN);
                }
            }
        };
        // SAFETY: that many steps were written.
        self.stack.replace(unsafe { std::slice::from_raw_parts(steps, walked) }, marker, reusable);
        true
    }

    /// Whether a walk would have ended where the previous stack does, given the levels that the result would have.
    #[inline(always)]
    fn fits(&self, levels: usize) -> bool {
        if self.stack.is_cut() { levels == self.depth + 1 } else { levels <= self.depth }
    }

    #[inline(always)]
    fn ordinary_step(&mut self, at: Registers, rule: Rule) -> Option<Registers> {
        let base = if rule.kind == Kind::StackPointer { at.stack_pointer } else { at.frame_pointer };
        let cfa = base.wrapping_add_signed(rule.offset as isize);
        let address = self.reader.word(cfa.wrapping_sub(8))?.wrapping_sub(1);
        // Read either way, since whether a frame saves it cannot be predicted.
        let saved = self.reader.word(cfa.wrapping_add_signed(rule.saved_frame_pointer.min(-8).into()))?;
        let frame_pointer = std::hint::select_unpredictable(rule.saved_frame_pointer == 0, at.frame_pointer, saved);
        Some(Registers { address, stack_pointer: cfa, frame_pointer })
    }

    #[cold]
    fn realigned_step(&mut self, at: Registers, rule: Rule) -> Option<Registers> {
        let cfa = self.reader.word(at.frame_pointer.wrapping_add_signed(rule.offset as isize))?;
        let address = self.reader.word(cfa.wrapping_sub(8))?.wrapping_sub(1);
        Some(Registers { address, stack_pointer: cfa, frame_pointer: self.reader.word(at.frame_pointer)? })
    }

    #[cold]
    fn signal_step(&mut self, at: Registers) -> Option<Registers> {
        let mut saved = |offset| self.reader.word(at.stack_pointer.wrapping_add(offset));
        Some(Registers {
            address: saved(signal_frame::PC)?,
            stack_pointer: saved(signal_frame::STACK_POINTER)?,
            frame_pointer: saved(signal_frame::FRAME_POINTER)?,
        })
    }
}
