//! Warnings about frames that have no names.

use super::warning::{Warning, WarningCode, first_few};
use crate::model::ids::NodeId;
use crate::profile::tree::{CallTree, Module};
use crate::symbols::{Status, library_name, listed};
use hashbrown::HashSet;
use std::sync::Arc;

/// Distributions strip these, and the names of their inner functions would tell a program's author nothing.
const RUNTIMES: &[&str] =
    &["ld", "ld-linux*", "libc", "libstdc++", "libc++*", "libgcc_s", "libgfortran", "libgomp", "libomp", "libquadmath"];

const STRIPPED: &str = "stripped, so some frames have no names; for your own code pass --debug-dir, and for a \
                        distribution's install its -dbgsym or -debuginfo package or set DEBUGINFOD_URLS";

pub(crate) fn download_warnings(problems: Vec<String>) -> impl Iterator<Item = Warning> {
    first_few(WarningCode::MissingSymbols, problems)
}

/// The modules that may lack names which the user wants.
#[derive(Debug, Clone, Default)]
pub(crate) struct StrippedModules(Vec<(Arc<Module>, Status)>);

impl StrippedModules {
    pub fn among(modules: &[(Arc<Module>, Status)]) -> Self {
        let is_stripped = |(module, status): &&(Arc<Module>, Status)| {
            matches!(status, Status::NoSymbols | Status::NamesOnly)
                && module.path.is_absolute()
                && !listed(RUNTIMES, library_name(&module.path))
        };
        Self(modules.iter().filter(is_stripped).cloned().collect())
    }

    /// The warning about those that matter to these stacks: they hold an unnamed site, or callers and no name at all.
    pub fn warning(&self, tree: &CallTree, stacks: impl Iterator<Item = NodeId>) -> Option<Warning> {
        if self.0.is_empty() {
            return None;
        }
        let (mut is_site, mut is_caller) = (vec![false; tree.frames.len()], vec![false; tree.frames.len()]);
        let mut seen = vec![false; tree.node_count()];
        for stack in stacks {
            let (&[site, ..], mut node) = tree.without_plumbing(stack) else { continue };
            is_site[site as usize] = true;
            while node != CallTree::ROOT && !std::mem::replace(&mut seen[node as usize], true) {
                for &frame in &tree.calls[tree.call_id(node) as usize].frames {
                    is_caller[frame as usize] = true;
                }
                node = tree.parent(node);
            }
        }
        let unnamed_in = |marks: &[bool]| -> HashSet<_> {
            let marked = tree.frames.iter().zip(marks).filter(|(frame, marked)| **marked && frame.function.is_none());
            marked.filter_map(|(frame, _)| frame.module.as_ref()).collect()
        };
        let (with_sites, with_callers) = (unnamed_in(&is_site), unnamed_in(&is_caller));
        let matters = |(module, status): &&(Arc<Module>, Status)| {
            with_sites.contains(&module) || (*status == Status::NoSymbols && with_callers.contains(&module))
        };
        let modules: Vec<_> = self.0.iter().filter(matters).map(|(module, _)| &**module).collect();
        Some(Warning { code: WarningCode::MissingSymbols, message: stripped_message(&modules)? })
    }

    /// Whether a message is that of a [`Self::warning`].
    pub fn is_warning(message: &str) -> bool {
        message.ends_with(STRIPPED)
    }
}

/// The warning about stripped modules: one line for all, since most of a system's own programs are stripped.
fn stripped_message(modules: &[&Module]) -> Option<String> {
    const SHOWN: usize = 6;
    let names = modules.iter().take(SHOWN).map(|module| module.name.as_str()).collect::<Vec<_>>().join(", ");
    let subject = match modules.len() {
        0 => return None,
        1 => format!("{} is", modules[0].path.display()),
        2..=SHOWN => format!("{names} are"),
        count => format!("{names} and {} more are", count - SHOWN),
    };
    Some(format!("{subject} {STRIPPED}"))
}

/// The warnings about the modules of a tree, of which these stacks may be shown.
pub(crate) fn symbol_warnings(
    modules: &[(Arc<Module>, Status)],
    tree: &CallTree,
    stacks: impl Iterator<Item = NodeId>,
) -> Vec<Warning> {
    let stripped = StrippedModules::among(modules).warning(tree, stacks);
    let (mut changed, mut missing) = (Vec::new(), Vec::from_iter(stripped.map(|warning| warning.message)));
    // The vDSO has no file.
    for (module, status) in modules.iter().filter(|(module, _)| module.path.is_absolute()) {
        let path = module.path.display();
        match status {
            Status::Changed => changed.push(format!("{path} has changed since the run, so its frames have no names")),
            Status::Missing => {
                missing.push(format!("{path} is not there, so its frames have no names; pass --sysroot"))
            }
            Status::NoSymbols | Status::NamesOnly | Status::Lines => {}
        }
    }
    first_few(WarningCode::ChangedBinary, changed).chain(first_few(WarningCode::MissingSymbols, missing)).collect()
}
