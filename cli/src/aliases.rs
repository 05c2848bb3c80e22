//! Released public paths of items that have since been renamed or moved. Nothing in this crate uses them.

/// The items at the crate's root.
pub mod root {
    pub use crate::model::{figures, units};

    pub mod serve {
        pub use crate::server::*;
    }
}

pub mod commands {
    pub mod follow {
        use crate::commands::Query;
        use crate::pipeline;
        pub use crate::pipeline::Tally;
        use crate::profile::{GroupBy, Profile, ProfileOptions};
        use crate::replay::{Logbook, Observers, ProcessFacts, Progress, Replay, Snapshot};
        use crate::symbols::Symbolizer;
        use crate::trace::Trace;
        use anyhow::Result;

        /// Keeps up with one growing trace.
        pub struct Follower(pipeline::Follower);

        impl Follower {
            pub fn start(trace: Trace, query: &Query, group_by: GroupBy, progress: Progress) -> Result<Self> {
                let options = query.replay_options(group_by);
                pipeline::Follower::start(query.symbols.adopt(trace)?, &options, pipeline::no_observers, progress)
                    .map(Self)
            }

            pub fn with_logbooks(trace: Trace, query: &Query, progress: Progress) -> Result<Self> {
                let options = query.replay_options(GroupBy::Site);
                let observers = |process: &ProcessFacts| Observers::of(Logbook::new(process, false));
                pipeline::Follower::start(query.symbols.adopt(trace)?, &options, observers, progress).map(Self)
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
                self.0.pipeline.profile(snapshot, options)
            }
        }

        pub fn release_the_ended(snapshot: &mut Snapshot) {
            snapshot.release_ended_processes();
        }
    }
}
