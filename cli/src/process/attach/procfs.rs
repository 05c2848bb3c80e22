//! Reads what /proc says about another process.

use anyhow::{Context, Result, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The name that the recorder gives its thread.
const WRITER_THREAD_NAME: &str = "libtrack";

/// A running process. Its methods read /proc afresh at each call.
#[derive(Clone, Copy)]
pub struct TargetProcess {
    pub pid: u32,
}

/// A thread of a running process, with the status that it had when it was listed.
pub struct TargetThread {
    pub tid: u32,
    /// The thread's folder in /proc.
    pub folder: PathBuf,
    status: String,
}

/// One line of a process's `maps`.
#[derive(Clone, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub executable: bool,
    pub shared: bool,
    pub offset: u64,
    pub inode: u64,
    pub path: PathBuf,
    /// The file no longer has this path.
    pub deleted: bool,
}

fn numbered_entries(folder: impl AsRef<Path>) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

impl TargetProcess {
    /// Finds a process by its pid, or by the id of any of its threads.
    pub fn find(id: u32) -> Result<Self> {
        let thread = TargetThread::read(format!("/proc/{id}").into());
        let thread = thread.with_context(|| format!("there is no process {id}, or it is hidden from this user"))?;
        let process = Self { pid: thread.status_number("Tgid").unwrap_or(id) };
        process.any_thread()?;
        Ok(process)
    }

    /// The threads that have not exited.
    pub fn threads(self) -> impl Iterator<Item = TargetThread> {
        let folder = PathBuf::from(format!("/proc/{}/task", self.pid));
        let threads = numbered_entries(folder.clone());
        let threads = threads.filter_map(move |tid| TargetThread::read(folder.join(tid.to_string())));
        threads.filter(|thread| !thread.status("State").starts_with(['Z', 'X']))
    }

    /// A living thread, through which to look at the process. The process's own folder says nothing once its first
    /// thread has exited.
    pub fn any_thread(self) -> Result<TargetThread> {
        self.threads().next().with_context(|| format!("process {} has ended", self.pid))
    }

    /// The process's `argv[0]`, or nothing if that cannot be read.
    pub fn program(self) -> OsString {
        let line = self.any_thread().ok().and_then(|thread| fs::read(thread.folder.join("cmdline")).ok());
        OsStr::from_bytes(line.unwrap_or_default().split(|&byte| byte == 0).next().unwrap_or_default()).to_owned()
    }

    pub fn ensure_not_stopped(self) -> Result<()> {
        let stopped = self.any_thread()?.status("State").starts_with('T');
        ensure!(!stopped, "process {0} is stopped; let it go on first, with `kill -CONT {0}`", self.pid);
        Ok(())
    }

    pub fn mappings(self) -> Result<Vec<Mapping>> {
        match fs::read(self.any_thread()?.folder.join("maps")) {
            Ok(text) => Ok(text.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(self.why_denied()),
            Err(error) => Err(error).with_context(|| format!("cannot look into process {}", self.pid)),
        }
    }

    /// Why the kernel keeps this user out of the process's memory.
    fn why_denied(self) -> String {
        let ids = self.any_thread().map(|thread| thread.status("Uid").to_owned()).unwrap_or_default();
        // SAFETY: the call only asks.
        let own = unsafe { libc::geteuid() }.to_string();
        let (cause, fix) = match ids.split_whitespace().find(|&id| id != own) {
            _ if own == "0" => ("root lacks a capability here".to_owned(), "give tracker CAP_SYS_PTRACE"),
            Some(owner) => (format!("it belongs to user {owner}"), "run tracker as that user, or as root"),
            None => ("it has changed its identity, or is not dumpable".to_owned(), "run tracker as root"),
        };
        format!("no permission for process {}: {cause}; {fix}", self.pid)
    }

    /// The process's children, then theirs, and so on.
    pub fn descendants(self) -> Vec<Self> {
        let with_parent = |pid| Some((pid, TargetThread::read(format!("/proc/{pid}").into())?.status_number("PPid")?));
        let mut others: Vec<_> = numbered_entries("/proc").filter_map(with_parent).collect();
        let mut found = vec![self];
        let mut next = 0;
        while let Some(&ancestor) = found.get(next) {
            for (pid, _) in others.extract_if(.., |&mut (_, parent)| parent == ancestor.pid) {
                found.push(Self { pid });
            }
            next += 1;
        }
        found.split_off(1)
    }
}

impl TargetThread {
    fn read(folder: PathBuf) -> Option<Self> {
        let status = String::from_utf8_lossy(&fs::read(folder.join("status")).ok()?).into_owned();
        Some(Self { tid: folder.file_name()?.to_str()?.parse().ok()?, folder, status })
    }

    /// The thread with the status that it has now.
    pub(super) fn read_again(&self) -> Option<Self> {
        Self::read(self.folder.clone())
    }

    /// The value of a line in the thread's `status`, or nothing if there is no such line.
    pub fn status(&self, name: &str) -> &str {
        self.status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
    }

    /// The last number in such a line.
    pub fn status_number(&self, name: &str) -> Option<u32> {
        self.status(name).split_whitespace().next_back()?.parse().ok()
    }

    /// The number of the system call that the thread is blocked in, if it is in one and this user may know.
    pub fn syscall(&self) -> Option<i64> {
        let line = fs::read_to_string(self.folder.join("syscall")).ok()?;
        line.split(' ').next()?.parse().ok().filter(|&number| number != -1)
    }

    /// Whether this is the recorder's writer thread.
    pub fn is_writer(&self) -> bool {
        self.status("Name") == WRITER_THREAD_NAME
    }

    /// The path by which `tracker` reaches the file that the thread knows by the absolute `path`.
    pub fn resolve_path(&self, path: &Path) -> PathBuf {
        self.folder.join("root").join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The paths in /proc of the thread's open files.
    pub fn descriptors(&self) -> Vec<PathBuf> {
        let folder = self.folder.join("fd");
        numbered_entries(&folder).map(|fd| folder.join(fd.to_string())).collect()
    }
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = field()?.split_once('-')?;
        let rights = field()?;
        let offset = field()?;
        let _device = field()?;
        let inode = field()?;
        let name = fields.next().unwrap_or_default().trim_ascii_start();
        let former_name = name.strip_suffix(b" (deleted)");
        Some(Self {
            range: hex(start)?..hex(end)?,
            executable: rights.contains('x'),
            shared: rights.contains('s'),
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(former_name.unwrap_or(name)).into(),
            deleted: former_name.is_some(),
        })
    }

    /// Whether this maps libtrack.so.
    pub fn is_recorder(&self) -> bool {
        self.path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libtrack.so"))
    }

    /// Whether this maps a recording's journal.
    pub fn is_journal(&self) -> bool {
        self.shared && track_format::journal::split_file_name(self.path.as_os_str().as_bytes()).is_some()
    }
}
