//! Tells the user and the trace what could not be recorded.

use crate::base::sys::stderr::say;
use crate::core::recorder::with_recorder;
use std::fmt::Arguments;
use std::sync::atomic::{AtomicU32, Ordering};
use track_format::note::{MAX_TEXT, Note};

/// A kind of thing that could not be recorded. A process reports each once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GpuProblem {
    NotRecording,
    NoCounters,
    NoCountersForManaged,
    NotDelivered,
    Graphs,
    Arrays,
    SearchedStacks,
}

impl GpuProblem {
    pub fn report(self, reason: Arguments) {
        // The others are limits that the report explains, and no fault of this run.
        self.report_as(matches!(self, Self::NotRecording | Self::NoCounters | Self::NotDelivered), reason);
    }

    pub fn report_as(self, aloud: bool, reason: Arguments) {
        static REPORTED: AtomicU32 = AtomicU32::new(0);
        let bit = 1 << self as u32;
        if REPORTED.fetch_or(bit, Ordering::Relaxed) & bit != 0 {
            return;
        }
        let missing = !matches!(self, Self::NoCounters | Self::SearchedStacks);
        let subject = match self {
            Self::NotRecording => "GPU memory is not recorded: ",
            Self::NoCounters => "migrations and page faults are not recorded: ",
            _ => "",
        };
        with_recorder(|recorder, cold| {
            let text = format!("{subject}{reason}");
            let reason = &text.as_bytes()[..text.len().min(MAX_TEXT)];
            recorder.writer.call(cold, |writer| {
                writer.note(&Note::GpuTrouble { missing, reason });
                writer.write_out();
            });
            if aloud {
                say(&text);
            }
        });
    }
}
