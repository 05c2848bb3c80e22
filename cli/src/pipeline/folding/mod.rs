//! Folds events into their figures: all of a finished trace, or the older ones of a trace that is being recorded.

mod compact;
mod flight_recorder;
mod rolling;
#[cfg(test)]
mod tests;

pub(crate) use flight_recorder::FlightRecorder;
