//! What the page calls each figure. One that is not listed here still appears, under a title made from its name.

use crate::model::figures::Figure;
use serde::Serialize;

pub const LASTING_BYTES: &str = "lasting_bytes";

#[derive(Serialize)]
pub struct Description {
    name: &'static str,
    title: String,
    meaning: &'static str,
    bytes: bool,
    signed: bool,
}

impl Description {
    pub fn of(figure: Figure) -> Self {
        let (title, meaning) = match figure.name() {
            "allocations" => ("Allocations", "Every block that was allocated"),
            "allocated_bytes" => ("Allocated", "The requested size of every block, freed or not"),
            "peak_bytes" => ("Peak", "The most bytes live at once. A site has its share at that instant"),
            "leaked_bytes" => ("Leaked", "Still live when the process ended, and not suppressed"),
            "leaked_allocations" => ("Leaked blocks", "Blocks still live when the process ended, and not suppressed"),
            "suppressed_bytes" => ("Suppressed", "Left out of the leaks by a suppression"),
            "suppressed_allocations" => ("Suppressed blocks", "Blocks left out of the leaks by a suppression"),
            "temporary_allocations" => ("Temporary", "Blocks that their thread freed before it did anything else"),
            "live_bytes" => ("Live", "Live at the end of the range, or of the trace"),
            "live_allocations" => ("Live blocks", "Blocks live at the end of the range, or of the trace"),
            "growth_bytes" => ("Growth", "Live at the end of the range, less live at its start"),
            "survivor_bytes" => ("Survivors", "Allocated in the range, and still live at its end"),
            "to_device_bytes" => ("To the device", "Bytes sent to the device"),
            "to_host_bytes" => ("To the host", "Bytes sent to the host"),
            "peer_bytes" => ("Between devices", "Bytes moved from one device to another"),
            "cpu_faults" => ("CPU faults", "Page faults of the host in managed memory"),
            "gpu_faults" => ("GPU faults", "Groups of page faults of the GPU"),
            name => (name.trim_end_matches("_bytes"), ""),
        };
        let title = title[..1].to_uppercase() + &title[1..].replace('_', " ");
        Self { name: figure.name(), title, meaning, bytes: figure.is_bytes(), signed: figure == Figure::GrowthBytes }
    }

    pub fn lasting() -> Self {
        let meaning = "Allocated in the range, and still live at the end of the trace";
        Self { name: LASTING_BYTES, title: "Never freed".to_owned(), meaning, bytes: true, signed: false }
    }
}
