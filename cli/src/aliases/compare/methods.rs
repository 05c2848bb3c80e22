//! The released methods. Each passes its work on to the current type.

use super::twins::{
    Breach, ComparedRun, Condition, Gate, HeapChange, HeapSites, Measurement, NoiseFloor, PathChange, Rule,
    RuleOutcome, SiteChange, SpanSummary, Summary, Twin, Verdict,
};
use crate::comparison::{self, ChangeStatus, Notice, RunSpan, SiteFate, SiteKey, SourceLine};
use crate::model::figures::{Figure, Figures, Variances};
use crate::profile::Profile;
use anyhow::Result;
use std::fmt;
use std::ops::AddAssign;
use std::str::FromStr;

fn update<T: Twin>(value: &mut T, change: impl FnOnce(&mut T::Current)) {
    let mut current = value.current();
    change(&mut current);
    *value = T::of_current(&current);
}

/// How large a difference is: its most bytes, then its most blocks.
pub fn magnitude(delta: &Figures) -> (u64, u64) {
    comparison::magnitude(&delta.current())
}

impl Measurement {
    pub fn exact(value: Figures) -> Self {
        Self::of_current(&comparison::Measurement::exact(value.current()))
    }

    /// The figures of one run, with the margin that the gate leaves for sampling, if the figures are estimates.
    pub fn of(value: Figures, errors: &Variances, sample_bytes: u64) -> Self {
        Self::of_current(&comparison::Measurement::of(value.current(), errors, sample_bytes))
    }

    /// Widens the spread and the error to cover another run of the same thing.
    pub fn widen(&mut self, other: &Self) {
        update(self, |it| it.widen(&other.current()));
    }

    pub fn remove(&mut self, part: Figures) {
        update(self, |it| it.remove(part.current()));
    }

    /// The most that a later run may have and still be like these.
    pub fn ceiling(&self, figure: Figure) -> i64 {
        self.current().ceiling(figure.metric())
    }

    /// The least that these runs can have had.
    pub fn floor(&self, figure: Figure) -> i64 {
        self.current().floor(figure.metric())
    }

    /// The value that one of these runs certainly reached.
    pub fn reached(&self, figure: Figure) -> i64 {
        self.current().reached(figure.metric())
    }
}

impl AddAssign for Measurement {
    fn add_assign(&mut self, other: Self) {
        update(self, |it| *it += other.current());
    }
}

impl NoiseFloor {
    /// This floor, with what it does not set taken from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self::of_current(&self.current().or(fallback.current()))
    }

    pub fn of(self, figure: Figure) -> i64 {
        self.current().of(figure.metric())
    }

    pub fn differs(self, base: &Measurement, new: &Measurement, figure: Figure) -> bool {
        self.current().differs(&base.current(), &new.current(), figure.metric())
    }

    /// Whether a site differs in what it does itself, whatever the other sites do.
    pub fn differs_in_itself(self, base: &Measurement, new: &Measurement) -> bool {
        self.current().differs_in_itself(&base.current(), &new.current())
    }

    /// Whether the difference at a site of the runtime's can be put down to where the program ran.
    pub fn is_ambient(base: &Measurement, new: &Measurement) -> bool {
        comparison::NoiseFloor::is_ambient(&base.current(), &new.current())
    }
}

impl Summary {
    pub fn span(&self, span: &RunSpan) -> Option<&SpanSummary> {
        self.spans.iter().find(|summary| summary.span == *span)
    }

    /// Keeps only the main caller paths of each site, as a baseline does.
    pub fn abridge(&mut self) {
        update(self, comparison::Summary::abridge);
    }

    /// One summary of several runs with the same spans, whatever their order.
    pub fn of_runs(runs: Vec<Self>) -> Result<Self> {
        Ok(Self::of_current(&comparison::Summary::of_runs(runs.current())?))
    }
}

impl SpanSummary {
    /// Adds a profile's heap. `callers` is the most callers that a path keeps.
    pub fn add(&mut self, profile: &Profile, callers: usize) {
        update(self, |it| it.add(&profile.clone().into(), callers));
    }
}

pub(super) fn require_figure(condition: &comparison::Condition) -> Result<(), String> {
    match condition.metric.figure() {
        Some(_) => Ok(()),
        None => Err(format!("only the `tracker` command takes a rule on {}", condition.metric)),
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let condition = text.parse()?;
        require_figure(&condition)?;
        Ok(Self::of_current(&condition))
    }
}

impl From<Condition> for Rule {
    fn from(condition: Condition) -> Self {
        Self { condition, scope: Default::default() }
    }
}

impl Rule {
    pub fn heap<'a>(&'a self, default: &'a str) -> &'a str {
        self.condition.heap.as_deref().or(self.scope.heap.as_deref()).unwrap_or(default)
    }

    pub fn span(&self, default: &RunSpan) -> RunSpan {
        self.current().span(default)
    }

    pub fn is_about_sites(&self) -> bool {
        self.current().is_about_sites()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.current().fmt(f)
    }
}

impl Gate {
    /// The spans that a side's summary must have.
    pub fn spans(&self, main: &RunSpan) -> Vec<RunSpan> {
        self.current().spans(main)
    }

    /// The gaps and the warnings of a run that is to become a baseline. Each message begins with `prefix`.
    pub fn vet(&self, run: &ComparedRun, prefix: &str) -> (Vec<Notice>, Vec<Notice>) {
        self.current().vet(&run.current(), prefix)
    }

    pub fn judge(&self, base: Option<&ComparedRun>, new: &ComparedRun) -> Result<Verdict> {
        Ok(Verdict::of_current(&self.current().judge(base.map(Twin::current).as_ref(), &new.current())?))
    }
}

impl HeapChange {
    pub fn between(heap: &str, base: &HeapSites, new: &HeapSites, noise: NoiseFloor) -> Self {
        let [base, new] = [base, new].map(Twin::current);
        Self::of_current(&comparison::HeapChange::between(heap, Some(&base), Some(&new), noise.current()))
    }

    /// A run by itself, in which every site is new.
    pub fn of_one(heap: &str, new: &HeapSites) -> Self {
        Self::of_current(&comparison::HeapChange::of_one(heap, Some(&new.current())))
    }

    pub fn delta(&self) -> Figures {
        self.new.value - self.base.value
    }

    pub fn with_standing(&self, standing: ChangeStatus) -> impl Iterator<Item = &SiteChange> {
        self.sites.iter().filter(move |site| site.standing == standing)
    }
}

impl SiteChange {
    pub fn delta(&self) -> Figures {
        self.new.value - self.base.value
    }

    /// The site's key in the base, if it was renamed or moved.
    pub fn former(&self) -> Option<&SiteKey> {
        match &self.difference {
            SiteFate::Renamed(old) | SiteFate::Moved(old) => Some(old),
            _ => None,
        }
    }

    /// The line that changed most, in this figure if one is given.
    pub fn spot(&self, figure: Option<Figure>) -> Option<&SourceLine> {
        let current = self.current();
        let chosen = current.spot(figure.current())?;
        self.lines.iter().map(|(spot, _)| spot).find(|&spot| spot == chosen)
    }

    /// The paths that changed, the one that changed most first. Bystanders count only if there are no others.
    pub fn changed_paths(&self, figure: Option<Figure>) -> Vec<&PathChange> {
        let current = self.current();
        let own = |chosen: &comparison::PathChange| self.paths.iter().find(|change| change.path == chosen.path);
        current.changed_paths(figure.current()).into_iter().filter_map(own).collect()
    }
}

impl PathChange {
    pub fn delta(&self) -> Figures {
        self.new - self.base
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
