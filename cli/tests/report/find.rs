//! `tracker find`.

use crate::fixture::{Folder, HOSTILE, Recording, column};
use serde_json::{Value, json};
use track_format::note::{HeapKind, Note};
use track_format::process::Origin;

/// The address 0x1010 is in two malloc blocks in turn, in an object that moves there, and in a block of a child.
fn reused() -> Folder {
    let mut app = Recording::first();
    app.note(Note::Thread { id: 1, tid: 100, name: b"main" }).note(Note::Thread { id: 2, tid: 102, name: b"pool" });
    app.note(Note::HeapCreated { heap: 2, kind: HeapKind::Gc, name: b"objects" });
    app.alloc(0x1000, 32, "main parse xmalloc").note(Note::Name { heap: 0, address: 0x1000, name: b"tokens" });
    app.tick(10).alloc_in(2, 0x9000, 8, "main scratch").packer.thread(2);
    app.free(0x1000).tick(20).alloc(0x1010, 64, "serve cache").tick(30);
    app.note(Note::Move { heap: 2, from: 0x9000, to: 0x100c, size: 8 }).tick(40).note(Note::FreeAll { heap: 2 }).exit();
    let mut child = Recording::new(101, "worker", Origin::Fork(app.id), 25);
    Folder::with(&[&app, child.alloc(0x1010, 1, "main").tick(1).exit()])
}

fn text(folder: &Folder, arguments: &str) -> String {
    let output = folder.tracker(&format!("find trace.gz {arguments}")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn blocks(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str::<Value>(&text(folder, &format!("{arguments} --format json"))).unwrap()["blocks"].take()
}

#[test]
fn text_tells_the_story_of_each_block() {
    let expected = "\
3 blocks held 0x1010

tokens: 32 bytes at 0x1000 in malloc, offset 16
  allocated at 0.0 ms by main (tid 100)
    parse  app.c:30
    < main  app.c:10
  freed at 10 ms by pool (tid 102)

64 bytes at 0x1010 in malloc
  allocated at 20 ms by pool (tid 102)
    cache  app.c:40
    < serve  app.c:20
  never freed; its process ended at 40 ms

8 bytes at 0x100c in objects, offset 4
  allocated at 10 ms by main (tid 100)
    scratch  app.c:50
    < main  app.c:10
  moved here at 30 ms
  freed with its whole heap at 40 ms by pool (tid 102)
";
    let folder = reused();
    assert_eq!(text(&folder, "0x1010 --process app"), expected);
    assert!(text(&folder, "0x1010 --last 1").starts_with("4 blocks held 0x1010; these are the last 1,"));
    assert_eq!(text(&folder, "0x1050 --at end"), "No recorded block held 0x1050 at end\n");
}

#[test]
fn json_has_whole_stacks() {
    let mut first = blocks(&reused(), "4127")[0].take();
    assert_eq!(column(&first["frames"].take(), "function"), json!(["xmalloc", "parse", "main"]));
    let expected = json!({
        "pid": 100, "heap": "malloc", "start": "0x1000", "size": 32, "offset": 31, "name": "tokens",
        "thread": { "tid": 100, "name": "main" }, "allocated_ms": 0, "began": "allocated", "from_ms": 0,
        "ended": "freed", "until_ms": 10, "ending_thread": { "tid": 102, "name": "pool" },
        "scan": null, "truncated": null, "frames": null,
    });
    assert_eq!(first, expected);
}

#[test]
fn moments_heaps_and_processes_narrow_the_answer() {
    let folder = reused();
    for (arguments, sizes) in [
        ("", json!([32, 64, 1, 8])),
        ("--at start", json!([])),
        ("--at 10ms", json!([32])),
        ("--at 40ms", json!([64, 8])),
        ("--at end", json!([64, 1])),
        ("--heap objects", json!([8])),
        ("--process 101", json!([1])),
    ] {
        assert_eq!(column(&blocks(&folder, &format!("0x1010 {arguments}")), "size"), sizes, "{arguments}");
    }
    for (arguments, cause) in [("1010f", "hexadecimal after 0x"), ("0x10 --heap other", "there is no heap `other`")] {
        let output = folder.tracker(&format!("find trace.gz {arguments}")).output().unwrap();
        assert!(output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(cause));
    }
}

#[test]
fn a_growing_trace_tells_what_is_live_now() {
    let mut app = Recording::first();
    app.alloc(16, 10, "main").note(Note::Name { heap: 0, address: 16, name: HOSTILE.as_bytes() }).tick(20).end_member();
    let folder = Folder::with(&[&app]);
    let _recording = folder.hold_lock(app.id);
    let answer = text(&folder, "25");
    assert!(answer.ends_with("  still live at 20 ms\n") && answer.contains(r"=cmd|\u{1b}"), "{answer}");
}
