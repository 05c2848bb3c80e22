//! Counting threads in a folder `task` of /proc, by the folder's links or by its entries.

use crate::base::arch;
use crate::base::real::Next;
use crate::core::recorder::writer_tid;
use crate::intercept::errno::{set_errno, unsupported};
use crate::intercept::identity::as_only_thread;
use libc::{DIR, c_char, c_int, c_long, dirent64};
use std::ffi::CStr;
use std::mem::MaybeUninit;

crate::base::sys::seccomp::system_calls![SYS_newfstatat];

/// Tells whether an open folder is named `task`, and has no size, as those of /proc have none.
fn is_task_folder(fd: c_int) -> bool {
    let identity = |path: &CStr| {
        let mut found = MaybeUninit::<libc::stat>::uninit();
        let args = [fd as usize, path.as_ptr() as usize, found.as_mut_ptr() as usize];
        // SAFETY: the kernel fills the structure if it succeeds.
        let found = unsafe { (arch::syscall(libc::SYS_newfstatat, args) == 0).then(|| found.assume_init_ref()) }?;
        (found.st_size == 0).then_some((found.st_dev, found.st_ino))
    };
    identity(c"../task").is_some_and(|named| identity(c".") == Some(named))
}

/// Makes a call of the `stat` family, and makes it again without the writer's thread if it has counted threads.
///
/// # Safety
/// `real` makes the system call `number` with these arguments, or does the same.
pub unsafe fn examine(number: c_long, arguments: &[usize], real: impl Fn() -> c_long) -> c_long {
    let result = real();
    if result != 0 || writer_tid().is_none() {
        return result;
    }
    let (fd, path, found) = match (number, arguments) {
        (libc::SYS_stat | libc::SYS_lstat, &[path, found, ..]) => (libc::AT_FDCWD, path, found),
        (libc::SYS_fstat, &[fd, found, ..]) => (fd as c_int, 0, found),
        (libc::SYS_newfstatat, &[fd, path, found, ..]) | (libc::SYS_statx, &[fd, path, _, _, found]) => {
            (fd as c_int, path, found)
        }
        _ => return result,
    };
    // SAFETY: the call has filled the structure.
    let (mode, size) = unsafe {
        if number == libc::SYS_statx {
            let found = found as *const libc::statx;
            (
                u32::from((&raw const (*found).stx_mode).read_unaligned()),
                (&raw const (*found).stx_size).read_unaligned(),
            )
        } else {
            let found = found as *const libc::stat;
            ((&raw const (*found).st_mode).read_unaligned(), (&raw const (*found).st_size).read_unaligned() as u64)
        }
    };
    if mode & libc::S_IFMT != libc::S_IFDIR || size != 0 {
        return result;
    }
    // SAFETY: the call has accepted it as a string.
    let path = if path == 0 { &b""[..] } else { unsafe { CStr::from_ptr(path as *const c_char) }.to_bytes() };
    // Another process's folder may pass too, which costs only time.
    let counts_threads = match path.rsplit(|&byte| byte == b'/').find(|part| !matches!(*part, b"" | b".")) {
        Some(name) => name == b"task",
        None => is_task_folder(fd),
    };
    if counts_threads { as_only_thread(real) } else { result }
}

/// Makes a system call as the C library's wrapper would.
///
/// # Safety
/// As for the call itself.
unsafe fn directly<const N: usize>(number: c_long, arguments: [usize; N]) -> c_long {
    // SAFETY: by the caller.
    let result = unsafe { arch::syscall(number, arguments) } as c_long;
    if result < 0 {
        set_errno(-result as c_int);
    }
    result.max(-1)
}

macro_rules! stats {
    ($($number:ident $passed:tt: $($name:ident as $real:ident = $symbol:literal ($($arg:ident),*)),*;)*) => {
        $($(
            static $real: Next<unsafe extern "C" fn($($arg: usize),*) -> c_int> = Next::new($symbol);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($arg: usize),*) -> c_int {
                // SAFETY: the program's own call, passed on. No glibc offers a look-up both the old names and the new.
                unsafe {
                    examine(libc::$number, &$passed, || match $real.known() {
                        Some(real) => real($($arg),*).into(),
                        None => directly(libc::$number, $passed),
                    }) as c_int
                }
            }
        )*)*

        pub fn prepare() {
            $($($real.resolve();)*)*
            READDIR.resolve();
            READDIR64.resolve();
        }
    };
}

stats! {
    SYS_stat [path, found]:
        stat as STAT = c"stat" (path, found),
        stat64 as STAT64 = c"stat64" (path, found),
        __xstat as XSTAT = c"__xstat" (version, path, found),
        __xstat64 as XSTAT64 = c"__xstat64" (version, path, found);
    SYS_lstat [path, found]:
        lstat as LSTAT = c"lstat" (path, found),
        lstat64 as LSTAT64 = c"lstat64" (path, found),
        __lxstat as LXSTAT = c"__lxstat" (version, path, found),
        __lxstat64 as LXSTAT64 = c"__lxstat64" (version, path, found);
    SYS_fstat [fd, found]:
        fstat as FSTAT = c"fstat" (fd, found),
        fstat64 as FSTAT64 = c"fstat64" (fd, found),
        __fxstat as FXSTAT = c"__fxstat" (version, fd, found),
        __fxstat64 as FXSTAT64 = c"__fxstat64" (version, fd, found);
    SYS_newfstatat [fd, path, found, flags]:
        fstatat as FSTATAT = c"fstatat" (fd, path, found, flags),
        fstatat64 as FSTATAT64 = c"fstatat64" (fd, path, found, flags),
        __fxstatat as FXSTATAT = c"__fxstatat" (version, fd, path, found, flags),
        __fxstatat64 as FXSTATAT64 = c"__fxstatat64" (version, fd, path, found, flags);
    SYS_statx [fd, path, flags, mask, found]:
        statx as STATX = c"statx" (fd, path, flags, mask, found);
}

type ReadFolder = Next<unsafe extern "C" fn(*mut DIR) -> *mut dirent64>;
static READDIR: ReadFolder = Next::new(c"readdir");
static READDIR64: ReadFolder = Next::new(c"readdir64");

#[unsafe(no_mangle)]
unsafe extern "C" fn readdir(folder: *mut DIR) -> *mut dirent64 {
    // SAFETY: the program's own call.
    unsafe { next_entry(&READDIR, folder) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn readdir64(folder: *mut DIR) -> *mut dirent64 {
    // SAFETY: the program's own call. Newer releases of musl have only the short name.
    unsafe { next_entry(if READDIR64.get().is_some() { &READDIR64 } else { &READDIR }, folder) }
}

/// Gives a folder's next entry that is not the writer's thread.
///
/// # Safety
/// As for `readdir`.
unsafe fn next_entry(real: &ReadFolder, folder: *mut DIR) -> *mut dirent64 {
    let Some(real) = real.get() else {
        unsupported::<c_int>();
        return std::ptr::null_mut();
    };
    // SAFETY: by the caller; an entry has a terminated name.
    unsafe {
        let entry = real(folder);
        let is_named = |tid: u32| {
            let name = CStr::from_ptr((&raw const (*entry).d_name).cast());
            name.to_str().is_ok_and(|name| name.parse() == Ok(tid))
        };
        let is_writer = !entry.is_null() && writer_tid().is_some_and(is_named) && is_task_folder(libc::dirfd(folder));
        if is_writer { real(folder) } else { entry }
    }
}
