//! Each format, and the flags that shape a report.

use crate::fixture::{Folder, HOSTILE, PROGRAM, Recording, column, frame};
use serde_json::json;
use track_format::event::Frame;

fn server() -> Folder {
    let mut app = Recording::first();
    app.alloc(0x10, 1 << 20, "main cache xmalloc").tick(10);
    app.alloc(0x20, 2 << 20, "main serve parse").alloc(0x30, 1 << 20, "main parse").tick(20);
    app.free(0x20).free(0x30).tick(30);
    for second_address in [false, true, true] {
        app.alloc_at(0x40, 64, &["main", "serve", "scratch"].map(|name| frame(name, second_address))).free(0x40);
    }
    Folder::with(&[app.tick(40).exit()])
}

#[test]
fn text_puts_totals_first_and_its_rows_add_up() {
    let expected = "\
./app 'an argument'    40 ms, exact
Peak 4.0 MiB at 10 ms    Not freed 1.0 MiB in 1 block    6 allocations (4.0 MiB, 50% temporary)
Peak RSS 8.0 KiB: malloc 8.0, unexplained 0.0
To tell what is lost from what is still reachable, record with `tracker run --scan`
Heap  ▃██▃▃

At the peak
    3.0 MiB   75%  parse    app.c:30  < serve < main
    1.0 MiB   25%  1 other site

Not freed
    1.0 MiB  100%  cache    app.c:40  < main

Most allocations
          3   50%  scratch  app.c:50  < serve < main
          3   50%  2 other sites

Most temporary allocations
          3  100%  scratch  app.c:50  < serve < main

More: tracker report --top 1 --filter parse --stacks 5
";
    assert_eq!(server().report("--top 1"), expected);
}

#[test]
fn text_shows_stacks_from_the_site_outwards() {
    let expected = "
Most bytes allocated
    3.0 MiB  100%  parse  app.c:30
            sizes    50% 512 KiB to 1 MiB, 50% 1 MiB to 2 MiB
        lifetimes    100% 10 ms to 100 ms
          2.0 MiB    parse  app.c:30
                     < serve  app.c:20
                     < main  app.c:10
          1.0 MiB    1 other stack
";
    let report = server().report("--sort allocated_bytes --filter pars --stacks 1");
    assert!(report.ends_with(expected) && report.contains("Only stacks that match pars"), "{report}");
}

#[test]
fn text_joins_stacks_that_differ_only_in_plumbing_and_elides_unnamed_callers() {
    let mut app = Recording::first();
    let frames = [frame("main", false), Frame(0x7000), Frame(0x8000), frame("cache", false), frame("xmalloc", false)];
    let folder = Folder::with(&[app.alloc_at(16, 10, &frames).alloc_at(32, 20, &frames[..4]).exit()]);
    assert!(folder.report("").contains("cache  app.c:40  < … < main\n"));
    let report = folder.report("--sort peak_bytes --stacks 0");
    assert!(report.contains("30 B    cache") && report.matches("< 0x8000").count() == 1, "{report}");
}

#[test]
fn json_has_whole_stacks_and_merges_those_with_the_same_frames() {
    let report = server().json("--sort leaked_bytes --top 0 --stacks 0");
    assert_eq!(column(&report["sites"], "function"), json!(["cache", "parse", "scratch"]));
    let frames = &report["sites"][0]["stacks"][0]["frames"];
    assert_eq!(column(frames, "function"), json!(["xmalloc", "cache", "main"]));
    assert_eq!(
        frames[1],
        json!({ "function": "cache", "file": "/src/app.c", "line": 40, "module": PROGRAM, "language": null, "inlined": false })
    );
    assert_eq!(column(&report["sites"][2]["stacks"], "allocations"), json!([3]));
    let process = &report["processes"][0];
    assert_eq!([&process["command"], &process["ended"]], ["./app 'an argument'", "exit"]);
    assert_eq!([&report["schema"], &process["peak_rss_bytes"]], [1, 8192]);
}

#[test]
fn json_sums_what_it_leaves_out() {
    let report = server().json("--top 1 --stacks 1");
    assert_eq!([&report["other_sites"]["count"], &report["other_sites"]["allocations"]], [2, 4]);
    assert_eq!(report["sites"][0]["other_stacks"]["peak_bytes"], 1 << 20);
}

#[test]
fn plumbing_and_grouping_choose_the_sites() {
    let folder = server();
    for (arguments, field, names) in [
        ("--no-skip", "function", json!(["parse", "xmalloc", "scratch"])),
        ("--skip ^(parse|scratch)$", "function", json!(["serve", "main", "cache"])),
        ("--group-by function", "line", json!([null, null, null])),
        ("--group-by file", "file", json!(["/src/app.c"])),
        ("--group-by module", "module", json!([PROGRAM])),
    ] {
        let report = folder.json(arguments);
        let sorted = |names: serde_json::Value| {
            let mut names = names.as_array().unwrap().clone();
            names.sort_by_key(ToString::to_string);
            names
        };
        assert_eq!(sorted(column(&report["sites"], field)), sorted(names), "{arguments}");
        assert_eq!(report["totals"]["allocations"], 6);
    }
}

#[test]
fn markdown_and_csv_are_tables_that_add_up() {
    let folder = server();
    let rows = "| 3.0 MiB | 75% | parse | app.c:30 | serve &lt; main |\n| 1.0 MiB | 25% | 1 other site |  |  |\n";
    let markdown = folder.report("--format markdown --sort peak_bytes --top 1");
    assert!(markdown.ends_with(rows) && markdown.contains("- Peak **4.0 MiB** at 10 ms"), "{markdown}");

    assert_eq!(folder.report("--format csv --top 1 -o sites.csv"), "");
    let mut table = csv::Reader::from_path(folder.0.path().join("sites.csv")).unwrap();
    let rows: Vec<std::collections::HashMap<String, String>> = table.deserialize().map(Result::unwrap).collect();
    assert_eq!([&rows[0]["function"], &rows[0]["allocations"]], ["parse", "2"]);
    assert_eq!([&rows[1]["id"], &rows[1]["allocations"]], ["other", "4"]);
}

#[test]
fn frames_without_names_show_their_module_and_offset() {
    let mut app = Recording::first();
    app.alloc_at(16, 9, &[Frame::CUT, frame("parse", false)]).alloc_at(32, 5, &[]).exit();
    let folder = Folder::with_bytes(&app.bytes());
    let report = folder.json("");
    assert_eq!(column(&report["warnings"], "code"), json!(["missing_symbols"]));
    let site = &report["sites"][0];
    assert_eq!(
        [&site["function"], &site["offset"], &site["stacks"][0]["truncated"]],
        [&json!(null), &json!("0x300"), &json!("cut")]
    );
    let text = folder.report("--stacks 0");
    assert!(["app+0x300", "(cut at the depth limit)", "(no stack)"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn names_stay_text() {
    let mut app = Recording::new(100, HOSTILE, Default::default(), 0);
    let folder = Folder::with(&[app.alloc(16, 9, &format!("main {HOSTILE}")).exit()]);
    let coloured = folder.command("--stacks 0").env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR").output().unwrap();
    let coloured = String::from_utf8(coloured.stdout).unwrap();
    assert!(coloured.contains("\x1b[1m") && !coloured.contains("\x1b[31m"), "{coloured}");
    assert!(folder.report("--format markdown").contains(r"| =cmd\|\\u{1b}\[31m\*&lt;b&gt; |"));
    assert!(folder.report("--format csv").contains(r",'=cmd|\u{1b}[31m*<b>,"));
    assert_eq!(folder.json("")["sites"][0]["function"], HOSTILE);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = server();
    for format in ["text", "json", "markdown", "csv"] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = folder.command(&format!("--format {format}")).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{format}");
    }
}
