//! Each obstacle is named, and leaves the program as it was.

use super::{attach, detach, dismiss, preoccupied};
use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use tracker_tests::{Run, Scratch, ScriptedChild, is_root, not_tested, programs};

#[test]
fn a_program_that_is_recorded_traced_or_filtered() {
    let scratch = Scratch::with("driven/preoccupied");
    scratch.tracker(&["attach", "4194305"]).run().refused("there is no process");

    let (app, pid) = preoccupied(&scratch, "filtered");
    scratch.tracker(&["attach", &pid]).run().refused("--despite-seccomp");
    scratch.tracker(&["attach", &pid, "--despite-seccomp", "-o", "/dev/null"]).run().refused("not a regular file");
    let first = attach(&scratch, &pid, &["--despite-seccomp"]);
    scratch.tracker(&["attach", &pid, "--despite-seccomp"]).run().refused("already being recorded");
    detach(first);
    dismiss(app);

    let preloaded = scratch.traced(&["./app", "read"]).start();
    preloaded.wait_for_output("ready");
    scratch.tracker(&["attach", &preloaded.pid().to_string()]).run().refused("it was started with the library");
    dismiss(preloaded);

    // Its parent is its tracer, and only sleeps.
    let shell = scratch.untraced(&["sh", "-c", "./app traced & echo $!; exec sleep 1000"]).start();
    shell.wait_for_output("ready");
    let output = tracker_tests::wait_until("the pid", || Some(shell.output()).filter(|it| it.lines().count() == 2));
    let pid = output.lines().find(|line| *line != "ready").unwrap();
    scratch.tracker(&["attach", pid]).run().refused(&format!("process {} is already tracing it", shell.pid()));
}

#[test]
fn a_program_that_is_static_or_has_its_own_malloc() {
    let scratch = Scratch::empty();
    scratch.write(
        "own.c",
        "void *__libc_malloc(unsigned long);\nvoid *malloc(unsigned long n) { return __libc_malloc(n); }",
    );
    for (flag, cause) in [("-static", "statically linked"), ("own.c", "linked into the executable")] {
        scratch.compile(&programs().join("driven/preoccupied.c"), "app", &[flag]);
        let (app, pid) = preoccupied(&scratch, "epoll");
        scratch.tracker(&["attach", &pid]).run().refused(cause);
        dismiss(app);
    }
}

/// Root attaches to a program of nobody. Any other user takes away the same rights from itself.
#[test]
fn a_program_that_cannot_read_the_library_or_write_the_trace() {
    let scratch = Scratch::with("driven/obedient");
    let mut command = scratch.untraced(&["./app"]);
    let mut app = ScriptedChild::start(if is_root() { command.uid(65534).gid(65534) } else { &mut command });
    let set_mode = |name, mode| set_permissions(scratch.join(name), Permissions::from_mode(mode)).unwrap();
    let mut unprivileged = scratch.unprivileged_tracker(&["attach", &app.pid, "--duration", "0s"]);
    let mut tracker = scratch.untraced(&["./tracker", "attach", &app.pid, "--duration", "0s", "-o", "out/trace.gz"]);
    std::fs::create_dir(scratch.join("out")).unwrap();
    set_mode("out", 0o555);
    set_mode("libtrack.so", 0);
    app.send("b");
    tracker.run().refused("its user can read");
    set_mode("libtrack.so", 0o755);
    tracker.run().refused("give -o a file that its user can create");
    app.send("b");
    set_mode("out", 0o777);
    tracker.succeed();
    app.send("n");
    unprivileged.run().refused("is not dumpable; run tracker as root");
    if is_root() {
        tracker.succeed();
    } else {
        not_tested("attaching to another user's program, which takes root");
    }
    let bindings = app.quit().stderr;
    assert_eq!(bindings.lines().next(), bindings.lines().nth(1));
}

/// Only root is sure to be allowed a mount namespace.
#[test]
fn a_program_that_sees_other_files() {
    let scratch = Scratch::with("driven/obedient");
    std::fs::create_dir(scratch.join("covered")).unwrap();
    let own = if is_root() { "--mount" } else { "-rm" };
    if !scratch.untraced(&["unshare", own, "true"]).run().status.success() {
        return not_tested("the kernel refused a new mount namespace");
    }
    let script = "mount -t tmpfs none covered && exec ./app";
    let app = ScriptedChild::start(&mut scratch.untraced(&["unshare", own, "sh", "-c", script]));
    scratch.tracker(&["attach", &app.pid, "-o", "covered/trace.gz"]).run().refused("another mount namespace");
    scratch.tracker(&["attach", &app.pid, "--duration", "0s"]).succeed();
    app.quit();
}
