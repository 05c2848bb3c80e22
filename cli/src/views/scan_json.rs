//! What scans show, for programs.

use crate::profile::{
    Amount, BlockKind, BlockState, Frame, HeldPath, LostOwner, Reachability, Root, RootClass, RootShare, ScanFacts,
};
use serde::Serialize;
use std::borrow::Cow;

#[derive(Serialize)]
pub struct ReachabilityEntry<'a> {
    scans: Vec<ScanEntry<'a>>,
    why_no_verdict: Option<&'a str>,
    retained_is_lower_bound: bool,
    owners: Option<Vec<OwnerEntry<'a>>>,
    roots: Vec<RootShareEntry<'a>>,
}

#[derive(Serialize)]
struct ScanEntry<'a> {
    process: usize,
    label: &'a str,
    time_ms: u64,
    pause_us: u64,
    at_exit: bool,
    cleared: bool,
    unseen_blocks: bool,
}

#[derive(Serialize)]
struct AmountEntry {
    bytes: i64,
    allocations: i64,
}

#[derive(Serialize)]
struct CodeEntry<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<String>,
}

#[derive(Serialize)]
struct KindEntry<'a> {
    #[serde(flatten)]
    site: CodeEntry<'a>,
    own: Option<CodeEntry<'a>>,
    #[serde(rename = "type")]
    class: Option<&'a str>,
}

#[derive(Serialize)]
struct BlocksEntry<'a> {
    #[serde(flatten)]
    kind: KindEntry<'a>,
    #[serde(flatten)]
    amount: AmountEntry,
}

#[derive(Serialize)]
struct OwnerEntry<'a> {
    cycle: bool,
    count: i64,
    #[serde(flatten)]
    amount: AmountEntry,
    members: Vec<BlocksEntry<'a>>,
    holds: Vec<BlocksEntry<'a>>,
}

#[derive(Serialize)]
struct RootEntry<'a> {
    kind: RootClass,
    name: Option<&'a str>,
    module: Option<&'a str>,
    label: String,
}

#[derive(Serialize)]
struct RootShareEntry<'a> {
    root: RootEntry<'a>,
    #[serde(flatten)]
    amount: AmountEntry,
    retained_bytes: i64,
    paths: Vec<PathEntry<'a>>,
}

#[derive(Serialize)]
struct StepEntry<'a> {
    #[serde(flatten)]
    kind: KindEntry<'a>,
    allocations: i64,
    linked: bool,
}

#[derive(Serialize)]
pub struct PathEntry<'a> {
    root: RootEntry<'a>,
    steps: Vec<Option<StepEntry<'a>>>,
    #[serde(flatten)]
    amount: AmountEntry,
}

#[derive(Serialize)]
pub struct StateEntry<'a> {
    state: &'static str,
    held_by: Option<PathEntry<'a>>,
    retained_bytes: Option<i64>,
    owners: Vec<KindEntry<'a>>,
    in_cycle: bool,
}

/// `top` limits each list, unless it is 0.
pub fn reachability_entry(found: &Reachability, top: usize) -> ReachabilityEntry<'_> {
    let count = if top == 0 { usize::MAX } else { top };
    ReachabilityEntry {
        scans: found.scans.iter().map(scan_entry).collect(),
        why_no_verdict: found.why_no_verdict.as_deref(),
        retained_is_lower_bound: found.is_retained_too_low,
        owners: found.has_verdict.then(|| found.owners.iter().take(count).map(owner_entry).collect()),
        roots: found.roots.iter().take(count).map(root_share_entry).collect(),
    }
}

fn scan_entry(scan: &ScanFacts) -> ScanEntry<'_> {
    let &ScanFacts { process, time_us, pause_us, at_exit, cleared, has_unseen_blocks: unseen_blocks, .. } = scan;
    ScanEntry { process, label: &scan.label, time_ms: time_us / 1000, pause_us, at_exit, cleared, unseen_blocks }
}

fn amount_entry(amount: Amount) -> AmountEntry {
    AmountEntry { bytes: amount.bytes, allocations: amount.blocks }
}

fn kind_entry(kind: &BlockKind) -> KindEntry<'_> {
    let own = kind.own.as_ref().map(|own| code_entry(Some(own)));
    KindEntry { site: code_entry(kind.site.as_ref()), own, class: kind.class.as_deref() }
}

fn code_entry(site: Option<&Frame>) -> CodeEntry<'_> {
    CodeEntry {
        function: site.and_then(|site| site.function.as_deref()),
        file: site.and_then(|site| site.file.as_deref()),
        line: site.and_then(|site| site.line),
        module: site.and_then(|site| site.module.as_ref()).map(|module| module.path.to_string_lossy()),
        offset: site.and_then(|site| site.offset).map(|offset| format!("{offset:#x}")),
    }
}

fn blocks_entries(kinds: &[(BlockKind, Amount)]) -> Vec<BlocksEntry<'_>> {
    kinds.iter().map(|(kind, amount)| BlocksEntry { kind: kind_entry(kind), amount: amount_entry(*amount) }).collect()
}

fn owner_entry(owner: &LostOwner) -> OwnerEntry<'_> {
    OwnerEntry {
        cycle: owner.is_cycle,
        count: owner.count,
        amount: amount_entry(owner.amount),
        members: blocks_entries(&owner.members),
        holds: blocks_entries(&owner.held),
    }
}

fn root_entry(root: &Root) -> RootEntry<'_> {
    RootEntry { kind: root.class, name: root.name.as_deref(), module: root.module.as_deref(), label: root.label() }
}

fn root_share_entry(share: &RootShare) -> RootShareEntry<'_> {
    RootShareEntry {
        root: root_entry(&share.root),
        amount: amount_entry(share.amount),
        retained_bytes: share.retained_bytes,
        paths: path_entries(&share.paths),
    }
}

fn path_entry(path: &HeldPath) -> PathEntry<'_> {
    let steps = path.steps.iter().map(|step| {
        Some(StepEntry { kind: kind_entry(step.kind.as_ref()?), allocations: step.blocks, linked: step.is_linked })
    });
    PathEntry { root: root_entry(&path.root), steps: steps.collect(), amount: amount_entry(path.amount) }
}

pub fn path_entries(paths: &[HeldPath]) -> Vec<PathEntry<'_>> {
    paths.iter().map(path_entry).collect()
}

pub fn state_entry(state: &BlockState) -> StateEntry<'_> {
    let unknown =
        StateEntry { state: "unknown", held_by: None, retained_bytes: None, owners: Vec::new(), in_cycle: false };
    match state {
        BlockState::Reachable { path, retained_bytes } => StateEntry {
            state: "reachable",
            held_by: Some(path_entry(path)),
            retained_bytes: Some(*retained_bytes),
            ..unknown
        },
        BlockState::Lost { owner, in_cycle } => {
            StateEntry { state: "lost", owners: owner.iter().map(kind_entry).collect(), in_cycle: *in_cycle, ..unknown }
        }
        BlockState::Unknown => unknown,
    }
}
