//! Finds the files that belong to a module, and refuses those that only share its name.

use super::elf::Elf;
use super::location::{ModuleFile, Status};
use object::Object;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

#[derive(Debug, Clone, Default)]
pub struct SymbolOptions {
    /// Searched for debug files and for copies of the binaries, before the system's folder.
    pub debug_dirs: Vec<PathBuf>,
    /// A copy of the traced machine's files, searched before this machine's.
    pub sysroot: Option<PathBuf>,
}

fn beneath(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn first(paths: impl IntoIterator<Item = PathBuf>, fits: impl Fn(&Elf) -> bool) -> Option<Elf> {
    paths.into_iter().filter_map(|path| Elf::open(&path)).find(fits)
}

impl SymbolOptions {
    /// Where a path of the traced machine may be on this one.
    fn rooted(&self, path: &Path) -> Vec<PathBuf> {
        self.sysroot.iter().map(|root| beneath(root, path)).chain([path.into()]).collect()
    }

    fn debug_roots(&self) -> Vec<PathBuf> {
        [self.debug_dirs.clone(), self.rooted(Path::new(SYSTEM_DEBUG_DIR))].concat()
    }

    fn by_build_id(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let Some((head, tail)) = build_id.split_at_checked(1) else { return Vec::new() };
        let name = format!(".build-id/{}/{}.debug", hex(head), hex(tail));
        self.debug_roots().iter().map(|root| root.join(&name)).collect()
    }

    pub(super) fn binary(&self, module: &ModuleFile) -> Result<Elf, Status> {
        let mut fault = Status::Missing;
        for elf in self.rooted(&module.path).iter().filter_map(|path| Elf::open(path)) {
            if is_the_one_that_ran(&elf, module) {
                return Ok(elf);
            }
            fault = Status::Changed;
        }
        Err(fault)
    }

    /// A separate file with the module's DWARF.
    pub(super) fn debug_file(&self, module: &ModuleFile) -> Option<Elf> {
        first(self.by_build_id(&module.build_id), |elf| elf.build_id() == module.build_id && elf.has_dwarf())
    }

    /// The file into which `dwz` moved what `owner` shares with other modules.
    pub(super) fn supplement(&self, owner: &Elf) -> Option<Elf> {
        let (name, build_id) = owner.parse()?.gnu_debugaltlink().ok()??;
        let named = owner.path.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(name));
        first([self.rooted(&named), self.by_build_id(build_id)].concat(), |elf| elf.build_id() == build_id)
    }
}

fn is_the_one_that_ran(elf: &Elf, module: &ModuleFile) -> bool {
    elf.build_id() == module.build_id
        && (!module.build_id.is_empty() || elf.stamp == (module.file_size, module.modified_ns))
}
