//! Links the recorder, hooks and all, into `libtrack.so`.

// `cargo test --lib` builds this crate as a program, which the hooks would trace.
#[cfg(not(test))]
extern crate track_preload;
