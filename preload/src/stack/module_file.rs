//! Finding the file that a module was loaded from, which its path may no longer lead to.

use crate::base::loader::LoadedModule;
use crate::base::sys::descriptors::{File, read_file};
use rustix::fd::BorrowedFd;
use rustix::fs::{OFlags, Stat};
use std::ops::Range;
use track_format::note::MAX_TEXT;

crate::base::sys::seccomp::system_calls![SYS_fstat, SYS_getcwd, SYS_newfstatat, SYS_readlinkat];

const DELETED: &[u8] = b" (deleted)";

/// What `/proc/self/maps` says of a mapped file.
pub struct MappedFile {
    range: Range<usize>,
    inode: u64,
    /// The path that it has now, or had last.
    pub path: Vec<u8>,
    pub is_deleted: bool,
}

impl MappedFile {
    /// Finds the file that is mapped at `address`. `process` is the process's folder in /proc.
    pub fn at(process: BorrowedFd, address: usize) -> Option<Self> {
        read_file(process, "maps").ok()?.split(|&byte| byte == b'\n').find_map(|line| {
            let mut fields = line.split(|&byte| byte == b' ').map(|field| str::from_utf8(field).ok());
            let (start, end) = fields.next()??.split_once('-')?;
            let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
            if !range.contains(&address) {
                return None;
            }
            let inode = fields.nth(3)??.parse().ok()?;
            let path = &line[line.iter().position(|&byte| byte == b'/')?..];
            Some(Self { range, inode, path: as_recorded(path), is_deleted: path.ends_with(DELETED) })
        })
    }

    /// Opens it. Without privileges a deleted file can be opened only as the program, or if the loader's `name` for it
    /// is that of a descriptor that is still open.
    pub fn open(&self, process: BorrowedFd, name: &[u8]) -> Option<File> {
        let is_this = |stat: Stat| stat.st_ino == self.inode && (stat.st_nlink == 0) == self.is_deleted;
        for path in [&self.path, &b"exe"[..], name] {
            // Asked first, since opening a device or a pipe has effects.
            if rustix::fs::statat(process, path, rustix::fs::AtFlags::empty()).is_ok_and(is_this)
                && let Ok(file) = File::open_in(process, path, OFlags::NONBLOCK)
                && rustix::fs::fstat(&file).is_ok_and(is_this)
            {
                return Some(file);
            }
        }
        let by_address = format!("map_files/{:x}-{:x}", self.range.start, self.range.end);
        File::open_in(process, by_address.as_bytes(), OFlags::RDONLY).ok()
    }
}

/// Gives a module's absolute path, or for the vDSO its name. `from_kernel` gives the path of its mapping.
pub fn path_of(module: &LoadedModule, from_kernel: impl FnOnce() -> Option<Vec<u8>>) -> Vec<u8> {
    let name = module.name();
    // SAFETY: it only reads the auxiliary vector. No base means that the loader was run as the program.
    let (loader, vdso) = unsafe { (libc::getauxval(libc::AT_BASE), libc::getauxval(libc::AT_SYSINFO_EHDR)) };
    // A relative name may be from another working directory, and a descriptor's may lead to another file by now.
    let quickly = match name {
        [] if loader != 0 => rustix::fs::readlink("/proc/self/exe", Vec::new()).ok().map(|path| path.into_bytes()),
        _ if names_a_descriptor(name) => None,
        [b'/', ..] => Some(name.to_vec()),
        _ => (module.range.start as u64 == vdso).then(|| name.to_vec()),
    };
    let guess = || match (name, rustix::process::getcwd(Vec::new())) {
        ([], _) | (_, Err(_)) => crate::base::environment::program_name(),
        ([b'/', ..], _) => name.to_vec(),
        (_, Ok(directory)) => [directory.as_bytes(), b"/", name].concat(),
    };
    as_recorded(&quickly.or_else(from_kernel).unwrap_or_else(guess))
}

fn names_a_descriptor(path: &[u8]) -> bool {
    path.starts_with(b"/proc/") || path.starts_with(b"/dev/fd/")
}

fn as_recorded(path: &[u8]) -> Vec<u8> {
    let path = path.strip_suffix(DELETED).unwrap_or(path);
    path[..path.len().min(MAX_TEXT)].to_vec()
}

/// Asks about the file at a module's path.
pub fn stat(path: &[u8]) -> Option<Stat> {
    rustix::fs::stat(path).ok().filter(|_| path.starts_with(b"/") && !names_a_descriptor(path))
}

/// Gives the size and modification time by which a reader knows a file without a build id.
pub fn size_and_time(stat: Option<Stat>) -> (u64, u64) {
    let Some(stat) = stat else { return (0, 0) };
    (stat.st_size as u64, (stat.st_mtime as u64).wrapping_mul(1_000_000_000).wrapping_add(stat.st_mtime_nsec))
}

/// Gives the Unix time at which a file was last written or given a name.
pub fn changed_us(stat: &Stat) -> u64 {
    (stat.st_ctime as u64).wrapping_mul(1_000_000).wrapping_add(stat.st_ctime_nsec / 1000)
}
