//! All that one heap keeps over time.

use super::history::HistoryBuilder;
use super::reused_addresses::ReusedAddresses;
use super::timeline::Timeline;
use crate::replay::clock::Clock;

/// A heap's total over time, and each account's part of it.
pub(crate) struct HeapSeries {
    pub timeline: Timeline,
    pub history: HistoryBuilder,
    pub reused: ReusedAddresses,
}

impl HeapSeries {
    pub fn new(clock: &Clock) -> Self {
        Self { timeline: Timeline::default(), history: HistoryBuilder::new(clock), reused: ReusedAddresses::default() }
    }
}
