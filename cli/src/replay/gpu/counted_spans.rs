//! The spans of time in which records of migrations and page faults count.

use crate::folded;
use std::collections::VecDeque;

const MAX_SPANS: usize = 4096;

/// The times at which the window was open and recording was on, so that a late record can be held against them.
#[derive(Default)]
pub(crate) struct CountedSpans {
    /// The start and the end of each span, in order.
    spans: VecDeque<(u64, u64)>,
    forgotten_until_ns: u64,
}

impl CountedSpans {
    pub fn set(&mut self, counting: bool, now_ns: u64) {
        match (self.spans.back_mut(), counting) {
            (Some((_, until_ns @ u64::MAX)), false) => *until_ns = now_ns.min(u64::MAX - 1),
            (Some((_, u64::MAX)), true) | (_, false) => {}
            (_, true) => self.spans.push_back((now_ns, u64::MAX)),
        }
        if let Some((_, until_ns)) = (self.spans.len() > MAX_SPANS).then(|| self.spans.pop_front()).flatten() {
            self.forgotten_until_ns = until_ns;
        }
    }

    /// Whether the spans of that time are all still known.
    pub fn remembers(&self, time_ns: u64) -> bool {
        time_ns >= self.forgotten_until_ns
    }

    pub fn has(&self, time_ns: u64) -> bool {
        let next = self.spans.partition_point(|&(_, until_ns)| until_ns <= time_ns);
        self.spans.get(next).is_some_and(|&(from_ns, _)| from_ns <= time_ns)
    }
}

impl CountedSpans {
    pub fn fold(&self, gpu: &mut folded::Gpu) {
        gpu.counted = self.spans.iter().map(|&(start, end)| folded::Span { start, end }).collect();
        gpu.counted_from_ns = self.forgotten_until_ns;
    }

    pub fn unfold(gpu: &folded::Gpu) -> Self {
        Self {
            spans: gpu.counted.iter().map(|span| (span.start, span.end)).collect(),
            forgotten_until_ns: gpu.counted_from_ns,
        }
    }
}
