//! Downloads debug files by build id. The variables and the cache are those of elfutils, so gdb shares both.

use super::elf::{Elf, hex};
use anyhow::{Context, ensure};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tempfile::NamedTempFile;

const DEFAULT_IDLE_SECONDS: u64 = 30;
const DEFAULT_DOWNLOAD_SECONDS: u64 = 600;
const DEFAULT_MAX_BYTES: u64 = 16 << 30;
/// An empty file in the cache says for this long that no server has the build id.
const MISS_REMEMBERED: Duration = Duration::from_secs(600);

/// A client for debuginfod servers, with its cache on disk.
pub struct Debuginfod {
    servers: Vec<DebuginfodServer>,
    cache: PathBuf,
    idle_timeout: Duration,
    total_timeout: Duration,
    max_bytes: u64,
    problems: Mutex<Vec<String>>,
}

struct DebuginfodServer {
    url: String,
    /// The server did not answer, and is not waited for again.
    unreachable: AtomicBool,
}

impl Debuginfod {
    /// Reads the settings through `variable`, which gives the value of an environment variable. Returns `None` if they
    /// name no server.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let variable = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let server = |url: &str| DebuginfodServer { url: url.trim_end_matches('/').into(), unreachable: false.into() };
        let urls = variable("DEBUGINFOD_URLS")?;
        let servers = urls.split_whitespace().filter(|word| !word.starts_with("ima:")).map(server).collect();

        let in_folder = |name, rest| variable(name).map(|folder| Path::new(&folder).join(rest));
        let cache = (in_folder("DEBUGINFOD_CACHE_PATH", ""))
            .or_else(|| in_folder("XDG_CACHE_HOME", "debuginfod_client"))
            .or_else(|| Some(std::env::home_dir()?.join(".cache/debuginfod_client")))?;

        let mut problems = Vec::new();
        let mut number = |name: &str, default: u64| match variable(name).map(|value| value.trim().parse()) {
            None | Some(Ok(0)) => default,
            Some(Ok(number)) => number,
            Some(Err(_)) => {
                problems.push(format!("{name} is not a whole number; using {default}"));
                default
            }
        };
        let seconds = |count: u64| Duration::from_secs(count.min(u32::MAX.into()));
        Some(Self {
            idle_timeout: seconds(number("DEBUGINFOD_TIMEOUT", DEFAULT_IDLE_SECONDS)),
            total_timeout: seconds(number("DEBUGINFOD_MAXTIME", DEFAULT_DOWNLOAD_SECONDS)),
            max_bytes: number("DEBUGINFOD_MAXSIZE", DEFAULT_MAX_BYTES),
            servers,
            cache,
            problems: problems.into(),
        })
    }

    pub(super) fn take_problems(&self) -> Vec<String> {
        self.problems.lock().map(|mut problems| std::mem::take(&mut *problems)).unwrap_or_default()
    }

    /// Opens the debug file with this build id, from the cache or else from the first server that has it.
    pub(super) fn fetch(&self, build_id: &[u8]) -> Option<Elf> {
        let folder = self.cache.join(hex(build_id));
        let path = folder.join("debuginfo");
        let cached = || Elf::open(&path).filter(|elf| elf.build_id() == build_id);
        if is_recent_miss(&path) {
            return None;
        }
        if let Some(file) = cached() {
            return Some(file);
        }
        let mut misses = 0;
        for server in self.servers.iter().filter(|server| !server.unreachable.load(Ordering::Relaxed)) {
            match self.download(server, build_id, &folder) {
                Ok(true) => return cached(),
                Ok(false) => misses += 1,
                Err(error) => {
                    let problem = format!("debuginfod server {}: {error:#}", server.name());
                    self.problems.lock().ok()?.push(problem);
                }
            }
        }
        if misses == self.servers.len() {
            // Failing to note the miss only costs another request.
            _ = new_file(&folder).ok()?.persist(&path);
        }
        None
    }

    /// Downloads a debug file into `folder`. Returns false if the server does not have it.
    fn download(&self, server: &DebuginfodServer, build_id: &[u8], folder: &Path) -> anyhow::Result<bool> {
        let config = crate::http::config_for(&server.url)
            .timeout_resolve(Some(self.idle_timeout))
            .timeout_connect(Some(self.idle_timeout))
            .timeout_per_read(Some(self.idle_timeout))
            .timeout_global(Some(self.total_timeout));
        let url = format!("{}/buildid/{}/debuginfo", server.url, hex(build_id));
        let mut response = match config.build().new_agent().get(url).call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(false),
            Err(error) => {
                server.unreachable.fetch_or(!matches!(error, ureq::Error::StatusCode(_)), Ordering::Relaxed);
                return Err(error.into());
            }
            Ok(response) => response,
        };

        let unwritable = || format!("cannot write in {}", folder.display());
        let mut file = new_file(folder).with_context(unwritable)?;
        let mut body = response.body_mut().with_config().limit(self.max_bytes).reader();
        io::copy(&mut body, &mut file).context("the download failed")?;
        let is_right = Elf::open(file.path()).is_some_and(|elf| elf.build_id() == build_id);
        ensure!(is_right, "what it sent does not have the build id {}", hex(build_id));
        file.persist(folder.join("debuginfo")).with_context(unwritable)?;
        Ok(true)
    }
}

impl DebuginfodServer {
    /// The server's URL for messages, without any password.
    fn name(&self) -> &str {
        self.url.rsplit('@').next().unwrap_or_default()
    }
}

/// Creates a temporary file in the cache. It takes its real name only once it is whole, so that other processes never
/// read a part.
fn new_file(folder: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    NamedTempFile::new_in(folder)
}

fn is_recent_miss(path: &Path) -> bool {
    let age = path.metadata().ok().filter(|file| file.len() == 0).and_then(|file| file.modified().ok()?.elapsed().ok());
    age.is_some_and(|age| age < MISS_REMEMBERED)
}
