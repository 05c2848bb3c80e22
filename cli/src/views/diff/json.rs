//! A verdict for programs.

use super::selection::{
    DiffOptions, all_sites, changed, changed_roots, compares_moments, most, only_renamed, unlisted,
};
use super::wording;
use crate::comparison::{
    Breach, ChangeStatus, HeapChange, Measurement, PathChange, RootChange, RuleOutcome, SiteChange, SiteFate, SiteKey,
    Verdict,
};
use crate::model::metrics::{Metric, Metrics};
use crate::replay::MALLOC;
use crate::views::json::NullableFigures;
use serde::Serialize;
use std::io::{self, Write};

pub use crate::aliases::verdicts::json::*;

const SCHEMA: u32 = 1;
const PATHS: usize = 5;

#[derive(Serialize)]
struct VerdictEntry<'a> {
    schema: u32,
    passed: bool,
    errors: &'a [crate::comparison::Notice],
    warnings: Vec<&'a crate::comparison::Notice>,
    violations: Vec<ViolationEntry<'a>>,
    sample_bytes: Option<u64>,
    harness: Option<&'a str>,
    heap: &'a str,
    totals: ChangeEntry,
    heaps: Vec<HeapChangeEntry<'a>>,
    sites: Vec<SiteChangeEntry<'a>>,
    renamed: Vec<SiteChangeEntry<'a>>,
    bystanders: Vec<SiteChangeEntry<'a>>,
}

/// The figures of both sides, and their difference. A check has no base.
#[derive(Serialize)]
struct ChangeEntry {
    base: Option<NullableFigures>,
    new: NullableFigures,
    delta: Option<NullableFigures>,
    /// The margin that is left for sampling, either way.
    #[serde(skip_serializing_if = "Option::is_none")]
    base_margin: Option<NullableFigures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    new_margin: Option<NullableFigures>,
}

#[derive(Serialize)]
struct HeapChangeEntry<'a> {
    name: &'a str,
    #[serde(flatten)]
    totals: ChangeEntry,
    base_spread: Option<SpreadEntry>,
    other_sites: Option<OtherSitesEntry>,
    roots: Option<Vec<RootEntry<'a>>>,
}

#[derive(Serialize)]
struct RootEntry<'a> {
    root: &'a str,
    base: Option<i64>,
    new: i64,
    delta: Option<i64>,
}

#[derive(Serialize)]
struct SpreadEntry {
    low: NullableFigures,
    high: NullableFigures,
}

#[derive(Serialize)]
struct OtherSitesEntry {
    count: usize,
    #[serde(flatten)]
    figures: NullableFigures,
}

#[derive(Serialize)]
struct ViolationEntry<'a> {
    rule: &'a str,
    message: String,
    name: Option<&'a str>,
    heap: &'a str,
    figure: &'static str,
    base: Option<i64>,
    new: i64,
    allowed: i64,
    root: Option<&'a str>,
    #[serde(flatten)]
    culprit: NameEntry<'a>,
    own: Option<OwnEntry<'a>>,
}

/// A place in the user's own code.
#[derive(Serialize)]
struct OwnEntry<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
}

impl<'a> OwnEntry<'a> {
    fn of_site(site: &'a SiteChange, metric: Option<Metric>) -> Option<Self> {
        let (function, spot) = site.own(metric)?;
        Some(Self { function, file: spot.map(|spot| &*spot.file), line: spot.and_then(|spot| spot.line) })
    }
}

#[derive(Serialize, Default)]
struct NameEntry<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    place: Option<&'a str>,
}

#[derive(Serialize)]
struct SiteChangeEntry<'a> {
    #[serde(flatten)]
    name: NameEntry<'a>,
    own: Option<OwnEntry<'a>>,
    heap: &'a str,
    change: Option<&'static str>,
    was: Option<NameEntry<'a>>,
    absorbed: Vec<NameEntry<'a>>,
    #[serde(flatten)]
    figures: ChangeEntry,
    paths: Vec<PathEntry<'a>>,
}

#[derive(Serialize)]
struct PathEntry<'a> {
    callers: Vec<&'a str>,
    cut: bool,
    #[serde(flatten)]
    figures: ChangeEntry,
}

impl<'a> NameEntry<'a> {
    fn of_key(key: &'a SiteKey) -> Self {
        let function = Some(&*key.function).filter(|_| !key.lacks_name());
        Self { function, file: key.file(), line: None, place: Some(&key.place) }
    }

    fn of_site(site: &'a SiteChange, metric: Option<Metric>) -> Self {
        let name = Self::of_key(&site.key);
        match site.spot(metric) {
            Some(spot) => Self { file: Some(&spot.file), line: spot.line, ..name },
            None => name,
        }
    }
}

/// What an entry's figures are of.
#[derive(Clone, Copy)]
enum Row {
    Total,
    Site,
    /// A path of a site, or several sites together.
    Part,
}

impl Row {
    /// Whether the row has a value of a metric in the base, and in the new run.
    fn knows(self, heap: &HeapChange, metric: Metric) -> [bool; 2] {
        match self {
            Self::Total => heap.sides_know(metric),
            Self::Site => [heap.knows(metric) && !metric.info().is_of_process; 2],
            Self::Part => [heap.knows(metric) && metric.info().adds_up; 2],
        }
    }
}

struct EntryBuilder<'a> {
    verdict: &'a Verdict,
    options: &'a DiffOptions,
    focus: Option<Metric>,
}

impl<'a> EntryBuilder<'a> {
    fn known(&self, heap: &HeapChange, figures: Metrics, is_known: impl Fn(Metric) -> bool) -> NullableFigures {
        let is_exact = self.verdict.sample_bytes.is_none();
        NullableFigures::new(Metric::ALL, |metric| {
            let survives = is_exact || metric.info().survives_sampling(heap.heap == MALLOC);
            (survives && is_known(metric)).then_some(figures[metric])
        })
    }

    fn change(&self, heap: &HeapChange, row: Row, base: Metrics, new: Metrics) -> ChangeEntry {
        let base = self.verdict.base.as_ref().map(|_| base);
        let knows = |metric| row.knows(heap, metric);
        ChangeEntry {
            base: base.map(|base| self.known(heap, base, |metric| knows(metric)[0])),
            new: self.known(heap, new, |metric| knows(metric)[1]),
            delta: base.map(|base| self.known(heap, new - base, |metric| knows(metric) == [true; 2])),
            base_margin: None,
            new_margin: None,
        }
    }

    fn measured_change(&self, heap: &HeapChange, row: Row, base: &Measurement, new: &Measurement) -> ChangeEntry {
        let is_sampled = self.verdict.sample_bytes.is_some() && heap.heap == MALLOC;
        let margin = |measure: &Measurement| is_sampled.then(|| self.known(heap, measure.error, |it| heap.knows(it)));
        let base_margin = self.verdict.base.as_ref().and_then(|_| margin(base));
        ChangeEntry { base_margin, new_margin: margin(new), ..self.change(heap, row, base.value, new.value) }
    }

    fn site(&self, (heap, site): (&'a HeapChange, &'a SiteChange)) -> SiteChangeEntry<'a> {
        let change = match site.difference {
            SiteFate::Kept => "kept",
            SiteFate::Added => "new",
            SiteFate::Gone => "gone",
            SiteFate::Renamed(_) => "renamed",
            SiteFate::Moved(_) => "moved",
        };
        let path = |change: &'a PathChange| PathEntry {
            callers: change.path.callers.iter().map(|caller| &**caller).collect(),
            cut: change.path.cut,
            figures: self.change(heap, Row::Part, change.base, change.new),
        };
        let shown = if site.standing == ChangeStatus::Changed { most(self.options.stacks, PATHS) } else { 0 };
        SiteChangeEntry {
            name: NameEntry::of_site(site, self.focus),
            own: OwnEntry::of_site(site, self.focus),
            heap: &heap.heap,
            change: self.verdict.base.as_ref().map(|_| change),
            was: site.former().map(NameEntry::of_key),
            absorbed: site.absorbed.iter().map(NameEntry::of_key).collect(),
            figures: self.measured_change(heap, Row::Site, &site.base, &site.new),
            paths: site.changed_paths(self.focus).into_iter().take(shown).map(path).collect(),
        }
    }

    fn heap(&self, heap: &'a HeapChange, listed: &[(&HeapChange, &SiteChange)]) -> HeapChangeEntry<'a> {
        let (count, figures) = unlisted(heap, listed);
        let Measurement { low, high, .. } = heap.base;
        let base = |figures| self.known(heap, figures, |metric| heap.sides_know(metric)[0]);
        let others = self.known(heap, figures, |metric| Row::Part.knows(heap, metric)[0]);
        let has_base = self.verdict.base.is_some();
        let root = |root: &'a RootChange| RootEntry {
            root: &root.label,
            base: has_base.then_some(root.base),
            new: root.new,
            delta: has_base.then(|| root.delta()),
        };
        let roots = changed_roots(self.verdict, heap).iter().take(most(self.options.top, 0)).map(root);
        HeapChangeEntry {
            name: &heap.heap,
            totals: self.measured_change(heap, Row::Total, &heap.base, &heap.new),
            base_spread: (self.verdict.base_runs > 1).then(|| SpreadEntry { low: base(low), high: base(high) }),
            other_sites: (count != 0).then_some(OtherSitesEntry { count, figures: others }),
            roots: heap.knows(Metric::ReachableBytes).then(|| roots.collect()),
        }
    }

    fn violation(&self, (outcome, breach): (&'a RuleOutcome, &'a Breach)) -> ViolationEntry<'a> {
        let metric = outcome.rule.condition.metric;
        ViolationEntry {
            rule: &outcome.rule.condition.text,
            message: wording::violation(outcome, breach, self.options),
            name: outcome.rule.scope.name.as_deref(),
            heap: &outcome.heap,
            figure: metric.name(),
            base: breach.base,
            new: breach.new,
            allowed: breach.allowed,
            root: breach.root.as_ref().map(|root| &*root.label),
            culprit: breach
                .culprit
                .as_ref()
                .map(|site| NameEntry::of_site(site, Some(breach.blamed_metric(&outcome.rule))))
                .unwrap_or_default(),
            own: breach
                .culprit
                .as_ref()
                .and_then(|site| OwnEntry::of_site(site, Some(breach.blamed_metric(&outcome.rule)))),
        }
    }
}

pub(crate) fn write_verdict(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions) -> io::Result<()> {
    let entries = EntryBuilder { verdict, options, focus: compares_moments(verdict).then_some(Metric::LiveBytes) };
    let mut sites = changed(verdict, entries.focus);
    sites.truncate(most(options.top, 0));
    let bystanders = all_sites(verdict).filter(|(_, site)| site.standing == ChangeStatus::Bystander);
    let main = &verdict.heaps[0];
    let document = VerdictEntry {
        schema: SCHEMA,
        passed: verdict.passed(),
        errors: &verdict.gaps,
        warnings: verdict.gaps.iter().chain(&verdict.warnings).collect(),
        violations: verdict.breaches().map(|broken| entries.violation(broken)).collect(),
        sample_bytes: verdict.sample_bytes,
        harness: verdict.harness.as_deref(),
        heap: &main.heap,
        totals: entries.measured_change(main, Row::Total, &main.base, &main.new),
        heaps: verdict.heaps.iter().map(|heap| entries.heap(heap, &sites)).collect(),
        sites: sites.iter().map(|&site| entries.site(site)).collect(),
        renamed: only_renamed(verdict).into_iter().map(|site| entries.site(site)).collect(),
        bystanders: bystanders.map(|site| entries.site(site)).collect(),
    };
    serde_json::to_writer(&mut *out, &document)?;
    writeln!(out)
}
