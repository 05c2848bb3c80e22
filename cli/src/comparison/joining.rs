//! Pairs sites that are gone with new ones: the most alike first, and of those the first by name.
//!
//! Generated code has thousands of sites that are all alike, so no list of all pairs is made. Sites that no test can tell
//! apart form a group, and only groups are compared. Those with equal figures find each other by a hash.

use super::names::SiteKey;
use super::summary::SiteSummary;
use super::tolerance::{PAGES_MOVED, magnitude, own_figures};
use crate::model::metrics::Metric;
use hashbrown::HashMap;
use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

/// The part of a site's key that decides which others of its bucket it fits, if any does.
pub(super) type Detail = Option<Arc<str>>;

/// A site that only one side has.
#[derive(Clone, Copy)]
pub(super) struct Single<'a> {
    pub side: usize,
    pub key: &'a SiteKey,
    pub site: &'a SiteSummary,
}

/// Sites of one side that are interchangeable, in the order of their keys.
#[derive(Default)]
struct Group {
    members: Vec<usize>,
    /// How many of the first members are known to be paired.
    paired: usize,
}

/// The groups of each side, of which any two may be paired.
type Bucket = [Vec<usize>; 2];

/// The size of the difference between two groups, and the groups.
type Link = ((u64, u64), [usize; 2]);

struct Joiner<'a> {
    singles: &'a [Single<'a>],
    groups: Vec<Group>,
    is_paired: Vec<bool>,
    pairs: Vec<[usize; 2]>,
}

/// Gives the positions of the sites that are paired, the base's first. `singles` must be in the order of their keys.
///
/// Two sites may be paired if they have a bucket in common and `fits` holds. That may depend only on their measurements
/// and their details.
pub(super) fn pair<B: Hash + Eq>(
    singles: &[Single],
    buckets_of: impl Fn(Single) -> Vec<(B, Detail)>,
    fits: impl Fn([Single; 2]) -> bool,
) -> Vec<[usize; 2]> {
    let mut members = HashMap::<B, Vec<_>>::new();
    for (position, &single) in singles.iter().enumerate() {
        for (bucket, detail) in buckets_of(single) {
            members.entry(bucket).or_default().push((position, detail));
        }
    }
    let mut joiner = Joiner { singles, groups: Vec::new(), is_paired: vec![false; singles.len()], pairs: Vec::new() };
    let has_side = |members: &[(usize, Detail)], side| members.iter().any(|member| singles[member.0].side == side);
    let members = members.values().filter(|members| has_side(members, 0) && has_side(members, 1));
    let buckets: Vec<_> = members.map(|members| joiner.group(members)).collect();

    let equals: Vec<_> = buckets.iter().flat_map(|bucket| joiner.split_by_figures(bucket)).collect();
    let mut links = joiner.links(&equals, &fits);
    links.retain(|link| link.0 == (0, 0));
    joiner.follow(&links);
    for equally_far in joiner.links(&buckets, &fits).chunk_by(|one, other| one.0 == other.0) {
        joiner.follow(equally_far);
    }
    joiner.pairs
}

/// The metrics in which any change makes a difference of some size.
fn exact_metrics() -> impl Iterator<Item = Metric> {
    Metric::ALL.iter().copied().filter(|metric| metric.info().adds_up && !Metric::OF_PAGES.contains(metric))
}

impl Joiner<'_> {
    fn group(&mut self, members: &[(usize, Detail)]) -> Bucket {
        let measure = |position: usize| &self.singles[position].site.measure;
        let is_far_apart = |&metric: &Metric| {
            let values = || members.iter().map(|member| measure(member.0).value[metric]);
            values().max().zip(values().min()).is_some_and(|(most, least)| most.abs_diff(least) > PAGES_MOVED as u64)
        };
        let telling: Vec<_> = exact_metrics().chain(Metric::OF_PAGES.into_iter().filter(is_far_apart)).collect();
        let (mut bucket, mut known) = (Bucket::default(), HashMap::new());
        for &(position, ref detail) in members {
            let (side, measure) = (self.singles[position].side, measure(position));
            let bounds = own_figures().filter(|metric| metric.figure().is_some());
            let bounds = bounds.flat_map(|metric| [measure.floor(metric), measure.ceiling(metric)]);
            let figures: Vec<_> = telling.iter().map(|&metric| measure.value[metric]).chain(bounds).collect();
            let group = *known.entry((side, detail, figures)).or_insert_with(|| {
                bucket[side].push(self.groups.len());
                self.groups.push(Group::default());
                self.groups.len() - 1
            });
            self.groups[group].members.push(position);
        }
        bucket
    }

    fn sample(&self, group: usize) -> Single<'_> {
        self.singles[self.groups[group].members[0]]
    }

    fn split_by_figures(&self, bucket: &Bucket) -> Vec<Bucket> {
        let mut parts = HashMap::<Vec<i64>, Bucket>::new();
        for &group in bucket.iter().flatten() {
            let Single { side, site, .. } = self.sample(group);
            parts.entry(exact_metrics().map(|metric| site.measure.value[metric]).collect()).or_default()[side]
                .push(group);
        }
        parts.into_values().collect()
    }

    /// The links between the groups that have unpaired sites, the shortest first.
    fn links(&mut self, buckets: &[Bucket], fits: impl Fn([Single; 2]) -> bool) -> Vec<Link> {
        let mut links = Vec::new();
        for mut bucket in buckets.iter().cloned() {
            bucket.iter_mut().for_each(|side| side.retain(|&group| self.first_unpaired(group).is_some()));
            let [gone, added] = &bucket;
            for groups in gone.iter().flat_map(|&old| added.iter().map(move |&new| [old, new])) {
                let [old, new] = groups.map(|group| self.sample(group));
                if fits([old, new]) {
                    links.push((magnitude(&(new.site.measure.value - old.site.measure.value)), groups));
                }
            }
        }
        links.sort_unstable();
        links
    }

    fn first_unpaired(&mut self, group: usize) -> Option<usize> {
        let Group { members, paired } = &mut self.groups[group];
        *paired += members[*paired..].iter().take_while(|&&member| self.is_paired[member]).count();
        members.get(*paired).copied()
    }

    /// Gives each site in turn the first partner that these links lead to.
    fn follow(&mut self, links: &[Link]) {
        let mut partners = HashMap::<usize, Vec<usize>>::new();
        for &(_, [old, new]) in links {
            partners.entry(old).or_default().push(new);
            partners.entry(new).or_default().push(old);
        }
        // Each group waits under its first unpaired site, so that no more sites are visited than can be paired.
        let mut waiting: BTreeSet<_> =
            partners.keys().filter_map(|&group| Some((self.first_unpaired(group)?, group))).collect();
        while let Some(&(site, _)) = waiting.first() {
            let own: Vec<_> = waiting.extract_if((site, 0)..=(site, usize::MAX), |_| true).map(|it| it.1).collect();
            let others = own.iter().flat_map(|group| &partners[group]);
            if !self.is_paired[site] {
                let Some(partner) = others.filter_map(|&group| self.first_unpaired(group)).min() else { continue };
                (self.is_paired[site], self.is_paired[partner]) = (true, true);
                self.pairs.push(if self.singles[site].side == 0 { [site, partner] } else { [partner, site] });
            }
            waiting.extend(own.into_iter().filter_map(|group| Some((self.first_unpaired(group)?, group))));
        }
    }
}
