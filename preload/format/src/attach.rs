//! What `tracker attach` and the library say to each other. Both come from one release.

#[doc(hidden)]
pub use crate::aliases::attach::*;
use crate::python::PythonDetail;
use serde::{Deserialize, Serialize};

/// The library's function that takes an exchange. The number changes with anything in this file.
pub const ENTRY: &str = "track_attach_2";

/// The size of the memory through which the two talk, the *exchange*. An exchange is a word that is 0, and an encoded
/// [`Request`] followed by an `Option` of the run to join, if the trace exists already, and by [`Extras`]. The library
/// puts an encoded [`Reply`] in their place, sets the word to 1, and makes a system call, at which its tracer
/// takes the attach lock.
pub const EXCHANGE_BYTES: usize = 16 << 10;

/// The byte of the trace on which `tracker attach` holds a read lock, the *attach lock*. Every process of the run
/// detaches without it.
pub const ATTACH_LOCK_BYTE: u64 = crate::process::liveness_byte(0) - 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Request {
    /// The absolute path of the trace.
    pub path: Vec<u8>,
    pub depth: Option<u32>,
    pub interval_us: Option<u64>,
    pub sample_bytes: u64,
    pub paused: bool,
    /// The addresses of the loader's locks on loading and on its list. The caller holds the first.
    pub loader_locks: [u64; 2],
}

/// The settings that a [`Request`] has no field for. They come last in an exchange.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Extras {
    pub python: PythonDetail,
    pub max_size: Option<u64>,
    pub keep_free: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Reply {
    /// The process is recording to the trace at this path.
    Recording(Vec<u8>),
    CannotWrite(String),
    Refused(String),
}

/// Leaves the first word alone. `None` if the message does not fit.
pub fn put(message: &impl Serialize, exchange: &mut [u8]) -> Option<()> {
    postcard::to_slice(message, exchange.get_mut(8..)?).ok().map(drop)
}

pub fn take<T: serde::de::DeserializeOwned>(exchange: &[u8]) -> Option<T> {
    postcard::from_bytes(exchange.get(8..)?).ok()
}
