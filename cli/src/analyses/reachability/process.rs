//! Analyses the scan of one process.

use super::algorithms::{Marking, Sets, for_each_lost_group};
use super::figures::{Place, Sums};
use super::holdings::{HoldingSums, Retainer};
use super::lost::{LostBlock, OwnerTallies};
use super::names::{Interner, block_kind, site_frame};
use super::paths::{PathId, PathTree};
use super::roots::Rooted;
use crate::model::graph::{BATCH, Graph, Vertex, preload};
use crate::model::ids::NodeId;
use crate::profile::{Amount, BlockState, CallTree, Part, Root, ScanGrouping};
use crate::replay::Scan;
use hashbrown::HashMap;
use std::sync::Arc;

const NO_CLASS: u32 = u32::MAX;

/// What the analyses of all processes add to.
#[derive(Default)]
pub struct Totals {
    pub paths: PathTree,
    pub owners: OwnerTallies,
    pub sums: Sums,
    pub holdings: HoldingSums,
    pub is_retained_too_low: bool,
}

/// A scan, and what the profile makes of each origin of its blocks.
pub struct ScannedProcess<'a> {
    pub scan: &'a Scan,
    pub tree: &'a CallTree,
    /// For each origin, its stack.
    pub nodes: Vec<NodeId>,
    /// For each origin, its place among the sites, unless it is of another heap, suppressed or filtered out.
    pub places: Vec<Option<Place>>,
    /// For each origin, whether its blocks count towards what others retain: they are in the heap and not suppressed.
    pub has_weight: Vec<bool>,
    /// The blocks that count for nothing, since the figures are of the process's end and they were freed before it.
    pub gone: Option<&'a [bool]>,
    /// For each of the scan's first words, its C++ class.
    pub classes: &'a [Option<Arc<str>>],
    pub grouping: Option<ScanGrouping>,
    /// Whether a block that no root leads to is lost.
    pub is_judged: bool,
    pub with_details: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fate {
    Held(PathId),
    Lost { is_indirect: bool },
}

/// The blocks that no figure tells apart: those of one origin, one first word and one fate.
struct Cohort {
    origin: u32,
    kind: u32,
    fate: Fate,
    amount: Amount,
    /// The lost bytes that are put down to these blocks.
    owned_bytes: i64,
    place: Option<Place>,
}

/// What decides a block's cohort: its origin, its class, and its own fate or the path of the block before it.
type CohortKey = (u32, u32, Fate);

struct Cohorts {
    /// For each block, its cohort. Until it has one, that is its first word's position, or [`NO_CLASS`].
    of_block: Vec<u32>,
    all: Vec<Cohort>,
    known: HashMap<CohortKey, u32>,
    latest: Option<(CohortKey, u32)>,
}

impl Cohorts {
    fn of(&self, block: Vertex) -> &Cohort {
        &self.all[self.of_block[block as usize] as usize]
    }
}

impl ScannedProcess<'_> {
    /// Adds the process to the totals. Gives the state of each of the `asked` blocks, and what is lost.
    pub fn analyse(
        &self,
        rooted: Rooted,
        asked: &[Vertex],
        totals: &mut Totals,
    ) -> (Vec<BlockState>, Vec<(Place, Amount)>) {
        let Rooted { marking, roots, targets } = rooted;
        let starts: Vec<_> = roots.into_iter().map(|root| totals.paths.start(root)).collect();
        let mut cohorts = self.new_cohorts();
        self.enrol_held(&marking, &starts, &mut cohorts, &mut totals.paths);
        let mut states = vec![BlockState::Unknown; asked.len()];
        if self.is_judged && marking.order().len() < self.scan.graph.node_count() {
            self.sort_lost(&marking, &mut cohorts, asked, &mut states, totals);
        }
        let is_reached: Vec<_> = asked.iter().map(|&block| marking.is_reached(block)).collect();
        drop(marking);

        let lost = self.add_cohorts(&mut cohorts, totals);
        let retained = self.add_retained(&cohorts, (&starts, &targets), asked, totals);
        if self.with_details {
            self.add_holdings(&cohorts, &targets, totals);
        }
        for (position, &block) in asked.iter().enumerate().filter(|&(position, _)| is_reached[position]) {
            if let Fate::Held(path) = cohorts.of(block).fate {
                let amount = Amount { bytes: self.scan.blocks.size(block) as i64, blocks: 1 };
                let path = totals.paths.describe(path, amount, self.tree);
                states[position] = BlockState::Reachable { path, retained_bytes: retained[position] as i64 };
            }
        }
        (states, lost)
    }

    fn new_cohorts(&self) -> Cohorts {
        let mut of_block = vec![NO_CLASS; self.scan.graph.node_count()];
        for &(block, first_word) in &self.scan.first_words {
            if self.classes[first_word as usize].is_some() {
                of_block[block as usize] = first_word;
            }
        }
        Cohorts { of_block, all: Vec::new(), known: HashMap::new(), latest: None }
    }

    fn amount_of(&self, block: Vertex) -> Amount {
        let is_gone = self.gone.is_some_and(|gone| gone[block as usize]);
        if is_gone { Amount::default() } else { Amount { bytes: self.scan.blocks.size(block) as i64, blocks: 1 } }
    }

    /// What a block adds to the bytes that others retain.
    fn weight_of(&self, block: Vertex) -> u64 {
        let counts = self.has_weight[self.scan.blocks.origin_id(block) as usize];
        if counts { self.amount_of(block).bytes as u64 } else { 0 }
    }

    /// Puts a block in its cohort. For one that is held, `fate` is that of the block or root before it.
    #[inline]
    fn enrol(&self, cohorts: &mut Cohorts, block: Vertex, fate: Fate, paths: &mut PathTree) {
        let key @ (origin, first_word, _) = (self.scan.blocks.origin_id(block), cohorts.of_block[block as usize], fate);
        let cohort = match cohorts.latest {
            Some((latest, cohort)) if latest == key => cohort,
            _ => *cohorts.known.entry(key).or_insert_with(|| {
                let class = self.classes.get(first_word as usize).cloned().flatten();
                let node = self.nodes[origin as usize];
                let kind = paths.kinds.id((site_frame(self.tree, node), self.tree.own_frame(node), class));
                let fate = if let Fate::Held(before) = fate { Fate::Held(paths.extend(before, kind)) } else { fate };
                let place = self.places[origin as usize];
                cohorts.all.push(Cohort { origin, kind, fate, amount: Amount::default(), owned_bytes: 0, place });
                cohorts.all.len() as u32 - 1
            }),
        };
        cohorts.latest = Some((key, cohort));
        cohorts.of_block[block as usize] = cohort;
        cohorts.all[cohort as usize].amount += self.amount_of(block);
    }

    fn enrol_held(&self, marking: &Marking, starts: &[PathId], cohorts: &mut Cohorts, paths: &mut PathTree) {
        for batch in marking.order().chunks(BATCH) {
            let own = |&block: &Vertex| self.scan.blocks.origin_id(block) ^ cohorts.of_block[block as usize];
            preload(batch.iter().map(|block| own(block) ^ marking.parent(*block)));
            preload(batch.iter().filter_map(|&block| cohorts.of_block.get(marking.parent(block) as usize).copied()));
            for &block in batch {
                let parent = marking.parent(block);
                let before = match parent.checked_sub(marking.block_count()) {
                    Some(root) => Fate::Held(starts[root as usize]),
                    None => cohorts.of(parent).fate,
                };
                self.enrol(cohorts, block, before, paths);
            }
        }
    }

    fn sort_lost(
        &self,
        marking: &Marking,
        cohorts: &mut Cohorts,
        asked: &[Vertex],
        states: &mut [BlockState],
        totals: &mut Totals,
    ) {
        for_each_lost_group(
            &self.scan.graph,
            |block| !marking.is_reached(block),
            |group| {
                for &block in group.owners {
                    self.enrol(cohorts, block, Fate::Lost { is_indirect: group.is_cycle() }, &mut totals.paths);
                }
                for &block in group.held {
                    self.enrol(cohorts, block, Fate::Lost { is_indirect: true }, &mut totals.paths);
                }
                self.charge_owners(cohorts, group.owners, group.held);
                totals.owners.add(group.owners, group.held, |block| {
                    let Cohort { origin, kind, place, .. } = *cohorts.of(block);
                    let amount = if place.is_some() { self.amount_of(block) } else { Amount::default() };
                    LostBlock { kind, node: self.nodes[origin as usize], amount }
                });
                for (block, state) in asked.iter().zip(&mut *states) {
                    let is_owner = group.owners.contains(block);
                    if is_owner || group.held.contains(block) {
                        let mut kinds = Interner::default();
                        for &owner in group.owners.iter().filter(|_| group.is_cycle() || !is_owner) {
                            kinds.id(cohorts.of(owner).kind);
                        }
                        let kinds = kinds.values.iter().map(|&kind| totals.paths.kinds.get(kind));
                        let owner = kinds.map(|kind| block_kind(self.tree, kind)).collect();
                        *state = BlockState::Lost { owner, in_cycle: is_owner && group.is_cycle() };
                    }
                }
            },
        );
    }

    /// Puts the `held` blocks down to an owner that the report counts. If there is none, each stands for itself.
    fn charge_owners(&self, cohorts: &mut Cohorts, owners: &[Vertex], held: &[Vertex]) {
        let counts = |cohorts: &Cohorts, block| cohorts.of(block).place.is_some() && self.amount_of(block).blocks != 0;
        let counted = owners.iter().copied().filter(|&block| counts(cohorts, block));
        let owner = counted.min_by_key(|&block| cohorts.of(block).origin);
        let members = owners.iter().map(|&block| (block, block));
        for (block, payer) in members.chain(held.iter().map(|&block| (block, owner.unwrap_or(block)))) {
            if counts(cohorts, block) {
                let owned = &mut cohorts.all[cohorts.of_block[payer as usize] as usize].owned_bytes;
                *owned = owned.wrapping_add(self.amount_of(block).bytes);
            }
        }
    }

    /// Adds each cohort to its site, which under a grouping by root or type is a new one.
    fn add_cohorts(&self, cohorts: &mut Cohorts, totals: &mut Totals) -> Vec<(Place, Amount)> {
        let Totals { paths, sums, .. } = totals;
        let mut lost = Vec::new();
        for Cohort { origin, kind, fate, amount, owned_bytes, place } in &mut cohorts.all {
            if let Fate::Held(path) = *fate {
                paths.count_blocks(path, amount.blocks);
            }
            *place = place.filter(|_| amount.blocks != 0);
            let Some(place) = place else { continue };
            if let Some(grouping) = self.grouping {
                let label = match (grouping, *fate) {
                    (ScanGrouping::Type, _) => paths.kinds.get(*kind).2.as_deref().unwrap_or(UNTYPED).to_owned(),
                    (ScanGrouping::Root, Fate::Held(path)) => Root::label(paths.roots.get(paths.root_of(path))),
                    (ScanGrouping::Root, Fate::Lost { .. }) => "(lost)".to_owned(),
                };
                *place = sums.groups.place(label, self.nodes[*origin as usize]);
            }
            match *fate {
                Fate::Held(path) => {
                    *sums.paths.entry((path, place.site)).or_default() += *amount;
                    if self.is_judged && !self.counts_rows() {
                        sums.add_reachable(*place, *amount);
                    }
                }
                Fate::Lost { is_indirect } => {
                    sums.add_lost(*place, *amount, is_indirect);
                    sums.add_owned(*place, *owned_bytes);
                    lost.push((*place, *amount));
                }
            }
        }
        lost
    }

    /// Whether the reachable blocks are all that the rows leak and is not lost. Threads may allocate after a scan at exit.
    pub fn counts_rows(&self) -> bool {
        self.gone.is_some() && self.grouping.is_none()
    }

    /// Adds what each stack, site and root retains, and gives what each of the `asked` blocks does.
    fn add_retained(
        &self,
        cohorts: &Cohorts,
        (starts, targets): (&[PathId], &Graph),
        asked: &[Vertex],
        totals: &mut Totals,
    ) -> Vec<u64> {
        let blocks = &self.scan.blocks;

        // The sets are the roots, then the asked blocks, then the parts of the profile. The classes begin likewise, and
        // go on with the cohorts.
        let first_part = (starts.len() + asked.len()) as u32;
        let mut parts = Interner::default();
        let mut sets_of = |cohort: &Cohort| match cohort.place {
            Some(Place { site, stack, .. }) => {
                [Part::Total, Part::Site(site), Part::Stack(site, stack)].map(|it| first_part + parts.id(it)).to_vec()
            }
            None => Vec::new(),
        };
        let mut classes: Vec<_> = (0..first_part).map(|set| vec![set]).collect();
        for (class, &block) in classes[starts.len()..].iter_mut().zip(asked) {
            class.extend(
                cohorts.all.get(cohorts.of_block[block as usize] as usize).map(&mut sets_of).unwrap_or_default(),
            );
        }
        classes.extend(cohorts.all.iter().map(sets_of));
        let class_of = |vertex: Vertex| match asked.iter().position(|&block| block == vertex) {
            Some(position) => (starts.len() + position) as u32,
            None if vertex >= blocks.count() => vertex - blocks.count(),
            // A block that no root reaches may have no cohort, and then its class is never used.
            None => first_part.wrapping_add(cohorts.of_block[vertex as usize]),
        };
        let first_part = first_part as usize;
        let sets = Sets { count: first_part + parts.values.len(), classes, class_of };
        let retained = sets.retained(&self.scan.graph, targets, |block| self.weight_of(block));
        totals.is_retained_too_low |= !retained.is_exact;
        let retained = retained.weights;
        for (&start, &bytes) in starts.iter().zip(&retained) {
            let sum = totals.sums.retained_by_root.entry(totals.paths.root_of(start)).or_default();
            *sum = sum.wrapping_add(bytes as i64);
        }
        for (&part, &bytes) in parts.values.iter().zip(&retained[first_part..]) {
            totals.sums.add_retained(part, bytes);
        }
        retained[starts.len()..first_part].to_vec()
    }

    /// Adds up each type, and what each type and path retains. It takes a search of its own, since these many sets may
    /// be too tangled where the sites are not.
    fn add_holdings(&self, cohorts: &Cohorts, targets: &Graph, Totals { paths, holdings, .. }: &mut Totals) {
        let mut retainers = Interner::default();
        // The roots are in no set, and have the first class.
        let mut classes = vec![Vec::new()];
        for cohort in &cohorts.all {
            let mut sets = Vec::new();
            if let Fate::Held(path) = cohort.fate {
                sets.push(retainers.id(Retainer::Path(path)));
            }
            if cohort.place.is_some() && self.is_judged {
                let class = &paths.kinds.get(cohort.kind).2;
                let share = holdings.of_type(class.clone());
                *if sets.is_empty() { &mut share.lost } else { &mut share.reachable } += cohort.amount;
                sets.push(retainers.id(Retainer::Type(class.clone())));
            }
            classes.push(sets);
        }
        let class_of = |vertex: Vertex| cohorts.of_block.get(vertex as usize).map_or(0, |it| it.wrapping_add(1));
        let sets = Sets { count: retainers.values.len(), classes, class_of };
        let retained = sets.retained(&self.scan.graph, targets, |block| self.weight_of(block));
        holdings.is_retained_too_low |= !retained.is_exact;
        for (retainer, bytes) in retainers.values.into_iter().zip(retained.weights) {
            holdings.add_retained(retainer, bytes as i64);
        }
    }
}

/// The label of the blocks that have no vtable.
pub const UNTYPED: &str = "(no type)";
