//! Moves what the suppressions cover from the leaked figures to the suppressed ones.

use super::leak_evidence::{Embedded, judged_stacks};
use super::naming::NamedStacks;
use super::tree::{CallTree, Frame};
use super::warnings::Notice;
use crate::model::figures::{Figure, Figures, Sampling, Variances};
use crate::model::ids::FrameId;
use crate::replay::{Ended, HeapSummary, Moment, Row, Snapshot};
use crate::suppressions::{Cover, FrameMatch, Pattern, Suppressions};
use crate::symbols::{DEFAULT_SUPPRESSIONS, Location};
use crate::user_text::quoted;
use hashbrown::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use track_format::event::StackId;
use track_format::note::UNJOINED_THREAD;

const HIDDEN_SLICES: &str = "GLib cuts small objects from pages that it keeps, so their leaks cannot be seen; \
                             record with G_SLICE=always-malloc";

pub(crate) struct Suppressed {
    /// For each process, its suppressed stacks.
    stacks: Vec<HashMap<StackId, Cover>>,
    /// Whether some process was sampled.
    sampled: bool,
    is_first_edition: bool,
    /// What was wrong with the programs' own suppressions.
    problems: BTreeSet<String>,
}

/// The suppressions of the processes that have the same ones of their own, and what each frame means to them.
struct Judge {
    suppressions: Suppressions,
    clues: HashMap<FrameId, FrameMatch>,
}

impl Judge {
    fn new(given: &Suppressions, embedded: &BTreeSet<Embedded>, problems: &mut BTreeSet<String>) -> Self {
        let mut suppressions = given.clone();
        for Embedded { module, text } in embedded.iter().filter(|_| given.takes_embedded()) {
            let problem = match text {
                Some(text) => {
                    suppressions.add_embedded(text).map(|mistake| format!("has a line that is ignored: {mistake}"))
                }
                None => {
                    Some("does more than return a string, so it is ignored; pass its text to --suppressions".into())
                }
            };
            problems.extend(problem.map(|problem| format!("{DEFAULT_SUPPRESSIONS} in {} {problem}", module.display())));
        }
        Self { suppressions, clues: HashMap::new() }
    }
}

fn place_of(frame: &Frame) -> (Location, &Path) {
    let module = frame.module.as_ref().map_or(Path::new(""), |module| &module.path);
    (frame.location(), module)
}

/// The patterns that match no stack of a leak.
fn unused<'a>(patterns: &'a [Pattern], snapshot: &Snapshot, named: &NamedStacks) -> BTreeSet<&'a str> {
    let (mut nodes, mut frames) = (HashSet::<_>::from([CallTree::ROOT]), HashSet::<FrameId>::new());
    let (tree, all_nodes) = named.as_recorded();
    for (process, own_nodes) in snapshot.processes.iter().zip(all_nodes) {
        for mut node in judged_stacks(process).map(|stack| own_nodes[stack as usize]) {
            while nodes.insert(node) {
                frames.extend(&tree.calls[tree.call_id(node) as usize].frames);
                node = tree.parent(node);
            }
        }
    }
    let places: Vec<_> = frames.into_iter().map(|frame| place_of(tree.frame(frame))).collect();
    let allocators: HashSet<_> = named.evidence.iter().flat_map(|evidence| evidence.allocators.values()).collect();
    let is_used = |pattern: &Pattern| {
        places.iter().any(|(location, module)| pattern.matches_frame(location, module))
            || allocators.iter().any(|name| pattern.matches_allocator(name))
    };
    patterns.iter().filter(|pattern| !is_used(pattern)).map(Pattern::as_str).collect()
}

fn unused_message(patterns: &BTreeSet<&str>) -> Option<String> {
    const SHOWN: usize = 10;
    let list = Vec::from_iter(patterns.iter().take(SHOWN).map(|pattern| quoted(pattern))).join(", ");
    match patterns.len() {
        0 => None,
        1 => Some(format!("the suppression {list} matches no leak")),
        2..=SHOWN => Some(format!("the suppressions {list} match no leak")),
        count => Some(format!("the suppressions {list} and {} more match no leak", count - SHOWN)),
    }
}

impl Suppressed {
    pub fn find(snapshot: &Snapshot, named: &NamedStacks, given: &Suppressions) -> Self {
        let (mut judges, mut problems, mut stacks) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        let (tree, all_nodes) = named.as_recorded();
        for ((process, nodes), evidence) in snapshot.processes.iter().zip(all_nodes).zip(&named.evidence) {
            let new_judge = || Judge::new(given, &evidence.embedded, &mut problems);
            let Judge { suppressions, clues } = judges.entry(&evidence.embedded).or_insert_with(new_judge);
            let mut cover = |stack: StackId| {
                if let Some(allocator) = evidence.allocators.get(&stack).filter(|_| !given.is_first_edition)
                    && suppressions.patterns().iter().any(|pattern| pattern.matches_allocator(allocator))
                {
                    return Some(Cover::Pattern);
                }
                let clue = |&id: &FrameId| {
                    *clues.entry(id).or_insert_with(|| {
                        let (location, module) = place_of(tree.frame(id));
                        suppressions.clue(&location, module)
                    })
                };
                suppressions.judge(tree.calls_of(nodes[stack as usize]).flat_map(|call| &call.frames).map(clue))
            };
            stacks.push(judged_stacks(process).filter_map(|stack| Some((stack, cover(stack)?))).collect());
        }
        Self { stacks, sampled: snapshot.sample_bytes().is_some(), is_first_edition: given.is_first_edition, problems }
    }

    /// What the user should know about the suppressions that [`Self::find`] was given, and the programs' own.
    pub fn warnings(&self, snapshot: &Snapshot, named: &NamedStacks, given: &Suppressions) -> Vec<Notice> {
        let mut warnings =
            Vec::from_iter(self.problems.iter().map(|it| Notice::new("unread_suppressions", it.clone())));
        if self.stacks.iter().flat_map(HashMap::values).any(|&cover| cover == Cover::Slices) {
            warnings.push(Notice::new("glib_slices", HIDDEN_SLICES.into()));
        }
        // Before the end nothing has leaked yet.
        let has_ended = snapshot.window.at == Moment::End
            && snapshot.processes.iter().all(|process| process.facts.ended != Ended::Running);
        if has_ended && !given.patterns().is_empty() {
            let message = unused_message(&unused(given.patterns(), snapshot, named));
            warnings.extend(message.map(|message| Notice::new("unused_suppressions", message)));
        }
        warnings
    }

    /// Whether the blocks with this stack and this name are suppressed, in the process at this position.
    pub fn covers(&self, process: usize, stack: StackId, name: Option<&str>) -> bool {
        // The block of a thread that was never joined has the stack of those that glibc keeps for later threads.
        let is_unjoined = name == Some(UNJOINED_THREAD) && !self.is_first_edition;
        self.stacks[process].get(&stack).is_some_and(|&cover| cover == Cover::Pattern || !is_unjoined)
    }

    /// The figures of a row of the process at this position.
    #[inline]
    pub fn figures(&self, process: usize, row: &Row) -> (Figures, Variances) {
        let (mut figures, mut errors) = (row.figures, row.errors.clone());
        if figures.leaked_allocations != 0 && self.covers(process, row.stack, row.name.as_deref()) {
            for (leaked, suppressed) in [
                (Figure::LeakedBytes, Figure::SuppressedBytes),
                (Figure::LeakedAllocations, Figure::SuppressedAllocations),
            ] {
                figures[suppressed] = std::mem::take(&mut figures[leaked]);
                errors.set_variance(suppressed, errors.variance(leaked));
                errors.set_variance(leaked, 0.0);
            }
        }
        if self.sampled {
            for &figure in Figure::ALL {
                if figure.info().sampling == Sampling::Lost {
                    figures[figure] = 0;
                }
            }
        }
        (figures, errors)
    }

    pub fn totals(&self, process: usize, heap: &HeapSummary) -> (Figures, Variances) {
        let mut totals = (Figures::default(), Variances::empty(heap.sampled));
        let mut add = |figures: &Figures, errors: &Variances| {
            totals.0 += *figures;
            totals.1 += errors;
        };
        for row in &heap.rows {
            if row.figures.leaked_allocations == 0 && !self.sampled {
                add(&row.figures, &row.errors);
            } else {
                let (figures, errors) = self.figures(process, row);
                add(&figures, &errors);
            }
        }
        totals
    }
}
