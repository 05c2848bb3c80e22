//! A folded heap: its figures for each account, its course over time, and its live blocks.

use super::encoding::{records, rows};

records! {
    /// All the heaps of one name. Rows name an account by its position in `accounts`.
    Heap {
        name: String,
        kind: u32,
        peak: Peak,
        fullness: Fullness,
        /// The most that was live since the latest tick.
        interval_peak: i64,
        overwritten: u64,
        faults: Vec<Fault>,
        /// The names of blocks, numbered from 1.
        names: Vec<String>,
        accounts: Vec<Account>,
        classes: Vec<Class>,
        growths: Vec<Growth>,
        charges: Vec<Charge>,
        estimates: Vec<Estimate>,
        /// The blocks of other heaps that its own lie in, numbered from 1.
        backings: Vec<Backing>,
        slot_us: u64,
        timeline: Vec<Point>,
        history: History,
        reused: Reused,
        levels: Option<Levels>,
        tests: Option<TestsPeak>,
    }

    /// The addresses of one handle.
    Handle {
        handle: u32,
        heap: u32,
        /// Whether it holds no block that was not recorded.
        knows_all: bool,
        /// Whether an event has needed its blocks in address order.
        is_ordered: bool,
        blocks: Vec<LiveBlock>,
        cells: Vec<Cells>,
    }

    /// Each account's live bytes over time, for finding growth.
    History {
        start_us: u64,
        slot_us: u64,
        slots: Vec<Slot>,
        /// The changes of each slot in turn, and then those of the open slot.
        changes: Vec<Change>,
        /// The frees of blocks that are not in the trace, in all and before the open slot.
        older_frees: u64,
        older_frees_before: u64,
        /// The latest allocation before the open slot.
        opened_at: u64,
        next_reading_us: u64,
    }

    /// The addresses of freed blocks that are older than the recording.
    Reused {
        fresh: Vec<u64>,
        waiting: Vec<Waiting>,
        taken: Vec<Share>,
    }

    /// Each account's live bytes at the highest instant of each slot of time, for the page.
    Levels {
        readings: Vec<Reading>,
        /// The changes of each reading in turn.
        changes: Vec<Share>,
        opened_us: u64,
        /// The highest total of the open slot.
        high: i64,
        /// How the accounts differed from now at that instant, and at the last reading.
        at_high: Vec<Share>,
        at_reading: Vec<Share>,
    }

    /// The peak without the accounts of a test harness.
    TestsPeak {
        harness: Vec<u32>,
        shares: Vec<Share>,
    }
}

rows! {
    Fullness { held_bytes: i64, backing_bytes: i64, }
    Peak { bytes: i64, birth: u64, time_us: u64, fullness: Fullness, }
    Fault { kind: u32, count: u64, }

    /// The blocks of one stack, thread and name. Accounts that agree in these are added up.
    Account {
        stack: u32,
        thread: u32,
        name: u32,
        allocations: i64,
        allocated_bytes: i64,
        temporary_allocations: i64,
        short_lived_allocations: i64,
        live_bytes: i64,
        live_allocations: i64,
        peak_bytes: i64,
        /// The part of `live_bytes` that is not in the history yet.
        unread_bytes: i64,
    }

    /// A bin of the histogram of sizes, or of lifetimes.
    Class { account: u32, is_lifetime: bool, class: u32, blocks: f64, }
    /// How buffers were grown: by `realloc`, or by copying.
    Growth { account: u32, is_copy: bool, count: i64, moved_bytes: i64, longest_chain: i64, longest_bytes: i64, }
    Charge { account: u32, traffic: u32, amount: i64, }
    /// What an account's samples stand for. `what` is twice the moment (allocated, live, at the peak), plus 1 for
    /// blocks in place of bytes. Each amount is 128 bits, the low half first, with 32 bits after the point.
    Estimate { account: u32, what: u32, value: [u64; 2], variance: [u64; 2], }
    Backing { address: u64, size: u64, birth: u64, }
    Point { time_us: u64, most_bytes: i64, last_bytes: i64, rss_bytes: u64, last_birth: u64, }

    Block { size: u64, birth: u64, account: u32, }
    LiveBlock { address: u64, block: Block, backing: u32, is_altered: bool, }
    /// A run of cells that were never handed out.
    Cells { first: u64, last: u64, cell: u64, }

    Slot { changes: u32, allocations: u64, older_frees: u64, rss_bytes: u64, }
    /// `within_slot` is what the change adds to the mean of its own slot.
    Change { account: u32, is_replacing: bool, bytes: i64, within_slot: f64, }
    Waiting { address: u64, readings_left: u64, }
    Share { account: u32, bytes: i64, }
    Reading { time_us: u64, total: i64, changes: u32, }
}
