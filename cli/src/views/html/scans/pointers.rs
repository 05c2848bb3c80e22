//! What is lost and who holds the rest, of a run or of one process.

use crate::profile::{
    Amount, BlockKind, Holder, HolderKind, LostOwner, NodeId, Reachability, ScanFacts, Site, TypeShare,
};
use crate::symbols::shorten;
use crate::views::html::pruning::PrunedStacks;
use crate::views::names::{self, ShortName};
use serde::Serialize;

/// The lengths of a run's lists.
const OWNERS: usize = 400;
const HOLDERS: usize = 3000;
const TYPES: usize = 1000;
const SCANS: usize = 1000;
/// The kinds of block, and the stacks, that are listed under an owner.
const KINDS: usize = 12;
const STACKS: usize = 5;

/// Bytes and blocks.
type Pair = [i64; 2];

fn pair(Amount { bytes, blocks }: Amount) -> Pair {
    [bytes, blocks]
}

/// The first items of a list, with the count and the sum of the others.
#[derive(Serialize)]
struct Listed<T> {
    top: Vec<T>,
    others: usize,
    rest: Pair,
}

fn listed<S, T>(all: &[S], most: usize, amount: impl Fn(&S) -> Amount, item: impl FnMut(&S) -> T) -> Listed<T> {
    let (top, others) = all.split_at(most.min(all.len()));
    let mut rest = Amount::default();
    for other in others {
        rest += amount(other);
    }
    Listed { top: top.iter().map(item).collect(), others: others.len(), rest: pair(rest) }
}

#[derive(Serialize)]
pub struct PointerData {
    process: Option<usize>,
    scans: Vec<ScanEntry>,
    /// What is lost and what is reachable, if some process was judged.
    verdict: Option<[Pair; 2]>,
    why_no_verdict: Option<String>,
    retained_too_low: bool,
    owners: Listed<OwnerEntry>,
    holders: Vec<HolderEntry>,
    held: Pair,
    types: Listed<TypeEntry>,
}

#[derive(Serialize)]
struct ScanEntry {
    label: String,
    time_us: u64,
    at_exit: bool,
    unseen_blocks: bool,
}

/// A kind of block. It is named after the user's own code, and `via` is then the site, if that is a dependency's.
#[derive(Serialize)]
struct KindEntry {
    name: String,
    place: String,
    via: Option<String>,
    class: Option<String>,
    site: String,
}

#[derive(Serialize)]
struct OwnerEntry {
    cycle: bool,
    count: i64,
    amount: Pair,
    members: Listed<(KindEntry, Pair)>,
    held: Listed<(KindEntry, Pair)>,
    stacks: Listed<(u32, i64)>,
}

/// It has a root's label or a kind, unless it stands for steps that are left out.
#[derive(Serialize)]
struct HolderEntry {
    parent: Option<u32>,
    root: Option<String>,
    kind: Option<KindEntry>,
    linked: bool,
    own: Pair,
    held: Pair,
    retained: i64,
}

#[derive(Serialize)]
struct TypeEntry {
    name: Option<String>,
    full: Option<String>,
    lost: Pair,
    reachable: Pair,
    retained: i64,
}

/// The stacks that [`PointerData::new`] will name, each with its bytes.
pub fn shown_stacks(found: &Reachability, divisor: usize) -> impl Iterator<Item = (NodeId, i64)> {
    found.owners.iter().take(OWNERS / divisor).flat_map(|owner| owner.stacks.iter().take(STACKS).copied())
}

impl PointerData {
    /// Its lists are `divisor` times shorter than the longest.
    pub fn new(process: Option<usize>, found: &Reachability, divisor: usize, stacks: &mut PrunedStacks) -> Self {
        let holdings = &found.holdings;
        let scan = |scan: &ScanFacts| ScanEntry {
            label: scan.label.clone(),
            time_us: scan.time_us,
            at_exit: scan.at_exit,
            unseen_blocks: scan.has_unseen_blocks,
        };
        let of_type = |share: &TypeShare| {
            let mut amount = share.lost;
            amount += share.reachable;
            amount
        };
        Self {
            process,
            scans: found.scans.iter().take(SCANS).map(scan).collect(),
            verdict: found.has_verdict.then(|| [found.lost, found.reachable].map(pair)),
            why_no_verdict: found.why_no_verdict.clone(),
            retained_too_low: found.is_retained_too_low || holdings.is_retained_too_low,
            owners: listed(&found.owners, OWNERS / divisor, |owner| owner.amount, |owner| owner_entry(owner, stacks)),
            holders: holdings.holders.iter().take(HOLDERS / divisor).map(holder_entry).collect(),
            held: pair(holdings.total),
            types: listed(&holdings.types, TYPES / divisor, of_type, type_entry),
        }
    }
}

fn kind_entry(BlockKind { site, own, class }: &BlockKind) -> KindEntry {
    let no_stack = || ShortName { what: "(no stack)".to_owned(), place: String::new() };
    let ShortName { what, place } = own.as_ref().or(site.as_ref()).map_or_else(no_stack, names::frame);
    KindEntry {
        name: what,
        place,
        via: site.as_ref().filter(|_| own.is_some() && own != site).map(|site| names::with_place(&names::frame(site))),
        class: class.as_deref().map(shorten),
        site: Site::id_of(site.as_ref()),
    }
}

fn owner_entry(owner: &LostOwner, stacks: &mut PrunedStacks) -> OwnerEntry {
    let kinds = |kinds: &[(BlockKind, Amount)]| listed(kinds, KINDS, |it| it.1, |it| (kind_entry(&it.0), pair(it.1)));
    OwnerEntry {
        cycle: owner.is_cycle,
        count: owner.count,
        amount: pair(owner.amount),
        members: kinds(&owner.members),
        held: kinds(&owner.held),
        stacks: listed(&owner.stacks, STACKS, |it| Amount { bytes: it.1, blocks: 0 }, |it| (stacks.node(it.0), it.1)),
    }
}

fn holder_entry(holder: &Holder) -> HolderEntry {
    let (root, kind, linked) = match &holder.what {
        HolderKind::Root(root) => (Some(root.label()), None, false),
        HolderKind::Step(step) => (None, step.kind.as_ref().map(kind_entry), step.is_linked),
    };
    let Holder { parent, own, held, retained_bytes, .. } = *holder;
    HolderEntry { parent, root, kind, linked, own: pair(own), held: pair(held), retained: retained_bytes }
}

fn type_entry(share: &TypeShare) -> TypeEntry {
    TypeEntry {
        name: share.class.as_deref().map(shorten),
        full: share.class.as_deref().map(str::to_owned),
        lost: pair(share.lost),
        reachable: pair(share.reachable),
        retained: share.retained_bytes,
    }
}
