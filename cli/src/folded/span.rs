//! A range of addresses or of time, in a fold.

use super::encoding::rows;
use std::ops::Range;

rows! {
    Span { start: u64, end: u64, }
}

impl From<Range<u64>> for Span {
    fn from(range: Range<u64>) -> Self {
        Self { start: range.start, end: range.end }
    }
}

impl From<Span> for Range<u64> {
    fn from(span: Span) -> Self {
        span.start..span.end.max(span.start)
    }
}
