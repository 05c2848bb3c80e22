//! The data that the tracer and the stub share, whatever the processor.
//!
//! The stub maps memory of its own, which holds its stack, then its [`StubArguments`], then the saved vector registers.

use track_format::attach::EXCHANGE_BYTES;

/// The size of the stub's stack, which is also the offset of the arguments in its mapping.
pub const STUB_STACK_BYTES: u64 = 256 << 10;
/// The space that the mapping has for the arguments.
pub const ARGUMENT_BYTES: usize = 32 << 10;

/// How often the stub tries the loader's locks between two pauses; a power of two. A thread that loads in a loop
/// leaves the locks free only for instants.
pub const TRIES_PER_PAUSE: u64 = 4096;
pub const PAUSE_NS: u64 = 500_000;

/// The signals that stay unblocked in the stub, as a kernel mask. Another thread's `setuid` waits for this one to
/// handle signal 33, and holds a lock that `dlopen` needs.
pub const UNBLOCKED_SIGNALS: u64 = 1 << (libc::SIGSYS - 1) | 1 << (33 - 1);

/// The functions of the C library that the stub calls.
pub const STUB_FUNCTIONS: [&str; 6] =
    ["__errno_location", "pthread_mutex_trylock", "dlopen", "dlsym", "dlerror", "pthread_mutex_unlock"];

/// The addresses of [`STUB_FUNCTIONS`], in that order.
pub type StubFunctions = [u64; STUB_FUNCTIONS.len()];

/// What the tracer writes into the stub's mapping, and where the stub leaves its results. It has no padding.
#[repr(C)]
pub struct StubArguments {
    /// The tracer sets this last. While it is 0, the stub does nothing.
    pub ready: u64,
    /// Which registers there are to save, in a form that the processor's stub defines.
    pub cpu_features: u64,
    pub functions: StubFunctions,
    /// The addresses of the loader's two mutexes.
    pub loader_locks: [u64; 2],
    /// How many more times the stub tries those locks.
    pub tries: u64,
    /// Space for the `timespec` of a pause between tries.
    pub pause: [u64; 2],
    /// The stub sets this once it has the locks.
    pub locked: u64,
    /// The stub stores the result of `dlerror` here if loading fails.
    pub error: u64,
    /// The name of the function to call, as a C string.
    pub entry: [u8; 32],
    /// The path of the library to load, as a C string.
    pub library: [u8; 4096],
    /// That function's argument: the request, which it replaces by its reply.
    pub exchange: [u8; EXCHANGE_BYTES],
}

const _: () = assert!(size_of::<StubArguments>() <= ARGUMENT_BYTES);

impl StubArguments {
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: it is only integers, with no padding.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

/// Offsets in the stub's code. All but `landing` and `end` follow a system call, so the tracer sees the thread there.
#[repr(C)]
pub struct StubOffsets {
    /// The stub has blocked signals.
    pub blocked: u64,
    /// The stub has asked for its mapping.
    pub mapped: u64,
    /// The stub is unmapping it.
    pub unmapped: u64,
    /// The stub has restored the signal mask, and is about to return.
    pub unblocked: u64,
    /// The code that detours lead to.
    pub landing: u64,
    /// A thread has returned through a detour.
    pub landed: u64,
    /// The length of the code.
    pub end: u64,
}
