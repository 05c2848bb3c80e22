//! The released structs that hold figures, and their conversions to and from those that hold every metric.

use crate::comparison::{self, CallerPath, ChangeStatus, Flaw, Limit, Notice, RunSpan, SiteFate, SiteKey, SourceLine};
use crate::model::figures::{Figure, Figures};
use crate::model::metrics::{Metric, Metrics};
use crate::profile::{Moment, Warning};
use crate::suppressions::Pattern;
use std::collections::BTreeMap;

/// A released type that stands for a current one.
pub(in crate::aliases) trait Twin {
    type Current;

    fn current(&self) -> Self::Current;
    fn of_current(current: &Self::Current) -> Self;
}

impl Twin for Figures {
    type Current = Metrics;

    fn current(&self) -> Metrics {
        (*self).into()
    }

    fn of_current(metrics: &Metrics) -> Self {
        metrics.counted()
    }
}

impl Twin for Figure {
    type Current = Metric;

    fn current(&self) -> Metric {
        self.metric()
    }

    fn of_current(metric: &Metric) -> Self {
        metric.figure().expect("a released rule is on a figure")
    }
}

impl<T: Twin> Twin for Vec<T> {
    type Current = Vec<T::Current>;

    fn current(&self) -> Self::Current {
        self.iter().map(T::current).collect()
    }

    fn of_current(items: &Self::Current) -> Self {
        items.iter().map(T::of_current).collect()
    }
}

impl<T: Twin> Twin for Option<T> {
    type Current = Option<T::Current>;

    fn current(&self) -> Self::Current {
        self.as_ref().map(T::current)
    }

    fn of_current(item: &Self::Current) -> Self {
        item.as_ref().map(T::of_current)
    }
}

impl<T: Twin> Twin for Box<T> {
    type Current = Box<T::Current>;

    fn current(&self) -> Self::Current {
        Box::new(T::current(self))
    }

    fn of_current(item: &Self::Current) -> Self {
        Box::new(T::of_current(item))
    }
}

impl<K: Clone, T: Twin> Twin for (K, T) {
    type Current = (K, T::Current);

    fn current(&self) -> Self::Current {
        (self.0.clone(), self.1.current())
    }

    fn of_current((key, item): &Self::Current) -> Self {
        (key.clone(), T::of_current(item))
    }
}

impl<K: Clone + Ord, T: Twin> Twin for BTreeMap<K, T> {
    type Current = BTreeMap<K, T::Current>;

    fn current(&self) -> Self::Current {
        self.iter().map(|(key, item)| (key.clone(), item.current())).collect()
    }

    fn of_current(items: &Self::Current) -> Self {
        items.iter().map(|(key, item)| (key.clone(), T::of_current(item))).collect()
    }
}

/// Defines the twins of current structs. A field is the `same` in both, or a `twin` itself, or `new` and left empty.
macro_rules! twins {
    ($(
        $(#[$attribute:meta])*
        $name:ident for $current:path {
            same { $($same:ident: $same_type:ty),* }
            twin { $($visibility:vis $twin:ident: $twin_type:ty),* }
            $(new { $($new:ident),* })?
        }
    )*) => {$(
        $(#[$attribute])*
        pub struct $name {
            $(pub $same: $same_type,)*
            $($visibility $twin: $twin_type,)*
        }

        impl Twin for $name {
            type Current = $current;

            fn current(&self) -> Self::Current {
                Self::Current {
                    $($same: Clone::clone(&self.$same),)*
                    $($twin: self.$twin.current(),)*
                    $($($new: Default::default(),)*)?
                }
            }

            fn of_current(current: &Self::Current) -> Self {
                Self { $($same: Clone::clone(&current.$same),)* $($twin: Twin::of_current(&current.$twin),)* }
            }
        }
    )*};
}

twins! {
    /// Figures, and how far they can be trusted.
    #[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
    Measurement for comparison::Measurement {
        same {}
        twin { pub value: Figures, pub low: Figures, pub high: Figures, pub error: Figures }
    }
    /// The largest changes that count as none.
    #[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
    NoiseFloor for comparison::NoiseFloor {
        same { bytes: Option<i64>, allocations: Option<i64> }
        twin {}
    }
    /// The figures of one or more runs, by names that hold across builds.
    #[derive(Debug, Clone, PartialEq, Default)]
    Summary for comparison::Summary {
        same { runs: usize, sample_bytes: Option<u64>, options: Vec<String>, suppressions: Option<u32> }
        twin { pub spans: Vec<SpanSummary> }
        new { rules }
    }
    #[derive(Debug, Clone, PartialEq, Default)]
    SpanSummary for comparison::SpanSummary {
        same { span: RunSpan, flaws: Vec<Flaw>, warnings: Vec<Warning> }
        twin { pub heaps: BTreeMap<String, HeapSites> }
        new { harness, notices, scans, peak_rss }
    }
    #[derive(Debug, Clone, PartialEq, Default)]
    HeapSites for comparison::HeapSites {
        same {}
        twin { pub totals: Measurement, pub sites: BTreeMap<SiteKey, SiteSummary> }
        new { found, why_unknown, roots }
    }
    #[derive(Debug, Clone, PartialEq, Default)]
    SiteSummary for comparison::SiteSummary {
        same {}
        twin { pub measure: Measurement, pub calls: Vec<LineFigures>, pub paths: BTreeMap<CallerPath, PathFigures> }
    }
    #[derive(Debug, Clone, PartialEq)]
    LineFigures for comparison::LineFigures {
        same { spot: Option<SourceLine> }
        twin { pub figures: Figures }
    }
    #[derive(Debug, Clone, PartialEq, Default)]
    PathFigures for comparison::PathFigures {
        same { spots: Vec<Option<SourceLine>> }
        twin { pub figures: Figures }
        new { own_depth }
    }
    /// A condition, and what it is held against.
    #[derive(Debug, Clone, PartialEq)]
    Rule for comparison::Rule {
        same {}
        twin { pub condition: Condition, pub scope: RuleScope }
    }
    #[derive(Debug, Clone, PartialEq, Default)]
    RuleScope for comparison::RuleScope {
        same {
            name: Option<String>, heap: Option<String>, process: Option<String>, since: Option<Moment>,
            at: Option<Moment>, site: Option<Pattern>, each: bool
        }
        twin { pub noise: NoiseFloor }
    }
    #[derive(Debug, Clone, PartialEq, Default)]
    Budget for comparison::budget::Budget {
        same {}
        twin { pub noise: NoiseFloor, pub rules: Vec<Rule> }
    }
    /// The rules that runs are judged by, and their settings.
    Gate for comparison::Gate {
        same { heap: String, allow_incomplete: bool, one_run: bool }
        twin { pub rules: Vec<Rule>, pub noise: NoiseFloor }
    }
    /// The base or the new run of a comparison.
    ComparedRun for comparison::ComparedRun {
        same { span: RunSpan }
        twin { pub summary: Summary }
    }
    #[derive(Debug, Clone, PartialEq)]
    HeapChange for comparison::HeapChange {
        same { heap: String }
        twin { pub base: Measurement, pub new: Measurement, pub sites: Vec<SiteChange> }
        new { found, roots, rss_differs }
    }
    #[derive(Debug, Clone, PartialEq)]
    SiteChange for comparison::SiteChange {
        same { key: SiteKey, difference: SiteFate, standing: ChangeStatus, absorbed: Vec<SiteKey> }
        twin {
            pub base: Measurement, pub new: Measurement, pub paths: Vec<PathChange>,
            pub(super) lines: Vec<(SourceLine, Figures)>
        }
    }
    #[derive(Debug, Clone, PartialEq, Default)]
    PathChange for comparison::PathChange {
        same { path: CallerPath, spots: Vec<Option<SourceLine>> }
        twin { pub base: Figures, pub new: Figures, pub above_all: Option<Box<PathChange>> }
        new { own_depth }
    }
    /// What changed between two sides, and which rules fail.
    #[derive(Debug)]
    Verdict for comparison::Verdict {
        same {
            base: Option<RunSpan>, new: RunSpan, base_runs: usize, sample_bytes: Option<u64>, gaps: Vec<Notice>,
            warnings: Vec<Notice>
        }
        twin { pub heaps: Vec<HeapChange>, pub outcomes: Vec<RuleOutcome> }
        new { harness }
    }
    /// The result of one rule.
    #[derive(Debug)]
    RuleOutcome for comparison::RuleOutcome {
        same { heap: String, matches_nothing: bool }
        twin { pub rule: Rule, pub breaches: Vec<Breach> }
    }
    /// A value that is over a rule's limit.
    #[derive(Debug)]
    Breach for comparison::Breach {
        same { base: Option<i64>, new: i64, allowed: i64, estimated: bool }
        twin { pub culprit: Option<SiteChange> }
        new { blames_owner, root }
    }
}

/// A limit on one figure, which is typed as `[HEAP:]FIGURE>LIMIT`.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub heap: Option<String>,
    pub figure: Figure,
    pub limit: Limit,
    pub text: String,
}

impl Twin for Condition {
    type Current = comparison::Condition;

    fn current(&self) -> Self::Current {
        let Self { heap, figure, limit, text } = self.clone();
        comparison::Condition { heap, metric: figure.current(), limit, text }
    }

    fn of_current(current: &Self::Current) -> Self {
        let comparison::Condition { heap, metric, limit, text } = current.clone();
        Self { heap, figure: Figure::of_current(&metric), limit, text }
    }
}
