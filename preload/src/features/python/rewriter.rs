//! What a thread does with each stack that it has walked, once there is an interpreter.

use super::code::{self, CodeReader};
use super::finalization::Reading;
use super::interpreter::Interpreter;
use super::layout::{Anchors, Layout};
use super::memory::KnownPages;
use super::merge::{MergedStack, PythonFrame, put};
use super::numbers::{FrameNumbers, HIDDEN};
use super::objects;
use super::ownership::{self, Ownership};
use super::walk::{Listed, PreviousFrames, RawFrame, Walk};
use crate::base::cold::{Cold, cold};
use crate::base::config::Config;
use crate::base::loader::LoadedModule;
use crate::base::sys;
use crate::core::log::RecordLog;
use crate::core::rewriting::{Rewritten, StackRewriter, Walked};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use track_format::event::{Frame, ModuleId};
use track_format::extra_note::ExtraNote;
use track_format::journal::record::MAX_DEPTH;
use track_format::process::ProcessId;
use track_format::python::PythonNote;

/// An interpreter as one recording knows it.
struct Followed {
    interpreter: &'static Interpreter,
    process: ProcessId,
    module: ModuleId,
    /// Whether a frame has been read, which shows that the layout is right.
    is_proven: AtomicBool,
    is_given_up: AtomicBool,
}

static FOLLOWED: AtomicPtr<Followed> = AtomicPtr::new(null_mut());

/// Makes the threads of this recording read the interpreter's frames.
pub fn follow(interpreter: &'static Interpreter, process: ProcessId, module: ModuleId, _: &Cold) {
    let followed = Followed { interpreter, process, module, is_proven: false.into(), is_given_up: false.into() };
    FOLLOWED.store(Box::into_raw(Box::new(followed)), Ordering::Release);
}

/// Tells whether a new module has taken the place of the followed one. The loader may reuse its record too.
pub fn is_loaded_again(process: ProcessId, id: ModuleId, module: &LoadedModule) -> bool {
    Followed::latest()
        .is_some_and(|it| it.process == process && it.module != id && it.interpreter.addresses == module.range)
}

impl Followed {
    #[inline(always)]
    fn latest() -> Option<&'static Self> {
        // SAFETY: null, or a box that `follow` leaked.
        unsafe { FOLLOWED.load(Ordering::Acquire).as_ref() }
    }

    fn prove(&self, log: &mut RecordLog) {
        if !self.is_proven.load(Ordering::Relaxed) && !self.is_proven.swap(true, Ordering::Relaxed) {
            log.extra_note(&ExtraNote::Python(PythonNote::Interpreter { module: self.module }));
        }
    }

    /// Gives up for good, unless the layout is known to be right. Then this stack alone stays native.
    #[cold]
    fn fail(&self, log: &mut RecordLog) {
        if !self.is_proven.load(Ordering::Relaxed) && !self.is_given_up.swap(true, Ordering::Relaxed) {
            log.extra_note(&ExtraNote::Python(PythonNote::Unreadable { version: self.interpreter.version.as_bytes() }));
        }
    }
}

pub fn new(_: &Cold, config: &'static Config) -> Box<dyn StackRewriter> {
    Box::new(Rewriter { depth: config.depth, thread: None, stacks: None })
}

struct Rewriter {
    depth: usize,
    thread: Option<Thread>,
    /// Made once a thread of this buffer turns out to be one of Python's.
    stacks: Option<Box<PythonStacks>>,
}

struct Thread {
    id: u32,
    is_first: bool,
    ownership: Ownership,
}

impl Thread {
    #[cold]
    fn current() -> Self {
        let id = sys::tid();
        Self { id, is_first: id == sys::pid(), ownership: Ownership::of_this_thread() }
    }
}

/// All that a thread remembers of its Python stacks.
struct PythonStacks {
    pages: KnownPages,
    numbers: Box<FrameNumbers>,
    /// Room for the frames of one walk.
    listed: Vec<RawFrame>,
    /// The frames of the previous stack, outermost first: as they were read, and as they are recorded.
    previous: PreviousFrames,
    frames: Vec<PythonFrame>,
    /// The count of freed code objects at that time.
    frees: u64,
    merged: MergedStack,
}

impl StackRewriter for Rewriter {
    fn rewrite(&mut self, walked: Walked, log: &mut RecordLog) -> Option<Rewritten<'_>> {
        let followed = Followed::latest()?;
        let interpreter = followed.interpreter;
        if followed.process != log.process || followed.is_given_up.load(Ordering::Relaxed) {
            return None;
        }
        if !ownership::may_be_inside(walked.levels, interpreter, followed.module) {
            return None;
        }
        let Some(layout) = &interpreter.layout else {
            followed.fail(log);
            return None;
        };
        let state = interpreter.thread_state();
        if state == 0 {
            objects::notice_stateless_call(interpreter);
            return None;
        }
        let thread = self.thread.get_or_insert_with(Thread::current);
        if !thread.ownership.allows_walk(walked.levels, interpreter) {
            return None;
        }
        if self.stacks.is_none() {
            self.stacks = cold(|_| Box::new(PythonStacks::new(self.depth)));
        }
        let stacks = self.stacks.as_mut()?;
        let Some(reading) = Reading::begin(interpreter, thread.id, thread.is_first) else {
            objects::notice_end();
            return None;
        };
        let Some(kept) = stacks.read(followed, layout, state, &walked, &mut thread.ownership, log) else {
            thread.ownership.doubt();
            stacks.forget_previous();
            followed.fail(log);
            return None;
        };
        drop(reading);
        if stacks.frames.is_empty() {
            stacks.merged.clear();
            return None;
        }
        // These frames would only be folded away, and no earlier rules choose the sites of objects.
        let left_out = objects::is_head_of_record(walked.head).then_some(followed.module);
        Some(stacks.merged.merge((walked.levels, walked.kept), (&stacks.frames, kept), left_out))
    }

    fn reset(&mut self) {
        self.thread = None;
        if let Some(stacks) = &mut self.stacks {
            stacks.forget_previous();
            stacks.numbers.clear();
        }
    }
}

impl PythonStacks {
    fn new(depth: usize) -> Self {
        Self {
            pages: KnownPages::new(),
            numbers: FrameNumbers::new(),
            listed: vec![RawFrame::default(); depth],
            frames: Vec::with_capacity(depth + 1),
            previous: PreviousFrames::new(depth),
            frees: 0,
            merged: MergedStack::new(depth + 1),
        }
    }

    fn forget_previous(&mut self) {
        self.frames.clear();
        self.previous.truncate(0);
        self.merged.clear();
    }

    /// Makes `self.frames` the thread's, and gives how many of them have stayed. `None` if one cannot be read.
    #[inline(always)]
    fn read(
        &mut self,
        followed: &Followed,
        layout: &Layout,
        state: usize,
        walked: &Walked,
        ownership: &mut Ownership,
        log: &mut RecordLog,
    ) -> Option<usize> {
        let (interpreter, native) = (followed.interpreter, walked.levels);
        let room = self.listed.len().min((MAX_DEPTH + 1).saturating_sub(native.len()));
        // Unless a code object has been freed, the same addresses are the same line.
        let frees = code::frees();
        let joinable = if std::mem::replace(&mut self.frees, frees) == frees { usize::MAX } else { 0 };
        let walk = Walk { interpreter, layout, pages: &mut self.pages, native, previous: &self.previous, joinable };
        let Listed { count, mut kept, is_cut } = walk.list(state, &mut self.listed[..room])?;
        let listed = &self.listed[..count];
        let needs_anchor = is_cut || layout.anchors == Anchors::Evaluators;
        if listed.first().is_some_and(|innermost| !ownership.has(innermost.anchor, needs_anchor, native)) {
            ownership.doubt();
            self.forget_previous();
            return Some(0);
        }

        self.previous.truncate(kept);
        let mut position = kept;
        if let Some(outermost) = listed.last().filter(|_| is_cut) {
            kept += put(&mut self.frames, position, PythonFrame { frame: Frame::CUT, anchor: outermost.anchor });
            position += 1;
        }
        for raw in listed.iter().rev() {
            let frame = match self.numbers.get(raw) {
                Some(frame) => frame,
                None => learn(&mut self.numbers, &mut self.pages, raw, followed, layout, log)?,
            };
            kept += put(&mut self.frames, position, PythonFrame { frame, anchor: raw.anchor });
            // No walk may join a stack whose outer part is unknown.
            if !is_cut {
                self.previous.push(*raw);
            }
            position += 1;
        }
        self.frames.truncate(position);
        Some(kept)
    }
}

#[cold]
#[inline(never)]
fn learn(
    numbers: &mut FrameNumbers,
    pages: &mut KnownPages,
    raw: &RawFrame,
    followed: &Followed,
    layout: &Layout,
    log: &mut RecordLog,
) -> Option<Frame> {
    let frame = numbers.learn(raw, CodeReader { interpreter: followed.interpreter, layout, pages }, log)?;
    if frame != HIDDEN {
        followed.prove(log);
        objects::notice_start(followed.interpreter);
    }
    Some(frame)
}
