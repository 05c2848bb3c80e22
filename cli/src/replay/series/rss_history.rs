//! A process's resident memory and its parts, at its peak and over time.

use crate::model::rss_parts::RssShares;
use serde::Serialize;

/// What the parts of an RSS rest on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RssBasis {
    /// The kernel said where the resident pages were, at about this size.
    Readings,
    /// The parts follow from what the heaps held.
    #[default]
    Estimate,
}

/// The highest RSS in the window.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PeakRss {
    pub shares: RssShares,
    pub basis: RssBasis,
    /// The least that glibc's malloc held free, if that is the allocator and was read.
    pub free_bytes: Option<u64>,
    /// How much of the unexplained part a reading has seen to lie outside all heaps; `None` without any reading.
    pub stray_bytes: Option<u64>,
    /// The highest RSS less the recorder's share, which may have been at another time.
    pub own_bytes: u64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct RssHistory {
    pub peak: Option<PeakRss>,
    /// The time and the parts of the highest RSS in each slot of time, over the whole run.
    pub points: Vec<(u64, RssShares)>,
}
