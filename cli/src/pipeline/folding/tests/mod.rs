//! Folding agrees with a plain replay, wherever the folds fall and wherever the last one is killed.

mod generate;

use super::rolling::{self, KeptApart};
use crate::analyses::timelines::StackTimelines;
use crate::folded::{self, Field};
use crate::model::figures::{Figure, Figures};
use crate::model::moment::{Moment, Window};
use crate::pipeline::{Pipeline, SILENT};
use crate::replay::{Histograms, Observers, ProcessFacts, ProcessFolder, ProcessSummary, ReplayOptions, Row, Snapshot};
use crate::symbols::SymbolOptions;
use crate::trace::{Step, Trace};
use anyhow::Result;
use generate::{MARKS, Random, Written};
use hashbrown::HashMap;
use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::SystemTime;
use track_format::process::{ProcessId, liveness_byte};

const ALL_APART: KeptApart = KeptApart { processes: usize::MAX, bytes: u64::MAX };

/// `FOLDING_SEEDS` widens a run.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("FOLDING_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Shows a process as running, until the file is closed.
fn liveness_lock(path: &Path, process: ProcessId) -> File {
    let (file, l_start) = (File::open(path).unwrap(), liveness_byte(process) as _);
    let range = libc::flock { l_type: libc::F_RDLCK as _, l_whence: 0, l_start, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and the call only reads `range`.
    assert_eq!(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range) }, 0);
    file
}

/// A reader waits a moment for more of a file that was just written.
fn backdate(file: &File) {
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

/// Applies a step as far as a kill in the middle of it may let it come.
fn tear(step: &Step, file: &File) {
    match step {
        Step::Write(offset, bytes) if bytes.len() > 512 => Step::Write(*offset, bytes[..bytes.len() / 2].to_vec()),
        Step::Copy(from, to) => Step::Copy(from.start..from.start.midpoint(from.end), *to),
        _ => return,
    }
    .apply(file)
    .unwrap();
}

/// Writes a run to a file and folds it now and then. The second fold is killed at the step `killed_at`, if any.
/// Gives how many folds were begun.
fn record(path: &Path, members: &[Written], random: &mut Random, apart: KeptApart, killed_at: Option<usize>) -> usize {
    let mut appending = OpenOptions::new().create_new(true).append(true).open(path).unwrap();
    let file = OpenOptions::new().read(true).write(true).open(path).unwrap();
    let (mut locks, mut folds) = (HashMap::new(), 0);
    for member in members {
        locks.entry(member.process).or_insert_with(|| liveness_lock(path, member.process));
        appending.write_all(&member.bytes).unwrap();
        locks.retain(|&process, _| process != member.process || !member.is_last);
        backdate(&file);
        if random.below(5) != 0 || killed_at.is_some() && folds == 2 {
            continue;
        }
        let trace = Trace::of_file(path, &file).unwrap();
        let cut = trace.cut_leaving(random.below(3) * 12_000);
        let image = rolling::image(&trace, cut, apart, || true).unwrap();
        let Some(rewrite) = trace.plan_rewrite(cut, image, file.metadata().unwrap().len()).unwrap() else { continue };
        folds += 1;
        let steps = rewrite.staging.iter().chain(&rewrite.moving).filter(|step| !matches!(step, Step::Sync));
        for (position, step) in steps.enumerate() {
            if folds == 2 && killed_at == Some(position) {
                tear(step, &file);
                break;
            }
            step.apply(&file).unwrap();
        }
    }
    backdate(&file);
    folds
}

fn open(path: &Path) -> Pipeline {
    Pipeline::open(&[path], SymbolOptions::default()).unwrap()
}

fn plain(folder: &Path, members: &[Written]) -> Pipeline {
    let path = folder.join("plain");
    fs::write(&path, members.iter().flat_map(|member| member.bytes.clone()).collect::<Vec<_>>()).unwrap();
    backdate(&File::open(&path).unwrap());
    open(&path)
}

/// All that a replay has found of a process. `is_exact` adds what depends on how accounts are divided.
fn described(process: &ProcessSummary, is_exact: bool) -> Vec<String> {
    let ProcessSummary { facts, stacks, heaps } = process;
    let threads = BTreeMap::from_iter(&facts.threads);
    let mut lines = vec![
        format!("{:?} {threads:?}", ProcessFacts { threads: HashMap::new(), ..facts.clone() }),
        format!("{:?} {:?} {:?} {:?}", stacks.frames, stacks.nodes, stacks.modules, stacks.named),
    ];
    if let Some(scans) = &stacks.scans {
        lines.push(format!("{:?}", (&scans.ended_later, &scans.in_realloc, &scans.failure)));
        if let Some(scan) = &scans.last {
            let blocks = (0..scan.blocks.count()).map(|it| (scan.blocks.start(it), scan.blocks.origin(it).account));
            lines.push(format!("{:?}", (Vec::from_iter(blocks), &scan.graph, &scan.roots, &scan.strays, &scan.doubt)));
        }
    }
    for heap in heaps {
        lines.push(format!("{:?}", (&heap.name, heap.kind, heap.peak, heap.fullness, &heap.faults, &heap.timeline)));
        for Row { account, stack, thread, name, figures, errors, counters } in &heap.rows {
            let mut shape = Histograms::default();
            heap.shapes.add_to(&mut shape, *account, *counters);
            let (short_lived, bins) = (heap.shapes.short_lived(*account), (shape.sizes(), shape.lifetimes()));
            let copies = heap.shapes.copies.get(account).filter(|_| is_exact);
            lines.push(format!(
                "{:?}",
                (account, stack, thread, name, figures, errors, short_lived, bins, shape.reallocs, copies)
            ));
        }
        let changes = heap.history.changes().filter(|(_, change)| change.bytes != 0);
        lines.extend(changes.map(|(slot, it)| format!("{:?}", (slot, it.account(), it.course(), it.bytes))));
        lines.extend(is_exact.then(|| format!("{:?}", heap.history)));
    }
    lines
}

/// What a replay gives. With threads apart it also has the page's timelines.
fn findings(pipeline: &Pipeline, options: &ReplayOptions) -> Result<Vec<String>> {
    let observers = |facts: &ProcessFacts| {
        if options.by_thread { Observers::of(StackTimelines::new(facts, false)) } else { Observers::default() }
    };
    let (snapshot, observers) = pipeline.observe(options, observers, SILENT)?;
    let mut lines = snapshot.damage.clone();
    for (process, observers) in snapshot.processes.iter().zip(&observers) {
        lines.extend(described(process, options.by_thread));
        for heap in process.heaps.iter().filter_map(|heap| observers.get::<StackTimelines>()?.heap(&heap.name)) {
            let readings = heap.levels.readings(64_000).into_iter().map(|it| (it.time_us, it.changes));
            let lasting = BTreeMap::from_iter(heap.lasting.iter().map(|(owner, bytes)| (owner, format!("{bytes:.3}"))));
            lines.push(format!("{:?} {:?} {lasting:?}", heap.owners, Vec::from_iter(readings)));
        }
    }
    Ok(lines)
}

#[track_caller]
fn assert_same(found: Vec<String>, expected: &[String], case: &str) {
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found, expected, "{case}");
    }
    assert_eq!(found.len(), expected.len(), "{case}");
}

fn moment(random: &mut Random) -> Moment {
    match random.below(8) {
        0 => Moment::Peak,
        1 => Moment::Mark(MARKS[random.below(3) as usize].to_owned()),
        _ => Moment::Time(random.below(4_000_000)),
    }
}

#[test]
fn a_folded_trace_gives_what_a_plain_one_does_or_refuses_the_range() {
    let (mut answered, mut refused) = (0, 0);
    for seed in seeds(12) {
        let (mut random, folder) = (Random(seed), tempfile::tempdir().unwrap());
        let members = generate::run(&mut random, 1 + seed % 3);
        let (plain, path, compacted) =
            (plain(folder.path(), &members), folder.path().join("a"), folder.path().join("b"));
        // A rewrite has ten steps.
        let killed_at = Some(seed as usize % 12).filter(|&step| step < 10);
        assert!(record(&path, &members, &mut random, ALL_APART, killed_at) >= 2 || seed >= 12, "seed {seed}");
        let mut folded = open(&path);
        fs::write(&compacted, folded.compact(SILENT).unwrap().0).unwrap();
        backdate(&File::open(&compacted).unwrap());
        for by_thread in [false, true] {
            let options = ReplayOptions { by_thread, ..ReplayOptions::default() };
            let (expected, case) = (findings(&plain, &options).unwrap(), format!("seed {seed}, {options:?}"));
            assert!(!expected.iter().any(|line| line.contains("damaged")), "{case}");
            assert_same(findings(&folded, &options).unwrap(), &expected, &case);
            assert_same(findings(&open(&compacted), &options).unwrap(), &expected, &case);
        }
        for round in 0..3 {
            let since = if round % 3 == 0 { Moment::Start } else { moment(&mut random) };
            let at = if round % 3 == 1 { Moment::End } else { moment(&mut random) };
            let options = ReplayOptions {
                window: Window { since, at },
                by_thread: (round + seed) % 2 == 0,
                ..Default::default()
            };
            let Ok(expected) = findings(&plain, &options) else { continue };
            match findings(&folded, &options) {
                Ok(found) => {
                    assert_same(found, &expected, &format!("seed {seed}, {options:?}"));
                    answered += 1;
                }
                Err(error) => {
                    assert!(error.to_string().contains("were folded, so a range"), "seed {seed}: {error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(answered >= 5 && refused >= 5, "{answered} {refused}");
}

/// The files are never regenerated. Each pair is one generated run, as it was written and as a release folded it.
#[test]
fn every_field_of_a_released_fold_keeps_its_meaning() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures");
    for run in ["exact", "sampled"] {
        let [plain, folded] = ["events", "folds"].map(|form| open(&fixtures.join(format!("v2.{run}.{form}"))));
        assert!(folded.traces()[0].processes()[0].fold.is_some());
        for by_thread in [false, true] {
            let options = ReplayOptions { by_thread, ..ReplayOptions::default() };
            assert_same(findings(&folded, &options).unwrap(), &findings(&plain, &options).unwrap(), run);
        }
    }
}

/// The figures of each stack and name of each heap over all processes, with the peak of the highest.
fn by_stack(snapshot: &Snapshot) -> BTreeMap<String, (Figures, i64)> {
    let mut sums = BTreeMap::<_, (Figures, i64)>::new();
    for (position, process) in snapshot.processes.iter().enumerate() {
        let stacks = &process.stacks;
        for (heap, row) in process.heaps.iter().flat_map(|heap| heap.rows.iter().map(move |row| (heap, row))) {
            let nodes = std::iter::successors(Some(row.stack), |&id| Some(stacks.nodes[id as usize].parent));
            let frames =
                nodes.take_while(|&id| id != 0).map(|id| stacks.frames[stacks.nodes[id as usize].frame as usize]);
            let frames = frames.map(|frame| match stacks.named.get(&frame) {
                Some(name) => name.function.to_string(),
                None => (frame.address() - stacks.modules[&frame.module()].bias).to_string(),
            });
            // The other heaps often have equal peaks in several processes, and then either may be taken.
            let peak = snapshot.peak_of(&heap.name).unwrap();
            let peak_bytes = if peak.0 == position && heap.name == "malloc" { row.figures.peak_bytes } else { 0 };
            let sum = sums.entry(format!("{} {:?} {:?}", heap.name, row.name, Vec::from_iter(frames))).or_default();
            sum.0 += Figures { peak_bytes, ..row.figures };
            sum.1 += heap.shapes.short_lived(row.account);
            sums.entry(format!("peak of {}", heap.name)).or_default().1 = peak.1.bytes;
        }
    }
    sums
}

#[test]
fn merged_processes_and_threads_add_up_to_the_same_figures() {
    let (mut merged_processes, mut merged_threads) = (0, 0);
    for seed in seeds(10) {
        let (mut random, folder) = (Random(seed), tempfile::tempdir().unwrap());
        let members = generate::run(&mut random, if seed % 3 == 0 { 2000 } else { 2 });
        let (plain, path) = (plain(folder.path(), &members), folder.path().join("a"));
        record(&path, &members, &mut random, KeptApart { processes: seed as usize % 2, bytes: u64::MAX }, None);
        let options = ReplayOptions::default();
        let [expected, found] = [plain, open(&path)].map(|pipeline| pipeline.replay(&options, SILENT).unwrap());
        let count = found.processes.iter().map(|process| process.stacks.merged_processes.max(1)).sum::<u64>();
        assert_eq!((count, &found.damage), (expected.processes.len() as u64, &expected.damage), "seed {seed}");
        merged_processes += expected.processes.len() - found.processes.len();
        merged_threads += usize::from(found.processes[0].facts.threads.contains_key(&0));
        // Estimates are rounded for each process, or for their sum.
        let slack = if expected.sample_bytes().is_some() { 16 } else { 0 };
        let (expected, found) = (by_stack(&expected), by_stack(&found));
        assert!(expected.keys().eq(found.keys()), "seed {seed}");
        for ((stack, expected), found) in expected.iter().zip(found.values()) {
            let mut differences = Figure::ALL.iter().map(|&it| expected.0[it].abs_diff(found.0[it]));
            let is_close = differences.all(|it| it <= slack) && expected.1.abs_diff(found.1) <= slack;
            assert!(is_close, "seed {seed}, {stack}: {found:?} for {expected:?}");
        }
    }
    assert!(merged_processes >= 10 && merged_threads >= 1, "{merged_processes} {merged_threads}");
}

/// Sums may wrap in a release, so only the checks of numbers that are positions are tried here.
#[test]
fn a_fold_that_names_what_it_lacks_is_refused() {
    let (mut random, folder) = (Random(1), tempfile::tempdir().unwrap());
    let pipeline = plain(folder.path(), &generate::run(&mut random, 2));
    let observers = |facts: &ProcessFacts| Observers::of(StackTimelines::new(facts, false));
    let (trace, process) = (&pipeline.traces()[0], &pipeline.traces()[0].processes()[0]);
    let folder = ProcessFolder::new(trace, &observers).unwrap();
    let sound = folder.fold(process, (&process.events, false), 0, |_| true).unwrap();
    let bytes = sound.to_bytes();
    assert!(folder.tidy(process, &folded::Process::take(&mut &*bytes).unwrap()).is_ok());
    assert_eq!(folded::Process::take(&mut &bytes[..bytes.len() - 1]), None);
    let flaws: [fn(&mut folded::Process); 12] = [
        |it| it.heaps.truncate(1),
        |it| it.heaps.swap(0, 2),
        |it| it.stacks.nodes[0].distance = 0,
        |it| it.stacks.frames.clear(),
        |it| it.heaps[0].accounts[0].stack = 1 << 20,
        |it| it.heaps[0].accounts[0].name = 9,
        |it| it.heaps[0].classes[0].class = 32,
        |it| it.heaps[0].slot_us = 0,
        |it| it.heaps[0].history.changes[0].account = 1 << 20,
        |it| it.heaps[0].levels.as_mut().unwrap().changes[0].account = 1 << 20,
        |it| it.handles[0].blocks[0].block.birth = 1 << 40,
        |it| it.scans.last.as_mut().unwrap().origins.clear(),
    ];
    for (position, flaw) in flaws.into_iter().enumerate() {
        let mut stored = sound.clone();
        flaw(&mut stored);
        assert!(folder.tidy(process, &stored).is_err_and(|it| it.to_string().contains("damaged")), "flaw {position}");
    }
}
