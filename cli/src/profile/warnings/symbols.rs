//! Warnings about frames that have no names.

use super::warning::{Warning, WarningCode, first_few};
use crate::profile::site::Site;
use crate::profile::tree::Module;
use crate::symbols::Status;
use std::sync::Arc;

pub(crate) fn download_warnings(problems: Vec<String>) -> impl Iterator<Item = Warning> {
    first_few(WarningCode::MissingSymbols, problems)
}

/// Distributions strip these, and nearly every program has a small unnamed site in one.
fn is_runtime(module: &Module) -> bool {
    ["ld-", "libc.so", "libstdc++.so", "libgcc_s.so"].iter().any(|prefix| module.name.starts_with(prefix))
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
    Some(format!("{subject} stripped, so some frames have no names; pass --debug-dir"))
}

pub(crate) fn symbol_warnings(modules: &[(Arc<Module>, Status)], sites: &[Site]) -> Vec<Warning> {
    let (mut changed, mut missing, mut stripped) = (Vec::new(), Vec::new(), Vec::new());
    // The vDSO has no file.
    for (module, status) in modules.iter().filter(|(module, _)| module.path.is_absolute()) {
        let path = module.path.display();
        let has_unnamed_site =
            || sites.iter().any(|site| site.offset.is_some() && site.module.as_ref() == Some(module));
        match status {
            Status::Changed => changed.push(format!("{path} has changed since the run, so its frames have no names")),
            Status::Missing => {
                missing.push(format!("{path} is not there, so its frames have no names; pass --sysroot"))
            }
            Status::NoSymbols => stripped.push(&**module),
            Status::NamesOnly if !is_runtime(module) && has_unnamed_site() => stripped.push(module),
            Status::NamesOnly | Status::Lines => {}
        }
    }
    missing.splice(..0, stripped_message(&stripped));
    first_few(WarningCode::ChangedBinary, changed).chain(first_few(WarningCode::MissingSymbols, missing)).collect()
}
