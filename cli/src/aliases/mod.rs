//! Released public paths of items that have since been renamed, moved or outgrown. Nothing in this crate uses them.
//!
//! Each module here is re-exported whole by the public module of the same name.

pub mod compare;
mod reports;
pub mod verdicts;

pub use reports::{csv, flamegraph, folded, heapprofile, json, markdown, pprof, speedscope, text};

/// The modules at the crate's root.
pub mod root {
    pub use super::compare;
    pub use crate::model::units;

    pub mod excerpts {
        pub use crate::symbols::excerpts::{Excerpt, SourceFiles, SourceLine as Place};
    }

    pub mod figures {
        pub use crate::model::figures::{Figure, Figures, Rounder, Variances, Variances as Errors};
    }

    pub mod serve {
        pub use crate::server::{AllowedHosts as Hosts, Request, Response, run};
    }
}

pub mod trace {
    pub use crate::trace::TracedProcess as Process;
}

pub mod replay {
    pub use crate::analyses::find::{AddressSearch as Search, Holder, Holders};
    pub use crate::analyses::timelines::{
        IntervalFigures as Flow, IntervalMatrix as Flows, PeakSeries as Levels, StackTimelines as Logbook,
    };
    pub use crate::replay::{BlockEvent as Sighting, HistogramBin as Class, Histograms as Shape, SeriesKind as Course};
}

pub mod symbols {
    pub use crate::symbols::AllocatorFrames as Plumbing;
}

pub mod suppressions {
    pub use crate::suppressions::FrameMatch as Clue;
}

pub mod profile {
    pub use crate::analyses::find::{Found, FoundBlock, FoundThread};
    pub use crate::analyses::timelines::{Breakdown, IntervalFigures as Flow, IntervalMatrix as Flows, Step};
    pub use crate::profile::{
        HeapTotals as Heap, HistogramBin as Class, Histograms as Shape, ProcessTotals as Process,
    };
}

pub mod views {
    pub use super::reports::Listing;
    pub use crate::model::units;
}

pub mod diff {
    pub use crate::views::diff::DiffOptions as Page;
}

pub mod export {
    pub mod blocks {
        pub use crate::analyses::block_exports::{
            BlockSelection as Selection, BlockWeight as Weight, BlockWriter, ChunkStream as Stream,
            OptionalWriter as Watcher,
        };
    }
}

pub mod html {
    pub use super::verdicts::write_page as write_verdict;
    pub use crate::views::html::{FrameLimit as Size, PageContent as Page, PageData as Sheet};
}

pub mod names {
    pub use crate::views::names::ShortName as Name;
}

pub mod top {
    pub use crate::views::top::{ProfileRequest as Choice, ProfileUpdate as Reading, TopAction as Action};
}

pub mod commands {
    pub mod follow {
        use crate::analyses::timelines::StackTimelines;
        use crate::commands::Query;
        use crate::pipeline;
        pub use crate::pipeline::Tally;
        use crate::profile::{GroupBy, Profile, ProfileOptions};
        use crate::replay::{Observers, ProcessFacts, Progress, Replay, Snapshot};
        use crate::symbols::Symbolizer;
        use crate::trace::Trace;
        use anyhow::Result;

        /// Keeps up with one growing trace.
        pub struct Follower(pipeline::Follower);

        impl Follower {
            pub fn start(trace: Trace, query: &Query, group_by: GroupBy, progress: Progress) -> Result<Self> {
                let options = query.replay_options(group_by);
                pipeline::Follower::without_merging(
                    query.symbols.adopt(trace)?,
                    &options,
                    pipeline::no_observers,
                    progress,
                )
                .map(Self)
            }

            pub fn with_logbooks(trace: Trace, query: &Query, progress: Progress) -> Result<Self> {
                let options = query.replay_options(GroupBy::Site);
                let observers = |process: &ProcessFacts| Observers::of(StackTimelines::new(process, false));
                pipeline::Follower::without_merging(query.symbols.adopt(trace)?, &options, observers, progress)
                    .map(Self)
            }

            pub fn catch_up(&mut self) -> Result<bool> {
                self.0.catch_up()
            }

            pub fn is_recording(&self) -> bool {
                self.0.pipeline.is_recording()
            }

            pub fn snapshot(&self) -> Snapshot {
                self.0.replay().snapshot()
            }

            pub fn parts(&mut self) -> (&[Trace], &Replay, &mut Symbolizer) {
                self.0.parts()
            }

            pub fn profile(&mut self, snapshot: &Snapshot, options: &ProfileOptions) -> Result<Profile> {
                Ok(self.0.pipeline.profile(snapshot, options)?.profile)
            }
        }

        pub fn release_the_ended(snapshot: &mut Snapshot) {
            snapshot.release_ended_processes();
        }
    }
}
