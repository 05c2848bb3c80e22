//! Finds the blocks that held an address, for `tracker find`.

mod found;
mod search;

pub use found::{Found, FoundBlock, FoundThread};
pub use search::{AddressSearch, Holder, Holders};
