//! Names from the binary itself.

use crate::built::{Built, module_file, nothing, offline, only_name};
use std::fs;
use tracker::symbols::{ModuleFile, Status, SymbolOptions};

#[test]
fn c_has_lines_and_inlined_frames_however_it_is_built() {
    for flags in ["-O0", "-O2", "-O2 -gdwarf-4 -no-pie", "-O2 -flto", "-O2 -ffunction-sections -Wl,--gc-sections"] {
        let built = Built::new(&format!("cc -g {flags} plain.c probe.o -o app"));
        assert_eq!(built.resolve("inlined"), built.plain_in_full(), "{flags}");
        assert_eq!(built.resolve("static").1, [built.marked("hidden", "plain.c", "in hidden", false)], "{flags}");
    }
}

#[test]
fn the_address_index_is_optional() {
    let built = Built::new("cc -g -O2 plain.c probe.o -o app; objcopy -R .debug_aranges app");
    assert_eq!(built.resolve("inlined"), built.plain_in_full());
}

pub fn assert_scoped_names(built: &Built, how: &str) {
    assert_eq!(built.resolve("member"), built.scoped_in_full(), "{how}");
    for (label, name) in [
        ("anonymous", "app::(anonymous namespace)::Cache::grow(char const*, unsigned long) const"),
        ("static", "app::local(app::Box<int>&, void (*)(int))"),
        ("extern-c", "c_entry"),
        ("lambda", "app::run(int)::{lambda}::operator()(long) const"),
    ] {
        assert_eq!(built.functions(label)[0], name, "{how}");
    }
}

#[test]
fn cpp_names_are_whole_and_do_not_depend_on_optimisation() {
    for flags in ["-O0", "-O2", "-O2 -gdwarf-4", "-O2 -flto"] {
        assert_scoped_names(&Built::new(&format!("c++ -g {flags} scoped.cpp probe.o -o app")), flags);
    }
}

#[test]
fn symbols_complete_missing_or_minimal_debug_information() {
    for flags in ["-g0", "-g1"] {
        let built = Built::new(&format!("c++ -O2 {flags} scoped.cpp probe.o -o app"));
        assert_eq!(built.functions("static"), ["app::local(app::Box<int>&, void (*)(int))"], "{flags}");
    }
}

#[test]
fn rust_names_have_no_hashes() {
    let built = Built::new("rustc --edition 2024 -g -O generic.rs -C link-arg=probe.o -o app");
    let grow = built.marked("<generic::Tree as generic::Grow>::grow", "generic.rs", "in grow", true);
    let plant = built.marked("generic::plant", "generic.rs", "in plant", false);
    assert_eq!(built.resolve("method"), (Status::Lines, vec![grow, plant]));
}

#[test]
fn a_stripped_function_does_not_take_its_neighbours_name() {
    let built = Built::new("cc -O2 plain.c probe.o -o app");
    assert_eq!(built.resolve("static"), only_name("hidden"));
    let built = Built::new("cc -O0 -rdynamic -s plain.c probe.o -o app");
    assert_eq!(built.resolve("inlined"), only_name("exported"));
    assert_eq!(built.resolve("static"), nothing(Status::NoSymbols));
}

#[test]
fn the_c_library_goes_by_its_public_names() {
    let built = Built::new("cc plain.c probe.o -o app");
    for name in ["strdup", "fopen"] {
        assert_eq!(built.functions(name).last().unwrap(), name);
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
    let built = Built::new("c++ -g -O2 scoped.cpp probe.o -o app");
    let (path, sound) = (built.path("damaged"), fs::read(built.path("app")).unwrap());
    let addresses: Vec<u64> = ["member", "anonymous", "static", "lambda"].map(|label| built.probe(label).1).into();
    let module = ModuleFile { path: path.clone(), ..module_file(&built.path("app")) };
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
