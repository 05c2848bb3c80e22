//! `tracker run` tells of a kill that a control group has counted. The groups are files in a private mount namespace.

use super::PROGRAM;
use tracker_tests::{Run, Scratch, not_tested, tracker};

/// Hides each hierarchy behind an empty one, and defines `count N` in a file for the program to read.
const SET_UP: &str = r#"set -e
points=$(findmnt -nlo TARGET -t cgroup,cgroup2)
test -n "$points"
for point in $points; do mount -t tmpfs none "$point"; done
echo "count() { for point in $(echo $points); do
    echo oom_kill \$1 | tee \$point/memory.events > \$point/memory.oom_control
done; }" > groups.sh
. ./groups.sh
count 4"#;

#[test]
fn a_kill_that_the_group_counted_shows_what_was_live() {
    let scratch = Scratch::with(PROGRAM);
    if !scratch.untraced(&["unshare", "-rm", "sh", "-c", SET_UP]).run().status.success() {
        return not_tested("the kernel refused to hide the control groups in a new namespace");
    }
    let said = |script: &str| {
        let outer = format!("{SET_UP}\nexec \"$0\" run -- sh -c \". ./groups.sh; {script}\"");
        scratch.untraced(&["unshare", "-rm", "sh", "-c", &outer, &tracker()]).run().stderr
    };
    for script in ["count 5; exec ./app hold die", "./app die; ./app hold die; count 5"] {
        let said = said(script);
        let (_, section) = said.split_once("Out of memory: app (pid").expect(&said);
        for words in ["counted 1 out-of-memory kill", "Live 32.0 MiB", "Live when it was killed", "site_block"] {
            assert!(section.contains(words), "{said}");
        }
        assert!(!section.contains("Out of memory"), "{said}");
    }
    let without_trace = said("count 5; rm *.gz; exec ./app die");
    assert!(without_trace.contains("counted 1 out-of-memory kill"), "{without_trace}");
    for script in ["exec ./app hold die", "count 5; exec ./app hold"] {
        assert!(!said(script).to_lowercase().replace('-', " ").contains("out of memory"), "{script}");
    }
}
