//! Starts a program under the library, and stands in for it towards whoever started `tracker`.

mod destination;
mod obstacle;
mod signals;
mod supervise;

pub use destination::Destination;
pub use obstacle::obstacle;
pub use signals::{change_mask, set_ignored, signal_set, take_signal};
pub use supervise::{Supervised, end_like};

use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const LIBRARY: &str = "libtrack.so";

pub fn library() -> Result<PathBuf> {
    let library = std::env::current_exe().context("cannot tell where tracker is")?.with_file_name(LIBRARY);
    ensure!(library.is_file(), "{} is missing; `cargo build --release` makes it", library.display());
    Ok(library)
}

/// `LD_PRELOAD` with the library first, so that it forwards to an allocator that was preloaded already.
pub fn preload_list(library: &Path) -> Result<OsString> {
    let splits = library.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte));
    ensure!(!splits, "the loader cannot preload {}, which has a space or a colon in its path", library.display());
    let mut list = library.as_os_str().to_owned();
    if let Some(others) = std::env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()) {
        list.push(":");
        list.push(others);
    }
    Ok(list)
}
