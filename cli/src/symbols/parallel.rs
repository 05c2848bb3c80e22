//! Shares look-ups out among the cores.

use std::sync::Mutex;
use std::thread;

/// The demangler recurses deeply on long template names.
const WORKER_STACK: usize = 32 << 20;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Takes the jobs last to first.
pub fn in_parallel<Job: Send>(jobs: Vec<Job>, work: impl Fn(Job) + Sync) {
    if jobs.is_empty() {
        return;
    }
    let workers = jobs.len().min(cores());
    let queue = Mutex::new(jobs);
    let drain = || std::iter::from_fn(|| queue.lock().ok()?.pop()).for_each(&work);
    thread::scope(|scope| {
        for _ in 0..workers {
            // A thread that cannot start leaves its share to the others, or to the call below.
            let _ = thread::Builder::new().stack_size(WORKER_STACK).spawn_scoped(scope, drain);
        }
    });
    drain();
}
