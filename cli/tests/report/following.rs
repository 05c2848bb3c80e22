//! A run with many ended processes, as `serve` follows it.

use crate::fixture::{Folder, Recording, column};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use track_format::note::Note;
use track_format::process::Origin;

struct Served(Child, String);

impl Served {
    fn start(folder: &Folder) -> Self {
        let mut child = folder.tracker("serve --port 0").stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, url.trim_start_matches("http://").trim_end_matches('/').to_owned())
    }

    fn get(&self, path: &str) -> Value {
        let (mut stream, mut answer) = (TcpStream::connect(&self.1).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap_or_else(|_| panic!("{answer}"))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn numbers(array: &Value) -> Vec<i64> {
    array.as_array().unwrap().iter().map(|number| number.as_i64().unwrap()).collect()
}

/// A sheet's sums of a figure, by the names of each stack's frames.
fn by_stack(sheet: &Value, figure: &str) -> BTreeMap<String, i64> {
    let stacks = &sheet["stacks"];
    let mut paths = vec![String::new()];
    for (back, frame) in numbers(&stacks["back"]).into_iter().zip(numbers(&stacks["frame"])).skip(1) {
        let name = &stacks["strings"][numbers(&stacks["frames"][frame as usize])[0] as usize];
        paths.push(format!("{} {name}", paths[paths.len() - back as usize]));
    }
    let mut sums = BTreeMap::new();
    for (node, amount) in numbers(&sheet["rows"]["node"]).into_iter().zip(numbers(&sheet["rows"]["figures"][figure])) {
        *sums.entry(paths[node as usize].clone()).or_default() += amount;
    }
    sums
}

/// The child of this number lives for a millisecond. Each tenth is a program of its own, and the 77th has the peak.
fn child(parent: &mut Recording, number: u32) -> Vec<u8> {
    let (pid, size) = (1000 + number, if number == 77 { 1 << 20 } else { u64::from(number) + 1 });
    let mut child = if number.is_multiple_of(10) {
        parent.note(Note::Launch { pid, path: b"/bin/tool" });
        Recording::new(pid, "/bin/tool", Origin::Exec, number.into())
    } else {
        Recording::new(pid, "./app", Origin::Fork(parent.id), number.into())
    };
    let stacks = ["main serve parse", "main serve cache", "main scratch"];
    child.alloc(16, size, stacks[number as usize % 3]).alloc(32, 8, stacks[number as usize % 2]).tick(1).free(16);
    child.exit().bytes()
}

#[test]
fn ended_processes_are_merged_and_lose_no_figure() {
    let mut parent = Recording::first();
    parent.alloc(16, 100, "main cache").end_member();
    let folder = Folder::with(&[&parent]);
    let mut held = folder.hold_lock(parent.id);
    let served = Served::start(&folder);
    for round in 0..3 {
        let children: Vec<_> = (round * 400..(round + 1) * 400).flat_map(|number| child(&mut parent, number)).collect();
        held.0.write_all(&children).unwrap();
        // The children are merged before their parent has told of their launches.
        served.get("/api/sheet");
        held.0.write_all(parent.tick(u64::from(round + 1) * 4000).end_member().members.last().unwrap()).unwrap();
    }
    // Any other window is replayed anew, with every process apart.
    let (merged, apart) = (served.get("/api/sheet"), served.get("/api/sheet?at=1h"));
    let labels = column(&merged["run"]["processes"], "label");
    assert_eq!([&labels[1], &labels[2]], ["tool (110 ended processes)", "app (990 ended processes)"]);
    assert_eq!([&labels, &apart["run"]["processes"]].map(|all| all.as_array().unwrap().len()), [103, 1201]);
    assert_eq!((&merged["warnings"], &merged["run"]["complete"]), (&json!([]), &json!(true)));
    for figure in ["allocations", "allocated_bytes", "leaked_bytes"] {
        assert_eq!(by_stack(&merged, figure), by_stack(&apart, figure), "{figure}");
    }
    let totals = &merged["run"]["heaps"][0]["figures"];
    assert_eq!([&totals["allocations"], &totals["peak_bytes"], &totals["live_bytes"]], [2401, (1 << 20) + 8, 100]);
    assert_eq!(merged["run"]["peak_process"], 2);
    let sizes =
        |sheet: &Value| Vec::from_iter(sheet["sites"].as_object().unwrap().values().map(|it| it["sizes"].clone()));
    assert_eq!(sizes(&merged), sizes(&apart));
}

#[test]
fn a_program_that_never_joined_is_still_named_once_its_parent_is_merged() {
    let mut parent = Recording::first();
    let mut shell = Recording::new(200, "./app", Origin::Fork(parent.id), 0);
    shell.note(Note::Launch { pid: 201, path: b"/bin/static" }).exit();
    let children: Vec<_> = (1..200).flat_map(|number| child(&mut parent, number)).collect();
    let folder = Folder::with(&[parent.tick(9000).end_member(), &shell]);
    let mut held = folder.hold_lock(parent.id);
    held.0.write_all(&children).unwrap();
    let sheet = Served::start(&folder).get("/api/sheet");
    assert!(sheet["run"]["processes"][1]["label"].as_str().unwrap().contains("ended processes"));
    let warnings = sheet["warnings"].as_array().unwrap();
    assert!(
        matches!(&warnings[..], [only] if only.to_string().contains("/bin/static was started (pid 201)")),
        "{warnings:?}"
    );
}

#[test]
fn members_that_were_forgotten_are_read_again_for_another_window() {
    let mut app = Recording::first();
    for time_ms in 0..1500 {
        app.tick(time_ms).alloc(16, 10, "main parse").free(16).end_member();
    }
    let folder = Folder::with(&[&app]);
    let mut held = folder.hold_lock(app.id);
    let served = Served::start(&folder);
    held.0.write_all(app.alloc(16, 10, "main parse").end_member().members.last().unwrap()).unwrap();
    let allocations = |path| served.get(path)["run"]["heaps"][0]["figures"]["allocations"].clone();
    assert_eq!(["/api/sheet", "/api/sheet?at=100ms"].map(allocations), [1501, 100]);
}

#[test]
fn the_later_threads_of_a_followed_process_count_as_one() {
    let mut app = Recording::first();
    for thread in 1..=3000 {
        app.packer.thread(thread);
        app.alloc(16, 10, "main serve").free(16);
    }
    let folder = Folder::with(&[app.end_member()]);
    let _held = folder.hold_lock(app.id);
    let sheet = Served::start(&folder).get("/api/sheet");
    let (threads, rows) = (column(&sheet["run"]["threads"], "label"), &sheet["rows"]);
    let later = threads.as_array().unwrap().iter().position(|label| label == "app (pid 100, later threads)").unwrap();
    let row = numbers(&rows["thread"]).into_iter().position(|thread| thread == later as i64).unwrap();
    assert_eq!(rows["figures"]["allocations"][row], 3000 - 1024);
}
