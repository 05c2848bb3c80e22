//! The `TRACK_*` variables, read once: the program may clear its environment, and a forked child inherits these.

use super::environment::variable;
use super::sys::stderr::{printable, say};
use track_format::attach::{Extras, Request};
use track_format::journal::record::MAX_DEPTH;
use track_format::process::RunId;
use track_format::python::PythonDetail;
use track_format::settings::{self, DEFAULT_OUTPUT};
use track_format::size_cap;

const DEFAULT_DEPTH: usize = 256;
pub const DEFAULT_INTERVAL_US: u64 = 10_000;

/// The unwinder that `TRACK_UNWINDER` asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnwinderChoice {
    Cached,
    Backtrace,
    Compare,
}

/// The source of the stamps that order the events of threads.
#[derive(Clone, Copy)]
pub enum StampSource {
    Auto,
    Counter,
    Clock,
}

/// Whether a process is scanned as it exits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanAtExit {
    Never,
    IfCheap,
    Always,
}

/// The settings of a recording.
pub struct Config {
    /// The pattern in `TRACK_OUTPUT`, if one was given.
    pub output: Option<Vec<u8>>,
    /// The most disk space for the trace and its journals, and the space to leave on their disk.
    pub max_size: Option<u64>,
    pub keep_free: Option<u64>,
    pub depth: usize,
    pub children: bool,
    /// The time between ticks, if one was asked for.
    pub interval_us: Option<u64>,
    pub unwinder: UnwinderChoice,
    pub stamps: StampSource,
    /// The mean bytes between samples, or 0 if recording is exact.
    pub sample_bytes: u64,
    pub seed: Option<u64>,
    pub paused: bool,
    pub lookup: bool,
    /// Whether generated code is named.
    pub jit: bool,
    /// Whether the code of built-in allocators may be patched.
    pub built_in: bool,
    /// Whether the writer may have a thread.
    pub thread: bool,
    pub log: u8,
    pub scan: ScanAtExit,
    /// The number of seccomp filters under which `tracker run` has found a scan's system calls to be harmless.
    pub probed_filters: Option<u64>,
    pub python: PythonDetail,
    pub gpu: bool,
    /// The CUPTI library, or a folder that holds it.
    pub cupti: Option<Vec<u8>>,
    /// Whether this program began the run, and so is the one to say what is wrong with the settings.
    pub is_first: bool,
}

impl Config {
    /// Reads the settings. A bad value leaves its default in force. Only the first process of a run complains of it.
    pub fn from_environment(complain: bool) -> Self {
        let read = VariableReader { complain };
        let depth = |text: &str| text.parse().ok().filter(|&depth| depth <= MAX_DEPTH);
        let interval = |text: &str| Some(settings::parse_duration(text)?.as_micros() as u64).filter(|&us| us >= 100);
        let unwinder = |text: &str| match text {
            "cached" => Some(UnwinderChoice::Cached),
            "backtrace" => Some(UnwinderChoice::Backtrace),
            "compare" => Some(UnwinderChoice::Compare),
            _ => None,
        };
        let stamps = |text: &str| match text {
            "auto" => Some(StampSource::Auto),
            "counter" => Some(StampSource::Counter),
            "clock" => Some(StampSource::Clock),
            _ => None,
        };
        let scan = |text: &str| match text {
            "0" => Some(ScanAtExit::Never),
            "auto" => Some(ScanAtExit::IfCheap),
            "1" => Some(ScanAtExit::Always),
            _ => None,
        };
        let lookup = read.switch("TRACK_LOOKUP").unwrap_or(false);
        let sample = |text: &str| if text == "off" { Some(0) } else { settings::parse_size(text) };
        let sample_bytes = if lookup {
            read.value("TRACK_SAMPLE", "0, since TRACK_LOOKUP needs every block", |text| {
                sample(text).filter(|&it| it == 0)
            })
        } else {
            read.value("TRACK_SAMPLE", "a size such as 512KiB", sample)
        };
        Self {
            stamps: read.value("TRACK_ORDER", "auto, counter or clock", stamps).unwrap_or(StampSource::Auto),
            sample_bytes: sample_bytes.unwrap_or(0),
            seed: read.value("TRACK_SEED", "a whole number", |text| text.parse().ok()),
            paused: read.switch("TRACK_PAUSED").unwrap_or(false),
            lookup,
            jit: read.switch("TRACK_JIT").unwrap_or(false),
            built_in: read.switch("TRACK_BUILT_IN").unwrap_or(true),
            thread: read.switch("TRACK_THREAD").unwrap_or(true),
            scan: read.value("TRACK_SCAN", "0, 1 or auto", scan).unwrap_or(ScanAtExit::Never),
            probed_filters: read.value("TRACK_SCAN_FILTERS", "a whole number", |text| text.parse().ok()),
            python: read.value("TRACK_PYTHON", "frames, objects or off", PythonDetail::named).unwrap_or_default(),
            gpu: read.switch("TRACK_GPU").unwrap_or(false),
            cupti: variable(b"TRACK_CUPTI"),
            is_first: complain,
            log: read
                .value("TRACK_LOG", "0, 1 or 2", |text| text.parse().ok().filter(|&level| level <= 2))
                .unwrap_or(0),
            output: variable(b"TRACK_OUTPUT"),
            max_size: read.value("TRACK_MAX_SIZE", "a size of 1MiB or more", size_cap::parse),
            keep_free: read.value("TRACK_KEEP_FREE", "a size such as 1GiB", settings::parse_size),
            depth: read
                .value("TRACK_DEPTH", &format!("a number from 0 to {MAX_DEPTH}"), depth)
                .unwrap_or(DEFAULT_DEPTH),
            children: read.switch("TRACK_CHILDREN").unwrap_or(true),
            interval_us: read.value("TRACK_INTERVAL", "a time of 100us or more, such as 10ms", interval),
            unwinder: read
                .value("TRACK_UNWINDER", "cached, backtrace or compare", unwinder)
                .unwrap_or(UnwinderChoice::Cached),
        }
    }

    /// Takes the settings from an attach request. The program's own variables are ignored.
    pub fn of_attachment(request: &Request, extras: Extras) -> Self {
        Self {
            output: None,
            max_size: extras.max_size,
            keep_free: extras.keep_free,
            depth: request.depth.map_or(DEFAULT_DEPTH, |depth| MAX_DEPTH.min(depth as usize)),
            children: true,
            interval_us: request.interval_us,
            unwinder: UnwinderChoice::Cached,
            stamps: StampSource::Auto,
            sample_bytes: request.sample_bytes,
            seed: None,
            paused: request.paused,
            lookup: false,
            jit: false,
            built_in: true,
            thread: true,
            log: 0,
            scan: ScanAtExit::Never,
            probed_filters: None,
            python: extras.python,
            gpu: false,
            cupti: None,
            is_first: true,
        }
    }

    pub fn output_pattern(&self) -> &[u8] {
        self.output.as_deref().unwrap_or(DEFAULT_OUTPUT.as_bytes())
    }
}

struct VariableReader {
    complain: bool,
}

impl VariableReader {
    fn value<T>(&self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = printable(&variable(name.as_bytes())?);
        let value = parse(text.trim());
        if value.is_none() && self.complain {
            say(&format!("ignoring {name}={text}: expected {expected}"));
        }
        value
    }

    fn switch(&self, name: &str) -> Option<bool> {
        self.value(name, "0 or 1", |text| ["0", "1"].contains(&text).then(|| text == "1"))
    }
}

/// The identity of a run. Its first process exports it in a variable, where descendants find it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    /// The run's id, or 0 if it could not be recorded, which its first process has already said.
    pub id: RunId,
    pub first_pid: u32,
    /// A hash of `TRACK_OUTPUT`. A descendant that was given another output starts its own run.
    pub pattern_hash: u64,
    pub path: Vec<u8>,
}

impl Run {
    pub const VARIABLE: &[u8] = b"TRACK_RUN";

    /// Gives the run that the environment makes this process part of.
    pub fn inherited() -> Option<Self> {
        let run = Self::parse(&variable(Self::VARIABLE)?)?;
        variable(b"TRACK_OUTPUT").is_none_or(|pattern| hash(&pattern) == run.pattern_hash).then_some(run)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = text.splitn(4, |&byte| byte == b':');
        let mut number = || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
        let (id, first_pid, pattern_hash) = (number()?, number()? as u32, number()?);
        Some(Self { id, first_pid, pattern_hash, path: fields.next()?.to_vec() })
    }

    /// Gives the variable's value. Its numbers have a fixed width, so that programs which copy their environment
    /// allocate the same in every run.
    pub fn to_variable(&self) -> Vec<u8> {
        [format!("{:016x}:{:08x}:{:016x}:", self.id, self.first_pid, self.pattern_hash).as_bytes(), &self.path].concat()
    }
}

/// Hashes bytes by FNV-1a.
pub fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_survives_its_variable_even_with_colons_in_the_path() {
        let run = Run { id: 7, first_pid: 1234, pattern_hash: hash(b"a"), path: b"/a:b/trace.gz".to_vec() };
        assert_eq!(Run::parse(&run.to_variable()), Some(run));
        assert_eq!(Run::parse(b"7:nonsense"), None);
    }
}
