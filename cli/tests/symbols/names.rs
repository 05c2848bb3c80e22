//! Names from the binary itself.

use crate::program::{TestProgram, module_file, nothing, offline, only_name};
use std::fs;
use tracker::symbols::{ModuleFile, Status, SymbolOptions};

#[test]
fn c_has_lines_and_inlined_frames_however_it_is_built() {
    for flags in ["-O0", "-O2", "-O2 -gdwarf-4 -no-pie", "-O2 -flto", "-O2 -ffunction-sections -Wl,--gc-sections"] {
        let program = TestProgram::new(&format!("cc -g {flags} plain.c probe.o -o app"));
        assert_eq!(program.resolve("inlined"), program.plain_in_full(), "{flags}");
        assert_eq!(program.resolve("static").1, [program.marked("hidden", "plain.c", "in hidden", false)], "{flags}");
    }
}

#[test]
fn the_address_index_is_optional() {
    let program = TestProgram::new("cc -g -O2 plain.c probe.o -o app; objcopy -R .debug_aranges app");
    assert_eq!(program.resolve("inlined"), program.plain_in_full());
}

pub fn assert_scoped_names(program: &TestProgram, how: &str) {
    assert_eq!(program.resolve("member"), program.scoped_in_full(), "{how}");
    for (label, name) in [
        ("anonymous", "app::(anonymous namespace)::Cache::grow(char const*, unsigned long) const"),
        ("static", "app::local(app::Box<int>&, void (*)(int))"),
        ("extern-c", "c_entry"),
        ("lambda", "app::run(int)::{lambda}::operator()(long) const"),
    ] {
        assert_eq!(program.functions(label)[0], name, "{how}");
    }
}

#[test]
fn cpp_names_are_whole_and_do_not_depend_on_optimisation() {
    for flags in ["-O0", "-O2", "-O2 -gdwarf-4", "-O2 -flto"] {
        assert_scoped_names(&TestProgram::new(&format!("c++ -g {flags} scoped.cpp probe.o -o app")), flags);
    }
}

#[test]
fn symbols_complete_missing_or_minimal_debug_information() {
    for flags in ["-g0", "-g1"] {
        let program = TestProgram::new(&format!("c++ -O2 {flags} scoped.cpp probe.o -o app"));
        assert_eq!(program.functions("static"), ["app::local(app::Box<int>&, void (*)(int))"], "{flags}");
    }
}

#[test]
fn rust_names_have_no_hashes() {
    let program = TestProgram::new("rustc --edition 2024 -g -O generic.rs -C link-arg=probe.o -o app");
    let grow = program.marked("<generic::Tree as generic::Grow>::grow", "generic.rs", "in grow", true);
    let plant = program.marked("generic::plant", "generic.rs", "in plant", false);
    assert_eq!(program.resolve("method"), (Status::Lines, vec![grow, plant]));
}

#[test]
fn a_stripped_function_does_not_take_its_neighbours_name() {
    let program = TestProgram::new("cc -O2 plain.c probe.o -o app");
    assert_eq!(program.resolve("static"), only_name("hidden"));
    let program = TestProgram::new("cc -O0 -rdynamic -s plain.c probe.o -o app");
    assert_eq!(program.resolve("inlined"), only_name("exported"));
    assert_eq!(program.resolve("static"), nothing(Status::NoSymbols));
}

#[test]
fn the_c_library_goes_by_its_public_names() {
    let program = TestProgram::new("cc plain.c probe.o -o app");
    for name in ["strdup", "fopen"] {
        assert_eq!(program.functions(name).last().unwrap(), name);
    }
}

#[test]
fn the_vdso_is_no_fault() {
    let vdso = ModuleFile { path: "linux-vdso.so.1".into(), build_id: vec![1], file_size: 0, modified_ns: 0 };
    let mut resolved = offline(SymbolOptions::default()).resolve(&[(vdso, vec![0x900])]).remove(0);
    assert_eq!((resolved.status, resolved.locations.remove(0)), only_name("[vdso]"));
}

#[test]
fn damaged_files_give_an_answer_for_every_address() {
    let program = TestProgram::new("c++ -g -O2 scoped.cpp probe.o -o app");
    let (path, sound) = (program.path("damaged"), fs::read(program.path("app")).unwrap());
    let addresses: Vec<u64> = ["member", "anonymous", "static", "lambda"].map(|label| program.probe(label).1).into();
    let module = ModuleFile { path: path.clone(), ..module_file(&program.path("app")) };
    let mut state = 1u64;
    let mut random = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize
    };
    let mut with_lines = 0;
    for round in 0..1000 {
        let mut bytes = sound.clone();
        for _ in 0..=round % 40 {
            // The debug sections and the section headers lie at the end.
            bytes[sound.len() - 1 - random() % (sound.len() / 2)] = [0, 0xff, random() as u8][random() % 3];
        }
        fs::write(&path, &bytes[..if round % 50 == 0 { random() % sound.len() } else { sound.len() }]).unwrap();
        let resolved = offline(SymbolOptions::default()).resolve(&[(module.clone(), addresses.clone())]);
        assert_eq!(resolved[0].locations.iter().filter(|locations| !locations.is_empty()).count(), addresses.len());
        with_lines += usize::from(resolved[0].status == Status::Lines);
    }
    assert!((100..1000).contains(&with_lines), "the damage should reach the DWARF reader: {with_lines}");
}
