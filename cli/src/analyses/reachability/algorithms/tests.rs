//! Holds the algorithms against the definitions, on seeded random graphs.

use super::dominators::DominatorTree;
use super::*;
use crate::model::graph::{Graph, GraphBuilder, Vertex};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeSet;

#[derive(Debug)]
struct Model {
    count: u32,
    edges: Vec<(Vertex, Vertex)>,
    roots: Vec<Vec<Vertex>>,
}

fn models() -> impl Strategy<Value = Model> {
    (1..40_u32).prop_flat_map(|count| {
        let edges = prop::collection::vec((0..count, 0..count), 0..=2 * count as usize);
        let roots = prop::collection::vec(prop::collection::vec(0..count, 0..3), 0..4);
        (edges, roots).prop_map(move |(mut edges, roots)| {
            edges.retain(|(source, target)| source != target);
            Model { count, edges, roots }
        })
    })
}

impl Model {
    fn graphs(&self) -> (Graph, Graph) {
        let mut blocks = GraphBuilder::default();
        for &(source, target) in &self.edges {
            blocks.add(source, target);
        }
        let mut roots = Graph::default();
        for targets in &self.roots {
            roots.push(targets.iter().copied());
        }
        (blocks.finish(self.count as usize), roots)
    }

    fn closure(&self, starts: impl Iterator<Item = Vertex>, is_gone: impl Fn(Vertex) -> bool) -> BTreeSet<Vertex> {
        let mut found: BTreeSet<_> = starts.filter(|&block| !is_gone(block)).collect();
        while let Some(&(_, target)) =
            self.edges.iter().find(|(from, to)| found.contains(from) && !found.contains(to) && !is_gone(*to))
        {
            found.insert(target);
        }
        found
    }

    /// The blocks that are reachable without some blocks and roots.
    fn reachable(&self, is_gone: impl Fn(Vertex) -> bool) -> BTreeSet<Vertex> {
        let roots = (self.count..).zip(&self.roots).filter(|(root, _)| !is_gone(*root));
        self.closure(roots.flat_map(|(_, targets)| targets.iter().copied()), &is_gone)
    }

    fn leads(&self, from: Vertex, to: Vertex) -> bool {
        self.closure([from].into_iter(), |_| false).contains(&to)
    }
}

/// Each block has a bit of its own, so a sum tells which blocks are in it.
fn weight(block: Vertex) -> u64 {
    1 << block
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn marking_reaches_what_the_roots_lead_to_by_real_edges(model in models()) {
        let (blocks, roots) = model.graphs();
        let mut marking = Marking::new(&blocks);
        for root in roots.nodes() {
            for &block in roots.successors(root) {
                marking.hold(root, block);
            }
            marking.spread();
        }
        prop_assert_eq!(marking.order().iter().copied().collect::<BTreeSet<_>>(), model.reachable(|_| false));
        for &block in marking.order() {
            match marking.parent(block).checked_sub(model.count) {
                Some(root) => prop_assert!(model.roots[root as usize].contains(&block)),
                None => prop_assert!(model.edges.contains(&(marking.parent(block), block))),
            }
        }
    }

    #[test]
    fn dominators_give_what_goes_with_any_one_of_its_members(model in models(), sets in 1..50_usize) {
        let (blocks, roots) = model.graphs();
        let retained = DominatorTree::new(&blocks, &roots, weight).retained(sets, |vertex| [vertex as usize % sets]);
        let all = model.reachable(|_| false);
        let mut expected = vec![0; sets];
        for vertex in 0..model.count + model.roots.len() as u32 {
            expected[vertex as usize % sets] |= all.difference(&model.reachable(|it| it == vertex)).copied().map(weight).sum::<u64>();
        }
        prop_assert_eq!(retained, expected);
    }

    #[test]
    fn a_set_retains_what_goes_with_all_of_its_members(model in models(), classes in 1..50_u32) {
        let (blocks, roots) = model.graphs();
        // Each class is a set, and is in one of two more.
        let sets = Sets {
            count: classes as usize + 2,
            classes: (0..classes).map(|class| vec![classes + class % 2, class]).collect(),
            class_of: |vertex| vertex % classes,
        };
        let all = model.reachable(|_| false);
        let lost_without = |set| {
            let left = model.reachable(|vertex| sets.classes[(vertex % classes) as usize].contains(&set));
            all.difference(&left).copied().map(weight).sum::<u64>()
        };
        let retained = sets.retained(&blocks, &roots, weight);
        prop_assert!(retained.is_exact);
        prop_assert_eq!(&retained.weights, &(0..classes + 2).map(lost_without).collect::<Vec<_>>());
        let hurried = sets.retained_within(0, &blocks, &roots, weight);
        prop_assert!(hurried.weights.iter().zip(&retained.weights).all(|(bound, whole)| bound & whole == *bound));
        prop_assert!(!hurried.is_exact || hurried.weights == retained.weights);
    }

    #[test]
    fn each_lost_block_is_under_one_owner_that_nothing_else_leads_to(model in models()) {
        let reachable = model.reachable(|_| false);
        let lost: Vec<_> = (0..model.count).filter(|block| !reachable.contains(block)).collect();
        let mut seen = Vec::new();
        for_each_lost_group(&model.graphs().0, |block| lost.contains(&block), |group| {
            let leading: BTreeSet<_> = lost.iter().copied().filter(|&block| model.leads(block, group.owners[0])).collect();
            assert_eq!(leading, group.owners.iter().copied().collect());
            let all = [group.owners, group.held].concat();
            assert!(model.closure(group.owners[..1].iter().copied(), |_| false).is_superset(&all.iter().copied().collect()));
            seen.extend(all);
        });
        seen.sort_unstable();
        prop_assert_eq!(seen, lost);
    }
}

#[test]
fn a_long_list_that_ends_in_a_shared_table_takes_no_stack_and_no_square() {
    const LENGTH: u32 = 200_000;
    let mut blocks = Graph::default();
    for block in 1..LENGTH {
        blocks.push([block]);
    }
    blocks.push(LENGTH..2 * LENGTH);
    for _ in 0..LENGTH {
        blocks.push([]);
    }
    let mut roots = Graph::default();
    roots.push([0].into_iter().chain(LENGTH..2 * LENGTH));
    let retained = DominatorTree::new(&blocks, &roots, |_| 1).retained(1, |vertex| (vertex == 0).then_some(0));
    assert_eq!(retained, [u64::from(LENGTH)]);
}
