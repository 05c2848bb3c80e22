//! What happens between a hook and a chunk, and when a process starts and stops recording.
//!
//! A hook passes through [`entry`] to get its [`thread_buffer`], and asks [`selection`] whether the call is recorded.
//! The [`lifecycle`] installs the [`recorder`] that the threads share. Features register in [`events`].

mod buffer_pool;
pub mod entry;
pub mod events;
pub mod lifecycle;
pub mod loading;
pub mod log;
pub mod recorder;
pub mod rewriting;
pub mod sampled_blocks;
pub mod sampler;
pub mod selection;
pub mod thread_buffer;
