//! Every view leads to the user's own code, also where the site is in a dependency that no table knows.

use serde_json::Value;
use tracker_tests::{Run, Scratch};

const BUFFERS: &str = "#[inline(never)] pub fn zeroed(size: usize) -> Vec<u8> { vec![0; size] }";

/// A runtime and a parser, each many frames deep.
const FRAMEWORK: &str = "
    pub mod runtime {
        #[inline(never)] pub fn run(depth: u32, task: &dyn Fn()) { if depth == 0 { task() } else { poll(depth - 1, task) } }
        #[inline(never)] fn poll(depth: u32, task: &dyn Fn()) { run(depth, task) }
    }
    pub mod deserialization_of_documents {
        pub struct ValueVisitorWithALongName;
        pub trait VisitorOfSequencesAndMaps { fn visit_the_next_entry(&self, depth: u32) -> Vec<u8>; }
        impl VisitorOfSequencesAndMaps for ValueVisitorWithALongName {
            fn visit_the_next_entry(&self, depth: u32) -> Vec<u8> { if depth == 0 { vec![1; 1000] } else { parse(depth - 1) } }
        }
        pub fn parse(depth: u32) -> Vec<u8> { ValueVisitorWithALongName.visit_the_next_entry(depth) }
    }";

/// `handle` parses on line 3, and `greet` on line 5 with fewer bytes in all, but more than any one stack of `handle`.
const SERVICE: &str = "static CACHE: std::sync::Mutex<Vec<Vec<u8>>> = std::sync::Mutex::new(Vec::new());
    fn handle(request: u32) {
        let value = framework::deserialization_of_documents::parse(6 + request % 10);
        CACHE.lock().unwrap().push(value); }
    fn greet() { std::mem::forget(framework::deserialization_of_documents::parse(6)) }
    fn own_buffer() { std::mem::forget(bytes::zeroed(777)) }
    fn main() {
        let requests = std::env::args().count() as u32 * 100;
        framework::runtime::run(9, &|| { for request in 0..requests { handle(request) } });
        for _ in 0..30 { greet() }
        own_buffer();
    }";

const BUILD: &str = "
    for name in bytes framework; do
        mkdir -p registry/src/index/$name-1.2.3/src && mv $name.rs $_/lib.rs
        rustc --edition=2024 -g --crate-type=lib --crate-name=$name $PWD/registry/src/index/$name-1.2.3/src/lib.rs
    done
    rustc --edition=2024 -g -L . --extern bytes --extern framework app.rs
    tracker run --scan -- ./app
    tracker run -o more.gz -- ./app more
    strip --strip-debug app
    tracker run -o bare.gz -- ./app";

#[test]
fn every_view_shows_the_handler_and_its_line() {
    let scratch = Scratch::empty();
    for (name, source) in [("bytes.rs", BUFFERS), ("framework.rs", FRAMEWORK), ("app.rs", SERVICE)] {
        scratch.write(name, source);
    }
    scratch.shell(BUILD).succeeded();
    let text =
        |arguments: &str| scratch.tracker(&Vec::from_iter(arguments.split(' '))).env("COLUMNS", "100").succeed().stdout;
    let json = |arguments: &str| serde_json::from_str::<Value>(&text(&format!("{arguments} --format json"))).unwrap();
    let is_handler = |place: &Value| place["function"] == "app::handle" && place["line"] == 3;

    let report = text("report");
    let first_row = report.lines().skip_while(|line| !line.starts_with("At the peak")).nth(1).expect(&report);
    assert!(
        first_row.contains("next_entry < … < app::handle app.rs:3") && first_row.chars().count() <= 100,
        "{report}"
    );
    assert!(report.contains("app::handle (app.rs:3) via ") && report.contains("< app::greet app.rs:5"), "{report}");
    assert!(text("report --format markdown").contains("… &lt; app::handle (app.rs:3)"));
    assert!(text("report --format csv").lines().nth(1).unwrap().ends_with("app.rs,3"));
    let sites = &json("report")["sites"];
    assert!(is_handler(&sites[0]["own"]) && !is_handler(&sites[0]));
    assert!(
        sites.as_array().unwrap().iter().any(|site| site["function"] == "app::own_buffer" && site["peak_bytes"] == 777)
    );

    let stacks = text("report --sort peak_bytes --top 1 --stacks 2");
    assert!(stacks.contains("< (19 frames of framework)") && !stacks.contains("runtime::poll"), "{stacks}");
    assert!(stacks.lines().filter(|line| line.contains(".rs:")).all(|line| line.chars().count() <= 100), "{stacks}");
    assert!(text("report --sort peak_bytes --top 1 --stacks 2 --no-skip").contains("runtime::poll"));

    let grouped = json("report --group-by own");
    assert!(is_handler(&grouped["sites"][0]) && grouped["sites"][0]["peak_bytes"] == 100_000, "{grouped}");
    assert_eq!((&grouped["group_by"], &grouped["totals"]), (&"own".into(), &json("report")["totals"]));
    let chosen = json("report --group-by own --own runtime::run$");
    assert_eq!(chosen["sites"][0]["function"], "framework::runtime::run");
    assert_eq!(chosen["sites"][1]["label"], "(no own code)");
    assert_eq!(json("report bare.gz --group-by own")["sites"][0]["function"], "app::handle");

    text("baseline -o heap.baseline");
    assert_eq!(text("diff heap.baseline more.gz").matches("< … < app::handle (app.rs:3)").count(), 1);
    assert!(is_handler(&json("diff heap.baseline more.gz")["sites"][0]["own"]));
}

#[test]
fn resident_memory_is_put_down_to_own_code_too() {
    let scratch = Scratch::empty();
    scratch.write("flags.rs", "#[inline(never)] pub fn flag() -> Box<bool> { Box::new(true) }");
    scratch.write("app.rs", "fn main() { for _ in 0..100_000 { std::mem::forget(flags::flag()) } }");
    let build = "
        mkdir -p registry/src/index/flags-1.2.3/src && mv flags.rs $_/lib.rs
        rustc --edition=2024 -g --crate-type=lib --crate-name=flags $PWD/registry/src/index/flags-1.2.3/src/lib.rs
        rustc --edition=2024 -g -L . --extern flags app.rs
        tracker run --scan -- ./app";
    scratch.shell(build).succeeded();
    let report = scratch.tracker(&["report", "--sort", "overhead_bytes"]).succeed().stdout;
    assert!(report.contains("in 100,000 blocks of app::main (app.rs:1) via flags::flag"), "{report}");
}
