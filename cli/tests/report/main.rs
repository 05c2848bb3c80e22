//! Replay, reports and `tracker run`, on traces that are made by hand.

mod churn;
mod compare;
mod coverage;
mod damage;
mod errors;
mod find;
mod fixture;
mod following;
mod gate;
mod growth;
mod heap_model;
mod heaps;
mod journals;
mod limits;
mod model;
mod named_frames;
mod page_owners;
mod processes;
mod reading;
mod run;
mod sampling;
mod scans;
mod shapes;
mod unfinished;
mod views;
