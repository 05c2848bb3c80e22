//! The writer's thread, and how the program's threads reach it.
//!
//! The thread has a descriptor table of its own, so the program can neither see nor close its files. Where no thread
//! can be started, whoever needs the writer runs it in cold work, opening its files for just that long.

use super::{Descriptors, Opening, Place, Writer};
use crate::chunk::Chunk;
use crate::cold::{Cold, cold};
use crate::local::{Role, local};
use crate::recorder;
use crate::sys::descriptors::{self, File, Inbox};
use crate::sys::futex;
use crate::sys::task::{self, Task};
use crossbeam_channel::{Receiver, Sender, bounded};
use rustix::fd::RawFd;
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use track_format::note::Ending;

const CHANNEL_CAPACITY: usize = 256;
/// Waking the writer costs about as much as a few hundred events.
const CHUNKS_PER_WAKE: usize = 16;

type Channel<T> = (Sender<T>, Receiver<T>);

/// Only the `try_` calls are used: the blocking ones allocate.
pub(super) struct Channels {
    /// A chunk is sent when its lane opens it, so the writer can take what is committed in it at any time.
    pub opened: Channel<(usize, Chunk)>,
    pub free: Channel<Chunk>,
    /// How many times the journal has been replaced.
    pub journals: AtomicU32,
}

type Request<'a> = &'a mut dyn FnMut(&mut Option<Writer>);

pub struct Link {
    channels: Channels,
    task: Option<Task>,
    /// The thread's while `threaded`, and otherwise cold work's.
    writer: UnsafeCell<Option<Writer>>,
    threaded: AtomicBool,
    doorbell: AtomicU32,
    asleep: AtomicBool,
    /// A `Request` on the stack of the cold work that waits for it.
    request: AtomicPtr<()>,
    answers: AtomicU32,
    /// The thread is to exit once it has answered.
    dismissed: AtomicBool,
    /// Another recorder may have taken the place of this one's.
    closed: AtomicBool,
}

// SAFETY: `writer` has one user at a time, as its comment says, and the hand-over is ordered by `answers` and `clone`.
unsafe impl Sync for Link {}

/// What a new thread is started with.
struct Birth {
    link: &'static Link,
    keep: Vec<RawFd>,
}

impl Descriptors {
    fn numbers(&self) -> [Option<RawFd>; 3] {
        [&self.trace, &self.journal, &self.proc_directory].map(|file| file.as_ref().map(File::raw))
    }

    fn from_array([trace, journal, proc_directory]: [Option<File>; 3]) -> Self {
        Self { trace, journal, proc_directory }
    }
}

impl Link {
    /// Opens the trace, and gives the place that it turned out to have.
    pub fn open(cold: &Cold, lent: Descriptors, opening: Opening) -> Result<(&'static Self, Place), String> {
        let link: &'static Self = Box::leak(Box::new(Self {
            channels: Channels {
                opened: bounded(CHANNEL_CAPACITY),
                free: bounded(CHANNEL_CAPACITY),
                journals: AtomicU32::new(0),
            },
            task: Task::new(),
            writer: UnsafeCell::new(None),
            threaded: AtomicBool::new(false),
            doorbell: AtomicU32::new(0),
            asleep: AtomicBool::new(false),
            request: AtomicPtr::new(null_mut()),
            answers: AtomicU32::new(0),
            dismissed: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        }));
        let opened = link.start(cold, lent, |slot, lent| {
            let opened = Writer::open(&link.channels, lent, opening);
            link.dismissed.store(opened.is_err(), Relaxed);
            Ok(slot.insert(opened?).output.place.clone())
        });
        Ok((link, opened.unwrap_or_else(|| Err("the recorder ran out of memory".to_owned()))?))
    }

    /// Starts the thread if it can, and runs `first` wherever the writer is to run.
    fn start<T>(
        &'static self,
        _: &Cold,
        given: Descriptors,
        first: impl FnOnce(&mut Option<Writer>, Descriptors) -> T,
    ) -> Option<T> {
        let (mut first, mut result) = (Some(first), None);
        if let Some(task) = &self.task {
            let numbers = given.numbers();
            let mut birth = Birth { link: self, keep: numbers.into_iter().flatten().collect() };
            birth.keep.sort_unstable();
            let request = &mut |slot: &mut Option<Writer>| {
                // SAFETY: the thread has its own copies under the same numbers.
                let copies = Descriptors::from_array(numbers.map(|fd| fd.map(|fd| unsafe { File::from_raw(fd) })));
                result = first.take().map(|first| first(slot, copies));
            };
            // SAFETY: no thread is running, and `birth` outlives the first answer, after which it is not used.
            self.ask(request, || unsafe { task.spawn(serve, &raw const birth as usize) });
        }
        self.threaded.store(first.is_none(), Relaxed);
        let Some(first) = first else { return result };
        // SAFETY: there is no thread, and this is cold work.
        let slot = unsafe { &mut *self.writer.get() };
        let result = first(slot, given);
        slot.iter_mut().for_each(Writer::close_descriptors);
        Some(result)
    }

    /// Posts a request, calls `summon`, and waits until the thread has answered or is gone.
    fn ask(&self, mut request: Request, summon: impl FnOnce() -> bool) {
        let answers = self.answers.load(Relaxed);
        self.request.store((&raw mut request).cast(), Release);
        if summon() {
            while self.answers.load(Acquire) == answers && self.task.as_ref().is_some_and(|task| task.tid() != 0) {
                futex::wait(&self.answers, answers, 20_000);
            }
        }
        self.request.store(null_mut(), Relaxed);
    }

    fn ring(&self) -> bool {
        self.doorbell.fetch_add(1, SeqCst);
        if self.asleep.swap(false, SeqCst) {
            futex::wake(&self.doorbell);
        }
        true
    }

    /// Runs `work` on the writer and waits for it. `None` if recording has stopped.
    pub fn call<T>(&self, _: &Cold, work: impl FnOnce(&mut Writer) -> T) -> Option<T> {
        if recorder::has_stopped() || self.closed.load(Relaxed) {
            return None;
        }
        if !self.threaded.load(Relaxed) {
            // SAFETY: there is no thread, this is cold work, and the writer never calls back here.
            let writer = unsafe { &mut *self.writer.get() }.as_mut()?;
            writer.adopt(Descriptors::default());
            let result = work(writer);
            writer.close_descriptors();
            return Some(result);
        }
        let (mut work, mut result) = (Some(work), None);
        let request = &mut |slot: &mut Option<Writer>| {
            let writer = slot.as_mut().filter(|_| !recorder::has_stopped());
            result = writer.zip(work.take()).map(|(writer, work)| work(writer));
        };
        self.ask(request, || self.ring());
        if result.is_none() {
            recorder::stop("recording has stopped: the recorder's thread was ended".to_owned());
        }
        result
    }

    /// Copies the writer's descriptors into the program's table, as far as it can. `then` runs if that worked.
    pub fn borrow(&self, cold: &Cold, then: impl FnOnce(&mut Writer)) -> Descriptors {
        let borrowed = Inbox::new().ok().and_then(|inbox| {
            let present = self.call(cold, |writer| {
                let descriptors = writer.descriptors();
                let present = descriptors.map(|file| file.is_some());
                inbox.label.send(&descriptors.into_iter().flatten().collect::<Vec<_>>()).ok()?;
                then(writer);
                Some(present)
            })??;
            let mut files = inbox.receive().ok()?.into_iter();
            Some(Descriptors::from_array(present.map(|present| present.then(|| files.next()).flatten())))
        });
        borrowed.unwrap_or_default()
    }

    /// Runs `change` while the writer has no thread, and starts a new one that inherits the caller's user,
    /// capabilities and namespaces.
    pub fn without_thread<T>(&'static self, cold: &Cold, change: impl FnOnce() -> T) -> T {
        if !self.threaded.load(Relaxed) {
            return change();
        }
        let borrowed = self.borrow(cold, |_| {});
        let dismissed = self.dismiss_thread(cold);
        let result = change();
        if dismissed {
            self.start(cold, borrowed, |slot, given| slot.as_mut().map(|writer| writer.adopt(given)));
        }
        result
    }

    /// Leaves the writer to be run by whoever needs it, and tells whether it had a thread.
    pub fn dismiss_thread(&self, cold: &Cold) -> bool {
        let Some(task) = self.task.as_ref().filter(|_| self.threaded.load(Relaxed)) else { return false };
        let tid = task.tid();
        let dismissed = self.call(cold, |writer| {
            writer.close_descriptors();
            self.dismissed.store(true, Relaxed);
        });
        if dismissed.is_some() {
            task::await_gone(task, tid);
            self.threaded.store(false, Relaxed);
        }
        dismissed.is_some()
    }

    pub fn journals(&self) -> u32 {
        self.channels.journals.load(Acquire)
    }

    /// Ends recording, and waits until the thread is gone.
    pub fn shut_down(&self, cold: &Cold, reason: &str) {
        let thread = self.task.as_ref().map(|task| (task, task.tid())).filter(|&(_, tid)| tid != 0);
        self.call(cold, |writer| {
            writer.write_out();
            writer.give_up(reason);
        });
        thread.inspect(|&(task, tid)| task::await_gone(task, tid));
    }

    /// Once recording has stopped: waits until the thread is gone, and refuses every call from now on.
    pub fn close(&self, _: &Cold) {
        self.closed.store(true, Relaxed);
        self.ring();
        while self.task.as_ref().is_some_and(|task| task.tid() != 0) {
            futex::sleep(20);
        }
    }

    /// # Safety
    /// It is closed, this is the first call, and no thread has a chunk any more.
    pub unsafe fn unmap(&self, _: &Cold) {
        // SAFETY: by the caller; there is no thread, and this is cold work.
        unsafe {
            self.task.as_ref().inspect(|task| task.unmap());
            if let Some(mut writer) = (*self.writer.get()).take() {
                // Their numbers mean nothing in this thread's table.
                std::mem::forget((
                    writer.output.file.take(),
                    writer.journal.file.take(),
                    std::mem::take(&mut writer.vitals),
                ));
                std::mem::take(&mut writer.journal).unmap();
            }
        }
    }

    /// An empty chunk, waited for if need be; `None` if recording stops. Signals must be blocked: a handler that
    /// interrupted a channel operation and then waited for the writer would wait for ever.
    pub fn take_chunk(&self) -> Option<Chunk> {
        self.persist(|| self.channels.free.1.try_recv().ok())
    }

    /// Signals must be blocked, as for [`Self::take_chunk`].
    pub fn hand_over(&self, lane: usize, chunk: Chunk) {
        self.persist(|| self.channels.opened.0.try_send((lane, chunk)).ok());
        if self.channels.opened.0.len() >= self.channels.free.1.len().min(CHUNKS_PER_WAKE) {
            self.ring();
        }
    }

    fn persist<T>(&self, attempt: impl Fn() -> Option<T>) -> Option<T> {
        loop {
            if let Some(done) = attempt() {
                return Some(done);
            }
            // Another thread may have had room made while this one waited for the lock.
            let with_help = |cold: &Cold| match attempt() {
                None => self.call(cold, Writer::make_room).map(|()| attempt()),
                done => Some(done),
            };
            match cold(with_help)?? {
                Some(done) => return Some(done),
                None => futex::sleep(200),
            }
        }
    }
}

extern "C" fn serve(birth: usize) -> ! {
    // SAFETY: `start` passes a `Birth`, and keeps it until this thread answers or exits.
    let Birth { link, keep } = unsafe { &*(birth as *const Birth) };
    let link = *link;
    local().role.set(Role::Writer);
    local().guard.set(usize::MAX);
    if descriptors::make_private(keep).is_err() {
        task::exit(0);
    }
    let _ = rustix::thread::set_name(c"libtrack");
    // SAFETY: the writer is this thread's until it exits.
    let slot = unsafe { &mut *link.writer.get() };
    loop {
        let rings = link.doorbell.load(SeqCst);
        // SAFETY: null, or a request whose owner waits for the answer.
        if let Some(request) = unsafe { link.request.swap(null_mut(), Acquire).cast::<Request>().as_mut() } {
            request(slot);
            let dismissed = link.dismissed.swap(false, Relaxed);
            link.answers.fetch_add(1, Release);
            futex::wake(&link.answers);
            if dismissed {
                task::exit(0);
            }
        }
        let Some(writer) = slot.as_mut().filter(|_| !recorder::has_stopped()) else { task::exit(0) };
        let pause = writer.work();
        // The program's last thread left by the bare system call, and this one must not keep the process alive.
        if let Some(status) = writer.vitals.status_if_deserted() {
            writer.end(Ending::Exit, false);
            task::exit(status);
        }
        link.asleep.store(true, SeqCst);
        futex::wait(&link.doorbell, rings, pause);
        link.asleep.store(false, SeqCst);
    }
}
