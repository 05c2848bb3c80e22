//! Where `libtrack.so` is: installed with the binary, or else written out from the copy that the binary carries.

use anyhow::{Context, Result, bail, ensure};
use std::ffi::{CString, OsString};
use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const NAME: &str = "libtrack.so";
const CARRIED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libtrack.so"));

pub fn library() -> Result<PathBuf> {
    let binary = std::env::current_exe().context("cannot tell where tracker is")?;
    let prefix = binary.ancestors().nth(2).unwrap_or(Path::new("/"));
    let installed = [binary.with_file_name(NAME), prefix.join("lib").join(NAME)];
    if let Some(found) = installed.iter().find(|path| path.is_file() && check_spelling(path).is_ok()) {
        return Ok(found.clone());
    }
    ensure!(!CARRIED.is_empty(), "a debug build of tracker needs {NAME} beside it, in a path with no space or colon");
    let mut failures = Vec::new();
    for folder in cache_folders() {
        match write_out(CARRIED, &folder) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error:#}", folder.display())),
        }
    }
    bail!("there is nowhere to put {NAME}; set XDG_CACHE_HOME to a folder of yours ({})", failures.join("; "))
}

/// `LD_PRELOAD` with the library first, so that it forwards to an allocator that was preloaded already.
pub fn preload_list(library: &Path) -> OsString {
    let mut list = library.as_os_str().to_owned();
    if let Some(others) = std::env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()) {
        list.push(":");
        list.push(others);
    }
    list
}

fn user() -> u32 {
    // SAFETY: it takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// The file must outlast `tracker`, since a daemon may exec long after it. So none of these is removed on exit.
fn cache_folders() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let own = [variable("XDG_CACHE_HOME"), variable("HOME").map(|home| home.join(".cache"))];
    let shared = variable("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    // Under sudo, HOME may still be another user's.
    let is_own =
        |cache: &PathBuf| cache.ancestors().find_map(|it| it.metadata().ok()).is_some_and(|it| it.uid() == user());
    let own = own.into_iter().flatten().filter(is_own).map(|cache| cache.join("tracker"));
    own.chain(shared.map(|folder| folder.join(format!("tracker-{}", user()))))
}

fn check_spelling(path: &Path) -> Result<()> {
    let splits = path.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte));
    ensure!(!splits, "the loader cannot preload from a path with a space or a colon");
    Ok(())
}

/// Others may read the file, since the program may change its user. Only its owner can replace it.
fn write_out(contents: &[u8], folder: &Path) -> Result<PathBuf> {
    check_spelling(folder)?;
    let version = folder.join(format!("{}-{:08x}", env!("CARGO_PKG_VERSION"), crc32fast::hash(contents)));
    for folder in [folder, &version] {
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        let found = fs::symlink_metadata(folder)?;
        ensure!(found.is_dir() && found.uid() == user() && found.mode() & 0o022 == 0, "others could change it");
    }
    ensure!(!forbids_execution(&version)?, "its file system is mounted noexec");
    let path = version.join(NAME);
    if !fs::read(&path).is_ok_and(|present| present == contents) {
        // Renamed into place, since running programs have the old one mapped.
        let mut file = tempfile::NamedTempFile::new_in(&version)?;
        file.write_all(contents)?;
        file.as_file().set_permissions(Permissions::from_mode(0o755))?;
        file.persist(&path)?;
    }
    Ok(path)
}

fn forbids_execution(folder: &Path) -> Result<bool> {
    let folder = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: zeroes are a valid `statvfs`, which the call fills for a terminated path.
    Ok(unsafe {
        let mut facts: libc::statvfs = std::mem::zeroed();
        libc::statvfs(folder.as_ptr(), &mut facts) == 0 && facts.f_flag & libc::ST_NOEXEC != 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_copy_is_replaced_and_a_folder_that_others_control_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let (folder, link) = (root.path().join("cache"), root.path().join("link"));
        let path = write_out(b"library", &folder).unwrap();
        fs::write(&path, b"changed").unwrap();
        assert_eq!(fs::read(write_out(b"library", &folder).unwrap()).unwrap(), b"library");
        assert_ne!(write_out(b"another", &folder).unwrap(), path);

        std::os::unix::fs::symlink(&folder, &link).unwrap();
        assert!(write_out(b"library", &link).is_err());
        assert!(write_out(b"library", &root.path().join("a b")).is_err());
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        assert!(write_out(b"library", &folder).is_err());
    }
}
