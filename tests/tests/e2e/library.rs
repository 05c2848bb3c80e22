//! What loading `libtrack.so` brings into a process.

use tracker_tests::{Run, Scratch, library, not_tested, tracker};

/// Loading libgcc_s would slow every start, and would hide from a program that it lacks the library.
#[test]
fn it_needs_only_the_c_library() {
    let dynamic = Scratch::empty().untraced(&["readelf", "--dynamic", &library()]).env("LC_ALL", "C").succeed().stdout;
    let needed = dynamic.lines().filter(|line| line.contains("(NEEDED)"));
    let needed: Vec<_> = needed.filter_map(|line| line.split(['[', ']']).nth(1)).collect();
    assert!(needed.contains(&"libc.so.6"), "{dynamic}");
    let of_glibc =
        |name: &&str| ["libc.so", "ld-linux", "libdl.so", "libpthread.so"].iter().any(|n| name.starts_with(n));
    assert!(needed.iter().all(of_glibc), "{needed:?}");
}

/// The packages must load on RHEL 9, whatever they were built on. A missing version stops even a weak reference.
#[test]
fn the_binaries_need_no_glibc_after_2_34() {
    let minor = |line: &str| line.split_once("GLIBC_2.")?.1.split(['.', ')', ' ']).next()?.parse::<u32>().ok();
    let scratch = Scratch::empty();
    let own = scratch.untraced(&["getconf", "GNU_LIBC_VERSION"]).succeed().stdout;
    if minor(&own.trim().replace("glibc ", "GLIBC_")) > Some(36) {
        return not_tested(
            "a later glibc than Debian 12's has later versions of common functions: package with a sysroot",
        );
    }
    for file in [library(), tracker()] {
        let symbols = scratch.untraced(&["objdump", "--dynamic-syms", &file]).succeed().stdout;
        assert!(symbols.lines().any(|line| minor(line).is_some()), "{symbols}");
        let newer: Vec<_> = symbols.lines().filter(|line| minor(line) > Some(34)).collect();
        assert!(newer.is_empty(), "{file} needs {newer:#?}");
    }
}

#[test]
fn a_plain_run_is_silent_and_leaves_one_file() {
    let scratch = Scratch::with("core/api_basic");
    assert_eq!(scratch.traced(&["./app"]).succeed().stderr, "");
    assert_eq!(scratch.files(""), ["app", "trace.gz"]);
    assert_eq!(scratch.report().endings(), ["exit"]);
}

/// Any other name could take the place of one of the program's.
#[test]
fn it_exports_only_hooks_and_its_interfaces() {
    let scratch = Scratch::empty();
    let defined = |file: &str| {
        let listing = scratch.untraced(&["nm", "--dynamic", "--defined-only", "--format=just-symbols", file]).succeed();
        listing.stdout.lines().map(|name| name.split('@').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let runtime =
        |name| defined(scratch.untraced(&["c++", &format!("-print-file-name={name}")]).succeed().stdout.trim());
    let hooked = ["libc.so.6", "libdl.so.2", "libpthread.so.0", "libstdc++.so"].map(runtime).concat();
    // Functions that only a newer C library has.
    let newer = ["_Fork", "execveat", "free_aligned_sized", "free_sized"];
    let mut own = defined(&library());
    own.retain(|name| !hooked.contains(name) && !newer.contains(&name.as_str()));
    own.sort();
    assert_eq!(
        own,
        [
            "InitializeInjection",
            "__gmon_start__",
            "heaptrack_free",
            "heaptrack_malloc",
            "heaptrack_realloc",
            "track_attach_2"
        ]
    );
}

/// The case has the other order.
#[test]
fn it_may_follow_a_free_that_looks_up_the_next_one_unguarded() {
    let scratch = Scratch::with("hostile/unguarded_free");
    let preloads = format!("./libunguarded_free.lib.so:{}", library());
    // The search for the GPU's driver fails too, on most machines.
    scratch.untraced(&["./app"]).env("LD_PRELOAD", preloads).env("TRACK_GPU", "1").succeed();
    assert_eq!(scratch.files("trace"), ["trace.gz"]);
}
