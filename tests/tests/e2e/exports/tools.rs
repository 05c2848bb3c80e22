//! The readers that run in a terminal.

use tracker_tests::{Pprof, Report, Run, Scratch};

const FLAME_GRAPH_TOOL: &str = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

/// The exports of `trace.gz` with some flags, and its report with the same.
pub struct Export<'a> {
    scratch: &'a Scratch,
    flags: Vec<&'a str>,
    pub report: Report,
}

/// The number that follows some words, without its commas.
#[track_caller]
pub fn number_after(text: &str, words: &str) -> i64 {
    let (_, rest) = text.split_once(words).unwrap_or_else(|| panic!("no {words:?} in:\n{text}"));
    let digits = rest.trim_start().chars().filter(|&letter| letter != ',').take_while(char::is_ascii_digit);
    digits.collect::<String>().parse().unwrap_or_else(|_| panic!("no number after {words:?} in:\n{text}"))
}

impl<'a> Export<'a> {
    pub fn of(scratch: &'a Scratch, flags: &[&'a str]) -> Self {
        Self { scratch, flags: flags.to_vec(), report: scratch.report_with(&[&["trace.gz"], flags].concat()) }
    }

    /// Gives the warnings.
    pub fn write(&self, format: &str, file: &str, flags: &[&str]) -> String {
        let mut command = self.scratch.tracker(&["export", "trace.gz", "--to", format, "-o", file]);
        command.args(&self.flags).args(flags).succeed().stderr
    }

    pub fn text(&self, format: &str, flags: &[&str]) -> String {
        self.scratch.tracker(&["export", "trace.gz", "--to", format]).args(&self.flags).args(flags).succeed().stdout
    }

    fn run(&self, words: &[&str]) -> String {
        let outcome = self.scratch.untraced(words).succeed();
        assert_eq!(outcome.stderr, "", "{words:?}");
        outcome.stdout
    }

    fn is_sampled(&self) -> bool {
        !self.report.json["sample_bytes"].is_null()
    }

    /// Formats that follow blocks round each sample, of which the tests have a few hundred.
    #[track_caller]
    pub fn agrees(&self, found: i64, figure: &str) {
        let (expected, rounding) = (self.report.total(figure), if self.is_sampled() { 200 } else { 0 });
        assert!((found - expected).abs() <= rounding, "{figure} is {found}, not {expected}, with {:?}", self.flags);
    }

    /// What is left of the blocks that were allocated in the window.
    const LEFT: &'static str = "survivor_bytes";

    /// With these flags, a format that follows blocks has a peak of its own.
    fn has_the_reports_peak(&self) -> bool {
        !self.flags.contains(&"--since")
    }

    pub fn check_all(&self) {
        self.pprof();
        self.folded();
        self.massif();
        self.heaptrack();
        self.events();
    }

    pub fn pprof(&self) -> Pprof {
        self.write("pprof", "heap.pb.gz", &[]);
        let read = Pprof::read(self.scratch, "heap.pb.gz");
        for (sample_type, figure) in [
            ("alloc_objects", "allocations"),
            ("alloc_space", "allocated_bytes"),
            ("inuse_objects", "live_allocations"),
            ("inuse_space", "live_bytes"),
            ("peak_space", "peak_bytes"),
            ("leaked_space", "leaked_bytes"),
        ] {
            assert_eq!(read.total(sample_type), self.report.total(figure), "{figure}");
        }
        read
    }

    fn folded(&self) {
        self.write("folded", "stacks.txt", &["--figure", "allocated_bytes"]);
        match self.report.total("allocated_bytes") {
            0 => assert_eq!(std::fs::read(self.scratch.join("stacks.txt")).unwrap(), b""),
            total => {
                assert_eq!(number_after(&self.run(&["perl", FLAME_GRAPH_TOOL, "stacks.txt"]), "<title>all ("), total)
            }
        }
    }

    pub fn massif(&self) -> String {
        self.write("massif", "massif.out", &[]);
        let printed = self.run(&["ms_print", "massif.out"]);
        let numbers = |line: &str| line.split_whitespace().map(|word| word.replace(',', "").parse().ok()).collect();
        let snapshots: Vec<Vec<i64>> =
            printed.lines().filter_map(numbers).filter(|row: &Vec<_>| row.len() == 6).collect();
        assert!(snapshots.is_sorted_by_key(|snapshot| snapshot[1]), "{printed}");
        self.agrees(snapshots.last().unwrap()[2], Self::LEFT);
        let peak =
            printed.split_once(" (peak)").unwrap().0.rsplit(['[', ' ']).next().unwrap().parse::<usize>().unwrap();
        assert_eq!(snapshots.iter().map(|snapshot| snapshot[2]).max(), Some(snapshots[peak][2]));
        if self.has_the_reports_peak() {
            self.agrees(snapshots[peak][2], "peak_bytes");
        }
        printed
    }

    pub fn heaptrack(&self) -> String {
        let warnings = self.write("heaptrack", "heaptrack.gz", &[]);
        // Its totals are rounded, but the stacks that it writes for flame graphs are not.
        let total = |cost| {
            self.run(&["heaptrack_print", "heaptrack.gz", "-F", "stacks.txt", "--flamegraph-cost-type", cost]);
            let stacks = std::fs::read_to_string(self.scratch.join("stacks.txt")).unwrap();
            stacks.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap()).sum::<i64>()
        };
        self.agrees(total("leaked"), Self::LEFT);
        if self.has_the_reports_peak() {
            self.agrees(total("peak"), "peak_bytes");
        }
        let printed = self.run(&["heaptrack_print", "--shorten-templates=0", "heaptrack.gz"]);
        if self.is_sampled() {
            assert!(warnings.contains("its counts are those of the samples"), "{warnings}");
        } else {
            let extra = if warnings.contains("will count") { number_after(&warnings, "will count") } else { 0 };
            self.agrees(number_after(&printed, "\ncalls to allocation functions:") - extra, "allocations");
        }
        printed
    }

    pub fn events(&self) {
        self.write("events", "blocks.csv", &[]);
        let ask = |query: &str| self.run(&["sqlite3", ":memory:", ".import --csv blocks.csv blocks", query]);
        let total = |value, rows| -> i64 {
            ask(&format!("select cast(round(total({value})) as int) from blocks where {rows}")).trim().parse().unwrap()
        };
        self.agrees(total("weight", "began = 'allocated'"), "allocations");
        self.agrees(total("size * weight", "began = 'allocated'"), "allocated_bytes");
        // While the run goes on, what an ended process left is a row here, and in the report only a leak.
        let is_running = self.report.endings().contains(&"running");
        let of_the_ended =
            if is_running { self.report.total("leaked_bytes") + self.report.total("suppressed_bytes") } else { 0 };
        self.agrees(total("size * weight", "ended = 'live' and ended_us = ''") - of_the_ended, Self::LEFT);
        assert_eq!(total("1", "thread = '' or (ended != 'live' and ended_us + 0 < allocated_us + 0)"), 0);
        for site in self.report.sites().iter().filter(|_| !self.is_sampled()) {
            let query = format!("select count(*) from blocks where began = 'allocated' and site = {}", site["id"]);
            assert_eq!(ask(&query.replace('"', "'")).trim(), site["allocations"].to_string());
        }
    }
}
