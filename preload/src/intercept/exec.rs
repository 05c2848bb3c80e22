//! Starting another program. An exec ends this image's part of the trace, and every launch is noted, so that the
//! reader can tell when a program did not join.

use super::errno::unsupported;
use crate::base::arch::{ResultOrForward, export_or_forward, export_with_list};
use crate::base::cold::cold;
use crate::base::config::Run;
use crate::base::real::Next;
use crate::base::{environment, sys};
use crate::core::{lifecycle, recorder};
use crate::features::attach::following;
use libc::{c_char, c_int, c_void, pid_t};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;
use std::ffi::CStr;
use track_format::note::{Ending, MAX_TEXT, Note};

crate::base::sys::seccomp::system_calls![
    SYS_faccessat2,
    SYS_faccessat,
    SYS_getuid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getegid,
    SYS_getcwd
];

type Text = *const c_char;
type List = *const Text;

/// How a call names its program.
#[derive(Clone, Copy)]
enum Program {
    Path(Text),
    Searched(Text),
    /// A path that starts from a descriptor's folder, or is empty for the descriptor's own file.
    Descriptor(c_int, Text),
}

impl Program {
    fn name<'a>(self) -> &'a [u8] {
        match self {
            Self::Path(text) | Self::Searched(text) if sys::memory::is_readable(text as usize & !7) => {
                // SAFETY: the program passed a string, which lasts for the call.
                let name = unsafe { CStr::from_ptr(text) }.to_bytes();
                &name[..name.len().min(MAX_TEXT)]
            }
            _ => b"",
        }
    }

    /// Tells whether no such program can be run. Shells try one directory after another. Ruling those tries out spares
    /// each the closing of the journal.
    fn will_surely_fail(self) -> bool {
        let is_absent = |path: &[u8]| {
            matches!(
                accessat(CWD, path, Access::EXEC_OK, AtFlags::EACCESS),
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS)
            )
        };
        let name = self.name();
        match self {
            Self::Searched(_) if !name.contains(&b'/') => in_search_path(name).iter().all(|path| is_absent(path)),
            Self::Path(_) | Self::Searched(_) => is_absent(name),
            Self::Descriptor(..) => false,
        }
    }

    /// Gives the absolute path of the file that would run. It holds for the writer too, whose working directory and
    /// descriptors may be others.
    fn file(self) -> Option<Vec<u8>> {
        let is_program = |path: &Vec<u8>| accessat(CWD, path.as_slice(), Access::EXEC_OK, AtFlags::EACCESS).is_ok();
        let path = match self {
            Self::Searched(_) if !self.name().contains(&b'/') => {
                in_search_path(self.name()).into_iter().find(is_program)?
            }
            Self::Path(_) | Self::Searched(_) => self.name().to_vec(),
            Self::Descriptor(fd, path) => match Self::Path(path).name() {
                [] => format!("/proc/{}/fd/{fd}", sys::pid()).into_bytes(),
                name if name.starts_with(b"/") || fd == libc::AT_FDCWD => name.to_vec(),
                name => [format!("/proc/{}/fd/{fd}/", sys::pid()).as_bytes(), name].concat(),
            },
        };
        if path.starts_with(b"/") {
            return Some(path);
        }
        Some([rustix::process::getcwd(Vec::new()).ok()?.as_bytes(), b"/", &path].concat())
    }
}

/// Gives the paths at which a program of this name is looked for.
fn in_search_path(name: &[u8]) -> Vec<Vec<u8>> {
    let directories = environment::variable(b"PATH").unwrap_or_else(|| b"/bin:/usr/bin:".to_vec());
    let in_directory = |directory: &[u8]| [if directory.is_empty() { b"." } else { directory }, b"/", name].concat();
    directories.split(|&byte| byte == b':').map(in_directory).collect()
}

/// Tells the writer that process `pid` starts `program` with the variables in `list`, and whether it was told.
/// This may run in a vfork child, where the recorder is the parent's.
fn note_launch(pid: u32, program: Program, list: List, certain: bool) -> bool {
    let Some(recorder) = recorder::current().filter(|it| it.config.children || it.pid == pid) else { return false };
    let noted = cold(|cold| {
        if !certain && program.will_surely_fail() {
            return None;
        }
        // SAFETY: the program passed a list, which lasts for the call.
        let expected = unsafe { environment::find(list, Run::VARIABLE) }.is_some();
        let shut_out = expected && !recorder.location.is_reachable();
        recorder.writer.call(cold, |writer| {
            writer.note(&Note::Launch { pid, path: program.name() });
            if shut_out {
                writer.note(&Note::Lost { reason: b"it started a program after losing access to the trace" });
            }
        })
    });
    noted.flatten().is_some()
}

/// Makes an exec. `real` is given the environment to use in place of `list`, if there is one.
fn exec(program: Program, list: List, real: impl FnOnce(Option<List>) -> Option<c_int>) -> c_int {
    if recorder::current().is_none() {
        return real(None).unwrap_or_else(unsupported);
    }
    // SAFETY: the program passed a list, which lasts for the call.
    unsafe {
        following::with_environment(list, || program.file(), |other| recorded_exec(program, list, || real(other)))
    }
}

fn recorded_exec(program: Program, list: List, real: impl FnOnce() -> Option<c_int>) -> c_int {
    let pid = sys::pid();
    let noted = note_launch(pid, program, list, false);
    if noted {
        lifecycle::end(Ending::Exec);
    }
    let result = real().unwrap_or_else(unsupported);
    if let Some(recorder) = recorder::current().filter(|_| noted) {
        cold(|cold| recorder.writer.call(cold, |writer| writer.note(&Note::LaunchFailed { pid })));
        lifecycle::resume();
    }
    result
}

macro_rules! execs {
    ($($name:ident as $real:ident = $symbol:literal ($($arg:ident: $type:ty),*) of $program:expr, $list:expr, or |$other:ident| $with_list:ident $passed:tt;)*) => {
        $(
            static $real: Next<unsafe extern "C" fn($($type),*) -> c_int> = Next::new($symbol);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($arg: $type),*) -> c_int {
                // SAFETY: the program's own call, passed on, perhaps with another environment.
                exec($program, $list, |other| unsafe {
                    match other {
                        None => $real.get().map(|real| real($($arg),*)),
                        Some($other) => $with_list.get().map(|real| real $passed),
                    }
                })
            }
        )*

        pub fn prepare() {
            $($real.resolve();)*
            SPAWN.resolve();
            SPAWN_SEARCHING.resolve();
            SYSTEM.resolve();
            POPEN.resolve();
        }
    };
}

execs! {
    execve as EXECVE = c"execve" (path: Text, args: List, list: List) of Program::Path(path), list,
        or |other| EXECVE(path, args, other);
    execv as EXECV = c"execv" (path: Text, args: List) of Program::Path(path), environment::current(),
        or |other| EXECVE(path, args, other);
    execvp as EXECVP = c"execvp" (name: Text, args: List) of Program::Searched(name), environment::current(),
        or |other| EXECVPE(name, args, other);
    execvpe as EXECVPE = c"execvpe" (name: Text, args: List, list: List) of Program::Searched(name), list,
        or |other| EXECVPE(name, args, other);
    fexecve as FEXECVE = c"fexecve" (fd: c_int, args: List, list: List) of Program::Descriptor(fd, c"".as_ptr()), list,
        or |other| FEXECVE(fd, args, other);
    execveat as EXECVEAT = c"execveat" (fd: c_int, path: Text, args: List, list: List, flags: c_int)
        of Program::Descriptor(fd, path), list, or |other| EXECVEAT(fd, path, args, other, flags);
}

/// Handles an exec that is made through `syscall`, with a descriptor if it is `execveat`. `real` is given the
/// environment.
pub fn exec_by_number(fd: Option<usize>, path: usize, list: usize, real: impl FnOnce(usize) -> c_int) -> c_int {
    let program = fd.map_or(Program::Path(path as Text), |fd| Program::Descriptor(fd as c_int, path as Text));
    exec(program, list as List, |other| Some(real(other.map_or(list, |other| other as usize))))
}

export_with_list! {
    execl => on_execl;
    execlp => on_execlp;
    execle => on_execle;
}

unsafe extern "C" fn on_execl(path: Text, args: List) -> c_int {
    // SAFETY: the program's own call, passed on, perhaps with another environment.
    exec(Program::Path(path), environment::current(), |other| unsafe {
        match other {
            None => EXECV.get().map(|real| real(path, args)),
            Some(other) => EXECVE.get().map(|real| real(path, args, other)),
        }
    })
}

unsafe extern "C" fn on_execlp(name: Text, args: List) -> c_int {
    // SAFETY: the program's own call, passed on, perhaps with another environment.
    exec(Program::Searched(name), environment::current(), |other| unsafe {
        match other {
            None => EXECVP.get().map(|real| real(name, args)),
            Some(other) => EXECVPE.get().map(|real| real(name, args, other)),
        }
    })
}

unsafe extern "C" fn on_execle(path: Text, args: List) -> c_int {
    // SAFETY: the variables follow the null that ends the arguments; then the program's own call, passed on.
    unsafe {
        let list = *args.add(environment::strings(args).count() + 1) as List;
        exec(Program::Path(path), list, |other| EXECVE.get().map(|real| real(path, args, other.unwrap_or(list))))
    }
}

type Spawn = Next<unsafe extern "C" fn(*mut pid_t, Text, *const c_void, *const c_void, List, List) -> c_int>;
static SPAWN: Spawn = Next::new(c"posix_spawn");
static SPAWN_SEARCHING: Spawn = Next::new(c"posix_spawnp");

macro_rules! spawns {
    ($($name:ident => $real:ident, $naming:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(out: *mut pid_t, name: Text, actions: *const c_void, attributes: *const c_void, args: List, list: List) -> c_int {
            let (Some(real), mut own) = ($real.get(), 0) else { return libc::ENOSYS };
            let out = if out.is_null() { &raw mut own } else { out };
            // SAFETY: the program's own call, passed on; success has written `out`.
            unsafe {
                let spawn = |other: Option<List>| real(out, name, actions, attributes, args, other.unwrap_or(list));
                let error = following::with_environment(list, || Program::$naming(name).file(), spawn);
                if error == 0 {
                    note_launch(*out as u32, Program::Path(name), list, true);
                }
                error
            }
        }
    )*};
}

spawns! {
    posix_spawn => SPAWN, Path;
    posix_spawnp => SPAWN_SEARCHING, Searched;
}

static SYSTEM: Next<unsafe extern "C" fn()> = Next::new(c"system");
static POPEN: Next<unsafe extern "C" fn()> = Next::new(c"popen");

// Jumped to, since a thread may be cancelled in them.
export_or_forward! {
    system => on_system;
    popen => on_popen;
}

extern "C" fn on_system() -> ResultOrForward {
    before_shell(&SYSTEM)
}

extern "C" fn on_popen() -> ResultOrForward {
    before_shell(&POPEN)
}

/// Prepares for `system` or `popen`. They start the shell past the hooks and do not give its pid, so only a shell that
/// cannot join is noted.
fn before_shell(real: &Next<unsafe extern "C" fn()>) -> ResultOrForward {
    let list = environment::current();
    let can_join = |recorder: &recorder::Recorder| {
        // SAFETY: the real function reads the same list.
        let is_set = |name| unsafe { environment::find(list, name) }.is_some();
        is_set(Run::VARIABLE) && is_set(b"LD_PRELOAD") && recorder.location.is_reachable()
    };
    if recorder::with_recorder(|recorder, _| can_join(recorder)) == Some(false) {
        note_launch(0, Program::Path(c"/bin/sh".as_ptr()), list, true);
    }
    real.get();
    ResultOrForward { result: std::ptr::null_mut(), forward_to: real.address() }
}
