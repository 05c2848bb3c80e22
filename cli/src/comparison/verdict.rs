//! The result of a comparison or a check.

use super::changes::{HeapChange, RootChange, SiteChange};
use super::rule::Rule;
use super::summary::RunSpan;
use crate::model::metrics::Metric;
pub use crate::profile::Notice;

/// What changed between two sides, and which rules fail.
#[derive(Debug)]
pub struct Verdict {
    /// The base's span. A check has none, and compares each heap with nothing.
    pub base: Option<RunSpan>,
    pub new: RunSpan,
    pub base_runs: usize,
    pub sample_bytes: Option<u64>,
    /// The test harness whose own blocks are left out.
    pub harness: Option<String>,
    /// The change in each heap, the gate's own first.
    pub heaps: Vec<HeapChange>,
    pub outcomes: Vec<RuleOutcome>,
    /// The reasons why the input cannot be judged.
    pub gaps: Vec<Notice>,
    pub warnings: Vec<Notice>,
}

/// The result of one rule.
#[derive(Debug)]
pub struct RuleOutcome {
    pub rule: Rule,
    pub heap: String,
    pub matches_nothing: bool,
    /// The places at which the rule fails, the worst first. Only a rule for each site has more than one.
    pub breaches: Vec<Breach>,
}

/// A value that is over a rule's limit.
#[derive(Debug)]
pub struct Breach {
    /// The most that the base had; `None` for an absolute limit.
    pub base: Option<i64>,
    pub new: i64,
    pub allowed: i64,
    /// Whether the figures are estimates. Each is then the end of its margin that favours the new run.
    pub estimated: bool,
    /// The site that added most.
    pub culprit: Option<SiteChange>,
    /// Whether the culprit is blamed for the lost blocks that it owns, whichever site allocated them.
    pub blames_owner: bool,
    /// The root that added most, if the rule is about what is reachable.
    pub root: Option<RootChange>,
}

impl Breach {
    /// The metric by which the culprit, its line and its path are chosen.
    pub fn blamed_metric(&self, rule: &Rule) -> Metric {
        if self.blames_owner { Metric::OwnedBytes } else { rule.condition.metric }
    }
}

impl Verdict {
    pub fn breaches(&self) -> impl Iterator<Item = (&RuleOutcome, &Breach)> {
        self.outcomes.iter().flat_map(|outcome| outcome.breaches.iter().map(move |breach| (outcome, breach)))
    }

    pub fn passed(&self) -> bool {
        self.gaps.is_empty() && self.breaches().next().is_none()
    }
}
