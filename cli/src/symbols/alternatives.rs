//! The name of a frame that may be any of several folded functions.

/// What stands between the names of a frame that may be any of several functions. No name holds it.
pub const SEPARATOR: &str = " or ";

/// The names in a frame's function: one, unless functions were folded.
pub fn alternatives(function: &str) -> impl Iterator<Item = &str> {
    function.split(SEPARATOR)
}
