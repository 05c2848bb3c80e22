//! What has become of a served run.

use crate::analyses::timelines::StackTimelines;
use crate::pipeline::Follower;
use crate::replay::Ended;
use crate::trace::Trace;
use hashbrown::HashSet;

/// `running`, `stopped` if every running process has been told to stop recording, `detached` or `ended`.
pub fn of(follower: &Follower) -> &'static str {
    let traced = follower.pipeline.traces().iter().flat_map(Trace::processes);
    let writing: HashSet<_> = traced.filter(|process| process.recording).map(|process| process.id).collect();
    let mut timelines = follower.replay().observers::<StackTimelines>();
    timelines.retain(|timelines| writing.contains(&timelines.process));
    if timelines.iter().any(|timelines| !timelines.is_stopped) {
        "running"
    } else if !timelines.is_empty() {
        "stopped"
    } else if follower.replay().snapshot().processes.iter().any(|process| process.facts.ended == Ended::Running) {
        "detached"
    } else {
        "ended"
    }
}
