//! The names that an export of one process's blocks needs.

use super::captions;
use super::paths::{ExportedStacks, FrameDetail};
use crate::analyses::block_exports::BlockSelection;
use crate::views::escape::shell_command;

/// The stacks of the blocks that are exported.
pub fn paths(selection: &BlockSelection) -> ExportedStacks {
    ExportedStacks::new(&selection.profile.tree, FrameDetail::Line, None, selection.nodes())
}

/// The process's command, and the caveat if there is one.
pub fn title(selection: &BlockSelection) -> String {
    let words: Vec<_> = selection.facts.start.command.iter().map(|word| String::from_utf8_lossy(word).into()).collect();
    captions::title(&selection.profile, &shell_command(&words))
}
