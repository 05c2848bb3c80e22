//! The writer's thread, and how the program's threads reach it.
//!
//! The thread has a descriptor table of its own, so the program can neither see nor close its files. Where no thread
//! can be started, whoever needs the writer runs it in cold work, opening its files for just that long, and
//! the hooks watch the clock in the thread's place.

use super::channels::Channels;
use super::chunk::Chunk;
use super::claim::TraceLocation;
use super::dating::{Dating, Duty, LatestInterval};
use super::descriptors::Descriptors;
use super::writer::{Writer, WriterSetup};
use crate::base::cold::{Cold, cold};
use crate::base::local::{Role, local};
use crate::base::status;
use crate::base::sys::descriptors::{self, DescriptorReceiver, File};
use crate::base::sys::task::{self, BareThread, DescriptorTable};
use crate::base::sys::{self, futex};
use rustix::fd::RawFd;
use rustix::fs::{AtFlags, statat};
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use track_format::note::Ending;

crate::base::sys::seccomp::system_calls![SYS_newfstatat, SYS_prctl];

/// The number of opened chunks at which the writer is woken. Waking the writer costs about as much as a few hundred
/// events.
const CHUNKS_PER_WAKE: usize = 16;

/// The time for which the thread steps aside, if the program keeps the file open.
const ASIDE_US: u64 = 100_000;

type WriterRequest<'a> = &'a mut dyn FnMut(&mut Option<Writer>);

/// The owner of the writer and its thread, through which the program's threads use them.
pub struct WriterHandle {
    channels: Channels,
    task: Option<BareThread>,
    /// The writer. It belongs to the thread while `threaded`, and otherwise to cold work.
    writer: UnsafeCell<Option<Writer>>,
    threaded: AtomicBool,
    /// The monotonic time at which a writer without a thread has work to do.
    due_us: AtomicU64,
    /// The monotonic time at which a thread that has stepped aside comes back at the latest, or 0.
    aside_until_us: AtomicU64,
    wakeups: AtomicU32,
    asleep: AtomicBool,
    /// A `WriterRequest` on the stack of the cold work that waits for it.
    request: AtomicPtr<()>,
    answers: AtomicU32,
    /// Whether the thread is to exit once it has answered.
    dismissed: AtomicBool,
    /// Whether calls are refused, since another recorder may have taken this one's place.
    closed: AtomicBool,
    /// Whether a [`Self::call`] is running.
    in_call: AtomicBool,
}

// SAFETY: `writer` has one user at a time, as its comment says, and the hand-over is ordered by `answers` and `clone`.
unsafe impl Sync for WriterHandle {}

/// The arguments of a new writer thread.
struct ThreadArguments {
    handle: &'static WriterHandle,
    keep: Vec<RawFd>,
    table: DescriptorTable,
}

impl WriterHandle {
    /// Opens the trace, and gives the location that it turned out to have.
    /// Without a thread, cold work runs the writer.
    pub fn open(
        cold: &Cold,
        lent: Descriptors,
        setup: WriterSetup,
        with_thread: bool,
    ) -> Result<(&'static Self, TraceLocation), String> {
        let dating = Dating::new(setup.hooks_date_events, setup.start.monotonic_us, setup.start.interval_us);
        let handle: &'static Self = Box::leak(Box::new(Self {
            channels: Channels::new(dating),
            task: with_thread.then(BareThread::new).flatten(),
            writer: UnsafeCell::new(None),
            threaded: AtomicBool::new(false),
            due_us: AtomicU64::new(0),
            aside_until_us: AtomicU64::new(0),
            wakeups: AtomicU32::new(0),
            asleep: AtomicBool::new(false),
            request: AtomicPtr::new(null_mut()),
            answers: AtomicU32::new(0),
            dismissed: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            in_call: AtomicBool::new(false),
        }));
        let opened = handle.start(cold, lent, |slot, lent| {
            let opened = Writer::open(&handle.channels, lent, setup);
            handle.dismissed.store(opened.is_err(), Relaxed);
            Ok(slot.insert(opened?).location().clone())
        });
        Ok((handle, opened.unwrap_or_else(|| Err("the recorder ran out of memory".to_owned()))?))
    }

    /// Starts the thread if it can, and runs `first` wherever the writer is to run.
    fn start<T>(
        &'static self,
        _: &Cold,
        given: Descriptors,
        first: impl FnOnce(&mut Option<Writer>, Descriptors) -> T,
    ) -> Option<T> {
        let (mut first, mut result) = (Some(first), None);
        // A sandbox may refuse every way of leaving a shared table, and yet allow a thread that never shared it.
        for table in [DescriptorTable::Shared, DescriptorTable::Copied] {
            let Some(task) = &self.task else { break };
            let numbers = given.numbers();
            let mut arguments = ThreadArguments { handle: self, keep: numbers.into_iter().flatten().collect(), table };
            let mut spawned = false;
            arguments.keep.sort_unstable();
            let request = &mut |slot: &mut Option<Writer>| {
                // SAFETY: the thread has its own copies under the same numbers.
                let copies = Descriptors::from_array(numbers.map(|fd| fd.map(|fd| unsafe { File::from_raw(fd) })));
                result = first.take().map(|first| first(slot, copies));
            };
            self.ask(request, || {
                // SAFETY: no thread is running, and `arguments` outlives the first answer, after which it is not used.
                spawned = unsafe { task.spawn(serve, &raw const arguments as usize, table) };
                spawned
            });
            if !spawned || first.is_none() {
                break;
            }
            while task.tid() != 0 {
                futex::sleep(20);
            }
        }
        self.set_threaded(first.is_none());
        let Some(first) = first else { return result };
        // SAFETY: there is no thread, and this is cold work.
        let slot = unsafe { &mut *self.writer.get() };
        let result = first(slot, given);
        if let Some(writer) = slot {
            writer.close_descriptors();
        }
        Some(result)
    }

    fn set_threaded(&self, threaded: bool) {
        // Each thread finds out on the slow path whether it has to watch the clock.
        if self.threaded.swap(threaded, Relaxed) != threaded {
            status::next_epoch();
        }
    }

    /// Tells whether the writer keeps time by itself. If not, every hook must see to [`Self::work_if_due`].
    pub fn has_thread(&self) -> bool {
        self.threaded.load(Relaxed)
    }

    /// Tells whether the writer leaves the dating of events to the hooks, so that each must see to [`Self::date`].
    pub fn leaves_dating(&self) -> bool {
        self.channels.dating.is_on()
    }

    /// Gives the time that a thread has to record before its next event, if any.
    pub fn date(&self, latest: &mut LatestInterval) -> Option<u64> {
        match self.channels.dating.date(latest) {
            Duty::Nothing => None,
            Duty::Record(time_us) => Some(time_us),
            Duty::HandBack => {
                self.ask_for_tick();
                None
            }
        }
    }

    /// Makes a writer that ticks seldom follow the RSS closely, since a block of this size is about to be used.
    #[inline]
    pub fn expect_growth(&self, bytes: u64) {
        if self.channels.dating.hurry_for(bytes) {
            self.ask_for_tick();
        }
    }

    fn ask_for_tick(&self) {
        self.due_us.store(0, Release);
        self.wake();
    }

    /// Gives the id of the writer's thread, or 0 if none is running.
    pub fn tid(&self) -> u32 {
        self.task.as_ref().map_or(0, BareThread::tid)
    }

    /// Lets a writer without a thread take its tick, obey commands and write, if it is time for that. A `vfork` child
    /// of process `pid` does nothing.
    pub fn work_if_due(&'static self, pid: u32) {
        let is_due = || sys::monotonic_us() >= self.due_us.load(Relaxed);
        if is_due() && sys::pid() == pid {
            cold(|cold| {
                // Another thread may have done it while this one waited for the lock.
                if is_due() {
                    let began_us = sys::monotonic_us();
                    self.due_us.swap(began_us, SeqCst);
                    let pause_us = self.call(cold, Writer::work).unwrap_or(0);
                    // A tick that was asked for meanwhile stays due.
                    _ = self.due_us.compare_exchange(began_us, began_us + pause_us, Relaxed, Relaxed);
                    if began_us >= self.aside_until_us.load(Relaxed) {
                        self.come_back(cold);
                    }
                }
            });
        }
    }

    /// Posts a request, calls `summon`, and waits until the thread has answered or is gone.
    fn ask(&self, mut request: WriterRequest, summon: impl FnOnce() -> bool) {
        let answers = self.answers.load(Relaxed);
        self.request.store((&raw mut request).cast(), Release);
        if summon() {
            while self.answers.load(Acquire) == answers && self.task.as_ref().is_some_and(|task| task.tid() != 0) {
                futex::wait(&self.answers, answers, 20_000);
            }
        }
        self.request.store(null_mut(), Relaxed);
    }

    fn wake(&self) -> bool {
        self.wakeups.fetch_add(1, SeqCst);
        if self.asleep.swap(false, SeqCst) {
            futex::wake(&self.wakeups);
        }
        true
    }

    /// Wakes a writer that dozes. A thread calls it on the slow path, before it records.
    pub fn rouse(&self) {
        if self.channels.doze.rouse() {
            self.wake();
        }
    }

    /// Has the writer look out for the journals of children that die.
    pub fn note_fork(&self) {
        self.channels.has_forked.store(true, Relaxed);
    }

    /// Runs `work` on the writer and waits for it.
    ///
    /// The result is `None` if recording has stopped, or if this is called from inside another call's `work`.
    pub fn call<T>(&self, _: &Cold, work: impl FnOnce(&mut Writer) -> T) -> Option<T> {
        if status::has_stopped() || self.closed.load(Relaxed) || self.in_call.swap(true, Relaxed) {
            return None;
        }
        self.channels.doze.rouse();
        // SAFETY: this is cold work, and `in_call` was clear.
        let result = unsafe { self.call_alone(work) };
        self.in_call.store(false, Relaxed);
        result
    }

    /// # Safety
    /// This is cold work, and no other call is running.
    unsafe fn call_alone<T>(&self, work: impl FnOnce(&mut Writer) -> T) -> Option<T> {
        if !self.threaded.load(Relaxed) {
            // SAFETY: there is no thread, and by the caller no other user.
            let writer = unsafe { &mut *self.writer.get() }.as_mut()?;
            writer.adopt(Descriptors::default());
            let result = work(writer);
            writer.close_descriptors();
            return Some(result);
        }
        let (mut work, mut result) = (Some(work), None);
        let request = &mut |slot: &mut Option<Writer>| {
            let writer = slot.as_mut().filter(|_| !status::has_stopped());
            result = writer.zip(work.take()).map(|(writer, work)| work(writer));
        };
        self.ask(request, || self.wake());
        if result.is_none() {
            status::stop("recording has stopped: the recorder's thread was ended".to_owned());
        }
        result
    }

    /// Copies the writer's descriptors into the program's table, as far as it can. `then` runs if that worked.
    pub fn borrow(&self, cold: &Cold, then: impl FnOnce(&mut Writer)) -> Descriptors {
        let borrowed = DescriptorReceiver::new().ok().and_then(|inbox| {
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
        self.come_back(cold);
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

    /// Dismisses the thread until [`Self::come_back`], if the program has only one of its own.
    pub fn step_aside(&self, cold: &Cold) {
        const LINKS_WITH_TWO_THREADS: u64 = 4;
        let links =
            |writer: &mut Writer| Some(statat(writer.proc_directory()?, "task", AtFlags::empty()).ok()?.st_nlink);
        if self.call(cold, links) == Some(Some(LINKS_WITH_TWO_THREADS)) && self.dismiss_thread(cold) {
            self.aside_until_us.store(sys::monotonic_us() + ASIDE_US, Relaxed);
        }
    }

    pub fn is_aside(&self) -> bool {
        self.aside_until_us.load(Relaxed) != 0
    }

    /// Starts a thread in the place of one that has stepped aside, if one has.
    pub fn come_back(&'static self, cold: &Cold) {
        // The stack of a closed one may be unmapped.
        if self.aside_until_us.swap(0, Relaxed) != 0 && !status::has_stopped() && !self.closed.load(Relaxed) {
            self.start(cold, Descriptors::default(), |slot, given| slot.as_mut().map(|writer| writer.adopt(given)));
        }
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
            self.set_threaded(false);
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
        if let Some((task, tid)) = thread {
            task::await_gone(task, tid);
        }
    }

    /// Waits until the thread is gone, and refuses every call from now on. Recording must have stopped.
    pub fn close(&self, _: &Cold) {
        self.closed.store(true, Relaxed);
        self.wake();
        while self.task.as_ref().is_some_and(|task| task.tid() != 0) {
            futex::sleep(20);
        }
    }

    /// Drops the writer, and so ends its thread. The chunks stay, since other threads may be appending to them.
    ///
    /// # Safety
    /// The work that the calling thread was doing, after a panic or a failed allocation, never resumes.
    pub unsafe fn drop_writer(&self) {
        match local().role.get() {
            Role::Cold if self.has_thread() => self.ask(&mut |slot| drop(slot.take()), || self.wake()),
            // SAFETY: the writer is this thread's, and its earlier borrow is dead by the caller. It is in a state in which
            // unwinding would have dropped it.
            Role::Cold | Role::Writer => drop(unsafe { &mut *self.writer.get() }.take()),
            Role::Program | Role::Allocator | Role::Recorder => {}
        }
    }

    /// # Safety
    /// It is closed, this is the first call, and no thread has a chunk any more.
    pub unsafe fn unmap(&self, _: &Cold) {
        // SAFETY: by the caller; there is no thread, and this is cold work.
        unsafe {
            if let Some(task) = &self.task {
                task.unmap();
            }
            if let Some(writer) = (*self.writer.get()).take() {
                writer.unmap();
            }
        }
    }

    /// Takes an empty chunk, and waits for one if need be. The result is `None` if recording stops. Signals must be
    /// blocked: a handler that interrupted a channel operation and then waited for the writer would wait for ever.
    pub fn take_chunk(&self) -> Option<Chunk> {
        self.retry(|| self.channels.free.1.try_recv().ok())
    }

    /// Gives the writer a chunk that a buffer has just opened. Signals must be blocked, as for [`Self::take_chunk`].
    pub fn hand_over(&self, buffer: usize, chunk: Chunk) {
        self.retry(|| self.channels.opened.0.try_send((buffer, chunk)).ok());
        if self.channels.opened.0.len() >= self.channels.free.1.len().min(CHUNKS_PER_WAKE) {
            self.wake();
        }
    }

    fn retry<T>(&self, attempt: impl Fn() -> Option<T>) -> Option<T> {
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

extern "C" fn serve(arguments: usize) -> ! {
    // SAFETY: `start` passes a `ThreadArguments`, and keeps it until this thread answers or exits.
    let ThreadArguments { handle, keep, table } = unsafe { &*(arguments as *const ThreadArguments) };
    let handle = *handle;
    local().role.set(Role::Writer);
    local().guard.set(usize::MAX);
    let private = match table {
        DescriptorTable::Shared => descriptors::make_private(keep),
        DescriptorTable::Copied => descriptors::close_all_but(keep),
    };
    if private.is_err() {
        handle.answers.fetch_add(1, Release);
        futex::wake(&handle.answers);
        task::exit(0);
    }
    let _ = rustix::thread::set_name(c"libtrack");
    // SAFETY: the writer is this thread's until it exits.
    let slot = unsafe { &mut *handle.writer.get() };
    loop {
        let wakeups = handle.wakeups.load(SeqCst);
        // SAFETY: null, or a request whose owner waits for the answer.
        if let Some(request) = unsafe { handle.request.swap(null_mut(), Acquire).cast::<WriterRequest>().as_mut() } {
            request(slot);
            let dismissed = handle.dismissed.swap(false, Relaxed);
            handle.answers.fetch_add(1, Release);
            futex::wake(&handle.answers);
            if dismissed {
                task::exit(0);
            }
        }
        let Some(writer) = slot.as_mut().filter(|_| !status::has_stopped()) else { task::exit(0) };
        let pause = writer.work();
        // The program's last thread left by the bare system call, and this one must not keep the process alive.
        if let Some(status) = writer.exit_status_if_alone() {
            writer.end(Ending::Exit, false);
            task::exit(status);
        }
        handle.asleep.store(true, SeqCst);
        futex::wait(&handle.wakeups, wakeups, pause);
        handle.asleep.store(false, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::config::StampSource;
    use std::os::unix::ffi::OsStrExt;
    use track_format::member::Index;
    use track_format::process::{Platform, ProcessStart};

    #[test]
    fn a_trace_starts_with_its_platform_and_a_nested_call_is_refused() {
        let folder = std::env::temp_dir().join(format!("track-writer-{:x}", crate::base::sys::random()));
        std::fs::create_dir(&folder).unwrap();
        let path = folder.join("trace.gz");
        let platform = Platform { architecture: "riscv64".to_owned(), page_size: 64 << 10 };
        let setup = WriterSetup {
            process: 2,
            start: ProcessStart { interval_us: 10_000, ..ProcessStart::default() },
            platform: platform.clone(),
            location: TraceLocation { run: 3, path: path.as_os_str().as_bytes().to_vec() },
            joins_attachment: false,
            room: crate::output::Room::default(),
            stamps: StampSource::Counter,
            hooks_date_events: false,
            switch_recording: |_| {},
        };
        let calls = cold(|cold| {
            let (handle, _) = WriterHandle::open(cold, Descriptors::default(), setup, false).ok()?;
            Some((handle.call(cold, |_| handle.call(cold, |_| ())), handle.call(cold, |_| ())))
        });
        let trace = std::fs::read(&path);
        std::fs::remove_dir_all(&folder).unwrap();

        assert_eq!(calls.flatten(), Some((Some(None), Some(()))));
        let trace = trace.unwrap();
        let mut inflated = Vec::new();
        let start = Index::parse(&trace).unwrap().inflate(&trace, &mut inflated).unwrap();
        assert_eq!(Platform::decode(start.body), Ok(Some(platform)));
    }
}
