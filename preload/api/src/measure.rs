//! How much a closure allocates, for tests.

use crate::call::ApiCall;
use crate::control::is_active;
use crate::counts::Counts;
use std::fmt;
use std::sync::OnceLock;

/// The reason why [`try_measure`] has no figure. A count of zero would let a test pass that measured nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unmeasurable {
    NoLibrary,
    NotExact,
    HiddenAllocator,
}

impl fmt::Display for Unmeasurable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::NoLibrary => "libtrack.so is not recording this process: start it with `tracker run --`",
            Self::NotExact => "recording is sampled or stopped",
            Self::HiddenAllocator => "the global allocator does not call malloc: wrap it in track_api::Tracked",
        })
    }
}

impl std::error::Error for Unmeasurable {}

/// Counts all that this thread has allocated in the malloc heap. The result is `None` unless recording is on and exact.
pub fn thread_allocated() -> Option<Counts> {
    totals().ok().map(|(counts, _)| counts)
}

/// Gives the thread's counts, and a number that changes whenever recording is stopped.
fn totals() -> Result<(Counts, usize), Unmeasurable> {
    let reason = || if is_active() { Unmeasurable::NotExact } else { Unmeasurable::NoLibrary };
    Counts::ask(ApiCall::ThreadAllocated, 0).ok_or_else(reason)
}

/// Runs `work`, and counts what it allocates on this thread, whether or not it frees it. A `realloc` counts as an
/// allocation of its new size.
pub fn try_measure<T>(work: impl FnOnce() -> T) -> Result<(T, Counts), Unmeasurable> {
    static ALLOCATOR_IS_SEEN: OnceLock<bool> = OnceLock::new();
    let before_probe = totals()?;
    let probe = || {
        drop(std::hint::black_box(Box::new(0_u8)));
        totals() != Ok(before_probe)
    };
    if !ALLOCATOR_IS_SEEN.get_or_init(probe) {
        return Err(Unmeasurable::HiddenAllocator);
    }
    let (before, stretch) = totals()?;
    let result = work();
    let (after, same_stretch) = totals()?;
    if stretch != same_stretch {
        return Err(Unmeasurable::NotExact);
    }
    let (blocks, bytes) = (after.blocks.saturating_sub(before.blocks), after.bytes.saturating_sub(before.bytes));
    Ok((result, Counts { blocks, bytes }))
}

/// Measures as [`try_measure`] does, but panics with the reason, so that a test fails without the library.
///
/// ```should_panic
/// let (_, used) = track_api::measure(|| vec![0_u8; 100]);
/// assert!(used.bytes <= 100);
/// ```
#[track_caller]
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Counts) {
    match try_measure(work) {
        Ok(measured) => measured,
        Err(reason) => panic!("cannot measure allocations: {reason}"),
    }
}
