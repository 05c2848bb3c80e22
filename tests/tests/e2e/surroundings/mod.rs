//! Sandboxes, kernels, C libraries and limits that are not the usual ones never make the library harm a program.

mod kernel;
mod memory;
mod musl;
mod seccomp;
mod thread_count;
