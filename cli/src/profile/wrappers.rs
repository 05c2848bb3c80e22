//! Recognises a project's own wrappers of the allocator: the sites that only pass on sizes which their callers choose.
//!
//! A trace has sizes and stacks but no arguments, so the evidence is that the size depends on who calls. That is also
//! true of some constructors and containers, which names and the shapes of stacks help to rule out.

use super::site::{Site, Stack};
use super::tree::{CallTree, Frame, Module};
use super::unnamed::UnnamedFunctions;
use crate::model::ids::FrameId;
use crate::symbols::{exactly, is_runtime_library, is_standard_code, offset_name, offset_pattern, shorten};
use hashbrown::{HashMap, HashSet};
use serde::Serialize;

/// The fewest sizes that a wrapper's callers ask for, and so many that they are evidence by themselves.
const FEW_SIZES: usize = 3;
const MANY_SIZES: usize = 8;
/// The most functions that one wrapper may be made of, each of which calls the one before.
const MAX_LAYERS: usize = 4;

/// Parts of the names of functions that hand out plain memory.
const ALLOCATOR_WORDS: [&str; 5] = ["alloc", "dup", "getmem", "get_mem", "operator new"];
/// Words in the names of functions that make an object, or that size a buffer of their own.
const CONSTRUCTOR_WORDS: [&str; 12] =
    ["new", "create", "make", "init", "construct", "build", "open", "clone", "grow", "push", "append", "insert"];

/// A site that only passes sizes on.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Wrapper {
    /// How many places call it.
    pub callers: usize,
    /// The patterns for `--skip` that make those the sites.
    pub skips: Vec<String>,
}

/// What the search needs besides a site and its stacks.
#[derive(Debug, Clone)]
pub(crate) struct WrapperSearch {
    pub(super) unnamed: UnnamedFunctions,
}

/// A function, by its name or else by its offset.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Function<'a>(Option<&'a Module>, Option<&'a str>, Option<u64>);

/// What a function's name says of it.
#[derive(Clone, Copy, PartialEq)]
enum NameKind {
    Allocator,
    Constructor,
    Other,
    Unknown,
}

/// What one caller has asked for.
#[derive(Default)]
struct Requests {
    allocations: i64,
    bytes: i64,
    /// Whether its stacks show that it asks for more than one size.
    varies: bool,
    own_callers: HashSet<FrameId>,
}

impl WrapperSearch {
    /// Tells whether a site is a wrapper. Its stacks must have been grouped by site or by function.
    pub fn judge(&self, tree: &CallTree, site: &Site) -> Option<Wrapper> {
        if site.stacks.len() < FEW_SIZES {
            return None;
        }
        let own = frames(tree, site.stacks.first()?).find(|&frame| !tree.frame(frame).plumbing)?;
        let has_allocator_name = name_kind(tree.frame(own)) == NameKind::Allocator;
        let mut known = HashMap::new();
        let mut calls_allocator = |stack: &&Stack| {
            let may_lie_inside = |frame| may_lie_inside_wrapper(tree.frame(frame), has_allocator_name);
            let mut skipped = frames(tree, stack).take_while(|&frame| tree.frame(frame).plumbing);
            skipped.all(|frame| *known.entry(frame).or_insert_with(|| may_lie_inside(frame)))
        };
        let stacks: Vec<_> =
            site.stacks.iter().filter(|stack| stack.figures.allocations > 0).filter(&mut calls_allocator).collect();
        let mut layers = vec![own];
        loop {
            let names: Vec<_> = layers.iter().map(|&frame| name_kind(tree.frame(frame))).collect();
            let is_layer = |name: &NameKind| matches!(name, NameKind::Allocator | NameKind::Unknown);
            if layers.len() > MAX_LAYERS || !(names == [NameKind::Other] || names.iter().all(is_layer)) {
                return None;
            }
            let callers = self.callers(tree, &stacks, &layers);
            if sizes_follow_callers(&callers, &names, site.errors.is_estimate()) {
                let skips = layers.iter().map(|&frame| pattern_for(tree.frame(frame))).collect::<Option<_>>()?;
                return Some(Wrapper { callers: callers.len(), skips });
            }
            // So few callers may be further layers of the wrapper.
            let most_used = callers.iter().max_by_key(|&(&frame, it)| (it.own_callers.len(), it.allocations, frame));
            layers.push(*most_used.filter(|_| callers.len() < MANY_SIZES)?.0);
        }
    }

    fn function<'a>(&self, tree: &'a CallTree, id: FrameId) -> Function<'a> {
        let frame = tree.frame(id);
        Function(frame.module.as_deref(), frame.function.as_deref(), self.unnamed.start_of(id).or(frame.offset))
    }

    /// The frames that would be the sites if these layers were skipped.
    fn callers(&self, tree: &CallTree, stacks: &[&Stack], layers: &[FrameId]) -> HashMap<FrameId, Requests> {
        let layers: Vec<_> = layers.iter().map(|&frame| self.function(tree, frame)).collect();
        let is_caller = |&frame: &FrameId| !tree.frame(frame).plumbing && !layers.contains(&self.function(tree, frame));
        let mut callers = HashMap::<_, Requests>::new();
        for stack in stacks {
            let mut outer = frames(tree, stack).filter(is_caller);
            let Some(caller) = outer.next() else { continue };
            let (allocations, bytes) = (stack.figures.allocations, stack.figures.allocated_bytes);
            let sum = callers.entry(caller).or_default();
            sum.own_callers.extend(outer.next());
            sum.varies |= bytes % allocations != 0 || (sum.allocations != 0 && sum.mean() != bytes / allocations);
            sum.allocations = sum.allocations.saturating_add(allocations);
            sum.bytes = sum.bytes.saturating_add(bytes);
        }
        callers
    }
}

impl Requests {
    fn mean(&self) -> i64 {
        self.bytes / self.allocations
    }
}

fn frames<'a>(tree: &'a CallTree, stack: &Stack) -> impl Iterator<Item = FrameId> + use<'a> {
    tree.calls_of(stack.node).flat_map(|call| &call.frames).copied()
}

/// Whether the callers ask for sizes that differ enough. The less the `names` of the layers say, the more it takes.
fn sizes_follow_callers(callers: &HashMap<FrameId, Requests>, names: &[NameKind], is_sampled: bool) -> bool {
    let sizes: HashSet<_> = callers.values().map(Requests::mean).collect();
    let constants: HashSet<_> = callers.values().filter(|it| !it.varies).map(Requests::mean).collect();
    let (Some(&least), Some(&most)) = (sizes.iter().min(), sizes.iter().max()) else { return false };
    // The rounding of estimates alone can double a mean.
    let differ = sizes.len() >= FEW_SIZES && most / if is_sampled { 4 } else { 2 } >= least;
    differ
        && match names {
            _ if names.iter().all(|&name| name == NameKind::Allocator) => true,
            [NameKind::Other] => constants.len() >= FEW_SIZES && 2 * constants.len() >= sizes.len(),
            [_] => constants.len() >= FEW_SIZES || sizes.len() >= MANY_SIZES,
            _ => sizes.len() >= MANY_SIZES,
        }
}

/// Whether an allocator frame takes its size from its caller, as `operator new` does and a container does not.
/// Beneath a site whose own name says nothing, another wrapper shows that the site is its user.
fn may_lie_inside_wrapper(frame: &Frame, has_allocator_name: bool) -> bool {
    let is_runtime = || frame.module.as_ref().is_none_or(|module| is_runtime_library(&module.path));
    match name_kind(frame) {
        NameKind::Unknown => !is_runtime(),
        NameKind::Allocator => has_allocator_name || is_runtime() || is_standard_code(&frame.location()),
        NameKind::Constructor | NameKind::Other => false,
    }
}

fn name_kind(frame: &Frame) -> NameKind {
    let Some(path) = frame.function.as_deref().map(shorten) else { return NameKind::Unknown };
    let mut scopes = path.rsplit("::");
    let name = scopes.next().unwrap_or_default();
    let is_constructor_word = |word: &str| CONSTRUCTOR_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known));
    if scopes.next() == Some(name) && name != "alloc" {
        NameKind::Constructor
    } else if ALLOCATOR_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word)) {
        NameKind::Allocator
    } else if name.replace(|c: char| !c.is_alphabetic(), " ").split(' ').flat_map(camel_words).any(is_constructor_word)
    {
        NameKind::Constructor
    } else {
        NameKind::Other
    }
}

/// The words of a name such as `makeTable`.
fn camel_words(name: &str) -> impl Iterator<Item = &str> {
    let starts = name.match_indices(char::is_uppercase).map(|(at, _)| at).chain([name.len()]);
    starts.scan(0, |from, until| Some(&name[std::mem::replace(from, until)..until]))
}

/// The pattern that skips a frame's function, unless the frame is not of compiled code.
fn pattern_for(frame: &Frame) -> Option<String> {
    let module = frame.module.as_ref().filter(|module| !module.name.starts_with('['))?;
    Some(match &frame.function {
        Some(function) => exactly(&shorten(function)),
        None => offset_pattern(&offset_name(Some(&module.name), frame.offset?)),
    })
}
