//! Finds `libtrack.so`: installed with the binary, or else extracted from the copy that the binary embeds.

use anyhow::{Context, Result, bail, ensure};
use std::ffi::{CString, OsString};
use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const NAME: &str = "libtrack.so";
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libtrack.so"));

/// The path of the library to preload or inject. This extracts it into a cache folder if none is installed.
pub fn library_path() -> Result<PathBuf> {
    let binary = std::env::current_exe().context("cannot tell where tracker is")?;
    let prefix = binary.ancestors().nth(2).unwrap_or(Path::new("/"));
    let installed = [binary.with_file_name(NAME), prefix.join("lib").join(NAME)];
    if let Some(found) = installed.iter().find(|path| path.is_file() && ensure_preloadable(path).is_ok()) {
        return Ok(found.clone());
    }
    ensure!(!EMBEDDED.is_empty(), "a debug build of tracker needs {NAME} beside it, in a path with no space or colon");
    let mut failures = Vec::new();
    for folder in cache_folders() {
        match extract(EMBEDDED, &folder) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error:#}", folder.display())),
        }
    }
    bail!("there is nowhere to put {NAME}; set XDG_CACHE_HOME to a folder of yours ({})", failures.join("; "))
}

/// The value for `LD_PRELOAD`. The library comes first, so that it forwards to an allocator that was preloaded already.
pub fn preload_list(library: &Path) -> OsString {
    let mut list = library.as_os_str().to_owned();
    if let Some(others) = std::env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()) {
        list.push(":");
        list.push(others);
    }
    list
}

fn effective_uid() -> u32 {
    // SAFETY: it takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// The folders to extract into, best first. None is removed on exit, since a daemon may exec long after `tracker` has
/// ended.
fn cache_folders() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let own = [variable("XDG_CACHE_HOME"), variable("HOME").map(|home| home.join(".cache"))];
    let shared = variable("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    // Under sudo, HOME may still be another user's.
    let is_own = |cache: &PathBuf| {
        let nearest_existing = cache.ancestors().find_map(|folder| folder.metadata().ok());
        nearest_existing.is_some_and(|folder| folder.uid() == effective_uid())
    };
    let own = own.into_iter().flatten().filter(is_own).map(|cache| cache.join("tracker"));
    own.chain(shared.map(|folder| folder.join(format!("tracker-{}", effective_uid()))))
}

fn ensure_preloadable(path: &Path) -> Result<()> {
    let splits = path.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte));
    ensure!(!splits, "the loader cannot preload from a path with a space or a colon");
    Ok(())
}

/// Writes the library into a subfolder for this version, and returns its path. Others may read the file, since the
/// program may change its user, but only its owner can replace it.
fn extract(contents: &[u8], folder: &Path) -> Result<PathBuf> {
    ensure_preloadable(folder)?;
    let version = folder.join(format!("{}-{:08x}", env!("CARGO_PKG_VERSION"), crc32fast::hash(contents)));
    for folder in [folder, &version] {
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        let found = fs::symlink_metadata(folder)?;
        ensure!(
            found.is_dir() && found.uid() == effective_uid() && found.mode() & 0o022 == 0,
            "others could change it"
        );
    }
    ensure!(!is_noexec(&version)?, "its file system is mounted noexec");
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

fn is_noexec(folder: &Path) -> Result<bool> {
    let folder = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: zeroes are a valid `statvfs`, which the call fills for a terminated path.
    Ok(unsafe {
        let mut mount: libc::statvfs = std::mem::zeroed();
        libc::statvfs(folder.as_ptr(), &mut mount) == 0 && mount.f_flag & libc::ST_NOEXEC != 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_copy_is_replaced_and_a_folder_that_others_control_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let (folder, link) = (root.path().join("cache"), root.path().join("link"));
        let path = extract(b"library", &folder).unwrap();
        fs::write(&path, b"changed").unwrap();
        assert_eq!(fs::read(extract(b"library", &folder).unwrap()).unwrap(), b"library");
        assert_ne!(extract(b"another", &folder).unwrap(), path);

        std::os::unix::fs::symlink(&folder, &link).unwrap();
        assert!(extract(b"library", &link).is_err());
        assert!(extract(b"library", &root.path().join("a b")).is_err());
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        assert!(extract(b"library", &folder).is_err());
    }
}
