//! Live bytes over time, in a size that does not grow with the run.

mod at_peak;
mod heap_series;
mod history;
mod reused_addresses;
mod rss_history;
mod slots;
mod timeline;

pub(crate) use at_peak::PeakTracked;
pub(crate) use heap_series::HeapSeries;
pub(crate) use history::HistoryBuilder;
pub use history::{History, SeriesKind};
pub(crate) use reused_addresses::ReusedAddresses;
pub(crate) use rss_history::{PeakRss, RssBasis, RssHistory};
pub(crate) use slots::SlotWidth;
pub use timeline::{MAX_POINTS, Point, Timeline};
