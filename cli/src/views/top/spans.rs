//! The styles and the pieces of text that all screens share.

use crate::model::figures::Figure;
use crate::model::units;
use crate::profile::Profile;
use crate::views::escape::printable;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const PLACE: Style = Style::new().cyan();
pub const WARNING: Style = Style::new().yellow().bold();
pub const SELECTED: Style = Style::new().reversed();

/// Text that is safe to show. All text from the trace goes through here.
pub fn text(text: &str) -> Span<'static> {
    printable(text).into_owned().into()
}

/// A figure with the mark of an estimate, but without its error.
pub fn amount(profile: &Profile, figure: Figure, value: i64) -> String {
    let [marked, _] = units::marked(figure, value, &profile.errors);
    marked
}

/// Draws a line. One that is too long ends in an ellipsis, so that a part of a number is not taken for the whole.
pub fn put(frame: &mut Frame, line: Line, row: Rect) {
    if row.is_empty() {
        return;
    }
    let is_cut = Line::from(line.to_string().trim_end()).width() > row.width.into();
    frame.render_widget(line, row);
    if is_cut {
        frame.buffer_mut()[(row.right() - 1, row.y)].set_char('…');
    }
}
