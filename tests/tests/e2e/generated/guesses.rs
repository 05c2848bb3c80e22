//! Going on by frame pointers.

use tracker_tests::{Case, Run, Scratch};

#[test]
fn only_the_caller_of_code_without_a_table_is_marked_as_a_guess() {
    let (scratch, _) = Case::named("hostile/frame_pointers").check_allowing_messages();
    let report = scratch.report();
    for stack in report.stacks_of("site_on_main") {
        let marks: Vec<_> = stack.frames().iter().map(|frame| frame["guessed"] == true).collect();
        assert_eq!(stack.functions()[..4], ["site_on_main", "?", "through_generated", "main"]);
        assert_eq!((&marks[..4], stack.json["truncated"].as_str()), (&[false, false, true, false][..], None));
    }
    for stack in report.stacks_of("site_misled") {
        assert_eq!((stack.functions(), stack.json["truncated"].as_str()), (vec!["site_misled", "?"], Some("broken")));
    }
    for format in ["text", "markdown"] {
        let text = scratch.tracker(&["report", "--stacks", "1", "--format", format]).succeed().stdout;
        assert!(text.contains("guessed") && text.contains("--jit"), "{text}");
    }
}

#[test]
fn the_other_unwinder_agrees_up_to_the_first_guess() {
    let case = Case::named("hostile/frame_pointers").and("env", "TRACK_UNWINDER=compare");
    let (_, messages) = case.check_allowing_messages();
    assert!(messages[0].ends_with(" 0 differ"), "{messages:?}");
}

/// What the first release made of `hostile/frame_pointers`, less glibc's own blocks.
const FIRST_BASELINE: &str = "tracker baseline 1
runs 1
span start end
heap malloc allocations=4002 allocated_bytes=106090 leaked_bytes=90 leaked_allocations=2 temporary_allocations=4000
site frame_pointers.c site_misled allocations=2000 allocated_bytes=16000 temporary_allocations=2000
  from
site frame_pointers.c site_on_main allocations=1001 allocated_bytes=40040 leaked_bytes=40 leaked_allocations=1 temporary_allocations=1000
  from
site frame_pointers.c site_on_thread allocations=1001 allocated_bytes=50050 leaked_bytes=50 leaked_allocations=1 temporary_allocations=1000
  from
end
";

#[test]
fn by_the_first_rules_a_stack_ends_where_it_used_to() {
    let (scratch, _) = Case::named("hostile/frame_pointers").check_allowing_messages();
    scratch.write("first.baseline", FIRST_BASELINE);
    let diff = scratch.tracker(&["diff", "first.baseline", "trace.gz", "--format", "json"]).succeed();
    assert!(!diff.stdout.contains("through_generated") && diff.stdout.contains("96% of the allocated"), "{diff:?}");
}

const GO: &str = r#"package main

// #include <stdlib.h>
// extern void back(void);
// static void visit(void) { back(); }
import "C"

type cache struct{}

//go:noinline
func (*cache) open() { C.malloc(10000) }

//go:noinline
func setName() { C.CString("123456789") }

// Each level makes the goroutine's stack larger, and so moves it.
//go:noinline
func descend(levels int) {
	var room [200]int
	room[levels] = levels
	setName()
	if room[levels] > 0 { descend(levels - 1) }
}

func main() {
	done := make(chan bool)
	for i := 0; i < 8; i++ {
		go func() { descend(99); done <- true }()
	}
	for i := 0; i < 8; i++ { <-done }
	for i := 0; i < 100; i++ { C.visit() }
}
"#;

const CALLBACK: &str = "package main\nimport \"C\"\n//export back\nfunc back() { (&cache{}).open() }\n";

#[test]
fn stacks_lead_from_c_into_go_whose_functions_are_the_sites() {
    let scratch = Scratch::empty();
    scratch.write("go.mod", "module app\ngo 1.19\n");
    scratch.write("app.go", GO);
    scratch.write("back.go", CALLBACK);
    scratch.untraced(&["go", "build", "-o", "app", "."]).succeed();
    scratch.tracker(&["run", "--", "./app"]).succeed();
    let report = scratch.report();
    let expected = [("main.(*cache).open", "main.main", 1_000_000), ("main.setName", "main.descend", 8000)];
    for (function, caller, bytes) in expected {
        let mut leaked = 0;
        for stack in report.stacks().filter(|stack| stack.site["function"] == function) {
            assert!(stack.functions().contains(&caller) && stack.json["truncated"].is_null(), "{}", stack.json);
            leaked += stack.json["leaked_bytes"].as_i64().unwrap();
        }
        assert_eq!(leaked, bytes, "{function}");
    }
    assert!(!report.warns("broken_stacks") && !report.warns("generated_code"));
}
