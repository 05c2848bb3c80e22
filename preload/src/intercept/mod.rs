//! The functions that the library exports, a file for each family.
//!
//! Hooks are thin: each finds the real function and calls the core or a feature. All that handle blocks of the malloc
//! heap do so through [`blocks`].

mod api;
mod attach;
mod blocks;
mod built_in;
mod clone;
mod constructor;
mod cuda;
mod cxx;
mod errno;
mod exec;
mod exit;
mod heaptrack;
mod identity;
mod load;
mod malloc;
mod mapping;
mod passed_over;
mod sandbox;
mod syscall;
mod thread_count;
mod threads;
mod unload;
mod wait;
