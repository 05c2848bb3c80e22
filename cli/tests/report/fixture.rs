//! Writes traces, and runs the command on them.

use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};
use serde_json::Value;
use std::fs::{File, OpenOptions};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::{Command, Output};
use tempfile::TempDir;
use track_format::event::{Frame, HeapId, MALLOC_HEAP, Tick};
use track_format::member::{Effort, Framer, Header, Kind};
use track_format::note::{Ending, Module, Note};
use track_format::pack::Packer;
use track_format::process::{Origin, ProcessId, ProcessStart, liveness_byte};
use track_format::symbols::{Entry, Place, Symbols};

pub const PROGRAM: &str = "/nowhere/app";
pub const HOSTILE: &str = "=cmd|\x1b[31m*<b>";
const BUILD_ID: &[u8] = &[0xab; 20];
const BIAS: u64 = 0x5000_0000;
const FUNCTIONS: [&str; 7] = ["main", "serve", "parse", "cache", "scratch", "xmalloc", HOSTILE];

/// A call in one of the stored functions. Each has two addresses on the line `10 * (position + 1)`.
pub fn frame(function: &str, second_address: bool) -> Frame {
    let position = FUNCTIONS.iter().position(|&known| known == function).unwrap() as u64;
    Frame::new(1, BIAS + 0x100 * (position + 1) + u64::from(second_address))
}

pub fn member(kind: Kind, process: ProcessId, sequence: u32, parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    Framer::default().frame(
        &Header { kind, run: 7, process, sequence, watermark: 0 },
        parts,
        Effort::Brisk,
        &mut bytes,
    );
    bytes
}

pub fn gzip(bytes: &[u8], level: u32) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(bytes, Compression::new(level)).read_to_end(&mut packed).unwrap();
    packed
}

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

pub fn stored_symbols() -> Vec<u8> {
    let entry = |number: u32, step| Entry {
        address: u64::from(0x100 * number + step),
        places: vec![Place { function: number, file: FUNCTIONS.len() as u32 + 1, line: 10 * number }],
    };
    let symbols = Symbols {
        path: PROGRAM.as_bytes(),
        build_id: BUILD_ID,
        texts: FUNCTIONS.into_iter().chain(["/src/app.c"]).collect(),
        entries: (1..=FUNCTIONS.len() as u32).flat_map(|number| [entry(number, 0), entry(number, 1)]).collect(),
        ..Symbols::default()
    };
    member(Kind::SYMBOLS, 0, 0, &[&symbols.encode()])
}

/// Plays the recorder's part for one process.
pub struct Recording {
    pub id: ProcessId,
    pub packer: Packer,
    pub members: Vec<Vec<u8>>,
}

impl Recording {
    pub fn new(pid: u32, program: &str, origin: Origin, start_ms: u64) -> Self {
        Self::started(Self::start(pid, program, origin, start_ms))
    }

    pub fn start(pid: u32, program: &str, origin: Origin, start_ms: u64) -> ProcessStart {
        let (monotonic_us, command) = (9_000_000 + start_ms * 1000, vec![program.into(), b"an argument".to_vec()]);
        ProcessStart { origin, pid, parent_pid: 1, monotonic_us, command, ..ProcessStart::default() }
    }

    pub fn started(start: ProcessStart) -> Self {
        let id = u64::from(start.pid) << 8 | u64::from(start.origin == Origin::Exec);
        let mut recording =
            Self { id, packer: Packer::new(0), members: vec![member(Kind::START, id, 0, &[&start.encode()])] };
        let (path, end) = (PROGRAM.as_bytes(), BIAS + 0x10000);
        let module =
            Module { id: 1, bias: BIAS, start: BIAS, end, path, build_id: BUILD_ID, file_size: 0, modified_ns: 0 };
        recording.note(Note::Module(module)).packer.thread(1);
        recording
    }

    pub fn first() -> Self {
        Self::new(100, "./app", Origin::First, 0)
    }

    /// `stack` runs outermost first, as in `main serve parse`.
    pub fn alloc(&mut self, address: u64, size: u64, stack: &str) -> &mut Self {
        self.alloc_in(MALLOC_HEAP, address, size, stack)
    }

    pub fn alloc_in(&mut self, heap: HeapId, address: u64, size: u64, stack: &str) -> &mut Self {
        let stack = self.packer.stack(&stack.split_whitespace().map(|name| frame(name, false)).collect::<Vec<_>>());
        self.packer.alloc(heap, address, size, stack);
        self
    }

    pub fn alloc_at(&mut self, address: u64, size: u64, frames: &[Frame]) -> &mut Self {
        let stack = self.packer.stack(frames);
        self.packer.alloc(MALLOC_HEAP, address, size, stack);
        self
    }

    pub fn free(&mut self, address: u64) -> &mut Self {
        self.packer.free(MALLOC_HEAP, address);
        self
    }

    pub fn tick(&mut self, time_ms: u64) -> &mut Self {
        self.packer.tick(Tick { time_us: time_ms * 1000, rss_kib: 4, ..Tick::default() });
        self
    }

    pub fn note(&mut self, note: Note) -> &mut Self {
        self.packer.note(&note);
        self
    }

    pub fn end_member(&mut self) -> &mut Self {
        let sequence = self.members.len() as u32;
        self.members.push(self.packer.finish(|parts| member(Kind::EVENTS, self.id, sequence, parts)));
        self
    }

    pub fn exit(&mut self) -> &mut Self {
        self.note(Note::End { how: Ending::Exit, time_us: 0, peak_rss_kib: 8 }).end_member()
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.members.concat()
    }
}

/// The trace, open for appending.
pub struct HeldLock(pub File, ProcessId);

impl HeldLock {
    fn set(&self, kind: i32) {
        let lock =
            libc::flock { l_type: kind as _, l_whence: 0, l_start: liveness_byte(self.1) as _, l_len: 1, l_pid: 0 };
        // SAFETY: the descriptor is open, and the call only reads `lock`.
        assert_eq!(unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_OFD_SETLK, &lock) }, 0);
    }
}

impl Drop for HeldLock {
    /// Closing would not do: another test's child may have the descriptor until it execs.
    fn drop(&mut self) {
        self.set(libc::F_UNLCK);
    }
}

/// A folder with a `trace.gz`.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn with_bytes(bytes: &[u8]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        std::fs::write(folder.trace(), bytes).unwrap();
        folder
    }

    pub fn with(recordings: &[&Recording]) -> Self {
        let members = recordings.iter().map(|recording| recording.bytes()).chain([stored_symbols()]);
        Self::with_bytes(&members.collect::<Vec<_>>().concat())
    }

    pub fn trace(&self) -> PathBuf {
        self.0.path().join("trace.gz")
    }

    /// Shows the process as alive until the result is dropped.
    pub fn hold_lock(&self, process: ProcessId) -> HeldLock {
        let held = HeldLock(OpenOptions::new().read(true).append(true).open(self.trace()).unwrap(), process);
        held.set(libc::F_RDLCK);
        held
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.tracker(&format!("report {arguments}"))
    }

    pub fn tracker(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tracker"));
        command.args(arguments.split_whitespace()).current_dir(&self.0).env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn report(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{status}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.report(&format!("--format json {arguments}"))).unwrap()
    }

    /// The message of a report that must end with status 2.
    pub fn refusal(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.as_slice()), (Some(2), &b""[..]));
        String::from_utf8(output.stderr).unwrap()
    }
}

/// One field of each element of an array.
pub fn column(array: &Value, field: &str) -> Value {
    array.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}
