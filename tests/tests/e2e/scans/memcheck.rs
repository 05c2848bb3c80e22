//! Real programs lose as many blocks as Valgrind's Memcheck says, also when every 97th `free` is skipped.

use crate::valgrind::small_orders;
use tracker_tests::{Run, Scratch, library, programs};

/// Left on, the clean-up would run code that the program never runs by itself.
const MEMCHECK: [&str; 7] = [
    "valgrind",
    "--soname-synonyms=somalloc=nouserintercepts",
    "--run-libc-freeres=no",
    "--run-cxx-freeres=no",
    "--undef-value-errors=no",
    "--read-inline-info=no",
    "--keep-stacktraces=none",
];

/// Adds up the blocks in lines such as `definitely lost: 96 bytes in 2 blocks`.
fn lost_in(summary: &str) -> i64 {
    assert!(summary.contains("HEAP SUMMARY"), "{summary}");
    let lines = summary.lines().filter(|line| line.contains("definitely lost:") || line.contains("indirectly lost:"));
    lines.map(|line| line.split_whitespace().nth_back(1).unwrap().replace(',', "").parse::<i64>().unwrap()).sum()
}

fn assert_same_losses(scratch: &Scratch, words: &[&str]) {
    scratch.compile(&programs().join("driven/forgetful").with_extension("c"), "forgetful.so", &["-shared", "-fPIC"]);
    let forgetful = scratch.join("forgetful.so").display().to_string();
    let program = words[0].rsplit('/').next().unwrap();
    for period in ["0", "97"] {
        let settings = [("SKIP_IN", program), ("SKIP_EVERY", period), ("TRACK_SCAN", "1")];
        let memcheck = scratch.untraced(&MEMCHECK).args(words).envs(settings).env("LD_PRELOAD", &forgetful).succeed();
        let lost = |_| {
            let preload = format!("{forgetful} {}", library());
            scratch.untraced(words).envs(settings).env("LD_PRELOAD", preload).succeed();
            scratch.report_with(&["trace.gz", "--no-builtin-suppressions"]).complete().total("lost_allocations")
        };
        // Memcheck's addresses are fixed. At some of our random ones, a word happens to point into a lost block.
        let (theirs, ours) = (lost_in(&memcheck.stderr), (0..3).map(lost).max().unwrap());
        println!("{program}, period {period}: {ours} against {theirs}");
        assert!((ours - theirs).abs() * 100 <= theirs, "{ours} against {theirs}, at a period of {period}");
        assert!(period == "0" || theirs >= 200, "{theirs} blocks are too few to tell a hundredth");
    }
}

#[test]
fn git() {
    let scratch = Scratch::empty();
    let commit = |n: usize| {
        let text: String = (0..60).map(|line| format!("line {}\n", line * (1 + n % 7) + line / 9 * n)).collect();
        let head = format!("commit refs/heads/main\ncommitter A <a@example.org> {n} +0000\ndata 4\nStep\n");
        format!("{head}M 644 inline file{}\ndata {}\n{text}\n", n % 5, text.len())
    };
    scratch.write("history", (1..500).map(commit).collect::<String>());
    scratch.shell("git init -q -b main .; git fast-import --quiet <history").succeeded();
    assert_same_losses(&scratch, &["git", "log", "-p"]);
}

#[test]
fn jq() {
    let filter = "[range(4000) | {id: ., name: \"n\\(. % 97)\"}] | group_by(.name) | length";
    assert_same_losses(&Scratch::empty(), &["jq", "-n", filter]);
}

#[test]
fn sqlite() {
    assert_same_losses(&Scratch::empty(), &["sqlite3", ":memory:", &small_orders()]);
}

#[test]
fn perl() {
    let script = r#"my %h; $h{"k$_"} = [map {"v$_"} 1..5] for 1..8000; delete $h{"k$_"} for 1..7000;"#;
    assert_same_losses(&Scratch::empty(), &["perl", "-e", script]);
}

#[test]
fn python() {
    let script = "print(len({str(i): [i, str(i) * 3] for i in range(10000)}))";
    assert_same_losses(&Scratch::empty(), &["/usr/bin/python3", "-S", "-c", script]);
}
