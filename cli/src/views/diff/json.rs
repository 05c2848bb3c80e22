//! A verdict for programs.

use super::selection::{DiffOptions, all_sites, changed, compares_moments, most, only_renamed, unlisted};
use super::wording;
use crate::compare::{
    Breach, ChangeStatus, HeapChange, Measurement, PathChange, RuleOutcome, SiteChange, SiteFate, SiteKey, Verdict,
};
use crate::model::figures::{Figure, Figures};
use crate::replay::MALLOC;
use crate::views::json::NullableFigures;
use serde::Serialize;
use std::io::{self, Write};

const SCHEMA: u32 = 1;
const PATHS: usize = 5;

#[derive(Serialize)]
struct VerdictEntry<'a> {
    schema: u32,
    passed: bool,
    errors: &'a [crate::compare::Notice],
    warnings: Vec<&'a crate::compare::Notice>,
    violations: Vec<ViolationEntry<'a>>,
    sample_bytes: Option<u64>,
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
    #[serde(flatten)]
    culprit: NameEntry<'a>,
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

    fn of_site(site: &'a SiteChange, figure: Option<Figure>) -> Self {
        let name = Self::of_key(&site.key);
        match site.spot(figure) {
            Some(spot) => Self { file: Some(&spot.file), line: spot.line, ..name },
            None => name,
        }
    }
}

struct EntryBuilder<'a> {
    verdict: &'a Verdict,
    options: &'a DiffOptions,
    focus: Option<Figure>,
}

impl<'a> EntryBuilder<'a> {
    fn known(&self, heap: &HeapChange, figures: Figures) -> NullableFigures {
        let is_exact = self.verdict.sample_bytes.is_none();
        NullableFigures::counted(|figure| {
            (is_exact || figure.survives_sampling(heap.heap == MALLOC)).then_some(figures[figure])
        })
    }

    fn change(&self, heap: &HeapChange, base: Figures, new: Figures) -> ChangeEntry {
        let base = self.verdict.base.as_ref().map(|_| base);
        let known = |figures| self.known(heap, figures);
        let delta = base.map(|base| known(new - base));
        ChangeEntry { base: base.map(known), new: known(new), delta, base_margin: None, new_margin: None }
    }

    fn measured_change(&self, heap: &HeapChange, base: &Measurement, new: &Measurement) -> ChangeEntry {
        let is_sampled = self.verdict.sample_bytes.is_some() && heap.heap == MALLOC;
        let margin = |measure: &Measurement| is_sampled.then(|| self.known(heap, measure.error));
        let base_margin = self.verdict.base.as_ref().and_then(|_| margin(base));
        ChangeEntry { base_margin, new_margin: margin(new), ..self.change(heap, base.value, new.value) }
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
            figures: self.change(heap, change.base, change.new),
        };
        let shown = if site.standing == ChangeStatus::Changed { most(self.options.stacks, PATHS) } else { 0 };
        SiteChangeEntry {
            name: NameEntry::of_site(site, self.focus),
            heap: &heap.heap,
            change: self.verdict.base.as_ref().map(|_| change),
            was: site.former().map(NameEntry::of_key),
            absorbed: site.absorbed.iter().map(NameEntry::of_key).collect(),
            figures: self.measured_change(heap, &site.base, &site.new),
            paths: site.changed_paths(self.focus).into_iter().take(shown).map(path).collect(),
        }
    }

    fn heap(&self, heap: &'a HeapChange, listed: &[(&HeapChange, &SiteChange)]) -> HeapChangeEntry<'a> {
        let (count, figures) = unlisted(heap, listed);
        let Measurement { low, high, .. } = heap.base;
        HeapChangeEntry {
            name: &heap.heap,
            totals: self.measured_change(heap, &heap.base, &heap.new),
            base_spread: (self.verdict.base_runs > 1)
                .then(|| SpreadEntry { low: self.known(heap, low), high: self.known(heap, high) }),
            other_sites: (count != 0).then(|| OtherSitesEntry { count, figures: self.known(heap, figures) }),
        }
    }

    fn violation(&self, (outcome, breach): (&'a RuleOutcome, &'a Breach)) -> ViolationEntry<'a> {
        let figure = outcome.rule.condition.figure;
        ViolationEntry {
            rule: &outcome.rule.condition.text,
            message: wording::violation(outcome, breach, self.options),
            name: outcome.rule.scope.name.as_deref(),
            heap: &outcome.heap,
            figure: figure.name(),
            base: breach.base,
            new: breach.new,
            allowed: breach.allowed,
            culprit: breach.culprit.as_ref().map(|site| NameEntry::of_site(site, Some(figure))).unwrap_or_default(),
        }
    }
}

pub fn write(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions) -> io::Result<()> {
    let entries = EntryBuilder { verdict, options, focus: compares_moments(verdict).then_some(Figure::LiveBytes) };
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
        heap: &main.heap,
        totals: entries.measured_change(main, &main.base, &main.new),
        heaps: verdict.heaps.iter().map(|heap| entries.heap(heap, &sites)).collect(),
        sites: sites.iter().map(|&site| entries.site(site)).collect(),
        renamed: only_renamed(verdict).into_iter().map(|site| entries.site(site)).collect(),
        bystanders: bystanders.map(|site| entries.site(site)).collect(),
    };
    serde_json::to_writer(&mut *out, &document)?;
    writeln!(out)
}
