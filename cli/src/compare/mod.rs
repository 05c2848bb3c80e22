//! Compares runs and judges them by rules. `docs/ci.md` and `docs/comparing.md` describe it for users.
//!
//! A profile becomes a [`Summary`], whose names hold across builds, and a baseline is a summary as text. Everything
//! later sees only summaries, which is why a baseline and its trace give the same result.

pub mod baseline;
pub mod budget;
mod changes;
mod gate;
mod matching;
mod names;
mod paths;
mod rule;
mod summarize;
mod summary;
mod tolerance;

pub use changes::{Difference, HeapChange, SiteChange, Standing};
pub use gate::{Breach, Gate, Notice, Outcome, Side, Verdict};
pub use names::SiteKey;
pub use paths::{CallerPath, PathChange};
pub use rule::{Condition, Limit, Rule, parse_amount};
pub use summary::{Flaw, FlawKind, HeapSites, Span, SpanSummary, Spot, Summary};
pub use tolerance::{Measure, NoiseFloor, magnitude};
