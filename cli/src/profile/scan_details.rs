//! What scans show beyond a report's lists. Only the web page asks for it.

use super::findings::Part;
use super::reachability::Reachability;
use crate::model::rss_parts::RssShares;

/// The details of a whole run.
#[derive(Debug, Clone, Default)]
pub(crate) struct ScanDetails {
    /// The row that each part of a breakdown is made of.
    pub rows: Vec<Part>,
    /// If there are several processes, the findings of some by themselves, each with its position.
    pub alone: Vec<(usize, Reachability)>,
    /// Likewise the parts of their RSS over time.
    pub rss_alone: Vec<(usize, Vec<(u64, RssShares)>)>,
}
