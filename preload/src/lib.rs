//! The recorder: all of `libtrack.so`. The manual's pages on internals explain the design.
//!
//! A hook enters the calling thread's buffer, takes a stack and appends a record to a chunk. The writer merges the
//! chunks of all threads and appends them to the trace.
//!
//! Each layer uses only those above it in this table.
//!
//! | Layer | Holds |
//! | --- | --- |
//! | `base` | The processor, the kernel, the loader and the real functions, cold work, thread-locals, settings |
//! | `stack` | The unwinder, its caches, the module registry |
//! | `output` | Chunks, the order of events, the journal, the writer |
//! | `core` | Thread buffers, hook entry, sampling, the life cycle |
//! | `features` | Annotations, the GPU, attaching. Each registers with the life cycle |
//! | `intercept` | The exported hooks and the constructor |

// Without the hooks nothing calls the recorder, but it is still built for its unit tests.
#![cfg_attr(any(not(feature = "hooks"), test), allow(dead_code, unused_imports, unused_macros))]

// No layer is compiled for another target, so that this is the only error. `base/arch` says what a port needs.
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("tracker's recorder supports only Linux on x86-64, and cannot be built for this target");

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod base;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod core;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod features;
#[cfg(all(target_os = "linux", target_arch = "x86_64", feature = "hooks", not(test)))]
mod intercept;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod output;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod stack;
