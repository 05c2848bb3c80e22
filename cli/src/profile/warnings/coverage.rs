//! Warnings about what the recording could not see: programs and callers.

use super::warning::{Notice, Warning, WarningCode, first_few};
use crate::model::units;
use crate::profile::site::Site;
use crate::profile::tree::{CallTree, Frame, Truncation};
use crate::replay::Snapshot;
use crate::symbols::runtimes::is_engine;
use std::collections::BTreeMap;

pub(crate) fn launch_warnings(snapshot: &Snapshot) -> Vec<Warning> {
    let mut programs = BTreeMap::<&str, (u32, i64)>::new();
    for launch in &snapshot.untraced {
        programs.entry(&launch.path).or_insert((launch.pid, 0)).1 += 1;
    }
    let message = |(path, (pid, count)): (&str, (u32, i64))| {
        let program = if path.is_empty() { "a program" } else { path };
        if pid == 0 {
            return format!(
                "{program} was started by system or popen but not recorded; they are not followed after an attach, \
                 or once the environment is cleared"
            );
        }
        let which = if count == 1 { format!("pid {pid}") } else { units::counted(count, "time") };
        format!(
            "{program} was started ({which}) but not recorded; it may be static, setuid, linked to musl or of \
             another architecture, or its environment was cleared"
        )
    };
    first_few(WarningCode::Incomplete, programs.into_iter().map(message).collect()).collect()
}

pub(crate) fn broken_stack_warning(tree: &CallTree, sites: &[Site]) -> Option<Warning> {
    tree.calls.iter().find(|call| call.truncation == Some(Truncation::Broken))?;
    // For each node of a broken stack, the outermost node with a frame.
    let mut last_found = vec![None; tree.node_count()];
    for node in 1..tree.node_count() as u32 {
        let parent = tree.parent(node);
        let is_break = |node| tree.calls[tree.call_id(node) as usize].truncation == Some(Truncation::Broken);
        last_found[node as usize] = last_found[parent as usize].or(is_break(parent).then_some(node));
    }
    let (mut total, mut by_module) = (0_i64, BTreeMap::<_, i64>::new());
    for stack in sites.iter().flat_map(|site| &site.stacks) {
        total = total.saturating_add(stack.figures.allocated_bytes);
        if let Some(frame) = last_found[stack.node as usize].and_then(|node| tree.frames_of(node).next()) {
            let bytes = by_module.entry(frame.module.as_ref().map(|module| &module.name)).or_default();
            *bytes = bytes.saturating_add(stack.figures.allocated_bytes);
        }
    }
    let broken = by_module.values().copied().fold(0, i64::saturating_add);
    let has_generated_code = by_module.contains_key(&None);
    let (module, _) = by_module.into_iter().max_by_key(|&(_, bytes)| bytes).filter(|_| broken > total / 10)?;
    let cause = match module {
        None => "generated code, which has no unwind information".to_owned(),
        // The engines that generate code also build some of it into their own files.
        Some(module) if has_generated_code => {
            format!("{module} and in generated code, which has no unwind information")
        }
        Some(module) => format!(
            "{module}, where unwind information is missing; unless that code is generated or assembly, \
             build it with -fasynchronous-unwind-tables"
        ),
    };
    let share = units::percent(broken, total);
    let message = format!("the stacks of {share} of the allocated bytes end early, mostly in {cause}");
    Some(Warning { code: WarningCode::BrokenStacks, message })
}

/// The warning about stacks that pass through generated code, none of which has a name.
pub(crate) fn generated_code_warning(tree: &CallTree, sites: &[Site]) -> Option<Notice> {
    // V8 has its interpreter in its own file.
    let is_generated = |frame: &Frame| frame.module.as_ref().is_none_or(|module| is_engine(&module.path));
    let generated: Vec<_> = tree.frames.iter().map(is_generated).collect();
    generated.iter().find(|&&it| it)?;
    // For each node, whether its stack has such code without a name, and with one.
    let mut has = vec![(false, false); tree.node_count()];
    for node in 1..tree.node_count() as u32 {
        let (unnamed, named) = has[tree.parent(node) as usize];
        let frame = tree.calls[tree.call_id(node) as usize].frames.first().filter(|_| tree.guesses_caller(node));
        has[node as usize] = (
            unnamed || frame.is_some_and(|&frame| generated[frame as usize]),
            named || frame.is_some_and(|&frame| tree.frame(frame).language().is_some()),
        );
    }
    let (mut total, mut unnamed) = (0_i64, 0_i64);
    for stack in sites.iter().flat_map(|site| &site.stacks) {
        total = total.saturating_add(stack.figures.allocated_bytes);
        if has[stack.node as usize] == (true, false) {
            unnamed = unnamed.saturating_add(stack.figures.allocated_bytes);
        }
    }
    let message = format!(
        "{} of the allocated bytes come from generated code that has no names; `tracker run --jit` names that of node, \
         of the JVM, and of any runtime that is told to write a perf map or a jitdump",
        units::percent(unnamed, total)
    );
    (unnamed > total / 20).then(|| Notice::new("generated_code", message))
}
