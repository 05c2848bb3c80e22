//! The styles of text for a terminal. The output stream drops them unless it is a terminal.

use anstyle::{AnsiColor, Style};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const HEADING: Style = Style::new().bold().underline();
pub const PLACE: Style = AnsiColor::Cyan.on_default();
pub const GRAPH: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const FAILURE: Style = AnsiColor::Red.on_default().bold();
