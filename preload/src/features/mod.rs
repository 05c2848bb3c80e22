//! What the recorder does beyond following the allocator, a folder for each feature.
//!
//! A feature adds functions to the lists in [`crate::core::events`]. One that must be there from the start does so in
//! [`register`]. The others wait until they are first used, and so cost nothing in a program that does not use them.

pub mod annotations;
pub mod attach;
pub mod blind_spots;
pub mod deep_binding;
pub mod gpu;
pub mod jit;
pub mod python;
pub mod scan;
pub mod unjoined;

/// Registers the features that wait for a program's start. The library's constructor calls it.
pub fn register() {
    attach::register();
    blind_spots::register();
    unjoined::register();
    gpu::register();
    jit::register();
    scan::register();
    python::register();
}
