//! Gives a scan's roots and blocks their names.

use crate::model::graph::Vertex;
use crate::model::ids::{FrameId, NodeId};
use crate::profile::{BlockKind, CallTree, Root, RootClass};
use crate::replay::{ProcessFacts, RootWord, Scan, ScanModule};
use crate::symbols::{DataAddress, ModuleFile, Symbolizer};
use hashbrown::HashMap;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use track_format::scan::RootKind;

/// The control blocks of `make_shared`, in libstdc++ and libc++. The object lies in the same block.
const SHARED_OBJECTS: [&str; 2] = ["std::_Sp_counted_ptr_inplace<", "std::__1::__shared_ptr_emplace<"];

/// Numbers distinct values from 0.
pub struct Interner<T> {
    pub values: Vec<T>,
    ids: HashMap<T, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), ids: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub fn id(&mut self, value: T) -> u32 {
        *self.ids.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }

    pub fn get(&self, id: u32) -> &T {
        &self.values[id as usize]
    }
}

/// A site's frame, the innermost frame in the user's own code, and a class.
pub type KindKey = (Option<FrameId>, Option<FrameId>, Option<Arc<str>>);

pub fn block_kind(tree: &CallTree, (site, own, class): &KindKey) -> BlockKind {
    let [site, own] = [site, own].map(|frame| frame.map(|frame| tree.frame(frame).clone()));
    BlockKind { site, own, class: class.clone() }
}

/// The frame that names a stack's site.
pub fn site_frame(tree: &CallTree, node: NodeId) -> Option<FrameId> {
    let innermost = || tree.calls_of(node).next()?.frames.first();
    tree.without_plumbing(node).0.first().or_else(innermost).copied()
}

/// The module and the place in it of a word in a global or a thread-local.
fn variable_at(scan: &Scan, kind: RootKind, range_start: u64, location: u64) -> Option<(&ScanModule, DataAddress)> {
    match kind {
        RootKind::Data { module } | RootKind::MallocData { module } => {
            let module = scan.modules.get(&module)?;
            Some((module, DataAddress::in_file(location.wrapping_sub(module.bias))))
        }
        RootKind::Tls { module, offset, .. } => {
            Some((scan.modules.get(&module)?, DataAddress::in_tls(offset.wrapping_add(location - range_start))))
        }
        _ => None,
    }
}

/// The places that blocks' first words point to.
fn vtable_candidates(scan: &Scan) -> impl Iterator<Item = (&ScanModule, DataAddress)> {
    scan.first_word_values.iter().map(|(module, value)| {
        let module = &scan.modules[module];
        (module, DataAddress::in_file(value.wrapping_sub(module.bias)))
    })
}

/// Looks up all the data symbols that these scans need, each module's at once.
pub fn look_up<'a>(scans: impl Iterator<Item = &'a Scan>, symbolizer: &mut Symbolizer) {
    let mut requests = BTreeMap::<&ModuleFile, Vec<DataAddress>>::new();
    for scan in scans {
        let variables = scan.roots.iter().flat_map(|root| {
            root.words.iter().filter_map(|word| variable_at(scan, root.kind, root.addresses.start, word.location))
        });
        for (module, address) in variables.chain(vtable_candidates(scan)) {
            requests.entry(&module.file).or_default().push(address);
        }
    }
    symbolizer.look_up_data(requests);
}

/// For each of the scan's first words, the class whose vtable it points into.
pub fn classes(scan: &Scan, symbolizer: &Symbolizer) -> Vec<Option<Arc<str>>> {
    let class = |(module, address): (&ScanModule, _)| {
        let class = symbolizer.data_name(&module.file, address)?.strip_prefix("vtable for ")?;
        let shared = SHARED_OBJECTS.iter().find_map(|wrapper| class.strip_prefix(wrapper));
        Some(shared.map_or(class, first_argument).into())
    };
    vtable_candidates(scan).map(class).collect()
}

/// The first of a template's arguments.
fn first_argument(arguments: &str) -> &str {
    let mut depth = 0;
    let end = arguments.find(|character| {
        depth += i32::from(matches!(character, '<' | '(')) - i32::from(matches!(character, '>' | ')'));
        depth < 0 || (depth == 0 && character == ',')
    });
    &arguments[..end.unwrap_or(arguments.len())]
}

/// The blocks that each root points to.
pub fn root_targets(scan: &Scan, process: &ProcessFacts, symbolizer: &Symbolizer) -> BTreeMap<Root, Vec<Vertex>> {
    let of_thread = |class, tid: u32| {
        let name = scan.thread_names.get(&tid).map_or("(unnamed)", String::as_str);
        Root { class, name: (tid != process.start.pid).then(|| name.into()), module: None }
    };
    let mut targets = BTreeMap::<Root, Vec<Vertex>>::new();
    for range in &scan.roots {
        let variable = |word: &RootWord| variable_at(scan, range.kind, range.addresses.start, word.location);
        let name = |word: &RootWord| variable(word).and_then(|(module, at)| symbolizer.data_name(&module.file, at));
        for words in range.words.chunk_by(|one, other| name(one) == name(other)) {
            let of_variable = |class| {
                let name = name(&words[0]).cloned();
                let path = variable(&words[0]).map(|(module, _)| &module.file.path);
                let path =
                    path.filter(|path| name.is_none() || path.as_os_str().as_bytes() != process.start.executable);
                Root {
                    class,
                    name,
                    module: path.and_then(|path| path.file_name()).map(|it| it.to_string_lossy().into()),
                }
            };
            let root = match range.kind {
                // It keeps the addresses of files that it has unmapped, where a large block may come to lie.
                RootKind::Data { module } if scan.modules.get(&module).is_some_and(|it| it.is_loader) => {
                    Root::of_class(RootClass::Loader)
                }
                RootKind::Data { .. } | RootKind::MallocData { .. } => of_variable(RootClass::Global),
                RootKind::Tls { .. } => of_variable(RootClass::ThreadLocal),
                RootKind::ControlBlock { .. } => Root::of_class(RootClass::ThreadLocal),
                RootKind::Stack { tid } => of_thread(RootClass::Stack, tid),
                RootKind::Environ => Root::of_class(RootClass::Environment),
                // The recorder lists as mappings whatever may be a block that it has not seen.
                _ if scan.has_unseen_blocks => Root::of_class(RootClass::Unrecorded),
                _ => Root::of_class(RootClass::Mapping),
            };
            targets.entry(root).or_default().extend(words.iter().map(|word| word.target));
        }
    }
    for &(tid, block) in &scan.registers {
        targets.entry(of_thread(RootClass::Registers, tid)).or_default().push(block);
    }
    targets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_object_is_the_first_argument_of_its_control_block() {
        assert_eq!(first_argument("Peer, std::allocator<void>, (Policy)2>"), "Peer");
        assert_eq!(first_argument("Map<int, void (*)(int, int)>, A>"), "Map<int, void (*)(int, int)>");
        assert_eq!(first_argument("Peer>"), "Peer");
    }
}
