//! A verdict for programs.

use super::selection::{DiffOptions, all_sites, changed, compares_moments, most, only_renamed, unlisted};
use super::wording;
use crate::compare::{
    Breach, Difference, HeapChange, Measure, Outcome, PathChange, SiteChange, SiteKey, Standing, Verdict,
};
use crate::model::figures::{Figure, Figures};
use crate::replay::MALLOC;
use crate::views::json::Known;
use serde::Serialize;
use std::io::{self, Write};

const SCHEMA: u32 = 1;
const PATHS: usize = 5;

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    passed: bool,
    errors: &'a [crate::compare::Notice],
    warnings: Vec<&'a crate::compare::Notice>,
    violations: Vec<Violation<'a>>,
    sample_bytes: Option<u64>,
    heap: &'a str,
    totals: Change,
    heaps: Vec<Heap<'a>>,
    sites: Vec<Site<'a>>,
    renamed: Vec<Site<'a>>,
    bystanders: Vec<Site<'a>>,
}

/// A check has no base.
#[derive(Serialize)]
struct Change {
    base: Option<Known>,
    new: Known,
    delta: Option<Known>,
    /// What is left for sampling, either way.
    #[serde(skip_serializing_if = "Option::is_none")]
    base_margin: Option<Known>,
    #[serde(skip_serializing_if = "Option::is_none")]
    new_margin: Option<Known>,
}

#[derive(Serialize)]
struct Heap<'a> {
    name: &'a str,
    #[serde(flatten)]
    totals: Change,
    base_spread: Option<Spread>,
    other_sites: Option<Others>,
}

#[derive(Serialize)]
struct Spread {
    low: Known,
    high: Known,
}

#[derive(Serialize)]
struct Others {
    count: usize,
    #[serde(flatten)]
    figures: Known,
}

#[derive(Serialize)]
struct Violation<'a> {
    rule: &'a str,
    message: String,
    name: Option<&'a str>,
    heap: &'a str,
    figure: &'static str,
    base: Option<i64>,
    new: i64,
    allowed: i64,
    #[serde(flatten)]
    culprit: Name<'a>,
}

#[derive(Serialize, Default)]
struct Name<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    place: Option<&'a str>,
}

#[derive(Serialize)]
struct Site<'a> {
    #[serde(flatten)]
    name: Name<'a>,
    heap: &'a str,
    change: Option<&'static str>,
    was: Option<Name<'a>>,
    absorbed: Vec<Name<'a>>,
    #[serde(flatten)]
    figures: Change,
    paths: Vec<Path<'a>>,
}

#[derive(Serialize)]
struct Path<'a> {
    callers: Vec<&'a str>,
    cut: bool,
    #[serde(flatten)]
    figures: Change,
}

impl<'a> Name<'a> {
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

struct Entries<'a> {
    verdict: &'a Verdict,
    options: &'a DiffOptions,
    focus: Option<Figure>,
}

impl<'a> Entries<'a> {
    fn known(&self, heap: &HeapChange, figures: Figures) -> Known {
        let is_exact = self.verdict.sample_bytes.is_none();
        Known::new(|figure| (is_exact || figure.survives_sampling(heap.heap == MALLOC)).then_some(figures[figure]))
    }

    fn change(&self, heap: &HeapChange, base: Figures, new: Figures) -> Change {
        let (base, known) = (self.verdict.base.as_ref().map(|_| base), |figures| self.known(heap, figures));
        let delta = base.map(|base| known(new - base));
        Change { base: base.map(known), new: known(new), delta, base_margin: None, new_margin: None }
    }

    fn measured_change(&self, heap: &HeapChange, base: &Measure, new: &Measure) -> Change {
        let is_sampled = self.verdict.sample_bytes.is_some() && heap.heap == MALLOC;
        let margin = |measure: &Measure| is_sampled.then(|| self.known(heap, measure.error));
        let base_margin = self.verdict.base.as_ref().and_then(|_| margin(base));
        Change { base_margin, new_margin: margin(new), ..self.change(heap, base.value, new.value) }
    }

    fn site(&self, (heap, site): (&'a HeapChange, &'a SiteChange)) -> Site<'a> {
        let change = match site.difference {
            Difference::Kept => "kept",
            Difference::Added => "new",
            Difference::Gone => "gone",
            Difference::Renamed(_) => "renamed",
            Difference::Moved(_) => "moved",
        };
        let path = |change: &'a PathChange| Path {
            callers: change.path.callers.iter().map(|caller| &**caller).collect(),
            cut: change.path.cut,
            figures: self.change(heap, change.base, change.new),
        };
        let shown = if site.standing == Standing::Changed { most(self.options.stacks, PATHS) } else { 0 };
        Site {
            name: Name::of_site(site, self.focus),
            heap: &heap.heap,
            change: self.verdict.base.as_ref().map(|_| change),
            was: site.former().map(Name::of_key),
            absorbed: site.absorbed.iter().map(Name::of_key).collect(),
            figures: self.measured_change(heap, &site.base, &site.new),
            paths: site.changed_paths(self.focus).into_iter().take(shown).map(path).collect(),
        }
    }

    fn heap(&self, heap: &'a HeapChange, listed: &[(&HeapChange, &SiteChange)]) -> Heap<'a> {
        let ((count, figures), Measure { low, high, .. }) = (unlisted(heap, listed), heap.base);
        Heap {
            name: &heap.heap,
            totals: self.measured_change(heap, &heap.base, &heap.new),
            base_spread: (self.verdict.base_runs > 1)
                .then(|| Spread { low: self.known(heap, low), high: self.known(heap, high) }),
            other_sites: (count != 0).then(|| Others { count, figures: self.known(heap, figures) }),
        }
    }

    fn violation(&self, (outcome, breach): (&'a Outcome, &'a Breach)) -> Violation<'a> {
        let figure = outcome.rule.condition.figure;
        Violation {
            rule: &outcome.rule.condition.text,
            message: wording::violation(outcome, breach, self.options),
            name: outcome.rule.scope.name.as_deref(),
            heap: &outcome.heap,
            figure: figure.name(),
            base: breach.base,
            new: breach.new,
            allowed: breach.allowed,
            culprit: breach.culprit.as_ref().map(|site| Name::of_site(site, Some(figure))).unwrap_or_default(),
        }
    }
}

pub fn write(out: &mut dyn Write, verdict: &Verdict, options: &DiffOptions) -> io::Result<()> {
    let entries = Entries { verdict, options, focus: compares_moments(verdict).then_some(Figure::LiveBytes) };
    let mut sites = changed(verdict, entries.focus);
    sites.truncate(most(options.top, 0));
    let bystanders = all_sites(verdict).filter(|(_, site)| site.standing == Standing::Bystander);
    let main = &verdict.heaps[0];
    let document = Document {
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
