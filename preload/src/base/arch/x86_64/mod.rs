//! x86-64 under the System V ABI.

mod calls;
mod context;
mod entry;
mod instructions;
mod patching;
mod platform;
mod rule;
mod thread_local;

pub(crate) use calls::*;
pub(crate) use context::*;
pub(crate) use entry::*;
pub(crate) use instructions::*;
pub(crate) use patching::*;
pub(crate) use platform::*;
pub(crate) use rule::*;
pub(crate) use thread_local::*;
