//! Keeps a process's binaries open, so that they can be read even if a deployment has replaced them.

use super::procfs::{Mapping, TargetProcess};
use crate::trace::is_same_file;
use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// No more files are kept open, so that descriptors are left for the rest of the work.
const MOST_FILES: usize = 512;

/// Open files of code, by the path and the inode with which they were mapped.
#[derive(Default)]
pub struct MappedFiles(HashMap<(PathBuf, u64), File>);

impl MappedFiles {
    /// Opens those of the process's files that this user may. Of the deleted ones that is only the program, except for
    /// root.
    pub fn add(&mut self, process: TargetProcess) {
        let Ok(thread) = process.any_thread() else { return };
        let mut mappings = process.mappings().unwrap_or_default();
        mappings.retain(|mapping| mapping.executable && mapping.inode != 0);
        mappings.sort_by_key(|mapping| !mapping.deleted);
        for Mapping { range, path, inode, .. } in mappings {
            let by_address = format!("/proc/{}/map_files/{:x}-{:x}", process.pid, range.start, range.end);
            let candidates = [thread.resolve_path(&path), thread.folder.join("exe"), by_address.into()];
            let is_mapped = |file: &&PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.ino() == inode);
            let key = (path, inode);
            if self.0.len() < MOST_FILES
                && !self.0.contains_key(&key)
                && let Some(file) = candidates.iter().filter(is_mapped).find_map(|file| File::open(file).ok())
            {
                self.0.insert(key, file);
            }
        }
    }

    /// Paths to the files that their own paths no longer lead to. They hold for as long as this lasts.
    pub fn replaced(&self) -> Vec<PathBuf> {
        let replaced = self.0.iter().filter(|((path, _), file)| !is_same_file(path.metadata(), file.metadata()));
        replaced.map(|(_, file)| format!("/proc/self/fd/{}", file.as_raw_fd()).into()).collect()
    }
}
