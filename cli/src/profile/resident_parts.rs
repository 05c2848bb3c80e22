//! The parts of resident memory: at each process's peak, and over time.

use super::heap_profile::Profile;
use crate::model::rss_parts::RssShares;
use crate::replay::PeakRss;

#[derive(Debug, Clone, Default)]
pub(crate) struct ResidentParts {
    /// The peak of each of the profile's processes.
    pub peaks: Vec<Option<PeakRss>>,
    /// The parts of the RSS at each point of the profile's timeline.
    pub timeline: Vec<Option<RssShares>>,
}

impl ResidentParts {
    /// The peak of the process at a position. A profile that comes without findings has the parts that it can hold.
    pub fn peak_of(&self, profile: &Profile, position: usize) -> Option<PeakRss> {
        let of_profile =
            || Some(PeakRss { shares: profile.processes[position].rss_parts?.shares(), ..PeakRss::default() });
        self.peaks.get(position).copied().unwrap_or_else(of_profile)
    }
}
