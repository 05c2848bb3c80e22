//! A lane is what one thread needs in order to record. When the thread is gone, a new one takes the lane over.

use crate::arch::Caller;
use crate::cold::Cold;
use crate::log::Log;
use crate::recorder::Recorder;
use crate::sys::{self, task};
use crate::unwind::{Hit, Walker};
use std::ptr::NonNull;
use track_format::event::{HeapId, MALLOC_HEAP, ThreadId};
use track_format::journal::record::{self, MAX_SHAPE_SIZE, MAX_VALUE, head, shape};
use track_format::note::Note;

// Apart from its neighbours, which other threads write.
#[repr(align(128))]
pub struct Lane {
    pub log: Log,
    pub walker: Walker,
    pub recorder: &'static Recorder,
    /// How many blocks the thread has allocated in the malloc heap, and their bytes.
    pub totals: (u64, u64),
    /// For a signal handler that allocates while this lane is in use.
    pub spare: Option<NonNull<Lane>>,
    /// A thread that the trace has not been told of yet.
    newcomer: Option<ThreadId>,
}

impl Lane {
    /// Tells the trace which thread has the lane, if it does not know.
    pub fn introduce(&mut self) {
        if let Some(id) = self.newcomer.take() {
            let mut name = [0_u8; 16];
            // SAFETY: the kernel writes at most 16 bytes.
            unsafe { crate::arch::syscall(libc::SYS_prctl, [libc::PR_GET_NAME as usize, name.as_mut_ptr() as usize]) };
            self.log.set_thread(id);
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            self.log.note(&Note::Thread { id, tid: sys::tid(), name });
        }
    }

    /// Takes in whatever began the present epoch.
    pub fn catch_up(&mut self, cold: &Cold) {
        self.walker.catch_up(&self.recorder.code.get(cold));
        self.log.leave_old_journal();
    }

    /// Puts the lane in order after a signal handler has jumped out of the hook that was using it.
    pub fn recover(&mut self) {
        self.walker.reset();
        self.log.recover();
    }

    #[inline(always)]
    pub fn capture(&mut self, caller: Caller) {
        self.walker.capture(caller, &mut |note| self.log.note(note));
    }

    /// Call it after the block is allocated: until then its last owner's free may not be stamped.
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
    }

    #[inline(never)]
    fn allocated_in_full(&mut self, head: u64, address: u64, size: u64, caller: Caller) {
        self.with_stack([head, address, size], 0, caller);
    }

    #[inline(always)]
    fn with_stack<const WORDS: usize>(&mut self, start: [u64; WORDS], size: u64, caller: Caller) {
        let (hit, known) = self.walker.recall.find(caller, self.log.chunks);
        let Some(number) = known.filter(|_| self.log.has_room(WORDS + 1)) else {
            return self.with_frames(start, size, caller, hit);
        };
        // SAFETY: there is room for the start and the shape.
        unsafe {
            let mut pen = self.log.begin_here();
            start.into_iter().for_each(|word| pen.put(word));
            pen.put(shape(size, record::REMEMBERED, number.into()));
            self.log.commit(pen);
        }
    }

    #[inline(never)]
    fn with_frames<const WORDS: usize>(&mut self, start: [u64; WORDS], size: u64, caller: Caller, hit: Option<Hit>) {
        self.capture(caller);
        let Walker { stack, recall, .. } = &mut self.walker;
        let Some(mut pen) = self.log.begin(WORDS + 2 + stack.len()) else { return };
        if self.log.lacks_stack {
            std::hint::cold_path();
            self.log.lacks_stack = false;
            stack.forget_recorded();
        }
        let number = recall.learn(hit, stack, self.log.chunks);
        let (kept, frames) = stack.take_change();
        // SAFETY: the start, the shape, at most the whole stack and its number are what was asked for.
        unsafe {
            start.into_iter().for_each(|word| pen.put(word));
            pen.put(shape(size, kept, frames.len()));
            frames.for_each(|frame| pen.put(frame.0));
            number.inspect(|&number| pen.put(head(record::REMEMBER, number.into())));
        }
        self.log.commit(pen);
        recall.count_walk();
    }

    /// Call it before the block is freed: after that another thread may be handed its address.
    #[inline(always)]
    pub fn freeing(&mut self, tag: u8, address: u64) {
        // No address of the malloc heap has its top byte set.
        self.log.append([head(tag, address)]);
    }
}

struct Tenancy {
    lane: NonNull<Lane>,
    /// `None` if it cannot be told when the thread is gone.
    tid: Option<u32>,
    pthread: usize,
    thread: ThreadId,
}

#[derive(Default)]
pub struct Lanes {
    all: Vec<Tenancy>,
    next_to_check: usize,
    last_thread: ThreadId,
}

impl Lanes {
    /// With this many tried, about one lane in as many is left idle however threads come and go.
    const CHECKED_FOR_REUSE: usize = 16;

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// A lane for the calling thread. Asking the kernel who is gone needs no hook at thread exit, after which the
    /// C library still frees.
    pub fn acquire(&mut self, recorder: &'static Recorder, cold: &Cold) -> NonNull<Lane> {
        self.last_thread = self.last_thread.wrapping_add(1).max(1);
        // A vfork child takes the lane for its parent's thread, whose id it does not know.
        let tid = recorder.is_this_process().then(sys::tid);
        let vacant = tid.and_then(|_| self.find_vacant(recorder.pid));
        let mut lane = vacant.map_or_else(|| self.new_lane(recorder, cold), |position| self.all[position].lane);
        // SAFETY: the lane is new, or its thread is gone.
        let taken = unsafe { lane.as_mut() };
        taken.walker.reset();
        (taken.spare, taken.newcomer, taken.totals) = (None, Some(self.last_thread), (0, 0));
        let tenancy = Tenancy { lane, tid, pthread: crate::arch::thread_pointer(), thread: self.last_thread };
        match vacant {
            Some(position) => self.all[position] = tenancy,
            None => self.all.push(tenancy),
        }
        lane
    }

    fn find_vacant(&mut self, pid: u32) -> Option<usize> {
        (0..self.all.len().min(Self::CHECKED_FOR_REUSE)).find_map(|_| {
            self.next_to_check = (self.next_to_check + 1) % self.all.len();
            self.all[self.next_to_check].tid.filter(|&tid| task::is_gone(pid, tid)).map(|_| self.next_to_check)
        })
    }

    fn new_lane(&self, recorder: &'static Recorder, cold: &Cold) -> NonNull<Lane> {
        let (log, walker) = (Log::new(recorder, self.all.len()), Walker::new(recorder, &recorder.code.get(cold)));
        NonNull::from(Box::leak(Box::new(Lane { log, walker, recorder, totals: (0, 0), spare: None, newcomer: None })))
    }

    /// Frees the lanes of the threads that are gone and of `leaving`, and tells whether none is left.
    ///
    /// # Safety
    /// That thread will not use them again, and no lane is acquired any more.
    pub unsafe fn free_unused(&mut self, pid: u32, leaving: Option<u32>) -> bool {
        let is_unused = |it: &mut Tenancy| it.tid.is_some_and(|tid| Some(tid) == leaving || task::is_gone(pid, tid));
        // SAFETY: `new_lane` leaked the box.
        self.all.extract_if(.., is_unused).for_each(|it| drop(unsafe { Box::from_raw(it.lane.as_ptr()) }));
        self.all.shrink_to_fit();
        self.all.is_empty()
    }

    /// The id and tid under which a living pthread records, if it has yet.
    pub fn thread_of(&self, pthread: usize, pid: u32) -> Option<(ThreadId, u32)> {
        let its_own = self.all.iter().filter(|tenancy| tenancy.pthread == pthread);
        its_own.filter_map(|it| Some((it.thread, it.tid?))).filter(|&(_, tid)| !task::is_gone(pid, tid)).min()
    }
}
