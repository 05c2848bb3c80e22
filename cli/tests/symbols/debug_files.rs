//! Debug information that is not in the binary, and binaries that are not what they were.

use crate::names::assert_scoped_names;
use crate::program::{TestProgram, nothing, offline, only_name};
use crate::stored::{store, with_stored};
use tracker::symbols::{Status, SymbolOptions};

const NO_BUILD_ID: &str = "-Wl,--build-id=none";

/// A stripped `app`, with its debug information in `kept`.
pub fn separated(flags: &str) -> TestProgram {
    TestProgram::new(&format!(
        "cc -g -O2 -Wl,--build-id {flags} plain.c probe.o -o app; objcopy --only-keep-debug app kept; strip app"
    ))
}

#[test]
fn a_debug_folder_may_hold_the_file_in_any_usual_way() {
    let program = separated("");
    assert_eq!(program.resolve("inlined"), nothing(Status::NoSymbols));
    let id = program.build_id();
    let by_id = format!(".build-id/{}/{}.debug", &id[..2], &id[2..]);
    for place in [by_id, "any-name".into(), format!("{}.debug", program.path("app").display())] {
        program.shell(&format!("rm -rf debug; install -D kept 'debug/{place}'"));
        assert_eq!(
            program.ask(&mut offline(program.debug_dir("debug")), "inlined"),
            program.plain_in_full(),
            "{place}"
        );
    }
}

#[test]
fn a_debug_link_is_followed_and_its_checksum_checked() {
    let program = TestProgram::new(&format!(
        "cc -g -O2 {NO_BUILD_ID} plain.c probe.o -o app; objcopy --only-keep-debug app kept
         objcopy --strip-all --add-gnu-debuglink=kept app"
    ));
    assert_eq!(program.resolve("inlined"), program.plain_in_full());
    program.shell("mkdir .debug; mv kept .debug");
    assert_eq!(program.resolve("inlined"), program.plain_in_full());
    program.shell("echo >> .debug/kept");
    assert_eq!(program.resolve("inlined"), nothing(Status::NoSymbols));
}

#[test]
fn the_debug_file_of_another_build_is_not_used() {
    let program = separated("");
    program.shell("cc -g -O1 -Wl,--build-id plain.c probe.o -o app.debug; rm kept");
    assert_eq!(program.ask(&mut offline(program.debug_dir(".")), "inlined"), nothing(Status::NoSymbols));
}

#[test]
fn a_changed_binary_is_never_used_but_the_right_debug_file_is() {
    let program = separated("");
    program.shell("cc -g -O1 -Wl,--build-id plain.c probe.o -o app");
    assert_eq!(program.resolve("inlined"), nothing(Status::Changed));
    assert_eq!(program.ask(&mut offline(program.debug_dir(".")), "inlined"), program.plain_in_full());
    program.shell("rm app; mkfifo app");
    assert_eq!(program.resolve("inlined"), nothing(Status::Missing));
}

#[test]
fn time_and_size_tell_a_change_only_without_a_build_id() {
    for change in ["touch -d 2001-01-01 app", "cp -p app old; echo >> app; touch -r old app"] {
        let [without, with] = [NO_BUILD_ID, "-Wl,--build-id"].map(|flag| {
            let program = TestProgram::new(&format!("cc -g -O2 {flag} plain.c probe.o -o app"));
            assert_eq!(program.resolve("inlined"), program.plain_in_full());
            program.shell(change);
            program.resolve("inlined").0
        });
        assert_eq!((without, with), (Status::Changed, Status::Lines), "{change}");
    }
}

#[test]
fn a_binary_that_is_overwritten_while_open_is_given_up() {
    let program = TestProgram::new("cc -g -O2 plain.c probe.o -o app");
    let mut symbolizer = offline(SymbolOptions::default());
    program.ask(&mut symbolizer, "inlined");
    program.shell("echo short > app");
    assert_eq!(program.ask(&mut symbolizer, "inlined"), program.plain_in_full());
    assert_eq!(program.ask(&mut symbolizer, "static"), nothing(Status::Changed));
}

#[test]
fn a_sysroot_holds_binaries_and_debug_files() {
    let program = separated("");
    let (app, id) = (program.path("app"), program.build_id());
    let symbolizer = || offline(SymbolOptions { debug_dirs: Vec::new(), sysroot: Some(program.path("root")) });
    program.shell(&format!("install -D app 'root/{}'; echo other > app", app.display()));
    assert_eq!(program.ask(&mut symbolizer(), "inlined"), nothing(Status::NoSymbols));
    program.shell(&format!("install -D kept root/usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]));
    assert_eq!(program.ask(&mut symbolizer(), "inlined"), program.plain_in_full());
}

#[test]
fn a_poor_stored_answer_is_improved_and_stored_again() {
    let program = separated("");
    let mut bodies = store(&program, "inlined");
    program.shell("rm app");
    assert_eq!(program.ask(&mut with_stored(SymbolOptions::default(), &bodies), "inlined"), nothing(Status::NoSymbols));
    let mut improving = with_stored(program.debug_dir("."), &bodies);
    assert_eq!(program.ask(&mut improving, "inlined"), program.plain_in_full());
    bodies.extend(improving.unstored());
    for _either_order in 0..2 {
        assert_eq!(
            program.ask(&mut with_stored(SymbolOptions::default(), &bodies), "inlined"),
            program.plain_in_full()
        );
        bodies.reverse();
    }
}

#[test]
fn compressed_sections_are_read() {
    for method in ["zlib", "zlib-gnu", "zstd"] {
        let script = format!("cc -g -O2 plain.c probe.o -o app; objcopy --compress-debug-sections={method} app");
        let program = TestProgram::new(&script);
        assert_eq!(program.resolve("inlined"), program.plain_in_full(), "{method}");
    }
}

#[test]
fn inflating_goes_on_to_later_units_when_they_are_needed() {
    let program = TestProgram::new("cc -g -gz -O2 probe.c plain.c -o app");
    let (module, _) = program.probe("inlined");
    let in_first_unit = u64::from_str_radix(&program.shell("nm app | grep ' probe_at$'")[..16], 16).unwrap();
    let mut symbolizer = offline(SymbolOptions::default());
    assert_eq!(symbolizer.resolve(&[(module, vec![in_first_unit])])[0].status, Status::Lines);
    assert_eq!(program.ask(&mut symbolizer, "inlined"), program.plain_in_full());

    let program =
        TestProgram::new("cc -g -c probe.c; c++ -g -gz -O2 -flto -flto-partition=max scoped.cpp probe.o -o app");
    assert_scoped_names(&program, "with references to later units");
}

#[test]
fn split_dwarf_is_read_from_objects_and_from_packages() {
    // GNU's packer does not know DWARF 5.
    for (version, pack) in [(4, "dwp -e app"), (5, "llvm-dwp scoped.dwo -o app.dwp")] {
        let compile = format!("c++ -gdwarf-{version} -gsplit-dwarf -c scoped.cpp");
        let program = TestProgram::new(&format!("{compile} -O2; c++ scoped.o probe.o -o app"));
        assert_scoped_names(&program, &compile);
        program.shell(&format!("{pack}; mkdir moved; mv scoped.dwo moved"));
        assert_scoped_names(&program, pack);
        program.shell(&format!("rm app.dwp; {compile} -O0"));
        assert_eq!(program.functions("member"), ["app::run(int)"], "an object of another build");
        assert_eq!(program.ask(&mut offline(program.debug_dir("moved")), "member"), program.scoped_in_full());
    }
}

#[test]
fn what_dwz_shares_is_followed() {
    for flags in ["-M $PWD/shared", "-M shared", "--dwarf-5 -M shared"] {
        let script = format!("c++ -g -O2 scoped.cpp probe.o -o app; cp app twin; dwz -m shared {flags} app twin");
        let program = TestProgram::new(&script);
        assert_scoped_names(&program, flags);
        program.shell("mkdir moved; mv shared moved");
        assert_eq!(program.functions("member"), ["?", "app::run(int)"], "{flags}");
        assert_eq!(program.ask(&mut offline(program.debug_dir("moved")), "member"), program.scoped_in_full());
    }
}

#[test]
fn mini_debug_info_names_static_functions() {
    let program = separated("");
    program.shell("strip --strip-debug kept; xz kept; objcopy --add-section .gnu_debugdata=kept.xz app");
    assert_eq!(program.resolve("static"), only_name("hidden"));
}
