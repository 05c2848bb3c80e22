//! Counts from a moment of a followed run, without a second replay.

use crate::model::figures::{Figure, Figures, Variances};
use crate::replay::{Ended, ProcessFacts, Row, Snapshot};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::process::ProcessId;

/// What tells a row from the others of its process. It outlasts a merge and a new replay, which renumber stacks and threads.
#[derive(Clone, PartialEq, Eq, Hash)]
struct RowKey {
    stack: u64,
    tid: u32,
    name: Option<Arc<str>>,
}

impl RowKey {
    fn of(row: &Row, facts: &ProcessFacts, stacks: &[u64]) -> Self {
        let tid = facts.threads.get(&row.thread).map_or(row.thread, |thread| thread.tid);
        Self { stack: stacks[row.stack as usize], tid: if row.thread == 0 { 0 } else { tid }, name: row.name.clone() }
    }
}

#[derive(Default)]
struct Counts {
    account: u32,
    figures: Figures,
    errors: Variances,
}

/// A process, with the position of its trace. Merged processes have no id, and are told apart by their number.
type Owner = (usize, ProcessId, Option<usize>);

fn owner_of(facts: &ProcessFacts) -> Owner {
    (facts.key.0, facts.id, facts.is_merged().then_some(facts.key.1))
}

/// The running totals of a snapshot, from which later ones can count. The default is the start of the run.
#[derive(Default)]
pub struct Tally(HashMap<String, HashMap<(Owner, RowKey), Counts>>);

impl Tally {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut tally = Self::default();
        for process in &snapshot.processes {
            let (facts, stacks) = (&process.facts, process.stacks.fingerprints());
            for heap in &process.heaps {
                let rows = tally.0.entry_ref(&heap.name).or_default();
                for row in &heap.rows {
                    let Figures { allocations, allocated_bytes, temporary_allocations, growth_bytes, .. } = row.figures;
                    let counts = rows.entry((owner_of(facts), RowKey::of(row, facts, &stacks))).or_default();
                    counts.figures += Figures {
                        allocations,
                        allocated_bytes,
                        temporary_allocations,
                        growth_bytes,
                        ..Figures::default()
                    };
                    counts.errors += &row.errors;
                    counts.account = row.account;
                }
            }
        }
        tally
    }

    /// Makes a later snapshot's counts and growth start here. Its other figures, such as the peak, stay as they are.
    pub fn subtract_from(&self, snapshot: &mut Snapshot) {
        let stacks: Vec<_> = snapshot.processes.iter().map(|process| process.stacks.fingerprints()).collect();
        let mut places = HashMap::<&str, Vec<_>>::new();
        for (position, process) in snapshot.processes.iter().enumerate() {
            for (heap_position, heap) in process.heaps.iter().enumerate() {
                if let Some((name, _)) = self.0.get_key_value(&heap.name) {
                    places.entry(name).or_default().push((position, heap_position));
                }
            }
        }
        for (name, places) in places {
            subtract_heap(&self.0[name], snapshot, &places, &stacks);
        }
    }
}

/// `places` has the positions of the processes with the heap, and of the heap in each.
fn subtract_heap(
    earlier: &HashMap<(Owner, RowKey), Counts>,
    snapshot: &mut Snapshot,
    places: &[(usize, usize)],
    stacks: &[Vec<u64>],
) {
    let mut earlier: HashMap<_, _> = earlier.iter().collect();
    // The row that takes what is left of a stack: in each process, and for the processes that have been merged.
    let (mut own, mut heirs) = (HashMap::new(), HashMap::new());
    for &(position, heap) in places {
        let process = Arc::make_mut(&mut snapshot.processes[position]);
        let facts = &process.facts;
        for (index, row) in process.heaps[heap].rows.iter_mut().enumerate() {
            let (key, place) = (RowKey::of(row, facts, &stacks[position]), (position, heap, index));
            let claim = ((facts.is_merged(), facts.ended != Ended::Running, row.figures.allocations), place);
            heirs.entry(key.stack).and_modify(|heir| *heir = claim.max(*heir)).or_insert(claim);
            own.insert((owner_of(facts), key.stack), place);
            if let Some(before) = earlier.remove(&(owner_of(facts), key)) {
                subtract(row, before);
            }
        }
    }
    for ((owner, key), before) in earlier {
        let place = own.get(&(*owner, key.stack)).or_else(|| heirs.get(&key.stack).map(|heir| &heir.1));
        let Some(&(position, heap, index)) = place else { continue };
        let rows = &mut Arc::make_mut(&mut snapshot.processes[position]).heaps[heap].rows;
        if rows[index].name == key.name {
            subtract(&mut rows[index], before);
        } else {
            // A row is left out once all its figures are zero, as when its blocks are given a name.
            let (name, figures, errors) =
                (key.name.clone(), Figures::default() - before.figures, before.errors.clone());
            let (account, counters) = (before.account, Default::default());
            rows.push(Row { account, name, figures, errors, counters, ..rows[index].clone() });
        }
    }
}

fn subtract(Row { figures, errors, .. }: &mut Row, before: &Counts) {
    *figures = *figures - before.figures;
    for figure in [Figure::Allocations, Figure::AllocatedBytes] {
        errors.set_variance(figure, (errors.variance(figure) - before.errors.variance(figure)).max(0.0));
    }
    // What was live then and has been freed since is in error, and so is what is new and still live. The second is not
    // known here; all that is new, and all that is live, are bounds on it.
    let live = errors.variance(Figure::LiveBytes);
    let new = errors.variance(Figure::AllocatedBytes).min(live);
    errors.set_variance(Figure::GrowthBytes, before.errors.variance(Figure::LiveBytes) - live + 2.0 * new);
}
