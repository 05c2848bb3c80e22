//! Where CUPTI may be. For cold work.

use crate::base::arch;
use crate::base::environment::{program_name, variable};
use rustix::fs::{FileType, stat};
use std::ffi::CString;

crate::base::sys::seccomp::system_calls![SYS_getcwd, SYS_newfstatat, SYS_readlinkat];

/// The library's file names, newest first: a driver that is too old refuses one, and the next is tried.
pub const NAMES: [&std::ffi::CStr; 2] = [c"libcupti.so.13", c"libcupti.so.12"];

const IN_TOOLKIT: [&str; 4] = ["extras/CUPTI/lib64", "lib64", "lib", arch::CUDA_LIBRARIES];
const IN_PACKAGES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];
const PYTHON_MINORS: std::ops::Range<u32> = 8..25;

type PathBytes = Vec<u8>;

fn join(folder: &[u8], name: impl AsRef<[u8]>) -> PathBytes {
    [folder, b"/", name.as_ref()].concat()
}

fn is(kind: FileType, path: &[u8]) -> bool {
    stat(path).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == kind)
}

pub fn absolute(path: &[u8]) -> PathBytes {
    match rustix::process::getcwd(Vec::new()) {
        Ok(directory) if !path.starts_with(b"/") => join(directory.as_bytes(), path),
        _ => path.to_vec(),
    }
}

fn parent(path: &[u8]) -> Option<PathBytes> {
    Some(path[..path.iter().rposition(|&byte| byte == b'/')?].to_vec())
}

/// Splits a variable's list of folders. Relative entries are left out, so that no library is loaded from wherever the
/// program happens to be.
fn folders_in(name: &str) -> Vec<PathBytes> {
    let list = variable(name.as_bytes()).unwrap_or_default();
    list.split(|&byte| byte == b':').filter(|it| it.starts_with(b"/")).map(<[u8]>::to_vec).collect()
}

/// Lists the folders that may hold CUPTI under a toolkit, a Python installation or a folder of Python packages.
fn folders_under(root: &[u8]) -> Vec<PathBytes> {
    let pythons = PYTHON_MINORS.map(|minor| join(root, format!("lib/python3.{minor}")));
    let pythons = pythons.filter(|python| is(FileType::Directory, python));
    let packages = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| join(&python, name)));
    let in_packages = packages.chain([root.to_vec()]).flat_map(|it| IN_PACKAGES.map(|folder| join(&it, folder)));
    in_packages.chain(IN_TOOLKIT.map(|folder| join(root, folder))).chain([root.to_vec()]).collect()
}

fn libraries_under(root: &[u8]) -> Vec<PathBytes> {
    let folders = folders_under(root);
    let paths = NAMES.iter().flat_map(|name| folders.iter().map(|folder| join(folder, name.to_bytes())));
    paths.filter(|path| is(FileType::RegularFile, path)).collect()
}

/// Lists the folders to search under. The program's own surroundings come first, then the user's, then the machine's.
fn roots() -> Vec<PathBytes> {
    let executable = rustix::fs::readlink("/proc/self/exe", Vec::new()).map(CString::into_bytes).unwrap_or_default();
    // The name by which it was started leads to a virtual environment, whose interpreter is a link.
    let programs = [program_name(), executable].into_iter().filter_map(|program| parent(&program));
    let prefix_of = |bin: PathBytes| bin.ends_with(b"bin").then(|| join(&absolute(&bin), ".."));
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH"];
    (programs.filter_map(prefix_of))
        .chain(named.into_iter().flat_map(folders_in))
        .chain(folders_in("PATH").into_iter().filter_map(prefix_of))
        .chain(folders_in("HOME").iter().map(|home| join(home, ".local")))
        .chain(["/usr/local/cuda", "/opt/cuda", "/usr/local"].map(PathBytes::from))
        .collect()
}

/// Lists what to ask the loader for, best first. A path that was `given` rules out all others.
pub fn candidates(given: Option<&[u8]>) -> Vec<CString> {
    let paths = match given {
        Some(folder) if is(FileType::Directory, folder) => libraries_under(folder),
        Some(file) => vec![file.to_vec()],
        None => {
            let found = roots().into_iter().flat_map(|root| libraries_under(&root));
            found.chain(NAMES.map(|name| name.to_bytes().to_vec())).collect()
        }
    };
    paths.into_iter().filter_map(|path| CString::new(path).ok()).collect()
}
