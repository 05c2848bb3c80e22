//! Tells, before a program runs, why the loader will not preload the library into it.

use object::Endianness;
use object::elf::FileHeader64;
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The kernel reads this much of a `#!` line.
const HEAD_BYTES: u64 = 256;
/// The kernel follows fewer levels of `#!` than this.
const MAX_INTERPRETERS: usize = 8;

/// A sentence that says why `program` cannot be recorded, if a reason is known.
pub fn why_not_preloadable(program: &OsStr, library: &Path) -> Option<String> {
    let named = find_program(program)?;
    let mut path = named.clone();
    for _ in 0..MAX_INTERPRETERS {
        let head = read_head(&path);
        if let Some(line) = head.strip_prefix(b"#!") {
            path = interpreter(line)?;
            continue;
        }
        let reason = binary_problem(&path, &head, library).or_else(|| privilege_problem(&path))?;
        let script = if path == named { String::new() } else { format!(", which runs {},", named.display()) };
        return Some(format!("{}{script} {reason}, so its allocations cannot be recorded", path.display()));
    }
    None
}

fn c_string(path: &Path) -> Option<CString> {
    CString::new(path.as_os_str().as_bytes()).ok()
}

/// Finds a program as `execvp` does.
fn find_program(name: &OsStr) -> Option<PathBuf> {
    // SAFETY: the string lives through the call.
    let may_execute = |path: CString| unsafe { libc::access(path.as_ptr(), libc::X_OK) } == 0;
    let is_program = |path: &PathBuf| path.is_file() && c_string(path).is_some_and(may_execute);
    if name.as_bytes().contains(&b'/') {
        return Some(name.into()).filter(is_program);
    }
    let folders = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(name)).find(is_program)
}

/// The first bytes of a file, or none if it may be executed but not read.
fn read_head(path: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    head
}

/// The program that a `#!` line comes down to, looking through `env`.
fn interpreter(line: &[u8]) -> Option<PathBuf> {
    let line = line.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
    let first = Path::new(OsStr::from_bytes(words.next()?));
    if first.file_name()? != "env" {
        return Some(first.to_owned()).filter(|path| path.is_file());
    }
    find_program(OsStr::from_bytes(words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='))?))
}

/// An ELF file's word size, byte order and machine.
fn architecture(head: &[u8]) -> Option<[u8; 4]> {
    let head: &[u8; 20] = head.first_chunk()?;
    head.starts_with(b"\x7fELF").then_some([head[4], head[5], head[18], head[19]])
}

/// What in the ELF file at `path`, which begins with `start`, keeps the library out.
fn binary_problem(path: &Path, start: &[u8], library: &Path) -> Option<&'static str> {
    if architecture(start)? != architecture(&read_head(library))? {
        return Some("is for another architecture");
    }
    let data = &ReadCache::new(File::open(path).ok()?);
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    // The loader names no loader either, and does preload when it is run as a program.
    let is_loader = || path.canonicalize().is_ok_and(|path| file_name_starts_with(path.as_os_str().as_bytes(), b"ld-"));
    match segments.iter().find_map(|segment| segment.interpreter(endian, data).ok()?) {
        Some(loader) => file_name_starts_with(loader, b"ld-musl").then_some("uses musl, not glibc"),
        None => (!is_loader()).then_some("is statically linked"),
    }
}

fn file_name_starts_with(path: &[u8], prefix: &[u8]) -> bool {
    path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(prefix))
}

/// Why the loader would ignore a preload by path. It does so only if the exec really changes who the process is.
fn privilege_problem(path: &Path) -> Option<&'static str> {
    let (file, name) = (path.metadata().ok()?, c_string(path)?);
    // SAFETY: the calls only ask, the strings outlive them, and all zeroes is a valid `statvfs`.
    let (user, group, bits_ignored, has_capabilities) = unsafe {
        let mut mount: libc::statvfs = std::mem::zeroed();
        libc::statvfs(name.as_ptr(), &mut mount);
        let ignored = mount.f_flag & libc::ST_NOSUID != 0 || libc::prctl(libc::PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
        let capabilities = libc::getxattr(name.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0);
        (libc::getuid(), libc::getgid(), ignored, capabilities > 0)
    };
    privilege_change(file.mode(), [file.uid(), file.gid()], [user, group], has_capabilities).filter(|_| !bits_ignored)
}

/// How executing a file changes privileges, if it does. `owner` and `caller` are a user and a group each.
fn privilege_change(mode: u32, owner: [u32; 2], caller: [u32; 2], has_capabilities: bool) -> Option<&'static str> {
    const SETGID: u32 = libc::S_ISGID | libc::S_IXGRP;
    if mode & libc::S_ISUID != 0 && owner[0] != caller[0] {
        Some("is setuid")
    } else if mode & SETGID == SETGID && owner[1] != caller[1] {
        Some("is setgid")
    } else {
        (has_capabilities && caller[0] != 0).then_some("has file capabilities")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_privileges_stands_in_the_way() {
        for (mode, caller, has_capabilities, reason) in [
            (0o4755, [7, 0], false, Some("is setuid")),
            (0o4755, [0, 7], false, None),
            (0o2755, [0, 7], false, Some("is setgid")),
            (0o2745, [0, 7], false, None),
            (0o0755, [7, 7], true, Some("has file capabilities")),
            (0o0755, [0, 0], true, None),
        ] {
            assert_eq!(privilege_change(mode, [0, 0], caller, has_capabilities), reason, "{mode:o} {caller:?}");
        }
    }
}
