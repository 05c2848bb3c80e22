//! `--gpu`, on stand-ins for the driver and CUPTI that are compiled against NVIDIA's headers. They are in `tests/gpu`.

mod figures;
mod headers;
mod starting;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::OnceLock;
use tracker_tests::{Report, Run, Scratch, project};

/// One release's packages from PyPI, and what is built with them.
struct Cuda {
    major: u32,
    folder: String,
}

fn cuda(major: u32) -> &'static Cuda {
    static RELEASES: [OnceLock<Cuda>; 2] = [const { OnceLock::new() }; 2];
    RELEASES[major as usize - 12].get_or_init(|| {
        let fetched = Command::new(project().join("scripts/fetch-cuda")).arg(major.to_string()).succeed();
        let cuda = Cuda { major, folder: fetched.stdout.trim().to_owned() };
        cuda.make("all").succeed();
        cuda
    })
}

fn both() -> impl Iterator<Item = &'static Cuda> {
    [12, 13].into_iter().map(cuda)
}

impl Cuda {
    fn make(&self, goal: &str) -> Command {
        let mut make = Command::new("flock");
        make.args([&format!("{}.lock", self.folder), "make", "-C", "tests/gpu", goal]).current_dir(project());
        make.arg(format!("CUDA={}", self.folder));
        make
    }

    fn built(&self, name: &str) -> String {
        format!("{}/built/{name}", self.folder)
    }

    /// `tracker run --gpu` of a scene, which may have an argument.
    fn command(&self, scratch: &Scratch, flags: &[&str], scene: &str) -> Command {
        let mut command = scratch.tracker(&[&["run", "--gpu"], flags, &["--", &self.built("scenes")]].concat());
        command.args(scene.split(' ')).env_remove("CUDA_INJECTION64_PATH");
        command.env("LD_LIBRARY_PATH", self.built("driver")).env("TRACK_CUPTI", self.built("cupti"));
        command
    }

    /// The run must give no message and no warning.
    #[track_caller]
    fn play(&self, scene: &str) -> Scratch {
        let scratch = Scratch::empty();
        let messages = self.command(&scratch, &[], scene).succeed().stderr;
        assert!(!messages.contains("libtrack:") && !messages.contains("warning:"), "{messages}");
        scratch
    }
}

fn heap(scratch: &Scratch, name: &str) -> Report {
    scratch.report_with(&["trace.gz", "--heap", name, "--group-by", "name"])
}

fn by_name<const N: usize>(report: &Report, figures: [&str; N]) -> BTreeMap<String, [i64; N]> {
    let row = |site: &serde_json::Value| {
        (site["label"].as_str().unwrap().to_owned(), figures.map(|figure| site[figure].as_i64().unwrap()))
    };
    report.sites().iter().map(row).collect()
}

/// The heap has just these names.
#[track_caller]
fn assert_names<const N: usize>(scratch: &Scratch, name: &str, figures: [&str; N], wanted: &[(&str, [i64; N])]) {
    let wanted = wanted.iter().map(|&(name, values)| (name.to_owned(), values)).collect();
    assert_eq!(by_name(&heap(scratch, name), figures), wanted, "{name}: {figures:?}");
}

fn transfers<const N: usize>(report: &Report, figures: [&str; N]) -> [i64; N] {
    figures.map(|figure| report.json["transfers"][figure].as_i64().unwrap())
}

#[track_caller]
fn assert_warns(report: &Report, code: &str, words: &str) {
    let warnings = report.json["warnings"].as_array().unwrap();
    let found = warnings.iter().any(|it| it["code"] == code && it["message"].as_str().unwrap().contains(words));
    assert!(found, "no {code} with {words:?} in {warnings:?}");
}
