//! Finds the stacks whose live bytes keep rising.

mod detector;
mod series;
mod survey;
mod trend;

pub(super) use survey::GrowthSearch;
