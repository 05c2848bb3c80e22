//! The functions of the frames without symbols, by which `--skip` and `--filter` take such a function whole.

use super::tree::{CallTree, Frame, Module};
use crate::model::ids::FrameId;
use crate::symbols::{AllocatorFrames, ModuleFile, OffsetPattern, SiteRules, Symbolizer};
use hashbrown::HashMap;
use regex::Regex;
use std::ops::Range;

#[derive(Debug, Clone, Default)]
pub(crate) struct UnnamedFunctions {
    /// Whether the rules let a pattern name such a frame.
    can_be_named: bool,
    /// The code of the function that each lies in, where that is known.
    extents: HashMap<FrameId, Range<u64>>,
}

impl UnnamedFunctions {
    /// Finds the functions, and makes allocator frames of those that the user skips.
    pub(super) fn find<'a>(
        tree: &mut CallTree,
        modules: impl Iterator<Item = (&'a Module, &'a ModuleFile)>,
        symbolizer: &mut Symbolizer,
        plumbing: &AllocatorFrames,
    ) -> Self {
        if plumbing.rules() < SiteRules::Second {
            return Self::default();
        }
        let mut by_module = HashMap::<&Module, (Vec<FrameId>, Vec<u64>)>::new();
        for (frame, id) in tree.frames.iter().zip(0..) {
            if let (Some(module), Some(offset)) = (&frame.module, frame.offset) {
                let (ids, offsets) = by_module.entry(module).or_default();
                ids.push(id);
                offsets.push(offset);
            }
        }
        let mut functions = Self { can_be_named: true, extents: HashMap::new() };
        for (module, file) in modules {
            let Some((ids, offsets)) = by_module.remove(module) else { continue };
            let extents = ids.into_iter().zip(symbolizer.extents(file, &offsets));
            functions.extents.extend(extents.filter_map(|(id, extent)| Some((id, extent?))));
        }
        drop(by_module);
        for pattern in plumbing.patterns() {
            for id in functions.named_by(pattern, tree) {
                tree.frames[id as usize].plumbing = true;
            }
        }
        functions
    }

    /// The frames without symbols that lie in a function which the pattern names.
    pub(super) fn named_by(&self, pattern: &Regex, tree: &CallTree) -> Vec<FrameId> {
        let Some(pattern) = OffsetPattern::new(pattern).filter(|_| self.can_be_named) else { return Vec::new() };
        let is_named = |&(frame, id): &(&Frame, FrameId)| {
            let module = frame.module.as_ref().map(|module| module.name.as_str());
            frame.offset.is_some_and(|offset| pattern.matches(module, offset, self.extents.get(&id)))
        };
        tree.frames.iter().zip(0..).filter(is_named).map(|(_, id)| id).collect()
    }

    /// The offset at which a frame's function begins, if it has no symbol and that is known.
    pub(super) fn start_of(&self, frame: FrameId) -> Option<u64> {
        self.extents.get(&frame).map(|extent| extent.start)
    }
}
