//! What reports say of custom heaps: their table, names, transfers and misuse.

use crate::fixture::{Folder, HOSTILE, Recording, column};
use serde_json::json;
use track_format::note::{Direction, HeapKind, Note};
use track_format::process::Origin;

fn with_heap(mut app: Recording, kind: HeapKind, name: &str) -> Recording {
    app.note(Note::HeapCreated { heap: 2, kind, name: name.as_bytes() });
    app
}

#[test]
fn every_heap_is_listed_with_how_full_it_is() {
    let mut app = with_heap(Recording::first(), HeapKind::Arena, "nodes");
    app.alloc(4096, 16 << 20, "main cache").alloc_in(2, 4096, 4 << 20, "main parse");
    app.alloc_in(2, 5 << 20, 6 << 20, "main parse").packer.free(2, 5 << 20);
    let folder = Folder::with(&[app.exit()]);
    let expected = "
Heaps
       peak     leaked  allocations
   16.0 MiB   16.0 MiB            1  malloc
   10.0 MiB    4.0 MiB            2  nodes  arena, fills 62% of 16.0 MiB at its peak
";
    assert!(folder.report("").contains(expected), "{}", folder.report(""));
    assert!(folder.report("--format markdown").contains("| 10.0 MiB | 4.0 MiB | 2 | nodes | arena, fills 62%"));
    assert!(folder.report("--at 1s").contains("at its peak, fills 25% of 16.0 MiB at 1s\n"));
    let heaps = &folder.json("")["heaps"];
    assert_eq!(column(heaps, "live_fullness"), json!([null, { "held_bytes": 4 << 20, "backing_bytes": 16 << 20 }]));
}

#[test]
fn an_object_survives_in_the_interval_of_its_birth_wherever_it_moves() {
    let mut app = with_heap(Recording::first(), HeapKind::Gc, "objects");
    app.alloc_in(2, 100, 10, "parse").alloc_in(2, 200, 20, "parse").tick(10).alloc_in(2, 300, 40, "cache").tick(20);
    app.note(Note::Move { heap: 2, from: 100, to: 900, size: 10 }).tick(30).packer.free(2, 200);
    let folder = Folder::with(&[app.exit()]);
    for (window, survivors) in [("", [10, 40, 0, 0]), ("--at 30ms", [30, 40, 0, 0]), ("--since 10ms", [0, 40, 0, 0])] {
        let report = folder.json(&format!("--heap objects {window}"));
        assert_eq!(column(&report["timeline"], "survivor_bytes"), json!(survivors), "{window}");
    }
}

#[test]
fn transfers_are_charged_to_names_and_sites() {
    let mut app = with_heap(Recording::first(), HeapKind::Device, "device");
    for (address, name) in [(1000, "pressure"), (2000, HOSTILE)] {
        app.alloc_in(2, address, 1000, "main parse").note(Note::Name { heap: 2, address, name: name.as_bytes() });
    }
    app.alloc(8000, 100, "main cache").note(Note::Name { heap: 0, address: 8040, name: b"staging" });
    let (to_device, to_host) = (Direction::ToDevice, Direction::ToHost);
    for (address, size, direction) in
        [(1200, 1000, to_device), (2000, 50, to_host), (8000, 70, to_host), (9, 5, to_host)]
    {
        app.note(Note::Transfer { address, size, direction, time_us: 0 });
    }
    let folder = Folder::with(&[app.alloc(9000, 30, "main cache").exit()]);
    let report = folder.json("--heap device --group-by name --sort to_device_bytes");
    assert_eq!(
        ["to_device_bytes", "to_host_bytes", "unplaced_bytes"].map(|key| &report["transfers"][key]),
        [1000, 125, 5]
    );
    let sites =
        ["label", "to_device_bytes", "to_host_bytes", "peak_bytes"].map(|field| column(&report["sites"], field));
    assert_eq!(json!(sites), json!([["pressure", HOSTILE], [800, 200], [0, 50], [1000, 1000]]));
    assert_eq!(column(&folder.json("--heap device")["sites"][0]["stacks"], "to_device_bytes"), json!([1000]));
    assert_eq!(column(&folder.json("--group-by name")["sites"], "label"), json!(["staging", "(unnamed)"]));

    let text = folder.report("--heap device --group-by name");
    let parts =
        ["Sent 1000 B to the device, 125 B to the host (5 B in no", "Sent to the device\n      800 B   80%  pressure"];
    assert!(parts.iter().all(|part| text.contains(part)) && !text.contains('\x1b'), "{text}");
}

#[test]
fn misuse_is_counted_in_one_warning() {
    let mut app = with_heap(Recording::first(), HeapKind::Arena, "nodes");
    app.alloc_in(2, 100, 50, "parse")
        .alloc_in(2, 120, 50, "parse")
        .alloc_in(9, 16, 1, "parse")
        .alloc_in(2, 0, 9, "parse");
    [120, 120, 120, 0].into_iter().for_each(|address| app.packer.free(2, address));
    let report = Folder::with(&[app.note(Note::Misuse { what: b"a null name" }).exit()]).json("--heap nodes");
    assert_eq!(column(&report["warnings"], "code"), json!(["unmatched_frees", "heap_misuse"]));
    let message = "track.h was misused 5 times: in nodes, a double free, or a free of an unknown block (2); \
                   a null name (1); an unknown heap handle (1); in nodes, a block that overlaps a live one (1)";
    assert_eq!(report["warnings"][1]["message"], message);
    assert_eq!([&report["totals"]["allocations"], &report["totals"]["leaked_bytes"]], [2, 0]);
}

#[test]
fn blocks_that_were_inherited_or_made_while_stopped_give_no_warning() {
    let use_unknown_block = |app: &mut Recording| {
        app.note(Note::Name { heap: 2, address: 16, name: b"old" });
        app.note(Note::Split { heap: 2, address: 16, old_size: 8, new_size: 4 });
        app.note(Note::Move { heap: 2, from: 16, to: 64, size: 4 }).packer.free(2, 64);
    };
    let child = |announcing_thread| {
        let mut child = Recording::new(101, "app", Origin::Fork(1), 0);
        child.packer.thread(announcing_thread);
        with_heap(child, HeapKind::Gc, "objects")
    };
    let mut with_own_heap = child(1);
    use_unknown_block(&mut with_own_heap);
    assert_eq!(Folder::with(&[with_own_heap.exit()]).json("")["warnings"][1]["code"], "heap_misuse");

    let mut stopped = with_heap(Recording::first(), HeapKind::Gc, "objects");
    stopped.note(Note::Recording { on: false, time_us: 0 }).note(Note::Recording { on: true, time_us: 0 });
    for mut app in [child(0), stopped] {
        use_unknown_block(&mut app);
        assert_eq!(Folder::with(&[app.exit()]).json("")["warnings"], json!([]));
        // Once the heap has been emptied, nothing unknown is left in it.
        use_unknown_block(app.note(Note::FreeAll { heap: 2 }));
        assert_eq!(Folder::with(&[app.exit()]).json("")["warnings"][1]["code"], "heap_misuse");
    }
}

#[test]
fn the_largest_addresses_and_sizes_do_no_harm() {
    let mut app = with_heap(Recording::first(), HeapKind::Pages, "pages");
    let extremes = [1, 1 << 63, u64::MAX - 1, u64::MAX];
    for (heap, address, size) in
        (0..3).flat_map(|heap| extremes.map(|address| extremes.map(|size| (heap, address, size)))).flatten()
    {
        app.alloc_in(heap, address, size, "main").note(Note::Name { heap, address, name: b"huge" });
        app.note(Note::Transfer { address, size, direction: Direction::ToHost, time_us: size });
        app.note(Note::Unallocated { heap, begin: 1, end: address, cell: size });
        app.note(Note::Split { heap, address, old_size: u64::MAX, new_size: size });
        app.note(Note::Move { heap, from: address, to: size, size: address });
        app.note(Note::FreeRange { heap, address, size }).packer.free(heap, address);
    }
    let folder = Folder::with(&[app.note(Note::FreeAll { heap: 2 }).exit()]);
    assert_eq!(folder.json("--heap pages")["totals"]["live_allocations"], 0);
    assert!(folder.report("").contains("pages"));
}
