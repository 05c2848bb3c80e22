//! The ways in which a program counts its own threads. A sandbox may abort if it finds more than one, and a runtime may
//! refuse to fork, so the writer's is left out of each.

mod files;
mod folder;

pub use files::{after_open, bring_writer_back};
pub use folder::examine;

pub fn prepare() {
    files::prepare();
    folder::prepare();
}
