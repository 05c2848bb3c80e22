//! Which of the program's calls are recorded: all of them, a sample, or while recording is stopped only frees.

use super::{sampled_blocks, sampler};
use crate::base::arch::Caller;
use crate::base::cold::Cold;
use crate::base::config::{Config, ScanAtExit};
use crate::base::loader::ModuleRange;
use crate::base::local::local;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

const SAMPLED: u8 = 1;
const STOPPED: u8 = 2;
/// Recording has been stopped from the start, so no free can be of a recorded block.
const NEVER_STARTED: u8 = 4;
/// No call may pass without entering its hook.
const ALWAYS_ENTER: u8 = 8;
/// What the code in [`IGNORED_MODULE`] allocates is left out.
const IGNORES_MODULE: u8 = 16;
/// The start of each new block is cleared, so that a scan finds no pointer of its last owner there.
const CLEARS: u8 = 32;
/// A feature is told of each free, recorded or not.
const WATCHES_RELEASES: u8 = 64;

/// The flags above. A forked child keeps its parent's.
static MODE: AtomicU8 = AtomicU8::new(ALWAYS_ENTER);

static IGNORED_MODULE: ModuleRange = ModuleRange::new();

static STOPS: AtomicU64 = AtomicU64::new(0);

/// A reading of the flags, which decides what a hook does with a call.
#[derive(Clone, Copy)]
pub struct Mode(u8);

#[inline(always)]
pub fn mode() -> Mode {
    Mode(MODE.load(Ordering::Acquire))
}

/// Sets the mode for a new recording. `reentrant` says that the allocator may call the hooks itself, so that a call
/// could be sampled twice.
pub fn configure(config: &Config, reentrant: bool) {
    let sampled = config.sample_bytes != 0;
    let flags = [
        (sampled, SAMPLED),
        (config.paused, STOPPED | NEVER_STARTED),
        (config.lookup || sampled && reentrant, ALWAYS_ENTER),
        (config.scan == ScanAtExit::Always && !sampled, CLEARS),
    ];
    sampler::configure(config.sample_bytes, config.seed);
    MODE.store(flags.iter().filter(|(set, _)| *set).fold(0, |mode, (_, flag)| mode | flag), Ordering::Release);
}

/// Starts or stops the recording of allocations. Only the writer calls it, so that the trace's notes agree with it.
pub fn set_recording(on: bool) {
    if on {
        MODE.fetch_and(!(STOPPED | NEVER_STARTED), Ordering::Release);
    } else {
        MODE.fetch_or(STOPPED, Ordering::Release);
        STOPS.fetch_add(1, Ordering::Relaxed);
    }
}

/// Starts or stops telling features of each `free` and `munmap`. A new recording starts without.
pub fn watch_releases(on: bool) {
    if on {
        MODE.fetch_or(WATCHES_RELEASES, Ordering::SeqCst);
    } else {
        MODE.fetch_and(!WATCHES_RELEASES, Ordering::SeqCst);
    }
}

pub fn stops() -> u64 {
    STOPS.load(Ordering::Relaxed)
}

/// Leaves out what the module at `address` allocates, and gives its addresses. It replaces any module named before.
///
/// This is for a library that is loaded only for the recorder's sake.
pub fn ignore_module(_: &Cold, address: usize) -> std::ops::Range<usize> {
    IGNORED_MODULE.set_to_module_of(address);
    MODE.fetch_or(IGNORES_MODULE, Ordering::Release);
    IGNORED_MODULE.get()
}

impl Mode {
    /// Tells whether every call is recorded, and nothing more is done with it.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.0 == 0
    }

    pub fn is_sampled(self) -> bool {
        self.0 & SAMPLED != 0
    }

    pub fn clears_blocks(self) -> bool {
        self.0 & CLEARS != 0
    }

    pub fn watches_releases(self) -> bool {
        self.0 & WATCHES_RELEASES != 0
    }

    /// Gives the mode for a free that the features have been told of.
    pub fn after_watching(self) -> Self {
        Self(self.0 & !WATCHES_RELEASES)
    }

    pub fn is_stopped(self) -> bool {
        self.0 & STOPPED != 0
    }

    /// Tells whether the trace may have a block for a free or a move to apply to.
    pub fn has_started(self) -> bool {
        self.0 & NEVER_STARTED == 0
    }

    /// Tells whether this allocation is dealt with and needs no record. If not, [`Self::takes_allocation`] must decide.
    #[inline(always)]
    pub fn skips_allocation(self, size: usize) -> bool {
        if self.0 & !(IGNORES_MODULE | WATCHES_RELEASES) == SAMPLED {
            local().sampler.passes(size)
        } else {
            self.is_stopped()
        }
    }

    pub fn takes_allocation(self, size: usize, caller: Caller) -> bool {
        !self.is_stopped() && (!self.is_sampled() || local().sampler.takes(size)) && !self.leaves_out(caller)
    }

    /// Tells whether the caller is in the ignored module.
    pub fn leaves_out(self, caller: Caller) -> bool {
        self.0 & IGNORES_MODULE != 0 && IGNORED_MODULE.get().contains(&caller.return_address())
    }

    /// Tells whether this free needs no record. If not, [`Self::takes_free`] must decide.
    #[inline(always)]
    pub fn skips_free(self, block: usize) -> bool {
        if self.0 & !(STOPPED | IGNORES_MODULE) == SAMPLED {
            !sampled_blocks::may_hold(block)
        } else {
            !self.has_started()
        }
    }

    pub fn takes_free(self, block: usize) -> bool {
        self.has_started() && (!self.is_sampled() || sampled_blocks::remove(block))
    }

    /// Notes that the trace has this block of the malloc heap, and so must get its free.
    pub fn expect_free(self, block: usize) {
        if self.is_sampled() {
            sampled_blocks::insert(block);
        }
    }
}
