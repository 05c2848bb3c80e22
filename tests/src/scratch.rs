//! A temporary folder in which one test builds, runs and reports.

use crate::{Case, Outcome, Report, Run, library, programs, project, tracker};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

/// A test's folder, which is removed when it is dropped.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("tracker-test-").tempdir().expect("a temporary folder");
        // Programs that drop to another user must still find their own files.
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    /// A folder with the program of this name, such as `core/api_basic`, built as `./app`.
    pub fn with(program: &str) -> Self {
        Case::named(program).build()
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.join(name), contents).unwrap();
    }

    /// The sorted names that start with `prefix`.
    pub fn files(&self, prefix: &str) -> Vec<String> {
        file_names(self.path()).into_iter().filter(|name| name.starts_with(prefix)).collect()
    }

    /// Compiles C, C++ or Rust, optimised and with debug information.
    pub fn compile(&self, source: &Path, output: &str, flags: &[&str]) {
        let mut compiler = match source.extension().and_then(OsStr::to_str) {
            Some("c") => self.c_compiler("cc"),
            Some("cpp") => self.c_compiler("c++"),
            Some("rs") => self.untraced(&["rustc", "--edition=2024", "-O", "-g"]),
            _ => panic!("no compiler for {}", source.display()),
        };
        compiler.arg(source).args(flags).args(["-o", output]).succeed();
    }

    fn c_compiler(&self, name: &str) -> Command {
        let mut compiler = self.untraced(&[name, "-O2", "-g", "-pthread"]);
        compiler.arg("-I").arg(programs()).arg("-I").arg(project().join("preload/include"));
        compiler.arg(format!("-Wl,-rpath,{}", self.path().display()));
        compiler
    }

    /// A command in this folder, free of whatever settings the tests were started with.
    pub fn untraced(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.path()).stdin(Stdio::null());
        let settings = std::env::vars_os().map(|(name, _)| name);
        for name in settings.filter(|name| name.as_encoded_bytes().starts_with(b"TRACK_")) {
            command.env_remove(name);
        }
        command.env_remove("LD_PRELOAD").env_remove("DEBUGINFOD_URLS");
        command
    }

    /// A command in this folder, with `libtrack.so` preloaded.
    pub fn traced(&self, words: &[&str]) -> Command {
        let mut command = self.untraced(words);
        command.env("LD_PRELOAD", library());
        command
    }

    /// The `tracker` command in this folder.
    pub fn tracker(&self, arguments: &[&str]) -> Command {
        self.untraced(&[&[tracker().as_str()], arguments].concat())
    }

    /// Runs a script with `tracker` on the path, and stops at the first command that fails, as a CI job does.
    pub fn shell(&self, script: &str) -> Outcome {
        let folder = Path::new(&tracker()).parent().unwrap().display().to_string();
        let mut shell = self.untraced(&["bash", "-eo", "pipefail", "-c", script]);
        shell.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
        shell.env("GITHUB_STEP_SUMMARY", "summary.md").env_remove("CARGO_TARGET_DIR").run()
    }

    /// Holds each `NAME-*.json` against `docs/schemas/NAME.schema.json`, and refuses what that does not describe.
    pub fn validate_json(&self) -> Outcome {
        self.untraced(&["node"]).arg(project().join("cli/web/consumers/validate.js")).run()
    }

    /// The `tracker` command, from a copy that anyone can reach. If the tests run as root, it runs as `nobody`.
    pub fn unprivileged_tracker(&self, arguments: &[&str]) -> Command {
        const NOBODY: u32 = 65534;
        // By another process: a descriptor that a fork of this one inherited would make the copy busy.
        self.untraced(&["install", "-m", "755", &tracker(), &library(), "."]).succeed();
        let mut command = self.untraced(&[&["./tracker"], arguments].concat());
        if crate::is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// The report on `trace.gz`, which must be complete.
    #[track_caller]
    pub fn report(&self) -> Report {
        self.report_with(&["trace.gz"]).complete()
    }

    /// The report with every site and stack. The arguments name the trace.
    #[track_caller]
    pub fn report_with(&self, arguments: &[&str]) -> Report {
        let mut command = self.tracker(&["report", "--format", "json", "--top", "0", "--stacks", "0"]);
        Report::parse(&command.args(arguments).succeed().stdout)
    }
}

/// The sorted names of a folder's entries.
pub(crate) fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}
