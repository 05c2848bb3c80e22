//! What scans show: who owns the lost blocks, and who holds the others.

use super::tree::Frame;
use crate::model::ids::NodeId;
use hashbrown::HashMap;
use serde::Serialize;
use std::ops::AddAssign;
use std::sync::Arc;

/// The findings of the last scan of each process, in the profile's heap. Blocks that a filter leaves out weigh nothing.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reachability {
    pub scans: Vec<ScanFacts>,
    /// Whether some process was judged. If not, `lost` and `owners` are empty, and mean nothing.
    pub has_verdict: bool,
    /// What the judged processes have lost, and what they have not.
    pub lost: Amount,
    pub reachable: Amount,
    /// Why some process has no verdict, as a sentence for the report's header.
    pub why_no_verdict: Option<String>,
    /// Whether retained bytes leave out what several blocks hold only together, since the graph was too tangled.
    pub is_retained_too_low: bool,
    /// The largest first, as are the other lists.
    pub owners: Vec<LostOwner>,
    pub roots: Vec<RootShare>,
    /// The heaviest paths to the blocks of each site, by the site's id.
    pub held_by: HashMap<String, Vec<HeldPath>>,
    /// The lost bytes of each site, by its id.
    pub lost_by_site: HashMap<String, i64>,
    /// What the profile's sites stand for, if it is something that only a scan can tell.
    pub grouping: Option<ScanGrouping>,
    /// The state of each block that was asked about, by its process's position and its address.
    pub blocks: HashMap<(usize, u64), BlockState>,
    /// Empty unless details were asked for.
    pub holdings: Holdings,
}

/// One process's scan.
#[derive(Debug, Clone)]
pub(crate) struct ScanFacts {
    /// The process's position in the profile.
    pub process: usize,
    pub label: String,
    pub time_us: u64,
    pub pause_us: u64,
    pub at_exit: bool,
    pub cleared: bool,
    /// Whether memory that the recording knows nothing of counted as a root, which may hide losses.
    pub has_unseen_blocks: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScanGrouping {
    Root,
    Type,
}

impl ScanGrouping {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::Type => "type",
        }
    }
}

/// Some blocks and their bytes. Sums wrap, since a trace may claim any size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount {
    pub bytes: i64,
    pub blocks: i64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.bytes = self.bytes.wrapping_add(other.bytes);
        self.blocks = self.blocks.wrapping_add(other.blocks);
    }
}

/// The kinds of root. A block that several lead to is put down to the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RootClass {
    Global,
    ThreadLocal,
    Environment,
    Stack,
    Registers,
    Mapping,
    Loader,
    Suppressed,
    /// A block of a heap whose pointers a scan cannot follow.
    OtherHeap,
    Realloc,
    Unrecorded,
    FreedLater,
    /// The process was replaced by an exec, without a scan.
    Exec,
}

/// What a path starts from. Its names are the same in every scan and every run.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Root {
    pub class: RootClass,
    /// The name of the variable, the thread or the heap.
    pub name: Option<Arc<str>>,
    /// The file name of a variable's module, unless the variable has a name and is the program's own.
    pub module: Option<Arc<str>>,
}

impl Root {
    pub fn of_class(class: RootClass) -> Self {
        Self { class, name: None, module: None }
    }

    /// The root in words, as in `global cache`.
    pub fn label(&self) -> String {
        let variable = |noun: &str| match (&self.name, &self.module) {
            (Some(name), Some(module)) => format!("{noun} {name} in {module}"),
            (Some(name), None) => format!("{noun} {name}"),
            (None, Some(module)) => format!("unnamed {noun}s of {module}"),
            (None, None) => format!("unnamed {noun}s"),
        };
        let thread = || self.name.as_ref().map_or("the main thread".to_owned(), |name| format!("thread {name}"));
        match self.class {
            RootClass::Global => variable("global"),
            RootClass::ThreadLocal if self.name.is_none() && self.module.is_none() => "pthread keys".to_owned(),
            RootClass::ThreadLocal => variable("thread-local"),
            RootClass::Environment => "the environment".to_owned(),
            RootClass::Stack => format!("stack of {}", thread()),
            RootClass::Registers => format!("registers of {}", thread()),
            RootClass::Mapping => "the program's mappings".to_owned(),
            RootClass::Loader => "the dynamic loader".to_owned(),
            RootClass::Suppressed => "suppressed blocks".to_owned(),
            RootClass::OtherHeap => format!("the heap {}", self.name.as_deref().unwrap_or_default()),
            RootClass::Realloc => "a realloc in progress".to_owned(),
            RootClass::Unrecorded => "memory that was not recorded".to_owned(),
            RootClass::FreedLater => "blocks that are freed later".to_owned(),
            RootClass::Exec => "programs that an exec replaced".to_owned(),
        }
    }
}

/// The blocks of one site and one type.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct BlockKind {
    pub site: Option<Frame>,
    /// The innermost frame in the user's own code, which may be the site.
    pub own: Option<Frame>,
    /// The C++ class that their vtable names.
    pub class: Option<Arc<str>>,
}

#[derive(Debug, Clone)]
pub(crate) struct PathStep {
    /// `None` stands for steps that are left out of a very long path.
    pub kind: Option<BlockKind>,
    /// How many blocks the step stands for.
    pub blocks: i64,
    /// Whether they lead to more of their own kind, as the nodes of a list or a tree do.
    pub is_linked: bool,
}

/// A way from a root to some blocks, which are of the last step's kind.
#[derive(Debug, Clone)]
pub(crate) struct HeldPath {
    pub root: Root,
    pub steps: Vec<PathStep>,
    pub amount: Amount,
}

/// The reachable blocks that are put down to one root.
#[derive(Debug, Clone)]
pub(crate) struct RootShare {
    pub root: Root,
    pub amount: Amount,
    /// The bytes that only this root leads to.
    pub retained_bytes: i64,
    /// Its heaviest paths.
    pub paths: Vec<HeldPath>,
}

/// Lost blocks that nothing points to, or lost cycles, of one shape; with the lost blocks that they lead to.
#[derive(Debug, Clone, Default)]
pub(crate) struct LostOwner {
    pub is_cycle: bool,
    /// How many blocks or cycles there are.
    pub count: i64,
    /// The owners and what they hold.
    pub amount: Amount,
    pub members: Vec<(BlockKind, Amount)>,
    pub held: Vec<(BlockKind, Amount)>,
    /// The stacks of the members, each with the bytes that it leads to.
    pub stacks: Vec<(NodeId, i64)>,
}

/// What a scan says of one block.
#[derive(Debug, Clone)]
pub(crate) enum BlockState {
    Reachable {
        path: HeldPath,
        retained_bytes: i64,
    },
    /// `owner` has the kinds of the block or cycle that leads to it, and is empty if the block is its own owner.
    Lost {
        owner: Vec<BlockKind>,
        in_cycle: bool,
    },
    /// No root that was read leads to it, but some were not read.
    Unknown,
}

/// Who holds the reachable blocks, and the types of all blocks.
#[derive(Debug, Clone, Default)]
pub(crate) struct Holdings {
    /// The tree of paths from the roots, as far as there is room. Each holder comes after its parent.
    pub holders: Vec<Holder>,
    /// What all roots hold, those without room too.
    pub total: Amount,
    /// The largest first.
    pub types: Vec<TypeShare>,
    pub is_retained_too_low: bool,
}

/// A root, or the blocks of one kind that one path leads to.
#[derive(Debug, Clone)]
pub(crate) struct Holder {
    /// The position of the holder before it, unless it is a root.
    pub parent: Option<u32>,
    pub what: HolderKind,
    /// Its own blocks, and those together with the blocks of all holders under it.
    pub own: Amount,
    pub held: Amount,
    pub retained_bytes: i64,
}

#[derive(Debug, Clone)]
pub(crate) enum HolderKind {
    Root(Root),
    Step(PathStep),
}

/// The scanned blocks of one C++ class, or those of none.
#[derive(Debug, Clone, Default)]
pub(crate) struct TypeShare {
    pub class: Option<Arc<str>>,
    pub lost: Amount,
    pub reachable: Amount,
    pub retained_bytes: i64,
}
