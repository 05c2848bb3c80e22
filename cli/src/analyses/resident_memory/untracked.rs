//! Finds the processes whose resident memory is not in any recorded heap.

use crate::model::heap_kind::MALLOC;
use crate::model::ids::NodeId;
use crate::model::rss_parts::RssPart;
use crate::model::units;
use crate::profile::{Analysis, NamedStacks, Report, Warning, WarningCode, first_few};
use crate::replay::{PeakRss, ProcessFacts, ProcessSummary, Snapshot};
use crate::symbols::is_system_allocator;
use hashbrown::HashMap;
use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use track_format::process::Origin;

/// Less than this is ordinary for an allocator's own tables, and for what an estimate cannot place.
const NOTABLE_BYTES: u64 = 16 << 20;

/// The memory that the heaps do not explain, and whether a hidden allocator is the cause.
pub(crate) struct UntrackedMemory {
    hides_malloc: bool,
    warnings: Vec<Warning>,
}

impl UntrackedMemory {
    pub fn find(snapshot: &Snapshot, named: &NamedStacks) -> Self {
        let hidden = hidden_mallocs(snapshot, named);
        Self { hides_malloc: hidden.contains(&true), warnings: memory_warnings(snapshot, &hidden) }
    }
}

impl Analysis for UntrackedMemory {
    fn take_warnings(&mut self) -> Vec<Warning> {
        std::mem::take(&mut self.warnings)
    }

    fn finish(&mut self, report: &mut Report) {
        report.profile.hides_malloc = self.hides_malloc;
    }
}

/// For each process, whether it has a malloc of its own that is not recorded. One that reports its blocks through
/// `track.h` shows in their stacks.
fn hidden_mallocs(snapshot: &Snapshot, named: &NamedStacks) -> Vec<bool> {
    let in_malloc = LazyCell::new(|| named.tree.innermost(|frame| frame.function.as_deref() == Some("malloc")));
    let is_hidden = |(process, nodes): (&ProcessSummary, &Vec<NodeId>)| {
        let mut rows = process.heap(MALLOC).into_iter().flat_map(|heap| &heap.rows);
        !process.facts.start.hiding_allocator.is_empty()
            && !is_patched(process)
            && !rows.any(|row| in_malloc[nodes[row.stack as usize] as usize].is_some())
    };
    snapshot.processes.iter().map(|process| &**process).zip(&named.nodes).map(is_hidden).collect()
}

/// Whether the module whose malloc hides the hooks is recorded as a built-in allocator. The program goes by the name
/// that it was started with.
fn is_patched(process: &ProcessSummary) -> bool {
    let start = &process.facts.start;
    let hiding = Path::new(OsStr::from_bytes(&start.hiding_allocator));
    let is_program = !hiding.to_string_lossy().contains(".so");
    let is_hiding = |path: &Path| {
        path.file_name() == hiding.file_name() || is_program && path.as_os_str().as_bytes() == start.executable
    };
    process.stacks.blind_spots.recorded().any(is_hiding)
}

fn memory_warnings(snapshot: &Snapshot, hidden_mallocs: &[bool]) -> Vec<Warning> {
    let (mut hidden, mut unexplained) = (BTreeMap::new(), Vec::new());
    let mut held = HashMap::new();
    for (summary, &is_hidden) in snapshot.processes.iter().zip(hidden_mallocs) {
        let process = &summary.facts;
        // A forked child may be the first to touch what its ancestors allocated.
        let inherited = match process.start.origin {
            Origin::Fork(_) => process.parent.and_then(|parent| held.get(&parent.key).copied()).unwrap_or(0),
            _ => 0_u64,
        };
        held.insert(process.key, inherited.saturating_add(process.most_held_bytes));
        if is_hidden {
            hidden.entry(&process.start.hiding_allocator).or_insert((process, 0)).1 += 1;
        } else if let Some(peak) = summary.resident().and_then(|it| it.peak).filter(|_| !process.missed_allocations) {
            let estimated = peak.shares[RssPart::Unexplained].saturating_sub(process.rss_doubt_bytes);
            let sure = peak.stray_bytes.unwrap_or(estimated).saturating_sub(inherited);
            if sure >= NOTABLE_BYTES.max(peak.own_bytes / 4) {
                unexplained.push((peak, process));
            }
        }
    }
    unexplained.sort_by_key(|(peak, _)| Reverse(peak.shares[RssPart::Unexplained]));
    let unexplained = unexplained.into_iter().map(|(peak, process)| unexplained_message(process, &peak));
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

fn unexplained_message(process: &ProcessFacts, peak: &PeakRss) -> String {
    let allocator = String::from_utf8_lossy(&process.start.allocator);
    let is_glibc = allocator.is_empty() || is_system_allocator(Path::new(&*allocator));
    let kept = format!("memory that {allocator} keeps, or hands out by calls of its own");
    let unread = "no reading in the trace tells what it is";
    let others = "thread stacks, static data, brk, or a built-in allocator that calls the kernel directly";
    let cause = match (peak.stray_bytes, is_glibc) {
        (Some(_), _) if process.gpu.has_started() => {
            "it may be CUPTI's, whose blocks are not recorded, or come from a raw mmap call".to_owned()
        }
        (Some(_), true) => "it is no stack or static data either, so it comes from brk or a raw mmap call".to_owned(),
        (Some(_), false) => format!("it is {kept}, or comes from a raw mmap call"),
        (None, true) => format!("{unread}, and it may be memory that malloc holds free, {others}"),
        (None, false) => format!("{unread}, and it may be {kept}, {others}"),
    };
    format!(
        "{} of the {} peak RSS of {} is in no recorded heap; {cause}",
        units::bytes(peak.shares[RssPart::Unexplained] as i64),
        units::bytes(process.peak_rss_bytes as i64),
        process.label(),
    )
}
