//! The recorder. `docs/architecture.md` explains the design.
//!
//! A hook enters the calling thread's `lane`, which takes a stack with `unwind` and appends a record to a `chunk`.
//! The `writer` merges the lanes and appends them to the trace. `lifecycle` starts and ends all that.

// Without the hooks nothing calls the recorder, but it is still built for its unit tests.
#![cfg_attr(any(not(feature = "hooks"), test), allow(dead_code, unused_imports, unused_macros))]

mod annotations;
mod arch;
mod attach;
mod blocks;
mod chunk;
mod cold;
mod config;
mod entry;
mod environment;
mod gpu;
#[cfg(all(feature = "hooks", not(test)))]
mod hooks;
mod inherited;
mod lane;
mod lifecycle;
mod local;
mod log;
mod next;
mod order;
mod recorder;
mod sampled;
mod sampler;
mod selection;
mod strays;
mod sys;
mod unwind;
mod writer;
