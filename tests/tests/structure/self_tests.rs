//! Tests of the checks themselves, on small made-up crates.

use crate::graph;
use crate::modules::Crate;
use std::fs;

fn made_up(files: &[(&str, &str)]) -> Crate {
    let project = tempfile::tempdir().unwrap();
    for (name, code) in files {
        let file = project.path().join("src").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, code).unwrap();
    }
    Crate::read(project.path(), "src/lib.rs")
}

/// The first line of each cycle's description.
fn cycles(files: &[(&str, &str)]) -> Vec<String> {
    graph::cycles(&made_up(files)).iter().map(|cycle| cycle.lines().next().unwrap().to_owned()).collect()
}

/// Whether this code, in `a.rs`, closes a cycle with a `b.rs` that uses it.
fn closes_cycle(code: &str) -> bool {
    let b = "use crate::a::A; pub struct B; pub fn make() {} macro_rules! shout { () => {} } pub(crate) use shout;";
    let a = format!("pub struct A; {code}");
    !cycles(&[("lib.rs", "mod a; mod b; pub use b::B as Exported;"), ("a.rs", &a), ("b.rs", b)]).is_empty()
}

#[test]
fn a_cycle_is_printed_with_its_edges_and_no_others() {
    let tree = made_up(&[
        ("lib.rs", "mod a; mod b; mod c; mod d;"),
        ("a.rs", "use crate::b::B; use crate::d::D; pub struct A;"),
        ("b.rs", "pub struct B(super::c::C);"),
        ("c.rs", "use crate::a; pub struct C(a::A);"),
        ("d.rs", "pub struct D;"),
    ]);
    let wanted = "a cycle in src: a, b, c
  a -> b
      src/a.rs: crate::b::B
  b -> c
      src/b.rs: super::c::C
  c -> a
      src/c.rs: a::A";
    assert_eq!(graph::cycles(&tree), [wanted]);
}

#[test]
fn every_way_to_name_an_item_is_a_use() {
    for code in [
        "use crate::{b::{self, B as Other}};",
        "pub use crate::b::B;",
        "pub use crate::b::*;",
        "use crate::Exported;",
        "use crate::b::*; fn f() { make() }",
        "use crate::b::{self as other}; fn f() { other::make() }",
        "use crate::b; fn b() { b::make() }",
        "fn f() { use super::{b::B}; }",
        "fn f(x:crate::b::B) {}",
        "fn f() { let _ = A { ..super::b::make() }; }",
        "fn f() { println!(\"{:?}\", super::b::make()) }",
        "fn f() { crate::b::shout!() }",
        "macro_rules! m { () => { $crate::b::make() } }",
        "mod inner { use super::super::b::B; }",
        "#[cfg(not(test))] use crate::b::B;",
    ] {
        assert!(closes_cycle(code), "{code}");
    }
}

#[test]
fn tests_comments_and_other_crates_are_no_use() {
    for code in [
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(test)] mod in_another_file;",
        "/// See [`crate::b::B`].\nconst TEXT: &str = \"crate::b::B\";",
        "use other::b::B; fn f() { ::b::make() }",
        "use crate::b::*; fn f(make: A) { make.make() }",
    ] {
        assert!(!closes_cycle(code), "{code}");
    }
}

#[test]
fn a_deep_use_counts_for_the_folders_that_hold_it() {
    let found = cycles(&[
        ("lib.rs", "mod top;"),
        ("top.rs", "mod left; mod right;"),
        ("top/left/mod.rs", "pub mod one; pub mod two;"),
        ("top/left/one.rs", "use crate::top::right::Right;"),
        ("top/left/two.rs", "pub struct Two;"),
        ("top/right.rs", "use super::left::two::Two; pub struct Right;"),
    ]);
    assert_eq!(found, ["a cycle in src/top: left, right"]);
}

#[test]
fn a_folders_own_items_are_a_node_but_its_re_exports_are_not() {
    let with = |own: &str| {
        let own = format!("mod child; pub use child::Child; pub struct Own; {own}");
        cycles(&[("lib.rs", "mod f;"), ("f/mod.rs", &own), ("f/child.rs", "use super::Own; pub struct Child;")])
    };
    assert_eq!(with(""), [""; 0]);
    assert_eq!(with("fn f(_: Child) {}"), ["a cycle in src/f: (own items), child"]);
}

#[test]
fn a_use_through_a_re_export_is_a_use_of_the_definer() {
    let found = cycles(&[
        ("lib.rs", "mod f;"),
        ("f/mod.rs", "mod a; mod b; pub use a::*; pub(crate) use b::b; fn own(_: A) {}"),
        ("f/a.rs", "use super::b; pub struct A;"),
        ("f/b.rs", "use crate::f; pub fn b(_: f::A) {}"),
    ]);
    assert_eq!(found, ["a cycle in src/f: a, b"]);
}

#[test]
fn only_the_top_level_aliases_are_left_out() {
    let (a, aliases) = ("pub use super::aliases::Old; pub struct New;", "pub type Old = super::a::New;");
    assert_eq!(cycles(&[("lib.rs", "mod a; mod aliases;"), ("a.rs", a), ("aliases.rs", aliases)]), [""; 0]);
    let nested = [("lib.rs", "mod f;"), ("f.rs", "mod a; mod aliases;"), ("f/a.rs", a), ("f/aliases.rs", aliases)];
    assert_eq!(cycles(&nested), ["a cycle in src/f: a, aliases"]);
}

#[test]
fn a_layer_uses_only_earlier_ones() {
    let tree =
        made_up(&[("lib.rs", "mod low; mod high;"), ("low.rs", "pub struct L;"), ("high.rs", "use crate::low::L;")]);
    assert_eq!(graph::layer_faults(&tree, &["low", "high"]), [""; 0]);
    assert_eq!(graph::layer_faults(&tree, &["low"]), ["in no layer: high"]);
    let wanted = "each of high, low may use only those before it:\n  high -> low\n      src/high.rs: crate::low::L";
    assert_eq!(graph::layer_faults(&tree, &["high", "low"]), [wanted]);
}
