//! Traces that were cut, corrupted or repacked, or made to exhaust the reader.

use crate::fixture::{Folder, Recording, column, gunzip, gzip, member, stored_symbols};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use std::io::Write;
use std::process::Stdio;
use track_format::member::{GZIP_HEADER_LEN, HEADER_LEN, Kind, MAX_BODY, Payload};
use track_format::note::{HeapKind, Note};
use track_format::process::Origin;
use tracker::profile::{Profile, ProfileOptions};
use tracker::replay::{Replay, ReplayOptions};
use tracker::symbols::{SymbolOptions, Symbolizer};
use tracker::trace::Trace;
use tracker::views::{Listing, json as json_view, text};

/// What the parent and the child allocate, after each of their members.
const ALLOCATED: [[i64; 4]; 2] = [[0, 1, 3, 7], [0, 10, 30, 70]];

/// The members of a parent and its child, taking turns.
fn members() -> Vec<Vec<u8>> {
    let mut parent = Recording::first();
    parent.alloc(16, 1, "main").note(Note::Mark { label: b"warm", time_us: 0 }).end_member();
    parent.note(Note::HeapCreated { heap: 2, kind: HeapKind::Arena, name: b"pool" });
    parent.note(Note::FreeRange { heap: 1, address: 4096, size: 4096 });
    parent.tick(10).alloc(32, 2, "main parse").free(16).end_member().alloc(48, 4, "main cache").exit();
    let mut child = Recording::new(101, "worker", Origin::Fork(parent.id), 5);
    child.alloc(16, 10, "main").end_member().alloc(32, 20, "serve").end_member().alloc(48, 40, "main").exit();
    parent.members.into_iter().zip(child.members).flat_map(<[_; 2]>::from).collect()
}

/// As recorded, gunzipped, recompressed at three levels, and gzipped once more as it stands.
fn forms(trace: &[u8]) -> [Vec<u8>; 6] {
    let plain = gunzip(trace);
    [trace.to_vec(), plain.clone(), gzip(&plain, 0), gzip(&plain, 1), gzip(&plain, 9), gzip(trace, 6)]
}

/// Goes through all the layers, as `report` does. `None` is a refusal.
fn read(folder: &Folder, bytes: &[u8]) -> Option<Profile> {
    std::fs::write(folder.trace(), bytes).unwrap();
    let traces = [Trace::open(&folder.trace()).ok()?];
    let mut symbolizer = Symbolizer::with_debuginfod(SymbolOptions::default(), None);
    traces[0].stored_symbols().flatten().for_each(|body| drop(symbolizer.add_stored(&body)));
    let snapshot = Replay::run(&traces, &ReplayOptions::default(), &|_, _| {}).ok()?.snapshot();
    let profile = Profile::build(&snapshot, &mut symbolizer, &ProfileOptions::default()).ok()?;
    let listing = Listing { sort: None, top: None, stacks: Some(0) };
    json_view::write(&mut Vec::new(), &profile, &listing).unwrap();
    text::write(&mut Vec::new(), &profile, &listing, &text::Page { width: 100, command: Vec::new() }).unwrap();
    Some(profile)
}

fn allocated(profile: &Profile) -> Vec<i64> {
    profile.processes.iter().map(|process| process.figures.allocated_bytes).collect()
}

/// Each process has the figures of some true first part of its events, and anything less than all is announced.
#[track_caller]
fn assert_honest(profile: Option<Profile>) {
    let Some(profile) = profile else { return };
    let allocated = allocated(&profile);
    assert!(allocated.iter().all(|bytes| ALLOCATED.as_flattened().contains(bytes)), "{allocated:?}");
    assert!(!profile.complete || allocated == [7, 70], "{allocated:?} passed for complete");
}

#[test]
fn every_form_reads_the_same_from_a_file_or_a_pipe() {
    let trace = [members().concat(), stored_symbols()].concat();
    let expected = Folder::with_bytes(&trace).json("");
    assert_eq!((&expected["complete"], &expected["sites"][0]["function"]), (&json!(true), &json!("main")));
    let in_blocks = gunzip(&trace).chunks(100).flat_map(|block| gzip(block, 6)).collect();
    for form in forms(&trace).into_iter().chain([in_blocks]) {
        let folder = Folder::with_bytes(&form);
        assert_eq!(folder.json(""), expected);
        let mut command = folder.command("--format json /dev/stdin");
        let report = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        report.stdin.as_ref().unwrap().write_all(&form).unwrap();
        let piped = report.wait_with_output().unwrap().stdout;
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&piped).unwrap(), expected);
    }
}

#[test]
fn every_cut_is_noticed_and_keeps_the_whole_members_before_it() {
    let (members, folder) = (members(), Folder::with_bytes(&[]));
    for members in [members.iter().map(|member| gunzip(member)).collect(), members] {
        let whole = members.concat();
        for (kept, member) in members.iter().enumerate().skip(2) {
            for part in [0, 1, 15, GZIP_HEADER_LEN, HEADER_LEN, member.len() - 8, member.len() - 1] {
                let profile = read(&folder, &whole[..members[..kept].concat().len() + part]).unwrap();
                assert!(!profile.complete);
                assert_eq!(allocated(&profile), [ALLOCATED[0][(kept - 1) / 2], ALLOCATED[1][kept / 2 - 1]]);
            }
        }
    }
}

#[test]
fn no_changed_byte_gives_wrong_figures_or_costs_another_process_its_events() {
    let (members, folder) = (members(), Folder::with_bytes(&[]));
    let owners = members.iter().enumerate().flat_map(|(at, member)| vec![at % 2; member.len()]);
    for (position, owner) in owners.enumerate() {
        let mut changed = members.concat();
        changed[position] ^= 1 << (position % 8);
        let profile = read(&folder, &changed).unwrap_or_else(|| panic!("refused for byte {position}"));
        assert!(allocated(&profile).contains(&ALLOCATED[1 - owner][3]), "at byte {position}");
        assert_honest(Some(profile));
    }
}

#[test]
fn a_process_that_lost_only_its_start_keeps_its_events() {
    let report = Folder::with_bytes(&members()[1..].concat()).json("");
    assert_eq!((&report["complete"], &report["totals"]["allocated_bytes"]), (&json!(false), &json!(77)));
}

#[test]
fn a_torn_member_that_was_written_again_costs_nothing() {
    let (whole, folder) = (members(), Folder::with_bytes(&[]));
    for length in GZIP_HEADER_LEN..whole[4].len() {
        let mut members = whole.clone();
        members.insert(4, whole[4][..length].to_vec());
        let profile = read(&folder, &members.concat()).unwrap();
        assert_eq!((profile.complete, allocated(&profile)), (true, vec![7, 70]), "{length}");
    }
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let mut payloads: Vec<_> = members().iter().map(|member| gunzip(member)).collect();
    payloads.iter_mut().for_each(|payload| payload[8] = 9);
    for form in [gzip(&payloads.concat(), 6), payloads.concat(), payloads[0].clone()] {
        let message = Folder::with_bytes(&form).refusal("");
        assert!(message.contains("format version 9") && message.contains("up to version 2"), "{message}");
    }
}

#[test]
fn bombs_meet_a_limit_that_is_named() {
    let (good, zeroes) = (members().concat(), vec![0; 1 << 20]);
    let endless = [gzip(&gunzip(&good), 6), gzip(&zeroes, 9).repeat(400)].concat();
    let names = [good.clone(), member(Kind::SYMBOLS, 0, 0, &[&zeroes.repeat(MAX_BODY >> 20)])].concat();
    let names = gzip(&names, 9);
    let mut false_start = gunzip(&good)[..HEADER_LEN].to_vec();
    false_start[12..16].copy_from_slice(&(1_u32 << 20).to_le_bytes());
    let false_starts = [good.clone(), false_start.repeat(50_000)].concat();
    let nested = [good.clone(), (0..5).fold(good.clone(), |inner, _| gzip(&inner, 9))].concat();
    for (bytes, limit) in [
        (endless, "inflates past the limit"),
        (names, "stored names is past the format's limit"),
        (false_starts, "too many false starts"),
        (nested, "more than 3 times"),
    ] {
        let report = Folder::with_bytes(&bytes).json("");
        assert_eq!((&report["complete"], &report["totals"]["allocated_bytes"]), (&json!(false), &json!(77)));
        assert!(column(&report["warnings"], "message").to_string().contains(limit), "{}", report["warnings"]);
    }
}

fn seeded(cases: u32) -> Config {
    let default = Config::default();
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { default.cases } else { cases };
    let rng_seed = if default.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { default.rng_seed };
    Config { cases, rng_seed, failure_persistence: None, ..default }
}

/// Where, how many bytes go, and what comes in their place.
fn splices(removed: usize) -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let huge = (1..10_usize, any::<u8>()).prop_map(|(length, last)| [vec![0xff; length], vec![last & 0x7f]].concat());
    vec((any::<Index>(), 0..removed, prop_oneof![vec(any::<u8>(), 0..4), vec(0..6_u8, 1..2), huge]), 1..4)
}

fn splice(bytes: &mut Vec<u8>, splices: &[(Index, usize, Vec<u8>)]) {
    for (at, removed, inserted) in splices {
        let at = at.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + removed), inserted.iter().copied());
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn damage_in_any_form_gives_true_figures_or_says_so(form in 0..6_usize, splices in splices(150)) {
        let mut bytes = forms(&members().concat())[form].clone();
        splice(&mut bytes, &splices);
        assert_honest(read(&Folder::with_bytes(&[]), &bytes));
    }

    /// With good checksums around them, the changes reach the decoder, replay and the views.
    #[test]
    fn no_body_makes_any_layer_panic(chosen in any::<Index>(), splices in splices(2), overwrite in any::<bool>()) {
        let mut members = [members(), vec![stored_symbols()]].concat();
        let chosen = chosen.get_mut(&mut members);
        let plain = gunzip(chosen);
        let Payload { header, body } = Payload::parse(&plain).unwrap();
        let mut body = body.to_vec();
        let keep_length = |(at, _, inserted): (Index, usize, Vec<u8>)| (at, inserted.len(), inserted);
        splice(&mut body, &if overwrite { splices.into_iter().map(keep_length).collect() } else { splices });
        *chosen = member(header.kind, header.process, header.sequence, &[&body]);
        prop_assert!(read(&Folder::with_bytes(&[]), &members.concat()).is_some());
    }
}

#[test]
fn the_largest_numbers_cost_no_more_than_small_ones() {
    let mut app = Recording::new(u32::MAX, "app", Origin::First, u64::MAX / 2000);
    for (id, number) in [(u32::MAX, u64::MAX), (u32::MAX - 1, 1 << 63), (1 << 31, (1 << 63) - 1), (7, u64::MAX - 16)] {
        app.note(Note::Thread { id, tid: id, name: b"" }).packer.thread(id);
        app.note(Note::HeapCreated { heap: id, kind: HeapKind::Gc, name: b"heap" }).alloc(number, number, "main");
        [1, id].into_iter().for_each(|heap| app.packer.alloc(heap, number, number, 0));
        app.note(Note::FreeRange { heap: 1, address: number - 5, size: number });
        let tick = track_format::event::Tick { time_us: number, rss_kib: number, file_kib: 1, recorder_kib: number };
        app.note(Note::Remapped { address: number, size: number }).packer.tick(tick);
        app.note(Note::Mark { label: b"far", time_us: number }).note(Note::Launch { pid: id, path: b"" });
    }
    let folder = Folder::with(&[app.exit(), Recording::first().alloc(0, u64::MAX, "").exit()]);
    for arguments in ["", "--group-by thread", "--heap mmap", "--heap heap", "--at peak", "--since mark:far"] {
        for format in ["text", "json", "markdown"] {
            assert!(!folder.report(&format!("--format {format} {arguments}")).is_empty());
        }
    }
}
