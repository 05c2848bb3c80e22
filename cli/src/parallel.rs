//! Shares a list of jobs out among the cores.
//!
//! Threads are started for each list and end with it, so a command that has no such list pays nothing.

use std::cmp::Reverse;
use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

/// The number of cores that this process may use.
pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work` on each job, the largest by `size` first. After an error no further job starts, and the first error is
/// returned.
///
/// The calling thread is one of the workers, so with one core or one job no thread is started.
pub(crate) fn try_for_each<Job: Send, Error: Send>(
    jobs: Vec<Job>,
    size: impl Fn(&Job) -> u64,
    work: impl Fn(Job) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let workers = cores().min(jobs.len());
    let queue = JobQueue::new(jobs, size);
    thread::scope(|scope| {
        for _ in 1..workers {
            // A thread that cannot start leaves its share to the others.
            _ = thread::Builder::new().spawn_scoped(scope, || queue.drain(&work));
        }
        queue.drain(&work);
    });
    queue.outcome()
}

/// Runs `work` on each job, the largest by `size` first, on new threads that have `stack_bytes` of stack each.
pub(crate) fn for_each_with_stack<Job: Send>(
    stack_bytes: usize,
    jobs: Vec<Job>,
    size: impl Fn(&Job) -> u64,
    work: impl Fn(Job) + Sync,
) {
    if jobs.is_empty() {
        return;
    }
    let workers = cores().min(jobs.len());
    let queue = JobQueue::<Job, Infallible>::new(jobs, size);
    let work = |job| {
        work(job);
        Ok(())
    };
    thread::scope(|scope| {
        for _ in 0..workers {
            _ = thread::Builder::new().stack_size(stack_bytes).spawn_scoped(scope, || queue.drain(&work));
        }
    });
    // Jobs are left only if no thread could start.
    queue.drain(&work);
}

/// The jobs that no worker has taken yet or, once one has failed, its error.
struct JobQueue<Job, Error>(Mutex<Result<std::vec::IntoIter<Job>, Error>>);

impl<Job, Error> JobQueue<Job, Error> {
    fn new(mut jobs: Vec<Job>, size: impl Fn(&Job) -> u64) -> Self {
        jobs.sort_by_key(|job| Reverse(size(job)));
        Self(Mutex::new(Ok(jobs.into_iter())))
    }

    fn lock(&self) -> MutexGuard<'_, Result<std::vec::IntoIter<Job>, Error>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self) -> Option<Job> {
        self.lock().as_mut().ok()?.next()
    }

    fn drain(&self, work: &impl Fn(Job) -> Result<(), Error>) {
        while let Some(job) = self.take() {
            if let Err(error) = work(job) {
                let mut state = self.lock();
                if state.is_ok() {
                    *state = Err(error);
                }
            }
        }
    }

    fn outcome(self) -> Result<(), Error> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU64, Ordering};

    #[test]
    fn every_job_runs_once() {
        let sum = AtomicU64::new(0);
        let add = |job| _ = sum.fetch_add(job, Ordering::Relaxed);
        for_each_with_stack(1 << 20, (1..=100).collect(), |&job| job, add);
        let add_without_error = |job| {
            add(job);
            Ok::<(), ()>(())
        };
        assert_eq!(try_for_each((1..=100).collect(), |&job| job, add_without_error), Ok(()));
        assert_eq!(sum.into_inner(), 2 * 5050);
    }

    #[test]
    fn a_worker_takes_the_largest_job_first_and_none_after_an_error() {
        let queue = JobQueue::new(vec![2, 9, 1, 5, 7], |&job| job);
        let taken = Mutex::new(Vec::new());
        queue.drain(&|job| {
            taken.lock().unwrap().push(job);
            if job <= 5 { Err(job) } else { Ok(()) }
        });
        assert_eq!(taken.into_inner().unwrap(), [9, 7, 5]);
        assert_eq!(queue.outcome(), Err(5));
    }
}
