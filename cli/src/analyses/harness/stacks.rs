//! Knows the test harnesses, and tells their stacks from those of the tests.

use crate::model::ids::{FrameId, NodeId};
use crate::profile::{CallTree, Frame, NamedStacks};
use crate::replay::{ProcessKey, ProcessSummary, Snapshot};
use crate::symbols::{is_runtime_library, is_standard_code, library_name, listed, shorten};
use hashbrown::{HashMap, HashSet};
use std::sync::Arc;

/// A test harness. Functions have their shortened names, and a `*` at the end stands for any ending.
struct Harness {
    name: &'static str,
    /// The namespace or crate of its functions.
    scope: &'static str,
    /// The functions that show it to be running, since a project may use the same scope.
    entries: &'static [&'static str],
    /// Its functions that only call a test, which may have left no frame of its own.
    test_callers: &'static [&'static str],
    /// Its shared libraries, whose frames count even without names.
    libraries: &'static [&'static str],
    /// Whether it is a part of the standard library, and writes the program's `main`.
    is_built_in: bool,
}

const HARNESSES: &[Harness] = &[
    Harness {
        name: "libtest",
        scope: "test::",
        entries: &["test::test_main*", "test::console::run_tests_console"],
        test_callers: &["test::__rust_begin_short_backtrace"],
        libraries: &["libtest-*"],
        is_built_in: true,
    },
    Harness {
        name: "GoogleTest",
        scope: "testing::",
        entries: &["testing::UnitTest::Run", "testing::internal::MakeAndRegisterTestInfo"],
        test_callers: &[
            "testing::internal::HandleSehExceptionsInMethod*",
            "testing::internal::HandleExceptionsInMethod*",
        ],
        libraries: &["libgtest", "libgtest_main", "libgmock", "libgmock_main"],
        is_built_in: false,
    },
];

/// The functions that run the constructors of globals, which is where macros register tests.
const INITIALIZERS: &[&str] =
    &["_GLOBAL__sub_I_*", "__static_initialization_and_destruction_*", "__cxx_global_var_init*"];

/// The function that gives a `FILE` its buffer, whose size depends on the terminal or the file system.
const STDIO_BUFFER: &str = "_IO_file_doallocate";

/// What a frame is to a harness.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Entry,
    Harness,
    TestCaller,
    /// It belongs to the runtime or the standard library.
    Standard,
    /// It is another allocator frame.
    Allocator,
    Initializer,
    Program,
}

impl Harness {
    fn role_of(&self, frame: &Frame) -> Role {
        let path = frame.module.as_ref().map(|module| &*module.path);
        let name = frame.function.as_deref().map(shorten).unwrap_or_default();
        let is_standard =
            is_standard_code(&frame.location()) || path.is_some_and(is_runtime_library) || name == "_start";
        // A test file may give its crate the harness's name.
        let is_in_scope = name.trim_start_matches('<').starts_with(self.scope)
            && (!self.is_built_in || is_standard || frame.file.is_none());
        if is_in_scope && listed(self.entries, &name) {
            Role::Entry
        } else if is_in_scope && listed(self.test_callers, &name) {
            Role::TestCaller
        } else if is_in_scope
            || name == STDIO_BUFFER
            || path.is_some_and(|path| listed(self.libraries, library_name(path)))
        {
            Role::Harness
        } else if is_standard || (self.is_built_in && name == "main") {
            Role::Standard
        } else if frame.plumbing {
            Role::Allocator
        } else if listed(INITIALIZERS, &name) {
            Role::Initializer
        } else {
            Role::Program
        }
    }

    /// Whether the tree has one of its entries. Most trees have none, so this is quick.
    fn is_in(&self, tree: &CallTree) -> bool {
        let mut in_scope =
            tree.frames.iter().filter(|it| it.function.as_deref().is_some_and(|it| it.starts_with(self.scope)));
        in_scope.any(|frame| self.role_of(frame) == Role::Entry)
    }
}

/// Whether a frame is the one from which a harness calls each test.
pub(crate) fn calls_test(frame: &Frame) -> bool {
    let is_in_scope = |harness: &&Harness| frame.function.as_deref().is_some_and(|it| it.starts_with(harness.scope));
    HARNESSES.iter().filter(is_in_scope).any(|harness| harness.role_of(frame) == Role::TestCaller)
}

/// The stacks of one tree, as one harness sees them.
struct Roles<'a> {
    tree: &'a CallTree,
    roles: Vec<Role>,
    /// The lines that call the harness while globals are constructed. Their own blocks hold the tests' names and paths.
    registering: HashSet<FrameId>,
}

impl<'a> Roles<'a> {
    fn new(tree: &'a CallTree, harness: &Harness, stacks: impl Iterator<Item = NodeId>) -> Self {
        let roles = tree.frames.iter().map(|frame| harness.role_of(frame)).collect();
        let mut known = Self { tree, roles, registering: HashSet::new() };
        let registering = stacks.filter(|&node| known.has(node, Role::Initializer)).filter_map(|node| {
            let mut frames =
                known.frames(node).skip_while(|&(_, role)| matches!(role, Role::Standard | Role::Allocator));
            frames.next().filter(|&(_, role)| matches!(role, Role::Entry | Role::Harness))?;
            frames.find(|&(_, role)| matches!(role, Role::Initializer | Role::Program)).map(|(frame, _)| frame)
        });
        known.registering = registering.collect();
        known
    }

    fn frames(&self, node: NodeId) -> impl Iterator<Item = (FrameId, Role)> {
        self.tree.calls_of(node).flat_map(|call| &call.frames).map(|&frame| (frame, self.roles[frame as usize]))
    }

    fn has(&self, node: NodeId, wanted: Role) -> bool {
        self.frames(node).any(|(_, role)| role == wanted)
    }

    /// The innermost frame that is neither the allocator's nor the standard library's decides.
    fn is_of_harness(&self, node: NodeId) -> bool {
        match self.frames(node).find(|&(_, role)| !matches!(role, Role::Standard | Role::Allocator)) {
            Some((_, Role::Entry | Role::Harness)) => true,
            Some((frame, _)) => self.registering.contains(&frame),
            // The start of the process, or of a thread for a test. A stack that is not whole may be anyone's.
            None => node != CallTree::ROOT && self.tree.truncation(node).is_none() && !self.has(node, Role::Allocator),
        }
    }
}

/// The stacks that are a harness's own, in each process that runs one.
pub(crate) struct HarnessStacks {
    /// The name of the harness, or of the first if there are several.
    pub name: &'static str,
    /// A flag for each stack of the process's table.
    pub(super) of_process: HashMap<ProcessKey, Arc<[bool]>>,
}

impl HarnessStacks {
    /// Whether a tree may have a harness's stacks.
    pub fn may_be_in(tree: &CallTree) -> bool {
        HARNESSES.iter().any(|harness| harness.is_in(tree))
    }

    /// Gives `None` if no process runs a harness. Every stack must have been named.
    pub fn find(snapshot: &Snapshot, named: &NamedStacks) -> Option<Self> {
        let mut found = None;
        for harness in HARNESSES.iter().filter(|harness| harness.is_in(&named.tree)) {
            let processes = || snapshot.processes.iter().zip(&named.nodes);
            let stacks_of = |process: &ProcessSummary| {
                process.heaps.iter().flat_map(|heap| &heap.rows).map(|row| row.stack as usize).collect::<Vec<_>>()
            };
            let all = processes().flat_map(|(process, nodes)| stacks_of(process).into_iter().map(|stack| nodes[stack]));
            let roles = Roles::new(&named.tree, harness, all);
            for (process, nodes) in processes() {
                let stacks = stacks_of(process);
                if !stacks.iter().any(|&stack| roles.has(nodes[stack], Role::Entry)) {
                    continue;
                }
                let mut flags = vec![false; nodes.len()];
                for stack in stacks {
                    flags[stack] = roles.is_of_harness(nodes[stack]);
                }
                let found = found.get_or_insert_with(|| Self { name: harness.name, of_process: HashMap::new() });
                found.of_process.entry(process.facts.key).or_insert(flags.into());
            }
        }
        found
    }

    /// Drops the harness's rows. Each heap's peak is then the other rows' share of the peak that it had.
    pub fn remove_from(&self, snapshot: &mut Snapshot) {
        for process in &mut snapshot.processes {
            let Some(flags) = self.of_process.get(&process.facts.key) else { continue };
            for heap in &mut Arc::make_mut(process).heaps {
                heap.rows.retain(|row| flags.get(row.stack as usize) != Some(&true));
                heap.peak.bytes = heap.totals().peak_bytes;
            }
        }
    }
}
