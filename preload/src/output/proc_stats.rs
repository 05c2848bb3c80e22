//! What /proc says about the process. Without /proc every reading is 0.

use crate::base::arch::PAGE;
use crate::base::sys;
use crate::base::sys::descriptors::{File, read_file};
use crate::base::sys::proc_status::field_of;
use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::OFlags;
use std::ffi::CStr;
use std::sync::OnceLock;
use track_format::process::{Origin, ProcessStart};

crate::base::sys::seccomp::system_calls![SYS_pread64, SYS_readlinkat];

const LONGEST_COMMAND: usize = 64 << 10;

/// The name that the program was started by, which a forked child finds here even if it has been overwritten since.
static PROGRAM_NAME: OnceLock<Vec<u8>> = OnceLock::new();

/// A reader of the process's folder in /proc.
#[derive(Default)]
pub struct ProcStats {
    directory: Option<File>,
    statm: Option<File>,
    /// Whether the first thread has exited, and with it what /proc says of the process's memory.
    leaderless: bool,
    exit_status: Option<i32>,
}

fn numbers(text: &[u8]) -> impl Iterator<Item = u64> {
    text.split(u8::is_ascii_whitespace).filter_map(|word| str::from_utf8(word).ok()?.parse().ok())
}

/// Puts the program's name before a title that the process has given itself, such as `redis-server unixsocket:/r.sock`.
/// Readers name a process by the end of its first word.
fn keep_name(start: &mut ProcessStart) {
    let Some(first) = start.command.first() else { return };
    let name = PROGRAM_NAME.get_or_init(|| {
        // A program that is attached to may have had its title for long.
        let may_be_title = start.origin == Origin::Attach && first.contains(&b' ');
        let path = may_be_title.then(executed_path).flatten().filter(|path| !path.ends_with(first));
        path.unwrap_or(first).to_vec()
    });
    if first != name {
        start.command.insert(0, name.clone());
    }
}

/// Gives the path that was passed to `execve`. It lies behind the variables, where titles do not reach.
fn executed_path<'a>() -> Option<&'a [u8]> {
    // SAFETY: the entry is null, or a string on the first stack, which lasts as long as the process.
    unsafe {
        let path = libc::getauxval(libc::AT_EXECFN) as *const libc::c_char;
        (!path.is_null()).then(|| CStr::from_ptr(path).to_bytes())
    }
}

impl ProcStats {
    pub fn open(directory: Option<File>) -> Self {
        Self { directory: directory.or_else(|| File::open(b"/proc/self", OFlags::DIRECTORY).ok()), ..Self::default() }
    }

    pub fn directory(&self) -> Option<BorrowedFd<'_>> {
        self.directory.as_ref().map(File::as_fd)
    }

    fn memory_file(&self, name: &str) -> String {
        if self.leaderless { format!("task/{}/{name}", sys::tid()) } else { name.to_owned() }
    }

    /// Fills in the process's command and executable.
    pub fn describe(&self, start: &mut ProcessStart) {
        self.read_command(start);
        keep_name(start);
    }

    fn read_command(&self, start: &mut ProcessStart) {
        let Some(directory) = self.directory() else { return };
        if let Ok(line @ [_, ..]) = read_file(directory, "cmdline").as_deref() {
            let line = &line[..line.len().min(LONGEST_COMMAND)];
            // A process that has been running may have set its title, and padded that with terminators.
            let padding = line.iter().rev().take_while(|&&byte| byte == 0).count();
            let dropped =
                if start.origin == Origin::First || start.origin == Origin::Exec { padding.min(1) } else { padding };
            start.command = line[..line.len() - dropped].split(|&byte| byte == 0).map(<[u8]>::to_vec).collect();
        }
        start.executable =
            rustix::fs::readlinkat(directory, "exe", Vec::new()).map(|it| it.into_bytes()).unwrap_or_default();
    }

    /// Reads how much memory is resident, and how much of that is not anonymous.
    pub fn resident_kib(&mut self) -> (u64, u64) {
        let mut reading = self.read_statm();
        if reading == Some((0, 0)) && !self.leaderless {
            self.leaderless = true;
            self.statm = None;
            reading = self.read_statm();
        }
        if self.leaderless {
            self.exit_status = self.exit_status_if_alone();
        }
        reading.unwrap_or_default()
    }

    fn read_statm(&mut self) -> Option<(u64, u64)> {
        if self.statm.is_none() {
            self.statm = File::open_in(self.directory()?, self.memory_file("statm").as_bytes(), OFlags::RDONLY).ok();
        }
        let mut line = [0; 160];
        let length = rustix::io::pread(self.statm.as_ref()?, &mut line, 0).ok()?;
        let mut kib = numbers(&line[..length]).skip(1).map(|pages| pages * (PAGE as u64 / 1024));
        Some((kib.next()?, kib.next()?))
    }

    pub fn peak_resident_kib(&self) -> u64 {
        let status = self.directory().and_then(|directory| read_file(directory, &self.memory_file("status")).ok());
        status.and_then(|status| field_of(&status, b"VmHWM:")).unwrap_or(0)
    }

    /// Gives the first thread's exit status, once the last reading found no other thread than the caller.
    pub fn last_exit_status(&self) -> Option<i32> {
        self.exit_status
    }

    fn exit_status_if_alone(&self) -> Option<i32> {
        // Fields as proc(5) numbers them. The third follows the name, which may hold any character.
        const THREADS: usize = 20;
        const EXIT_CODE: usize = 52;
        let stat = read_file(self.directory()?, "stat").ok()?;
        let fields: Vec<_> =
            stat[stat.iter().rposition(|&byte| byte == b')')? + 1..].trim_ascii().split(|&b| b == b' ').collect();
        let field = |number: usize| numbers(fields.get(number - 3)?).next();
        (fields.first() == Some(&&b"Z"[..]) && field(THREADS)? == 2)
            .then(|| (field(EXIT_CODE).unwrap_or(0) >> 8) as i32)
    }
}
