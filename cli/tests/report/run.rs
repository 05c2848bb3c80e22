//! How `tracker run` stands in for its program. An empty library takes the recorder's place.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use tempfile::TempDir;

fn installed() -> TempDir {
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::hard_link(env!("CARGO_BIN_EXE_tracker"), folder.path().join("tracker")).unwrap();
    assert!(shell(&folder, "cc -shared -x c /dev/null -o libtrack.so").status().unwrap().success());
    folder
}

fn shell(folder: &TempDir, script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-c", script]).current_dir(folder).env_remove("LD_PRELOAD").stderr(Stdio::null());
    command
}

fn printed(folder: &TempDir, script: &str) -> String {
    String::from_utf8(shell(folder, script).output().unwrap().stdout).unwrap()
}

#[test]
fn it_ends_as_the_program_does() {
    let folder = installed();
    for (arguments, code, signal) in [
        ("-- sh -c 'exit 42'", Some(42), None),
        ("sh -c 'kill -USR1 $$'", None, Some(libc::SIGUSR1)),
        ("./missing", Some(127), None),
        ("/dev/null", Some(126), None),
        ("--depth 2049 true", Some(2), None),
        ("--interval 10 true", Some(2), None),
        ("-o %x true", Some(2), None),
        ("-o nowhere/trace.gz true", Some(2), None),
    ] {
        let status = shell(&folder, &format!("exec ./tracker run {arguments}")).status().unwrap();
        assert_eq!((status.code(), status.signal()), (code, signal), "{arguments}");
    }
}

#[test]
fn flags_become_variables() {
    let folder = installed();
    let flags = "-o %e.%p.gz --depth 8 --no-children --interval 1s --unwinder compare";
    let script = format!(
        "TRACK_RUN=x LD_PRELOAD=libm.so.6 ./tracker run {flags} env | grep -E '^(TRACK|LD_PRE)' | grep -v _FILTERS= | LC_ALL=C sort"
    );
    let library = printed(&folder, "./tracker lib-path");
    let settings = "TRACK_CHILDREN=0\nTRACK_DEPTH=8\nTRACK_INTERVAL=1000000us\nTRACK_OUTPUT=env.%p.gz\nTRACK_SCAN=auto\nTRACK_UNWINDER=compare\n";
    assert_eq!(printed(&folder, &script), format!("LD_PRELOAD={}:libm.so.6\n{settings}", library.trim_end()));
}

#[test]
fn the_program_inherits_signal_state_and_streams() {
    let folder = installed();
    for probe in ["grep -E '^Sig(Blk|Ign)' /proc/self/status", "ls /proc/self/fd"] {
        for setup in ["", "trap '' PIPE CHLD INT; exec <&-;"] {
            let untraced = printed(&folder, &format!("{setup} exec {probe}"));
            assert!(!untraced.is_empty());
            assert_eq!(printed(&folder, &format!("{setup} exec ./tracker run {probe}")), untraced, "{setup}");
        }
    }
}

#[test]
fn a_signal_to_tracker_alone_reaches_the_program() {
    let folder = installed();
    let script = r#"exec ./tracker run sh -c 'trap "exit 7" TERM; echo ready; while :; do sleep 0.01; done'"#;
    let mut tracker = shell(&folder, script).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(tracker.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    // SAFETY: the call takes no pointer, and the pid is that of an unreaped child.
    assert_eq!(unsafe { libc::kill(tracker.id() as libc::pid_t, libc::SIGTERM) }, 0);
    assert_eq!(tracker.wait().unwrap().code(), Some(7));
}

#[test]
fn it_says_up_front_what_cannot_load_the_library() {
    let folder = installed();
    let setup = r##"mkdir bin; echo 'int puts(); int main() { puts("ran"); }' >a.c
        cc a.c -o bin/dynamic && cc a.c -static -o bin/fixed && cc a.c -static-pie -o bin/movable
        cp bin/dynamic bin/foreign && printf '\267' | dd of=bin/foreign bs=1 seek=18 conv=notrunc
        echo "#!$PWD/bin/fixed -x" >inner; echo '#! ./inner' >outer; echo '#!/usr/bin/env -S A=1 movable' >by-env
        echo '#!./loop' >loop; chmod +x inner outer by-env loop"##;
    assert!(shell(&folder, setup).status().unwrap().success());
    let output = |program| printed(&folder, &format!("PATH=bin:$PATH ./tracker run {program} 2>&1"));
    for (program, cause) in [
        ("fixed", "bin/fixed is statically linked"),
        ("./outer", "bin/fixed, which runs ./outer, is statically linked"),
        ("./by-env", "bin/movable, which runs ./by-env, is statically linked"),
    ] {
        let expected = format!("{cause}, so its allocations cannot be recorded\nran\n");
        assert!(output(program).contains(&expected), "{}", output(program));
    }
    assert!(output("foreign").starts_with("warning: bin/foreign is for another architecture"));
    for program in ["dynamic", "./loop", "/lib64/ld-linux-x86-64.so.2 bin/dynamic"] {
        assert!(!output(program).contains("warning"), "{program}");
    }
}
