//! Sets the heaps against the resident memory that the kernel reports.
//!
//! Each tick gives a *sample*, with the size of the RSS. Some also have a reading of where it lies, which becomes a
//! *division* among its owners. A sample's parts follow from the divisions around it, or else from an estimate.

mod division;
mod estimate;
mod sample;
mod tracker;

pub(crate) use division::Knowledge;
pub use estimate::RssParts;
pub(crate) use tracker::RssTracker;
