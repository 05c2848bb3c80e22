//! The vocabulary that every layer shares: figures, moments and units. It uses no other layer.

pub mod figures;
pub mod moment;
pub mod units;
