//! Sums the blocks of each type, and what each path retains, for the tree of holders.

use super::paths::{PathId, PathTree};
use crate::profile::{Amount, CallTree, Holder, Holdings, TypeShare};
use hashbrown::HashMap;
use std::cmp::Reverse;
use std::sync::Arc;

/// The most holders that a tree has. The lightest are left out.
const HOLDERS: usize = 3000;

/// The sums of all processes.
#[derive(Default)]
pub struct HoldingSums {
    types: HashMap<Option<Arc<str>>, TypeShare>,
    retained_by_path: HashMap<PathId, i64>,
    pub is_retained_too_low: bool,
}

/// The blocks of a type, or those that a path ends in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Retainer {
    Type(Option<Arc<str>>),
    Path(PathId),
}

impl HoldingSums {
    pub fn of_type(&mut self, class: Option<Arc<str>>) -> &mut TypeShare {
        self.types.entry(class.clone()).or_insert(TypeShare { class, ..TypeShare::default() })
    }

    pub fn add_retained(&mut self, retainer: Retainer, bytes: i64) {
        let sum = match retainer {
            Retainer::Type(class) => &mut self.of_type(class).retained_bytes,
            Retainer::Path(path) => self.retained_by_path.entry(path).or_default(),
        };
        *sum = sum.wrapping_add(bytes);
    }

    /// `amounts` has the blocks that paths end in, and `by_root` what each root retains.
    pub fn finish(
        self,
        paths: &PathTree,
        amounts: impl Iterator<Item = (PathId, Amount)>,
        by_root: &HashMap<u32, i64>,
        tree: &CallTree,
    ) -> Holdings {
        let mut own = vec![Amount::default(); paths.count()];
        for (path, amount) in amounts {
            own[path as usize] += amount;
        }
        let (mut held, mut total) = (own.clone(), Amount::default());
        for path in (0..paths.count()).rev() {
            let amount = held[path];
            *paths.parent(path as PathId).map_or(&mut total, |parent| &mut held[parent as usize]) += amount;
        }
        // The sort is stable, and a parent is no lighter than its child, so it stays before it.
        let mut order = Vec::from_iter((0..paths.count() as PathId).filter(|&path| held[path as usize].blocks != 0));
        order.sort_by_key(|&path| Reverse(held[path as usize]));
        let (mut holders, mut positions) = (Vec::new(), HashMap::new());
        for path in order.into_iter().take(HOLDERS) {
            let (parent, retained) = match paths.parent(path) {
                None => (None, by_root.get(&paths.root_of(path))),
                Some(parent) => match positions.get(&parent) {
                    Some(&position) => (Some(position), self.retained_by_path.get(&path)),
                    None => continue,
                },
            };
            positions.insert(path, holders.len() as u32);
            holders.push(Holder {
                parent,
                what: paths.last_of(path, tree),
                own: own[path as usize],
                held: held[path as usize],
                retained_bytes: retained.copied().unwrap_or(0),
            });
        }
        let mut types = Vec::from_iter(self.types.into_values());
        types.sort_by_key(|it| (Reverse(it.lost.bytes.wrapping_add(it.reachable.bytes)), it.class.clone()));
        Holdings { holders, total, types, is_retained_too_low: self.is_retained_too_low }
    }
}
