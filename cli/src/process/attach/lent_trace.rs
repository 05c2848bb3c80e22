//! Lets a server's worker, which has given up root, open the trace that the server made.

use super::procfs::TargetProcess;
use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, fchown};

/// A trace of root's that belongs to another user until this is dropped. Root's processes can use it all the while.
pub struct LentTrace<'a> {
    trace: &'a File,
    permissions: Permissions,
}

impl<'a> LentTrace<'a> {
    /// Returns `None` if there is no need, or `tracker` may not.
    pub fn to(process: TargetProcess, trace: &'a File) -> Option<Self> {
        let metadata = trace.metadata().ok().filter(|metadata| metadata.uid() == 0)?;
        // The last of the ids is the one that counts for files.
        let user = process.any_thread().ok()?.status_number("Uid").filter(|&user| user != 0)?;
        fchown(trace, Some(user), None).ok()?;
        Some(Self { trace, permissions: metadata.permissions() })
    }
}

impl Drop for LentTrace<'_> {
    fn drop(&mut self) {
        let _ = fchown(self.trace, Some(0), None);
        let _ = self.trace.set_permissions(self.permissions.clone());
    }
}
