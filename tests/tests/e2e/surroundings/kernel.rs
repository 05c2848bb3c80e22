//! A kernel that refuses `mremap` and some or all of `madvise`, as gVisor does, changes no figure.

use tracker_tests::{Case, Scratch};

fn check(name: &str) {
    let refusing = Scratch::with("driven/refusing_kernel");
    let case = || Case::named(name).and("preload", refusing.join("app").to_str().unwrap());
    case().check();
    case().and("env", "REFUSE_ALL_ADVICE=1").check();
}

#[test]
fn tables_grow_without_mremap() {
    let refusing = Scratch::with("driven/refusing_kernel");
    Case::named("core/many_stacks").and("preload", refusing.join("app").to_str().unwrap()).check();
}

#[test]
fn a_fork_past_the_handlers_is_noticed() {
    check("hostile/raw_fork");
}

#[test]
fn a_fork_is_noticed_in_an_earlier_handler() {
    check("hostile/fork_handlers");
}
