//! Cases: programs that state their own answers in a header of comments.

use crate::header::{self, Bound, Line};
use crate::scratch::file_names;
use crate::{Outcome, Report, Run, Scratch, library, programs, report_refusals};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

/// A program in `tests/programs`, with its libraries and its header.
pub struct Case {
    source: PathBuf,
    /// The sources of its libraries. `NAME.libX.c` or `.cpp` becomes `libNAME.libX.so`.
    libraries: Vec<PathBuf>,
    header: Vec<Line>,
}

/// The programs in a folder of `tests/programs`, without their extensions and their libraries.
pub fn case_names(folder: &str) -> Vec<String> {
    let files = file_names(&programs().join(folder)).into_iter().filter(|name| !name.contains(".lib"));
    files.map(|name| name.split('.').next().unwrap_or_default().to_owned()).collect()
}

impl Case {
    /// Reads a case. Its name is a folder and a program, such as `core/api_basic`.
    pub fn named(name: &str) -> Self {
        let (folder, stem) = name.split_once('/').expect("a folder and a program");
        let folder = programs().join(folder);
        let own = file_names(&folder).into_iter().filter(|file| file.split('.').next() == Some(stem));
        let (libraries, sources): (Vec<_>, Vec<_>) = own.partition(|file| file.contains(".lib"));
        let [source] = &sources[..] else { panic!("{name} has these sources, not one: {sources:?}") };
        let source = folder.join(source);
        let header = header::parse(&fs::read_to_string(&source).unwrap());
        let header = header.unwrap_or_else(|fault| panic!("{}: {fault}", source.display()));
        Self { source, libraries: libraries.iter().map(|file| folder.join(file)).collect(), header }
    }

    /// Adds a line to the header.
    pub fn and(mut self, kind: &str, value: &str) -> Self {
        self.header.push(Line::parse(kind, value).unwrap_or_else(|fault| panic!("{kind}: {value}: {fault}")));
        self
    }

    /// Builds the program as `./app` in a new folder, beside its libraries.
    pub(crate) fn build(&self) -> Scratch {
        let scratch = Scratch::empty();
        for source in &self.libraries {
            scratch.compile(source, &format!("lib{}.so", source.file_stem().unwrap().display()), &["-shared", "-fPIC"]);
        }
        let mut flags = vec!["-ldl"];
        for line in &self.header {
            if let Line::Build(more) = line {
                flags.extend(more.iter().map(String::as_str));
            }
        }
        scratch.compile(&self.source, "app", &flags);
        scratch
    }

    /// Requires that tracing changes neither status nor output, that the library is silent, and that the report has
    /// the header's answers.
    pub fn check(&self) {
        assert_eq!(self.check_allowing_messages().1, Vec::<String>::new(), "the library had something to say");
    }

    /// Checks as [`Self::check`] does, but returns the lines that the library printed, and the case's folder.
    pub fn check_allowing_messages(&self) -> (Scratch, Vec<String>) {
        let (mut preloads, mut settings, mut exits) = (Vec::new(), Vec::new(), Vec::new());
        for line in &self.header {
            match line {
                Line::Preload(other) => preloads.push(other.clone()),
                Line::Env { name, value } => settings.push((name, value)),
                Line::Exit(status) => exits.push(status),
                _ => {}
            }
        }
        let [exit] = exits[..] else { panic!("{} needs one `exit:` line", self.source.display()) };

        let scratch = self.build();
        let untraced = scratch.untraced(&["./app"]).env("LD_PRELOAD", preloads.join(":")).run();
        assert!(!untraced.stderr.contains("cannot be preloaded"), "{}(see scripts/install-test-deps)", untraced.stderr);
        assert_eq!(&ending(&untraced), exit, "untraced: {untraced:?}");
        report_refusals(&untraced.stdout);

        preloads.insert(0, library());
        let traced = scratch.untraced(&["./app"]).envs(settings).env("LD_PRELOAD", preloads.join(":")).run();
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
        for line in &self.header {
            match line {
                Line::Report(options) => {
                    let mut arguments = vec!["trace.gz"];
                    arguments.extend(options.iter().map(String::as_str));
                    report = scratch.report_with(&arguments).complete();
                }
                Line::Expect { site, bounds } => {
                    require_site(scratch, site);
                    check_figures(&report, site, bounds);
                }
                Line::Stack(chain) => check_stacks(&report, chain),
                Line::Warning { code, is_given } => {
                    assert_eq!(report.warns(code), *is_given, "{code} in {}", report.json["warnings"]);
                }
                Line::Build(_) | Line::Env { .. } | Line::Preload(_) | Line::Exit(_) => {}
            }
        }
    }
}

/// How a program ended, as an `exit:` line spells it.
fn ending(outcome: &Outcome) -> String {
    match outcome.status.signal() {
        Some(signal) => format!("signal {signal}"),
        None => outcome.status.code().unwrap().to_string(),
    }
}

/// Refuses a misspelt site, whose figures would all pass for 0.
fn require_site(scratch: &Scratch, site: &str) {
    let symbol = format!("{site}\0");
    let has_symbol = |file: &String| String::from_utf8_lossy(&fs::read(scratch.join(file)).unwrap()).contains(&symbol);
    let binaries = [scratch.files("app"), scratch.files("lib")].concat();
    let is_known = site == "total" || site.starts_with("site_") && binaries.iter().any(has_symbol);
    assert!(is_known, "{site} is no site of the program or its libraries");
}

fn check_figures(report: &Report, site: &str, bounds: &[Bound]) {
    for Bound { term, figure, range } in bounds {
        let found = if site == "total" { report.total(figure) } else { report.figure(site, figure) };
        assert!(range.contains(&found), "{site} has {figure}={found}, not {term}");
    }
}

fn check_stacks(report: &Report, chain: &[String]) {
    let stacks = report.stacks_of(&chain[0]);
    assert!(!stacks.is_empty(), "{} has no stacks", chain[0]);
    for functions in stacks.into_iter().map(crate::Stack::functions) {
        let mut rest = functions.iter();
        let has_chain = chain.iter().all(|name| rest.any(|found| found == name));
        assert!(has_chain, "{} lacks {}", functions.join(" < "), chain.join(" < "));
    }
}
