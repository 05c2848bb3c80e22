//! Sets the heaps against the resident memory that the kernel reports.

use crate::replay::heaps::BuiltInUsage;
use serde::Serialize;
use track_format::event::Tick;

/// The most that glibc adds to a small block, in its header and by rounding.
const BLOCK_OVERHEAD: u64 = 24;

/// The parts of a process's peak RSS, which add up to it. The kernel does not say which of a heap's pages were touched,
/// so each heap counts for as much as it held, up to what is left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
pub struct RssParts {
    pub malloc_bytes: u64,
    /// Headers and rounding, and memory that was freed but not returned to the kernel. An estimate.
    pub malloc_overhead_bytes: u64,
    pub mmap_bytes: u64,
    /// What a forked child had of its parent's.
    pub inherited_bytes: u64,
    pub file_bytes: u64,
    pub unexplained_bytes: u64,
    pub recorder_bytes: u64,
}

#[derive(Debug, Clone, Copy, Default)]
struct RssReading {
    rss_bytes: u64,
    file_bytes: u64,
    recorder_bytes: u64,
    usage: BuiltInUsage,
    /// The most that the heaps had held until then.
    high_water: BuiltInUsage,
}

#[derive(Debug, Clone, Default)]
pub struct RssTracker {
    first: Option<RssReading>,
    highest: Option<RssReading>,
    /// The highest reading is the latest. Calls that it already reflects may be recorded just after it.
    highest_is_latest: bool,
    /// The program's own resident memory when it last rose by more than a twentieth.
    plateau_bytes: u64,
    high_water: BuiltInUsage,
}

impl RssTracker {
    /// Notes what the heaps hold. `usage` is the most that the heaps held since the previous call.
    pub fn note_usage(&mut self, usage: BuiltInUsage) {
        self.high_water = self.high_water.max(usage);
        if let Some(highest) = self.highest.as_mut().filter(|_| self.highest_is_latest) {
            highest.usage = highest.usage.max(usage);
            highest.high_water = self.high_water;
        }
        self.highest_is_latest = false;
    }

    pub fn read(&mut self, tick: Tick, usage: BuiltInUsage) {
        self.note_usage(usage);
        let [rss_bytes, file_bytes, recorder_bytes] =
            [tick.rss_kib, tick.file_kib, tick.recorder_kib].map(|kib| kib.saturating_mul(1024));
        let mut reading = RssReading { rss_bytes, file_bytes, recorder_bytes, usage, high_water: self.high_water };
        if rss_bytes > self.highest.map_or(0, |highest| highest.rss_bytes) {
            self.first.get_or_insert(reading);
            // RSS may creep on while the heap is torn down. What raised it to this level explains it better.
            let own_bytes = rss_bytes.saturating_sub(recorder_bytes).saturating_sub(file_bytes);
            match self.highest.filter(|_| own_bytes - own_bytes / 20 <= self.plateau_bytes) {
                Some(earlier) if earlier.usage.malloc_bytes > usage.malloc_bytes => reading.usage = earlier.usage,
                Some(_) => {}
                None => self.plateau_bytes = own_bytes,
            }
            self.highest = Some(reading);
            self.highest_is_latest = true;
        }
    }

    pub fn high_water(&self) -> BuiltInUsage {
        self.high_water
    }

    /// Divides the peak RSS into its parts; `None` if resident memory was never read.
    pub fn explain(&self, peak_rss_bytes: u64, inherits: bool) -> Option<RssParts> {
        let (first, highest) = (self.first?, self.highest?);
        // The peak may have come between two readings, when the heaps held that much more.
        let unseen = peak_rss_bytes.saturating_sub(highest.rss_bytes);
        let raised = |bytes: u64, most: u64| bytes.saturating_add(unseen).min(most);
        let malloc = raised(highest.usage.malloc_bytes, self.high_water.malloc_bytes);
        let most_malloc = raised(highest.high_water.malloc_bytes, self.high_water.malloc_bytes);
        let headers = |usage: BuiltInUsage| usage.malloc_blocks.saturating_mul(BLOCK_OVERHEAD);
        let most_headers = raised(headers(highest.high_water), headers(self.high_water));
        let not_inherited = [first.file_bytes, first.recorder_bytes, first.usage.malloc_bytes];
        let inherited = not_inherited.into_iter().fold(first.rss_bytes, u64::saturating_sub);

        let mut left = peak_rss_bytes;
        let mut take = |most: u64| {
            let taken = most.min(left);
            left -= taken;
            taken
        };
        let (file_bytes, recorder_bytes) = (take(highest.file_bytes), take(highest.recorder_bytes));
        let inherited_bytes = take(if inherits { inherited } else { 0 });
        let (malloc_bytes, header_bytes) = (take(malloc), take(most_headers));
        let mmap_bytes = take(raised(highest.usage.mmap_bytes, self.high_water.mmap_bytes));
        // Allocators with size classes round up by as much as an eighth on average.
        let malloc_overhead_bytes = header_bytes + take(most_malloc.saturating_sub(malloc) + most_malloc / 8);
        Some(RssParts {
            malloc_bytes,
            malloc_overhead_bytes,
            mmap_bytes,
            inherited_bytes,
            file_bytes,
            unexplained_bytes: left,
            recorder_bytes,
        })
    }
}
