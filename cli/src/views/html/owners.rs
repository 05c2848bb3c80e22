//! The threads and the block names that a page tells apart.

use crate::analyses::timelines::Breakdown;
use crate::model::units;
use hashbrown::HashMap;
use serde::Serialize;
use std::collections::BTreeMap;

/// The most threads and names that are kept apart. The lighter ones are summed.
const THREADS: usize = 256;
const NAMES: usize = 2000;

#[derive(Serialize)]
pub struct ThreadData {
    process: usize,
    key: String,
    label: String,
}

impl ThreadData {
    /// Begins its key with its process's name, since positions change while a run is followed.
    pub fn name_process(&mut self, name_of: impl Fn(usize) -> String) {
        self.key = format!("{}.{}", name_of(self.process), self.key.rsplit('.').next().unwrap_or_default());
    }
}

/// A page's threads and block names.
pub struct BlockOwners<'a> {
    pub threads: Vec<ThreadData>,
    thread_positions: Vec<u32>,
    pub names: Vec<String>,
    name_positions: HashMap<&'a str, u32>,
}

/// The `count` keys with the most weight, and the count of the others.
fn heaviest<K: Ord>(weights: impl Iterator<Item = (K, f64)>, count: usize) -> (Vec<K>, usize) {
    let mut sums = BTreeMap::new();
    for (key, weight) in weights {
        *sums.entry(key).or_insert(0.0) += weight;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|one, other| other.1.total_cmp(&one.1));
    let others = sums.len().saturating_sub(count);
    (sums.into_iter().take(count).map(|(key, _)| key).collect(), others)
}

impl<'a> BlockOwners<'a> {
    /// Chooses the heaviest threads and names. `weights` has the weight of each part of the breakdown.
    pub fn new(Breakdown { threads: all, parts, .. }: &'a Breakdown, weights: &[f64]) -> Self {
        let weighed = || parts.iter().zip(weights.iter().copied());
        let (apart, _) = heaviest(weighed().map(|(part, weight)| (part.thread as usize, weight)), THREADS);
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (position, thread) in all.iter().enumerate() {
            let is_other = all.len() > THREADS && !apart.contains(&position);
            groups.entry((thread.process, is_other, if is_other { 0 } else { thread.id })).or_default().push(position);
        }
        let mut threads = Vec::new();
        let mut thread_positions = vec![0; all.len()];
        for ((process, ..), members) in groups {
            for &member in &members {
                thread_positions[member] = threads.len() as u32;
            }
            threads.push(match members[..] {
                [only] => {
                    ThreadData { process, key: format!("{process}.{}", all[only].id), label: all[only].label.clone() }
                }
                _ => {
                    let label = units::counted(members.len() as i64, "other thread");
                    ThreadData { process, key: format!("{process}.others"), label }
                }
            });
        }

        let named = weighed()
            .filter_map(|(part, weight)| Some((part.name.as_deref().filter(|name| !name.is_empty())?, weight)));
        let (apart, others) = heaviest(named, NAMES);
        let apart = || [""].into_iter().chain(apart.iter().copied());
        let others = (others != 0).then(|| format!("({})", units::counted(others as i64, "other name")));
        let names = apart().map(str::to_owned).chain(others).collect();
        Self { threads, thread_positions, names, name_positions: apart().zip(0..).collect() }
    }

    pub fn thread(&self, thread: u32) -> u32 {
        self.thread_positions[thread as usize]
    }

    pub fn name(&self, name: Option<&str>) -> u32 {
        name.map_or(0, |name| self.name_positions.get(name).copied().unwrap_or(self.names.len() as u32 - 1))
    }
}
