//! The resident memory of a folded process.

use super::encoding::{records, rows};
use super::span::Span;

records! {
    Resident {
        /// The readings by owner, numbered from 1.
        divisions: Vec<Division>,
        latest_division: u32,
        /// The division and the unseen peak that wait for their tick.
        pending: Option<Division>,
        pending_peak_bytes: u64,
        slot_us: u64,
        /// The highest sample in each slot of time.
        timeline: Vec<Sample>,
        latest: Option<Sample>,
        /// The highest sample, and the highest less the recorder's share.
        highest: Option<Sample>,
        highest_own: Option<Sample>,
        held_after_highest: Option<Usage>,
        high_water: Usage,
        plateau_bytes: u64,
        highest_ever_bytes: u64,
        kernel_peak_bytes: u64,
        /// The latest allocation before the last tick that read the RSS.
        ticked_after: u64,
        /// What is older than the recording, by the first tick and by the readings.
        inherited_by_tick: Option<u64>,
        inherited_by_reading: Option<u64>,
        /// Where an allocator other than glibc's had memory at the last reading, and that reading's parts.
        allocator_ranges: Vec<Span>,
        previous: Parts,
        /// The most that the heaps held over the latest ticks, if those did not read the RSS.
        held_unread: Option<Usage>,
    }
}

rows! {
    /// The bytes of malloc, its overhead, mmap, stacks, static data, inherited, files, unexplained and the recorder.
    Parts { bytes: [u64; 9], }
    Sizes { rss_bytes: u64, file_bytes: u64, recorder_bytes: u64, }
    Usage { malloc_bytes: u64, malloc_blocks: u64, mmap_bytes: u64, }
    Division { parts: Parts, sizes: Sizes, live: Usage, untouched_bytes: u64, growth: Parts, }
    /// `before` and `after` are the divisions around it, or 0.
    Sample { time_us: u64, sizes: Sizes, held: Usage, high_water: Usage, before: u32, after: u32, }
}
