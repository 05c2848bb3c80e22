//! Notices of what a test could not try, because the kernel refuses it to this user or on this machine.

use std::io::Write;

/// Says that the current test left something out.
///
/// The line goes past the test runner, which hides the output of a test that passes. It is also added to the file
/// that `NOT_TESTED_LOG` names, from which the scripts repeat it at the end of a run.
pub fn not_tested(what: &str) {
    let line = format!("NOT TESTED in {}: {what}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    if let Some(log) = std::env::var_os("NOT_TESTED_LOG") {
        let mut log = std::fs::File::options().append(true).create(true).open(log).expect("NOT_TESTED_LOG opens");
        log.write_all(line.as_bytes()).unwrap();
    }
}

/// Gives notice of each line that `allowed` in `case.h` has printed, and returns the rest of the output.
pub fn report_refusals(stdout: &str) -> String {
    let mut rest = String::new();
    for line in stdout.split_inclusive('\n') {
        match line.strip_prefix("refused: ") {
            Some(refusal) => not_tested(&format!("the kernel refused {}", refusal.trim_end())),
            None => rest += line,
        }
    }
    rest
}
