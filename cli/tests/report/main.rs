//! Replay, reports and `tracker run`, on traces that are made by hand.

mod coverage;
mod errors;
mod fixture;
mod model;
mod processes;
mod run;
mod views;
