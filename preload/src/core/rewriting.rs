//! How a feature puts frames of its own into the stacks that are recorded.

use super::log::RecordLog;
use crate::base::callbacks::Callbacks;
use crate::base::cold::{Cold, cold};
use crate::base::config::Config;
use crate::stack::{Level, PreviousStack};
use track_format::event::Frame;

/// A native stack that has just been walked.
pub struct Walked<'a> {
    /// The frames, outermost first. The marker of a cut or broken stack has the stack pointer 0.
    pub levels: &'a [Level],
    /// How many of them are as they were in the rewriter's last result.
    pub kept: usize,
    /// The first word of the record that the stack is for.
    pub head: u64,
}

/// A stack to record in place of a walked one.
pub struct Rewritten<'a> {
    /// The frames, outermost first: at most [`track_format::journal::record::MAX_DEPTH`], and two markers.
    pub frames: &'a [Frame],
    /// How many of them are as they were in the rewriter's last result.
    pub kept: usize,
}

/// One thread buffer's means of changing stacks. It runs inside a hook, so it allocates only in cold work.
pub trait StackRewriter {
    /// Gives the stack to record, or `None` to leave it. It may add notes to the log.
    fn rewrite(&mut self, walked: Walked, log: &mut RecordLog) -> Option<Rewritten<'_>>;

    /// Forgets the thread and its last stack. A call of [`Self::rewrite`] may have been left half done.
    fn reset(&mut self);
}

type NewRewriter = fn(&Cold, &'static Config) -> Box<dyn StackRewriter>;

/// The functions that make a buffer's rewriters. Of those, the first that gives a stack has its way.
// SAFETY: the type is a function pointer.
pub static REWRITERS: Callbacks<NewRewriter> = unsafe { Callbacks::new() };

/// The rewriters of one thread buffer.
#[derive(Default)]
pub(super) struct Rewriters {
    all: Vec<Box<dyn StackRewriter>>,
    /// The position of the one that gave the buffer's previous stack.
    author: Option<usize>,
}

impl Rewriters {
    #[inline(always)]
    pub fn are_in_use() -> bool {
        REWRITERS.iter().next().is_some()
    }

    pub fn reset(&mut self) {
        for rewriter in &mut self.all {
            rewriter.reset();
        }
    }

    /// Gives the stack to record in place of `stack`, with the number of frames that the buffer's previous one shares.
    #[inline(always)]
    pub fn rewrite(
        &mut self,
        stack: &mut PreviousStack,
        head: u64,
        log: &mut RecordLog,
        config: &'static Config,
    ) -> Option<Rewritten<'_>> {
        if REWRITERS.iter().nth(self.all.len()).is_some() {
            cold(|cold| self.all.extend(REWRITERS.iter().skip(self.all.len()).map(|new| new(cold, config))));
        }
        for (position, rewriter) in self.all.iter_mut().enumerate() {
            let goes_on = self.author == Some(position);
            let walked = Walked { levels: stack.levels(), kept: if goes_on { stack.kept() } else { 0 }, head };
            if let Some(Rewritten { frames, kept }) = rewriter.rewrite(walked, log) {
                _ = stack.take_change();
                self.author = Some(position);
                return Some(Rewritten { frames, kept: if goes_on { kept } else { 0 } });
            }
        }
        if self.author.take().is_some() {
            stack.forget_recorded();
        }
        None
    }
}
