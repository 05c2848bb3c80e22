//! Compares runs and judges them by rules. `docs/guide/ci.md` describes it for users.
//!
//! A profile becomes a [`Summary`], whose names hold across builds, and a baseline is a summary as text. Everything
//! later sees only summaries, which is why a baseline and its trace give the same result.

pub mod baseline;
pub mod budget;
mod changes;
mod gate;
mod joining;
mod matching;
#[cfg(test)]
mod matching_tests;
mod names;
mod paths;
mod peak_rss;
mod rule;
mod summarize;
mod summary;
mod tolerance;
mod verdict;

pub use changes::{ChangeStatus, HeapChange, RootChange, SiteChange, SiteFate};
pub use gate::{ComparedRun, Gate};
pub use names::{SiteKey, SourceLine};
pub use paths::{CallerPath, PathChange, PathFigures};
pub use rule::{Condition, Limit, Rule, RuleScope, parse_amount};
pub use summary::{Flaw, FlawKind, HeapSites, LineFigures, RunSpan, SiteSummary, SpanSummary, Summary};
pub use tolerance::{Measurement, NoiseFloor, magnitude};
pub use verdict::{Breach, Notice, RuleOutcome, Verdict};
