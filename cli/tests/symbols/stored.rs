//! Names that travel in the trace.

use crate::program::{TestProgram, nothing, offline};
use tracker::symbols::{Status, SymbolOptions, Symbolizer};

pub fn with_stored(options: SymbolOptions, bodies: &[Vec<u8>]) -> Symbolizer {
    let mut symbolizer = offline(options);
    bodies.iter().for_each(|body| symbolizer.add_stored(body).unwrap());
    symbolizer
}

pub fn store(program: &TestProgram, label: &str) -> Vec<Vec<u8>> {
    let mut symbolizer = offline(SymbolOptions::default());
    program.ask(&mut symbolizer, label);
    let bodies = symbolizer.unstored();
    assert!(symbolizer.unstored().is_empty());
    bodies
}

#[test]
fn stored_names_outlive_the_binary() {
    let program = TestProgram::new("cc -g -O2 plain.c probe.o -o app");
    let bodies = store(&program, "inlined");
    program.shell("rm app");
    let mut symbolizer = with_stored(SymbolOptions::default(), &bodies);
    assert_eq!(program.ask(&mut symbolizer, "inlined"), program.plain_in_full());
    assert_eq!(program.ask(&mut symbolizer, "static"), nothing(Status::Missing));
    assert!(symbolizer.unstored().is_empty());
}

#[test]
fn other_addresses_fall_back_to_the_binary_and_are_stored_next() {
    let program = TestProgram::new("cc -g -O2 plain.c probe.o -o app");
    let mut symbolizer = with_stored(SymbolOptions::default(), &store(&program, "static"));
    assert_eq!(program.ask(&mut symbolizer, "inlined"), program.plain_in_full());
    program.ask(&mut symbolizer, "static");
    let [body] = &symbolizer.unstored()[..] else { panic!("one body") };
    assert_eq!(track_format::symbols::Symbols::decode(body).unwrap().entries.len(), 1);
}

#[test]
fn a_malformed_body_is_an_error() {
    let error = offline(SymbolOptions::default()).add_stored(b"\x09short").unwrap_err();
    assert_eq!(error.to_string(), "a table of stored symbols is malformed");
}
