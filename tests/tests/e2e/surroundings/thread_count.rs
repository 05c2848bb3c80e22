//! Programs that insist on having one thread. The case `counts_its_threads` has each way of asking.

use tracker_tests::{Run, Scratch, is_root};

#[test]
fn headless_chromium_shows_a_page() {
    let scratch = Scratch::empty();
    scratch.write("page.html", "<body><script>document.body.append('sum ' + (40 + 2))</script>");
    let browser = std::env::var("CHROMIUM").unwrap_or("chromium".to_owned());
    let mut command = scratch.traced(&[&browser, "--headless", "--disable-gpu", "--no-first-run", "--disable-quic"]);
    command.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    // It refuses to run as root with its sandbox.
    command.args(is_root().then_some("--no-sandbox")).args(["--user-data-dir=profile", "--dump-dom"]);
    let outcome = command.arg(format!("file://{}", scratch.join("page.html").display())).succeed();
    assert!(outcome.stdout.contains("sum 42"), "{outcome:?}");
}

#[test]
fn the_writer_has_its_thread_again_once_the_program_has_counted() {
    let scratch = Scratch::empty();
    let script = ": </proc/$$/status; grep Threads: /proc/$$/status; exit";
    assert_eq!(scratch.traced(&["sh", "-c", script]).succeed().stdout, "Threads:\t2\n");
}

#[test]
fn the_writer_can_do_without_its_thread() {
    let scratch = Scratch::empty();
    let count = |setting| {
        let mut shell = scratch.traced(&["sh", "-c", "grep Threads: /proc/$$/status; exit"]);
        shell.env("TRACK_THREAD", setting).succeed().stdout
    };
    assert_eq!([count("1"), count("0")], ["Threads:\t2\n", "Threads:\t1\n"]);
    assert!(scratch.report().total("allocations") > 0);
}
