//! Finds the blocks that held an address, for `tracker find`.

mod found;
mod search;
mod states;

pub use found::{Found, FoundBlock, FoundThread};
pub use search::{AddressSearch, Holder, Holders};
pub(crate) use states::scanned_states;
