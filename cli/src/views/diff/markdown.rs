//! A verdict for a pull request or a job summary. It is short enough for a comment.

use super::layout::{self, DiffLayout, FAILURES_OF_A_RULE};
use super::selection::DiffOptions;
use crate::comparison::Verdict;
use crate::views::document::markdown::{self, LengthLimits};
use std::io::{self, Write};

pub use crate::aliases::verdicts::markdown::*;

const LAYOUT: DiffLayout = DiffLayout { sites: 20, paths: 1, failures_of_a_rule: FAILURES_OF_A_RULE };

pub(crate) fn write_verdict(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions) -> io::Result<()> {
    markdown::write(out, &layout::document(verdict, options, &LAYOUT), LengthLimits::COMMENT)
}
