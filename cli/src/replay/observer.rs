//! Tells those who need more than figures of each block that begins or ends.

use super::blocks::{Began, Block, Ending};
use super::clock::Clock;
use super::stats::HeapStats;
use crate::folded;
use crate::model::ids::Birth;
use std::any::Any;
use std::sync::Arc;
use track_format::event::{HeapId, StackId, ThreadId};

/// Follows the blocks of one process, in the order of its events. See [`super::Replay::observe`].
///
/// Every block that begins also ends, and until then no other begins at its address in its handle. A block that moves
/// or is cut ends, and what is left of it begins again with the same [`BlockEvent::birth`].
pub trait Observer: Any + Send {
    fn began(&mut self, _block: &BlockEvent, _how: Began) {}
    fn ended(&mut self, block: &BlockEvent, how: Ending);
    fn named(&mut self, _block: &BlockEvent) {}
    /// The clock was read. `rss_bytes` is 0 if unknown.
    fn tick(&mut self, _time_us: u64, _rss_bytes: u64) {}
    /// The program has set a mark.
    fn mark(&mut self, _label: &str, _time_us: u64) {}
    /// Recording has been stopped, or started again.
    fn recording(&mut self, _on: bool) {}
    /// Adds what it has found to a fold of the events so far.
    #[doc(hidden)]
    fn fold_into(&self, _process: &mut folded::Process) {}
    /// Goes on from a fold, whose accounts are known to be sound. The error ends the sentence "they were folded, so".
    #[doc(hidden)]
    fn unfold(&mut self, _process: &folded::Process) -> Result<(), &'static str> {
        Err("the history of single blocks is lost")
    }
    /// Whether it calls [`BlockEvent::born_us`], which takes memory for each reading of the clock.
    fn needs_birth_times(&self) -> bool {
        true
    }
}

/// A block at the instant when it begins, ends or is named.
pub struct BlockEvent<'a> {
    pub heap: &'a str,
    /// Heaps of one name have different handles, and each its own addresses.
    pub handle: HeapId,
    pub address: u64,
    pub size: u64,
    /// Tells its allocation from all others of the process, and orders them.
    pub birth: Birth,
    /// The allocating stack, in the process's [`StackTable`](crate::replay::StackTable).
    pub stack: StackId,
    pub name: Option<&'a Arc<str>>,
    pub allocating_thread: ThreadId,
    /// The thread whose event this is.
    pub thread: ThreadId,
    /// The time since the start of the run.
    pub time_us: u64,
    /// The window's closing moment has passed.
    pub after_window: bool,
    intervals: &'a [(Birth, u64)],
    stats: &'a HeapStats,
}

impl BlockEvent<'_> {
    /// Whether it was allocated between the window's moments. That is known only once the window has opened.
    pub fn is_born_in_window(&self) -> bool {
        self.stats.is_inside_window(self.birth)
    }

    /// The time at which the block was allocated.
    pub fn born_us(&self) -> u64 {
        let interval = self.intervals.partition_point(|&(last_birth, _)| last_birth < self.birth);
        self.intervals.get(interval).map_or(self.time_us, |&(_, time_us)| time_us)
    }
}

/// The observers of one process. Each is told of every event, and can be had back by its type.
#[derive(Default)]
pub(crate) struct Observers(Vec<Box<dyn Observer>>);

impl Observers {
    /// A set of one observer.
    pub fn of(observer: impl Observer) -> Self {
        Self::default().with(observer)
    }

    /// Adds an observer, which hears of each event after those that were added before it.
    pub fn with(mut self, observer: impl Observer) -> Self {
        self.0.push(Box::new(observer));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first observer of this type.
    pub fn get<O: Observer>(&self) -> Option<&O> {
        self.0.iter().find_map(|observer| (&**observer as &dyn Any).downcast_ref())
    }

    pub fn get_mut<O: Observer>(&mut self) -> Option<&mut O> {
        self.0.iter_mut().find_map(|observer| (&mut **observer as &mut dyn Any).downcast_mut())
    }

    /// Removes the first observer of this type.
    pub fn take<O: Observer>(&mut self) -> Option<O> {
        let position = self.0.iter().position(|observer| (&**observer as &dyn Any).is::<O>())?;
        let observer: Box<dyn Any> = self.0.remove(position);
        Some(*observer.downcast().ok()?)
    }
}

impl From<Box<dyn Observer>> for Observers {
    fn from(observer: Box<dyn Observer>) -> Self {
        Self(vec![observer])
    }
}

impl Observer for Observers {
    fn began(&mut self, block: &BlockEvent, how: Began) {
        for observer in &mut self.0 {
            observer.began(block, how);
        }
    }

    fn ended(&mut self, block: &BlockEvent, how: Ending) {
        for observer in &mut self.0 {
            observer.ended(block, how);
        }
    }

    fn named(&mut self, block: &BlockEvent) {
        for observer in &mut self.0 {
            observer.named(block);
        }
    }

    fn tick(&mut self, time_us: u64, rss_bytes: u64) {
        for observer in &mut self.0 {
            observer.tick(time_us, rss_bytes);
        }
    }

    fn mark(&mut self, label: &str, time_us: u64) {
        for observer in &mut self.0 {
            observer.mark(label, time_us);
        }
    }

    fn recording(&mut self, on: bool) {
        for observer in &mut self.0 {
            observer.recording(on);
        }
    }

    fn fold_into(&self, process: &mut folded::Process) {
        self.0.iter().for_each(|observer| observer.fold_into(process));
    }

    fn unfold(&mut self, process: &folded::Process) -> Result<(), &'static str> {
        self.0.iter_mut().try_for_each(|observer| observer.unfold(process))
    }

    fn needs_birth_times(&self) -> bool {
        self.0.iter().any(|observer| observer.needs_birth_times())
    }
}

pub(crate) struct ObserverState {
    pub observers: Observers,
    /// The last birth and the time of each past interval that had any.
    intervals: Vec<(Birth, u64)>,
}

impl ObserverState {
    pub fn new(observers: Observers) -> Self {
        Self { observers, intervals: Vec::new() }
    }

    pub fn end_interval(&mut self, clock: &Clock) {
        if self.observers.needs_birth_times() && self.intervals.last().is_none_or(|&(birth, _)| birth != clock.birth) {
            self.intervals.push((clock.birth, clock.time_us));
        }
    }

    /// The observer, and the block as it is to see it.
    pub fn event_for<'a>(
        &'a mut self,
        (handle, stats): (HeapId, &'a HeapStats),
        address: u64,
        Block { size, birth, account }: Block,
        clock: &Clock,
    ) -> (&'a mut Observers, BlockEvent<'a>) {
        let (stack, allocating_thread, name) = stats.owner_of(account);
        let event = BlockEvent {
            heap: &stats.name,
            handle,
            address,
            size,
            birth,
            stack,
            name,
            allocating_thread,
            thread: clock.thread,
            time_us: clock.time_us,
            after_window: stats.is_closed(),
            intervals: &self.intervals,
            stats,
        };
        (&mut self.observers, event)
    }
}
