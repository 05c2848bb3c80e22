//! `peak_rss_bytes` in rules, baselines and diffs.

use super::{PROGRAM, record};
use tracker_tests::{Outcome, Run, Scratch};

fn run(scratch: &Scratch, line: &str) -> Outcome {
    scratch.tracker(&line.split(' ').collect::<Vec<_>>()).run()
}

#[test]
fn a_change_in_rss_alone_is_told_and_an_unchanged_program_passes() {
    let scratch = Scratch::with(PROGRAM);
    for (trace, ways) in [("base", "hold"), ("same", "hold"), ("more", "hold static")] {
        record(&scratch, &format!("-o {trace}.gz"), ways);
    }
    run(&scratch, "baseline base.gz -o base.txt").succeeded();
    for base in ["base.gz", "base.txt"] {
        assert!(run(&scratch, &format!("diff {base} same.gz")).stdout.starts_with("No change"));
        run(&scratch, &format!("diff {base} same.gz --fail-on peak_rss_bytes>+0")).succeeded();
        let told = run(&scratch, &format!("diff {base} more.gz")).succeeded().stdout;
        assert!(told.starts_with("The peak RSS changed") && told.contains("peak_rss_bytes"), "{told}");
        assert_eq!(run(&scratch, &format!("diff {base} more.gz --fail-on peak_rss_bytes>+50%")).status.code(), Some(1));
    }

    scratch.write("heap.toml", "[[rule]]\nat = 'mark:hold'\nfail_on = 'peak_rss_bytes > 45MiB'");
    run(&scratch, "check more.gz --budget heap.toml").succeeded();
    assert_eq!(run(&scratch, "check more.gz --fail-on peak_rss_bytes>45MiB").status.code(), Some(1));
    scratch.write("heap.toml", "[[rule]]\neach = true\nfail_on = 'peak_rss_bytes > 45MiB'");
    run(&scratch, "check more.gz --budget heap.toml").refused("can name no heap or site");

    let baseline = std::fs::read_to_string(scratch.join("base.txt")).unwrap();
    scratch
        .write("old.txt", baseline.lines().filter(|line| !line.starts_with("resident")).collect::<Vec<_>>().join("\n"));
    run(&scratch, "diff old.txt more.gz --fail-on peak_rss_bytes>+50%")
        .refused("in the base, peak_rss_bytes is unknown");
    run(&scratch, "diff old.txt more.gz --fail-on peak_rss_bytes>1GiB").succeeded();
}

#[test]
fn a_program_that_allocates_nothing_is_judged_against_a_small_base() {
    let scratch = Scratch::with(PROGRAM);
    record(&scratch, "-o base.gz", "");
    record(&scratch, "-o new.gz", "static");
    let status = |new| run(&scratch, &format!("diff base.gz {new} --fail-on peak_rss_bytes>+10%")).status.code();
    assert_eq!([status("base.gz"), status("new.gz")], [Some(0), Some(1)]);
}
