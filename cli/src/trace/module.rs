//! The files that a process had loaded.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use track_format::note;

/// An executable or a library, as it was when the trace was recorded.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModuleFile {
    pub path: PathBuf,
    /// The build id; empty if it has none.
    pub build_id: Vec<u8>,
    pub file_size: u64,
    pub modified_ns: u64,
}

impl ModuleFile {
    pub(crate) fn new(path: &[u8], build_id: &[u8], file_size: u64, modified_ns: u64) -> Self {
        Self { path: OsStr::from_bytes(path).into(), build_id: build_id.to_vec(), file_size, modified_ns }
    }

    /// The kernel's own library, which has no file.
    pub(crate) fn is_vdso(&self) -> bool {
        ["linux-vdso", "linux-gate", "[vdso]"]
            .iter()
            .any(|name| self.path.as_os_str().as_bytes().starts_with(name.as_bytes()))
    }
}

impl From<&note::Module<'_>> for ModuleFile {
    fn from(module: &note::Module<'_>) -> Self {
        Self::new(module.path, module.build_id, module.file_size, module.modified_ns)
    }
}
