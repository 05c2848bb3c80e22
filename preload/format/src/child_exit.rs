//! The body of the member in which a parent tells how its child ended.

use crate::Error;
use serde::{Deserialize, Serialize};

/// What waiting for a child told its parent. A process that calls `exit_group` itself ends past every hook, so only
/// this tells it from one that was killed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChildExit {
    pub pid: u32,
    pub parent_pid: u32,
    /// Whether a signal ended it.
    pub killed: bool,
}

impl ChildExit {
    pub fn new(pid: u32, parent_pid: u32, killed: bool) -> Self {
        Self { pid, parent_pid, killed }
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).unwrap_or_default()
    }

    pub fn decode(body: &[u8]) -> Result<Self, Error> {
        postcard::from_bytes(body).map_err(|_| Error::Malformed("a child's exit"))
    }
}
