//! The queues by which chunks pass between the program's threads and the writer.

use super::chunk::Chunk;
use super::dating::Dating;
use super::doze::Doze;
use crossbeam_channel::{Receiver, Sender, bounded};
use std::sync::atomic::{AtomicBool, AtomicU32};

crate::base::sys::seccomp::system_calls![SYS_sched_yield];

const CAPACITY: usize = 256;

type Channel<T> = (Sender<T>, Receiver<T>);

/// The writer's queues. Only the `try_` calls are used: the blocking ones allocate.
pub(super) struct Channels {
    /// The chunks that threads have opened, with their buffers' numbers. A chunk is sent when its buffer opens it, so
    /// the writer can take what is committed in it at any time.
    pub opened: Channel<(usize, Chunk)>,
    pub free: Channel<Chunk>,
    /// How many times the journal has been replaced.
    pub journals: AtomicU32,
    pub doze: Doze,
    pub dating: Dating,
    /// Whether the program has forked since the writer last looked.
    pub has_forked: AtomicBool,
}

impl Channels {
    pub fn new(dating: Dating) -> Self {
        Self {
            opened: bounded(CAPACITY),
            free: bounded(CAPACITY),
            journals: AtomicU32::new(0),
            doze: Doze::default(),
            dating,
            has_forked: AtomicBool::new(false),
        }
    }
}
