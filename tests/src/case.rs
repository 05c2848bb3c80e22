//! Programs that state their own answers in header comments. `docs/testing.md` describes the lines.

use crate::scratch::file_names;
use crate::{Outcome, Report, Run, Scratch, library, programs};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

const KINDS: [&str; 9] = ["build", "env", "preload", "exit", "report", "expect", "stack", "warns", "quiet"];

pub struct Case {
    source: PathBuf,
    /// `NAME.libX.c` or `.cpp` becomes `libNAME.libX.so`.
    libraries: Vec<PathBuf>,
    header: Vec<(String, String)>,
}

/// The programs in a folder of `tests/programs`, without their extensions and their libraries.
pub fn case_names(folder: &str) -> Vec<String> {
    let files = file_names(&programs().join(folder)).into_iter().filter(|name| !name.contains(".lib"));
    files.map(|name| name.split('.').next().unwrap_or_default().to_owned()).collect()
}

impl Case {
    /// The name is a folder and a program, such as `core/api_basic`.
    pub fn named(name: &str) -> Self {
        let (folder, stem) = name.split_once('/').expect("a folder and a program");
        let folder = programs().join(folder);
        let own = file_names(&folder).into_iter().filter(|file| file.split('.').next() == Some(stem));
        let (libraries, sources): (Vec<_>, Vec<_>) = own.partition(|file| file.contains(".lib"));
        let [source] = &sources[..] else { panic!("{name} has these sources, not one: {sources:?}") };
        let source = folder.join(source);
        let text = std::fs::read_to_string(&source).unwrap();
        let lines = text.lines().filter_map(|line| line.strip_prefix("// ")?.split_once(": "));
        let header = lines.filter(|(kind, _)| KINDS.contains(kind)).map(|(kind, line)| (kind.into(), line.into()));
        Self { source, libraries: libraries.iter().map(|file| folder.join(file)).collect(), header: header.collect() }
    }

    /// Adds a line to the header.
    pub fn and(mut self, kind: &str, line: &str) -> Self {
        assert!(KINDS.contains(&kind), "a header has no {kind:?} lines");
        self.header.push((kind.into(), line.into()));
        self
    }

    fn lines(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.header.iter().filter(move |line| line.0 == kind).map(|line| line.1.as_str())
    }

    pub(crate) fn build(&self) -> Scratch {
        let scratch = Scratch::empty();
        for source in &self.libraries {
            scratch.compile(source, &format!("lib{}.so", source.file_stem().unwrap().display()), &["-shared", "-fPIC"]);
        }
        let flags = self.lines("build").flat_map(str::split_whitespace);
        scratch.compile(&self.source, "app", &["-ldl"].into_iter().chain(flags).collect::<Vec<_>>());
        scratch
    }

    /// Requires that tracing changes neither status nor output, and that the report has the header's answers.
    pub fn check(&self) {
        assert_eq!(self.check_but_for_stderr().1, Vec::<String>::new(), "the library had something to say");
    }

    /// Gives the folder, and the lines that the library printed.
    pub fn check_but_for_stderr(&self) -> (Scratch, Vec<String>) {
        let scratch = self.build();
        let others: Vec<_> = self.lines("preload").collect();
        let untraced = scratch.untraced(&["./app"]).env("LD_PRELOAD", others.join(":")).run();
        assert!(!untraced.stderr.contains("cannot be preloaded"), "{}(see scripts/install-test-deps)", untraced.stderr);
        assert_eq!(Some(ending(&untraced).as_str()), self.lines("exit").next(), "untraced: {untraced:?}");

        let settings = self.lines("env").map(|line| line.split_once('=').expect("env: KEY=VALUE"));
        let preloads = [&[library().as_str()], &others[..]].concat().join(":");
        let traced = scratch.untraced(&["./app"]).envs(settings).env("LD_PRELOAD", preloads).run();
        assert_eq!((ending(&traced), &traced.stdout), (ending(&untraced), &untraced.stdout), "{}", traced.stderr);

        self.check_reports(&scratch);
        let messages = traced.stderr.lines().filter(|line| line.starts_with("libtrack: "));
        (scratch, messages.map(str::to_owned).collect())
    }

    fn check_reports(&self, scratch: &Scratch) {
        let mut report = scratch.report();
        if !report.endings().contains(&"killed") {
            scratch.untraced(&["gzip", "-t", "trace.gz"]).succeed();
        }
        for (kind, line) in &self.header {
            match kind.as_str() {
                "report" => {
                    let arguments: Vec<_> = ["trace.gz"].into_iter().chain(line.split_whitespace()).collect();
                    report = scratch.report_with(&arguments).complete();
                }
                "expect" => check_figures(&report, line),
                "stack" => check_stacks(&report, line),
                "warns" | "quiet" => {
                    assert_eq!(report.warns(line), kind == "warns", "{kind}: {line} in {}", report.json["warnings"]);
                }
                _ => {}
            }
        }
    }
}

fn ending(outcome: &Outcome) -> String {
    let status = outcome.status;
    status.signal().map_or_else(|| status.code().unwrap().to_string(), |signal| format!("signal {signal}"))
}

fn check_figures(report: &Report, line: &str) {
    let (site, terms) = line.split_once(' ').expect("expect: SITE KEY=N");
    for term in terms.split_whitespace() {
        let (left, wanted) = term.split_once('=').expect("KEY=N, KEY>=N or KEY<=N");
        let (key, wanted) = (left.trim_end_matches(['<', '>']), wanted.parse().expect("a whole number"));
        let found = if site == "total" { report.total(key) } else { report.figure(site, key) };
        let holds = match &left[key.len()..] {
            ">" => found >= wanted,
            "<" => found <= wanted,
            _ => found == wanted,
        };
        assert!(holds, "{site} has {key}={found}, not {term}");
    }
}

fn check_stacks(report: &Report, line: &str) {
    let chain: Vec<_> = line.split(" < ").collect();
    let stacks = report.stacks_of(chain[0]);
    assert!(!stacks.is_empty(), "{} has no stacks", chain[0]);
    for functions in stacks.into_iter().map(crate::Stack::functions) {
        let mut rest = functions.iter();
        assert!(chain.iter().all(|name| rest.any(|found| found == name)), "{} lacks {line}", functions.join(" < "));
    }
}
