//! Warnings about what the recording could not see: memory, programs and callers.

use super::naming::Named;
use super::warnings::first_few;
use super::{CallTree, NodeId, Site, Truncation, Warning, WarningCode};
use crate::model::units;
use crate::replay::{MALLOC, ProcessFacts, ProcessSummary, Snapshot};
use hashbrown::HashMap;
use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use track_format::process::Origin;

/// Less than this is ordinary for stacks, static data and an allocator's own tables.
const NOTABLE_BYTES: u64 = 16 << 20;

/// For each process, whether it has a malloc of its own that is not recorded. One that reports its blocks through
/// `track.h` shows in their stacks.
pub(super) fn hidden_mallocs(snapshot: &Snapshot, named: &Named) -> Vec<bool> {
    let in_malloc = LazyCell::new(|| named.tree.innermost(|frame| frame.function.as_deref() == Some("malloc")));
    let is_hidden = |(process, nodes): (&ProcessSummary, &Vec<NodeId>)| {
        let mut rows = process.heap(MALLOC).into_iter().flat_map(|heap| &heap.rows);
        !process.facts.start.hiding_allocator.is_empty()
            && !rows.any(|row| in_malloc[nodes[row.stack as usize] as usize].is_some())
    };
    snapshot.processes.iter().map(|process| &**process).zip(&named.nodes).map(is_hidden).collect()
}

pub(super) fn of_memory(snapshot: &Snapshot, hidden_mallocs: &[bool]) -> Vec<Warning> {
    let (mut hidden, mut unexplained) = (BTreeMap::new(), Vec::new());
    let mut held = HashMap::new();
    for (process, &is_hidden) in snapshot.processes.iter().map(|process| &process.facts).zip(hidden_mallocs) {
        // A forked child may be the first to touch what its ancestors allocated.
        let inherited = match process.start.origin {
            Origin::Fork(_) => process.parent.and_then(|parent| held.get(&parent.key).copied()).unwrap_or(0),
            _ => 0_u64,
        };
        held.insert(process.key, inherited.saturating_add(process.most_held_bytes));
        if is_hidden {
            hidden.entry(&process.start.hiding_allocator).or_insert((process, 0)).1 += 1;
        } else if let Some(parts) = process.rss_parts.filter(|_| !process.missed_allocations) {
            let sure = parts.unexplained_bytes.saturating_sub(inherited).saturating_sub(process.rss_doubt_bytes);
            if sure >= NOTABLE_BYTES.max((process.peak_rss_bytes - parts.recorder_bytes) / 4) {
                unexplained.push((parts.unexplained_bytes, process));
            }
        }
    }
    unexplained.sort_by_key(|&(bytes, _)| Reverse(bytes));
    let unexplained = unexplained.into_iter().map(|(bytes, process)| unexplained_message(process, bytes));
    first_few(WarningCode::UntrackedMemory, hidden.into_values().map(hidden_message).chain(unexplained).collect())
        .collect()
}

fn hidden_message((process, count): (&ProcessFacts, i64)) -> String {
    let module = String::from_utf8_lossy(&process.start.hiding_allocator);
    let cure = if module.contains(".so") {
        "put libtrack.so before it in LD_PRELOAD"
    } else {
        "link the allocator as a shared library, or build without it"
    };
    let who = match count {
        1 => format!("{} uses", process.label()),
        _ => format!("{} and {} use", process.label(), units::counted(count - 1, "more process")),
    };
    format!("{who} the malloc in {module}, so only its mappings are seen, in the mmap heap; for its blocks, {cure}")
}

fn unexplained_message(process: &ProcessFacts, bytes: u64) -> String {
    let allocator = String::from_utf8_lossy(&process.start.allocator);
    let suspect = if allocator.is_empty() || allocator.contains("libc.so") {
        "a built-in allocator that calls the kernel directly".to_owned()
    } else {
        format!("memory that {allocator} keeps, or hands out by calls of its own")
    };
    format!(
        "{} of the {} peak RSS of {} is in no recorded heap; the likely cause is {suspect}, \
         or else brk, thread stacks, static data or fragmentation",
        units::bytes(bytes as i64),
        units::bytes(process.peak_rss_bytes as i64),
        process.label(),
    )
}

pub(super) fn of_launches(snapshot: &Snapshot) -> Vec<Warning> {
    let mut programs = BTreeMap::<&str, (u32, i64)>::new();
    for launch in &snapshot.untraced {
        programs.entry(&launch.path).or_insert((launch.pid, 0)).1 += 1;
    }
    let message = |(path, (pid, count)): (&str, (u32, i64))| {
        let program = if path.is_empty() { "a program" } else { path };
        let which = if count == 1 { format!("pid {pid}") } else { units::counted(count, "time") };
        format!(
            "{program} was started ({which}) but not recorded; it may be static, setuid or of another architecture, \
             or its environment was cleared"
        )
    };
    first_few(WarningCode::Incomplete, programs.into_iter().map(message).collect()).collect()
}

pub(super) fn of_stacks(tree: &CallTree, sites: &[Site]) -> Option<Warning> {
    tree.calls.iter().find(|call| call.truncation == Some(Truncation::Broken))?;
    // For each node of a broken stack, the outermost node with a frame.
    let mut last_found = vec![None; tree.node_count()];
    for node in 1..tree.node_count() as u32 {
        let parent = tree.parent(node);
        let is_break = |node| tree.calls[tree.call_id(node) as usize].truncation == Some(Truncation::Broken);
        last_found[node as usize] = last_found[parent as usize].or(is_break(parent).then_some(node));
    }
    let (mut total, mut by_module) = (0_i64, BTreeMap::<_, i64>::new());
    for stack in sites.iter().flat_map(|site| &site.stacks) {
        total = total.saturating_add(stack.figures.allocated_bytes);
        if let Some(frame) = last_found[stack.node as usize].and_then(|node| tree.frames_of(node).next()) {
            let bytes = by_module.entry(frame.module.as_ref().map(|module| &module.name)).or_default();
            *bytes = bytes.saturating_add(stack.figures.allocated_bytes);
        }
    }
    let broken = by_module.values().copied().fold(0, i64::saturating_add);
    let has_generated_code = by_module.contains_key(&None);
    let (module, _) = by_module.into_iter().max_by_key(|&(_, bytes)| bytes).filter(|_| broken > total / 10)?;
    let cause = match module {
        None => "generated code, which has no unwind information".to_owned(),
        // The engines that generate code also build some of it into their own files.
        Some(module) if has_generated_code => {
            format!("{module} and in generated code, which has no unwind information")
        }
        Some(module) => format!(
            "{module}, where unwind information is missing; unless that code is generated or assembly, \
             build it with -fasynchronous-unwind-tables"
        ),
    };
    let share = units::percent(broken, total);
    let message = format!("the stacks of {share} of the allocated bytes end early, mostly in {cause}");
    Some(Warning { code: WarningCode::BrokenStacks, message })
}
