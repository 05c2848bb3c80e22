//! What every layer stands on: the processor, the kernel, the loader, per-thread state and the settings.

pub mod arch;
pub mod callbacks;
pub mod cold;
pub mod config;
pub mod environment;
pub mod glibc;
pub mod inherited;
pub mod loader;
pub mod local;
pub mod own_memory;
pub mod real;
pub mod status;
pub mod sys;
