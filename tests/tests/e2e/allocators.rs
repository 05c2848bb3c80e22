//! Another allocator, preloaded after the library, still serves the program, and each call counts once.

use tracker_tests::Case;

fn check_with(allocator: &str) {
    for name in [
        "driven/foreign_allocator",
        "core/before_after_main",
        "core/cxx_new_delete",
        "core/many_threads",
        "hostile/fork_busy",
        "hostile/dl_concurrent",
    ] {
        println!("{name}");
        Case::named(name).and("preload", allocator).check();
    }
}

#[test]
fn jemalloc() {
    check_with("libjemalloc.so.2");
}

#[test]
fn mimalloc() {
    check_with("libmimalloc.so.2");
}

#[test]
fn tcmalloc() {
    check_with("libtcmalloc_minimal.so.4");
    // Even untraced, jemalloc lacks pvalloc and Debian's mimalloc misaligns a block of this case.
    Case::named("core/api_aligned").and("preload", "libtcmalloc_minimal.so.4").check();
}
