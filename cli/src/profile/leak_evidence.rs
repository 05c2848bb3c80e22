//! What the suppressions need to know of a process besides the frames of its stacks.

use crate::replay::ProcessSummary;
use crate::symbols::{ModuleFile, Symbolizer};
use hashbrown::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use track_format::event::StackId;

/// The suppressions that a module has for LeakSanitizer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Embedded {
    pub module: PathBuf,
    /// `None` if the text cannot be read without running the module.
    pub text: Option<Arc<str>>,
}

pub(crate) struct LeakEvidence {
    /// The function that each leaking stack called, such as `calloc`, where the code tells it. The trace does not.
    pub allocators: HashMap<StackId, Arc<str>>,
    pub embedded: BTreeSet<Embedded>,
}

/// Call instructions, each as its module and its address there.
pub(super) type Calls<'a> = BTreeSet<(&'a ModuleFile, u64)>;

/// The functions that these calls name, where that can be told. See [`Symbolizer::callees`].
pub(super) fn callees<'a>(
    calls: Calls<'a>,
    symbolizer: &mut Symbolizer,
    with_dwarf: bool,
) -> HashMap<(&'a ModuleFile, u64), Arc<str>> {
    let mut by_module = BTreeMap::<_, Vec<_>>::new();
    for (file, address) in calls {
        by_module.entry(file).or_default().push(address);
    }
    let mut found = HashMap::new();
    for (file, addresses) in by_module {
        let names = addresses.iter().zip(symbolizer.callees(file, &addresses, with_dwarf));
        found.extend(names.filter_map(|(&address, name)| Some(((file, address), name?))));
    }
    found
}

/// The innermost call of a stack.
pub(super) fn innermost_call(process: &ProcessSummary, stack: StackId) -> Option<(&ModuleFile, u64)> {
    let frame = process.stacks.innermost_frame(stack)?;
    let module = process.stacks.modules.get(&frame.module())?;
    Some((&module.file, frame.address().wrapping_sub(module.bias)))
}

/// The stacks that the suppressions must judge: those that leak, and those with blocks in a scan.
pub(super) fn judged_stacks(process: &ProcessSummary) -> impl Iterator<Item = StackId> {
    let rows = process.heaps.iter().flat_map(|heap| &heap.rows);
    rows.filter(|row| row.figures.leaked_allocations != 0).map(|row| row.stack).chain(process.stacks.scanned_stacks())
}

fn leaking_calls(process: &ProcessSummary) -> impl Iterator<Item = (StackId, (&ModuleFile, u64))> {
    judged_stacks(process).filter_map(|stack| Some((stack, innermost_call(process, stack)?)))
}

impl LeakEvidence {
    pub fn of_each(processes: &[Arc<ProcessSummary>], symbolizer: &mut Symbolizer) -> Vec<Self> {
        let calls = processes.iter().flat_map(|process| leaking_calls(process)).map(|(_, call)| call).collect();
        let names = callees(calls, symbolizer, false);
        let of_one = |process: &Arc<ProcessSummary>| {
            let named = leaking_calls(process).filter_map(|(stack, call)| Some((stack, names.get(&call)?.clone())));
            let files = process.stacks.modules.values().map(|module| &module.file);
            let embedded = files.filter_map(|file| Some((symbolizer.suppressions(file)?, file)));
            let embedded = embedded.map(|(text, file)| Embedded { module: file.path.clone(), text }).collect();
            Self { allocators: named.collect(), embedded }
        };
        processes.iter().map(of_one).collect()
    }
}
