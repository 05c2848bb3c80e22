//! Holds the DWARF reader against the `addr2line` crate, at addresses all over a binary's code.

use crate::program::{TestProgram, module_file, offline};
use object::{Object, ObjectSection};
use std::path::{Path, PathBuf};
use tracker::symbols::{Location, SymbolOptions};

const MAX_ADDRESSES: usize = 3000;

/// What both readers say of one address, innermost first. The function names of `addr2line` are as DWARF has them.
struct Readings {
    address: u64,
    ours: Vec<Location>,
    theirs: Vec<Location>,
}

/// Reads evenly spaced addresses, and leaves out those of which DWARF says nothing.
fn read_with_both(binary: &Path) -> Vec<Readings> {
    let bytes = std::fs::read(binary).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let dwarf = gimli::Dwarf::load(|id| {
        let data = file.section_by_name(id.name()).map(|section| section.data().unwrap());
        gimli::Result::Ok(gimli::EndianSlice::new(data.unwrap_or_default(), gimli::NativeEndian))
    });
    let context = addr2line::Context::from_dwarf(dwarf.unwrap()).unwrap();

    let text = file.section_by_name(".text").unwrap();
    let step = (text.size() as usize).div_ceil(MAX_ADDRESSES);
    let addresses: Vec<u64> = (text.address()..text.address() + text.size()).step_by(step).collect();
    let resolved = offline(SymbolOptions::default()).resolve(&[(module_file(binary), addresses.clone())]).remove(0);

    let mut readings = Vec::new();
    for (address, ours) in addresses.into_iter().zip(resolved.locations) {
        let mut theirs = Vec::new();
        let mut frames = context.find_frames(address).skip_all_loads().unwrap();
        while let Some(frame) = frames.next().unwrap() {
            let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            theirs.push(Location {
                function: frame.function.map(|function| function.raw_name().unwrap().into()),
                file: file.map(|file| PathBuf::from_iter(Path::new(file).components()).to_str().unwrap().into()),
                line: line.filter(|&line| line != 0),
                inlined: true,
            });
        }
        match theirs.last_mut() {
            Some(outermost) => {
                outermost.inlined = false;
                readings.push(Readings { address, ours, theirs });
            }
            None => assert!(ours.iter().all(|location| location.line.is_none()), "{address:#x}: {ours:?}"),
        }
    }
    readings
}

/// Whether our name is the one in DWARF: demangled, or with scopes and parameters added.
fn is_same_function(ours: &str, in_dwarf: &str) -> bool {
    if let Ok(rust) = rustc_demangle::try_demangle(in_dwarf) {
        return ours == format!("{rust:#}");
    }
    if in_dwarf.starts_with("_Z") {
        let demangled = cpp_demangle::Symbol::new(in_dwarf).ok().and_then(|symbol| symbol.demangle().ok());
        return demangled.is_none_or(|demangled| ours == demangled);
    }
    ours.contains(in_dwarf)
}

#[test]
fn functions_files_lines_and_inlining_agree() {
    for build in [
        "cc -g -O2 plain.c probe.o -o app -ffunction-sections -Wl,--gc-sections",
        "c++ -gdwarf-4 -O2 scoped.cpp probe.o -o app",
        "c++ -g -O2 containers.cpp -o app",
        "rustc --edition 2024 -g -O generic.rs -C link-arg=probe.o -o app",
    ] {
        let program = TestProgram::new(build);
        let readings = read_with_both(&program.path("app"));
        assert!(readings.iter().any(|reading| reading.ours.len() > 1), "{build}: nothing was inlined");
        for Readings { address, ours, theirs } in readings {
            let without_names = |locations: &[Location]| -> Vec<_> {
                locations.iter().map(|location| Location { function: None, ..location.clone() }).collect()
            };
            assert_eq!(without_names(&ours), without_names(&theirs), "{build}: {address:#x}");
            for (ours, theirs) in ours.iter().zip(&theirs) {
                let Some(in_dwarf) = &theirs.function else { continue };
                let ours = ours.function.as_deref().unwrap_or_default();
                assert!(is_same_function(ours, in_dwarf), "{build}: {address:#x}: {ours} is not {in_dwarf}");
            }
        }
    }
}

/// This is why the reader is our own. If it fails because `addr2line` has learnt these names, that can take its place.
#[test]
fn only_ours_knows_the_scope_of_a_cpp_function_without_a_linkage_name() {
    let program = TestProgram::new("c++ -g -O2 scoped.cpp probe.o -o app");
    let (_, address) = program.probe("lambda");
    let readings = read_with_both(&program.path("app"));
    let reading = readings.iter().find(|reading| reading.address == address).unwrap();
    assert_eq!(reading.ours[0].function.as_deref(), Some("app::run(int)::{lambda}::operator()(long) const"));
    assert_eq!(reading.theirs[0].function.as_deref(), Some("operator()"));
}
