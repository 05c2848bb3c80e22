//! The thread buffer: all that one thread needs in order to record.

use super::log::RecordLog;
use super::rewriting::{Rewriters, Rewritten};
use crate::base::arch::Caller;
use crate::base::cold::Cold;
use crate::base::config::Config;
use crate::base::sys;
use crate::stack::{CacheHit, Unwinder};
use std::ptr::NonNull;
use track_format::event::{HeapId, MALLOC_HEAP, ThreadId};
use track_format::journal::record::{self, MAX_SHAPE_SIZE, MAX_VALUE, head, shape};
use track_format::note::Note;

crate::base::sys::seccomp::system_calls![SYS_prctl];

/// A thread's log and unwinder. When the thread is gone, a new thread takes the buffer over.
///
/// It is aligned to keep it off the cache lines of its neighbours, which other threads write.
#[repr(align(128))]
pub struct ThreadBuffer {
    pub log: RecordLog,
    pub unwinder: Unwinder,
    rewriters: Rewriters,
    pub config: &'static Config,
    /// How many blocks the thread has allocated in the malloc heap, and their bytes.
    pub totals: (u64, u64),
    /// A second buffer, for a signal handler that allocates while this one is in use.
    pub spare: Option<NonNull<ThreadBuffer>>,
    /// A thread that the trace has not been told of yet.
    unannounced_thread: Option<ThreadId>,
}

impl ThreadBuffer {
    pub(super) fn new(config: &'static Config, log: RecordLog, unwinder: Unwinder) -> Self {
        Self {
            log,
            unwinder,
            rewriters: Rewriters::default(),
            config,
            totals: (0, 0),
            spare: None,
            unannounced_thread: None,
        }
    }

    /// Hands the buffer to a thread, and forgets its previous one.
    pub(super) fn assign(&mut self, thread: ThreadId) {
        self.unwinder.reset();
        self.rewriters.reset();
        self.spare = None;
        self.unannounced_thread = Some(thread);
        self.totals = (0, 0);
    }

    /// Tells the trace which thread has the buffer, if it does not know.
    pub fn announce_thread(&mut self) {
        if let Some(id) = self.unannounced_thread.take() {
            let mut name = [0_u8; 16];
            // SAFETY: the kernel writes at most 16 bytes.
            unsafe {
                crate::base::arch::syscall(libc::SYS_prctl, [libc::PR_GET_NAME as usize, name.as_mut_ptr() as usize])
            };
            self.log.set_thread(id);
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            self.log.note(&Note::Thread { id, tid: sys::tid(), name });
        }
    }

    /// Takes in whatever began the present epoch.
    pub fn catch_up(&mut self, cold: &Cold) {
        self.unwinder.catch_up(cold);
        self.log.leave_old_journal();
    }

    /// Puts the buffer in order after a signal handler has jumped out of the hook that was using it.
    pub fn recover(&mut self) {
        self.unwinder.reset();
        self.rewriters.reset();
        self.log.recover();
    }

    #[inline(always)]
    pub fn capture(&mut self, caller: Caller) {
        self.unwinder.capture(caller, &mut self.log);
    }

    /// Records an allocation in the malloc heap. Call it after the block is allocated: until then its last owner's free
    /// may not be stamped.
    #[inline(always)]
    pub fn allocated(&mut self, tag: u8, address: u64, size: u64, caller: Caller) {
        self.totals = (self.totals.0 + 1, self.totals.1.wrapping_add(size));
        if address <= MAX_VALUE && size <= MAX_SHAPE_SIZE {
            self.with_stack([head(tag, address)], size, caller);
        } else {
            std::hint::cold_path();
            let tag = if tag == record::ALLOC { record::HEAP_ALLOC } else { record::WIDE_REALLOC };
            self.allocated_in_full(head(tag, MALLOC_HEAP.into()), address, size, caller);
        }
    }

    pub fn allocated_in(&mut self, heap: HeapId, address: u64, size: u64, caller: Caller) {
        self.allocated_in_full(head(record::HEAP_ALLOC, heap.into()), address, size, caller);
        self.log.writer.expect_growth(size);
    }

    #[inline(never)]
    fn allocated_in_full(&mut self, head: u64, address: u64, size: u64, caller: Caller) {
        self.with_stack([head, address, size], 0, caller);
    }

    #[inline(always)]
    fn with_stack<const WORDS: usize>(&mut self, start: [u64; WORDS], size: u64, caller: Caller) {
        let (hit, known) = self.unwinder.cache.find(caller, self.log.chunks);
        let Some(number) = known.filter(|_| self.log.has_room(WORDS + 1)) else {
            return self.with_frames(start, size, caller, hit);
        };
        // SAFETY: there is room for the start and the shape.
        unsafe {
            let mut cursor = self.log.begin_here();
            for word in start {
                cursor.put(word);
            }
            cursor.put(shape(size, record::REMEMBERED, number.into()));
            self.log.commit(cursor);
        }
    }

    #[inline(never)]
    fn with_frames<const WORDS: usize>(
        &mut self,
        start: [u64; WORDS],
        size: u64,
        caller: Caller,
        hit: Option<CacheHit>,
    ) {
        self.capture(caller);
        if Rewriters::are_in_use() && self.with_rewritten_frames(start, size) {
            return;
        }
        let Unwinder { stack, cache, .. } = &mut self.unwinder;
        let Some(mut cursor) = self.log.begin(WORDS + 2 + stack.len()) else { return };
        if self.log.lacks_stack {
            std::hint::cold_path();
            self.log.lacks_stack = false;
            stack.forget_recorded();
        }
        let number = cache.learn(hit, stack, self.log.chunks);
        let (kept, frames) = stack.take_change();
        // SAFETY: the start, the shape, at most the whole stack and its number are what was asked for.
        unsafe {
            for word in start {
                cursor.put(word);
            }
            cursor.put(shape(size, kept, frames.len()));
            for frame in frames {
                cursor.put(frame.0);
            }
            if let Some(number) = number {
                cursor.put(head(record::REMEMBER, number.into()));
            }
            self.log.commit(cursor);
        }
        cache.count_walk();
    }

    /// Records the stack that a feature makes of the captured one. False if none does.
    #[inline(never)]
    fn with_rewritten_frames<const WORDS: usize>(&mut self, start: [u64; WORDS], size: u64) -> bool {
        let Self { rewriters, unwinder, log, config, .. } = self;
        let Some(Rewritten { frames, kept }) = rewriters.rewrite(&mut unwinder.stack, start[0], log, config) else {
            return false;
        };
        // One native stack may now stand for many.
        unwinder.cache.switch_off();
        let Some(mut cursor) = log.begin(WORDS + 1 + frames.len()) else { return true };
        let kept = if std::mem::take(&mut log.lacks_stack) { 0 } else { kept.min(frames.len()) };
        // SAFETY: the start, the shape and at most the whole stack are what was asked for.
        unsafe {
            for word in start {
                cursor.put(word);
            }
            cursor.put(shape(size, kept, frames.len() - kept));
            for frame in &frames[kept..] {
                cursor.put(frame.0);
            }
            log.commit(cursor);
        }
        true
    }

    /// Records a free in the malloc heap. Call it before the block is freed: after that another thread may be handed
    /// its address.
    #[inline(always)]
    pub fn freeing(&mut self, tag: u8, address: u64) {
        // No address of the malloc heap has its top byte set.
        self.log.append([head(tag, address)]);
    }
}
