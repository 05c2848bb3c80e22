//! The released ways to show a released [`Verdict`].

use super::compare::{Twin, Verdict};
use crate::views::diff::DiffOptions;
use std::io::{self, Write};

/// Makes the released functions of each view, from the current ones.
macro_rules! verdict_views {
    ($($view:ident { $($released:ident = $current:ident),* })*) => {$(
        pub mod $view {
            use super::*;

            $(pub fn $released(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions) -> io::Result<()> {
                crate::views::diff::$view::$current(out, &verdict.current(), options)
            })*
        }
    )*};
}

verdict_views! {
    json { write = write_verdict }
    junit { write = write_verdict }
    markdown { write = write_verdict }
    text { write = write_verdict, write_breaches = write_failures }
}

/// Writes the page of a verdict. `title` names the inputs.
pub fn write_page(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions, title: &str) -> io::Result<()> {
    crate::views::html::write_comparison(out, &verdict.current(), options, title)
}
