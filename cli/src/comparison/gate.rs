//! Holds summaries against rules, and refuses to pass what it cannot see.

use super::changes::{ChangeStatus, HeapChange, SiteChange};
use super::names::{PROGRAM, SiteKey};
use super::peak_rss;
use super::rule::Rule;
use super::summary::{FlawKind, RunSpan, SpanSummary, Summary};
use super::tolerance::{Measurement, NoiseFloor};
use super::verdict::{Breach, Notice, RuleOutcome, Verdict};
use crate::model::metrics::Metric;
use crate::model::moment::Moment;
use crate::model::units;
use crate::replay::{MALLOC, MMAP};
use crate::user_text;
use anyhow::{Context, Result, bail, ensure};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// The code of the warnings about scans.
const SCAN: &str = "scan";
const SCAN_AGAIN: &str = "scan at both with `tracker ctl PID scan LABEL`, and compare their marks";

/// The rules that runs are judged by, and their settings.
pub struct Gate {
    /// The heap of the totals, and of rules that name none.
    pub heap: String,
    pub rules: Vec<Rule>,
    pub noise: NoiseFloor,
    pub allow_incomplete: bool,
    /// Whether the two sides are moments of one run, which may still be going on and may begin with nothing.
    pub one_run: bool,
}

/// The base or the new run of a comparison.
pub struct ComparedRun {
    pub summary: Summary,
    /// The span that is shown, and that a rule is held against unless it says otherwise.
    pub span: RunSpan,
}

/// One side's part in one comparison.
struct SideSummary<'a> {
    /// The start of each message about this side.
    prefix: &'a str,
    summary: &'a SpanSummary,
}

impl SideSummary<'_> {
    /// Fails if the side lacks a rule's metric. No flag allows that, since there is then nothing to judge.
    fn require_metric(&self, rule: &Rule, heap: &str) -> Result<()> {
        let metric = rule.condition.metric;
        if metric.info().is_of_process {
            let cure = "a baseline must be written again with this release, and a trace recorded with /proc mounted";
            ensure!(
                self.summary.peak_rss.is_some(),
                "{}{metric} is unknown, which `{rule}` needs: {cure}",
                self.prefix
            );
            return Ok(());
        }
        let Some(heap) = self.summary.heaps.get(heap).filter(|heap| !heap.knows(metric)) else { return Ok(()) };
        let of_baseline = || format!("{}; then write the baseline again", metric.why_missing());
        let why = heap.why_unknown.get(&metric).cloned().unwrap_or_else(of_baseline);
        bail!("{}{metric} is unknown, which `{rule}` needs: {why}", self.prefix)
    }
}

impl ComparedRun {
    fn part(&self, span: &RunSpan, prefix: &'static str) -> Result<SideSummary<'_>> {
        let summary = self.summary.span(span).with_context(|| {
            let has: Vec<_> = self.summary.spans.iter().map(|summary| summary.span.to_string()).collect();
            format!(
                "the baseline has no figures for {span}, only for {}; write it with the same --budget, --process, \
                 --since and --at",
                has.join(" and for ")
            )
        })?;
        Ok(SideSummary { prefix, summary })
    }
}

impl Gate {
    /// The spans that a side's summary must have.
    pub fn spans(&self, main: &RunSpan) -> Vec<RunSpan> {
        let mut spans = vec![main.clone()];
        for span in self.rules.iter().map(|rule| rule.span(main)) {
            if !spans.contains(&span) {
                spans.push(span);
            }
        }
        spans
    }

    /// The gaps and the warnings of a run that is to become a baseline. Each message begins with `prefix`.
    pub fn vet(&self, run: &ComparedRun, prefix: &str) -> (Vec<Notice>, Vec<Notice>) {
        let mut judge = Comparison { gate: self, base: None, new: run, gaps: Vec::new(), warnings: Vec::new() };
        for summary in &run.summary.spans {
            let part = [SideSummary { prefix, summary }];
            judge.note_flaws(&part, |_| true);
            judge.require_allocations(&part, &self.heap);
        }
        (judge.gaps, judge.warnings)
    }

    /// Fails if a run that is to become a baseline cannot give the metric of some rule.
    pub fn require_metrics(&self, run: &ComparedRun, prefix: &str) -> Result<()> {
        for rule in &self.rules {
            let summary = run.part(&rule.span(&run.span), "")?.summary;
            SideSummary { prefix, summary }.require_metric(rule, rule.heap(&self.heap))?;
        }
        Ok(())
    }

    pub fn judge(&self, base: Option<&ComparedRun>, new: &ComparedRun) -> Result<Verdict> {
        let mut judge = Comparison { gate: self, base, new, gaps: Vec::new(), warnings: Vec::new() };
        judge.check_comparable()?;
        let shown = judge.parts(None)?;
        let others: BTreeSet<_> = shown.iter().flat_map(|part| part.summary.heaps.keys()).collect();
        let names = std::iter::once(&self.heap).chain(others.into_iter().filter(|&name| *name != self.heap));
        let mut heaps: Vec<_> = names.map(|name| compare(&shown, name, self.noise)).collect();
        let has_rss_rule = self.rules.iter().any(|rule| rule.condition.metric == Metric::PeakRssBytes);
        heaps[0].add_peak_rss(peak_rss_of(&shown), self.noise, has_rss_rule || base.is_none());

        let outcomes = self.rules.iter().map(|rule| judge.apply(rule, &heaps)).collect::<Result<Vec<_>>>()?;
        // What no rule depends on is only mentioned.
        judge.note_flaws(&shown, |kind| {
            self.rules.is_empty() && !matches!(kind, FlawKind::Running | FlawKind::TooShort)
        });
        if self.rules.is_empty() {
            judge.require_allocations(&shown, &self.heap);
        }
        if judge.share_their_scans(&shown) {
            let message = format!(
                "no scan lies between the two moments, so lost and reachable bytes cannot differ; {SCAN_AGAIN}"
            );
            judge.note(false, SCAN, message);
        }
        let Comparison { gaps, mut warnings, .. } = judge;
        warnings.retain(|warning| !gaps.contains(warning));
        Ok(Verdict {
            base: base.map(|base| base.span.clone()),
            new: new.span.clone(),
            base_runs: base.map_or(0, |base| base.summary.runs),
            sample_bytes: new.summary.sample_bytes,
            harness: shown.iter().find_map(|part| part.summary.harness.clone()),
            heaps,
            outcomes,
            gaps,
            warnings,
        })
    }
}

/// Compares one heap. `parts` is the new run, with the base before it if there is one.
fn compare(parts: &[SideSummary], heap: &str, noise: NoiseFloor) -> HeapChange {
    let sites: Vec<_> = parts.iter().map(|part| part.summary.heaps.get(heap)).collect();
    match sites[..] {
        [base, new] => HeapChange::between(heap, base, new, noise),
        _ => HeapChange::of_one(heap, sites[0]),
    }
}

/// The peak RSS of the base, if there is one, and of the new run.
fn peak_rss_of(parts: &[SideSummary]) -> [Option<Measurement>; 2] {
    let mut sides = parts.iter().rev().map(|part| part.summary.peak_rss);
    let new = sides.next().flatten();
    [sides.next().flatten(), new]
}

/// A comparison in progress, with the gaps and the warnings that it has found.
struct Comparison<'a> {
    gate: &'a Gate,
    base: Option<&'a ComparedRun>,
    new: &'a ComparedRun,
    gaps: Vec<Notice>,
    warnings: Vec<Notice>,
}

impl<'a> Comparison<'a> {
    fn note(&mut self, is_gap: bool, code: &str, message: String) {
        let list = if is_gap && !self.gate.allow_incomplete { &mut self.gaps } else { &mut self.warnings };
        let notice = Notice { code: code.to_owned(), message };
        if !list.contains(&notice) {
            list.push(notice);
        }
    }

    fn check_comparable(&mut self) -> Result<()> {
        let (Some(ComparedRun { summary: base, .. }), new) = (self.base, &self.new.summary) else {
            if let Some(rule) = self.gate.rules.iter().find(|rule| rule.condition.limit.needs_base()) {
                bail!("`{rule}` needs a base; use `tracker diff`, or leave out the + for an absolute limit");
            }
            return Ok(());
        };
        let kind = |summary: &Summary| if summary.sample_bytes.is_some() { "sampled" } else { "exact" };
        let old = kind(base);
        let now = kind(new);
        ensure!(old == now, "the base is {old} and the new run is {now}; record both in the same way");
        // A coarser sample misses what a finer one finds, and has no error to show for it.
        let [old, now] = [base, new].map(|side| side.sample_bytes.unwrap_or(0));
        ensure!(old == now, "the base was sampled every {old} bytes and the new run every {now}; use one interval");
        let [old, now] =
            [base, new].map(|side| if side.options.is_empty() { "none".into() } else { side.options.join(" ") });
        ensure!(
            old == now,
            "the two sides were counted with different flags: {old} in the base, and {now} in the new run"
        );
        if base.rules.number() != new.rules.number() {
            let message = "the two baselines chose their sites by different rules, so a site may only seem to have \
                           changed; give a trace in place of one, or write the older one again";
            self.note(false, "changed_rules", message.to_owned());
        }
        if base.suppressions != new.suppressions {
            let message =
                "the two sides have different suppressions, so their leaks are not alike; write the baseline again";
            self.note(false, "changed_suppressions", message.to_owned());
        }
        Ok(())
    }

    /// The sides that a rule is about, or those that are shown.
    fn parts(&self, rule: Option<&Rule>) -> Result<Vec<SideSummary<'a>>> {
        let base = self.base.filter(|_| rule.is_none_or(|rule| rule.condition.limit.needs_base()));
        let prefix = |text| if self.base.is_some() && !self.gate.one_run { text } else { "" };
        let sides = base
            .map(|base| (base, prefix("in the base, ")))
            .into_iter()
            .chain([(self.new, prefix("in the new run, "))]);
        sides
            .map(|(side, prefix)| side.part(&rule.map_or(side.span.clone(), |rule| rule.span(&side.span)), prefix))
            .collect()
    }

    fn note_flaws(&mut self, parts: &[SideSummary], matters: impl Fn(FlawKind) -> bool) {
        for SideSummary { prefix, summary } in parts {
            for flaw in &summary.flaws {
                self.note(flaw.kind.loses_figures() && matters(flaw.kind), flaw.kind.code(), format!("{prefix}{flaw}"));
            }
        }
        // The base's are past mending, and a baseline does not have them.
        if let Some(SideSummary { prefix, summary }) = parts.last() {
            for warning in summary.warnings.iter().map(Notice::from).chain(summary.notices.iter().cloned()) {
                self.note(false, &warning.code, format!("{prefix}{}", warning.message));
            }
        }
    }

    /// Whether the sides are two moments of one run whose figures come from the very same scans.
    fn share_their_scans(&self, parts: &[SideSummary]) -> bool {
        let [base, new] = parts else { return false };
        self.gate.one_run && !new.summary.scans.is_empty() && base.summary.scans == new.summary.scans
    }

    /// Warns of the scans that may let a rule pass which a better one would break.
    fn note_weak_scans(&mut self, metric: Metric, SideSummary { prefix, summary }: &SideSummary) {
        let is_to_end = summary.span.window.at == Moment::End && !self.gate.one_run;
        if let Some(scan) = summary.scans.iter().find(|scan| is_to_end && !scan.at_exit) {
            let time = units::duration(scan.time_us);
            let message =
                format!("{prefix}{} was last scanned at {time}, and what it did later is not judged", scan.process);
            self.note(false, SCAN, message);
        }
        if metric == Metric::RetainedBytes && summary.scans.iter().any(|scan| scan.retained_is_lower_bound) {
            self.note(false, SCAN, format!("{prefix}{metric} leaves out what several blocks hold only together"));
        }
        if is_of_lost_blocks(metric) && summary.scans.iter().any(|scan| !scan.cleared) {
            let cure = "record with `tracker run --scan`";
            self.note(false, SCAN, format!("{prefix}stale pointers in reused memory may hide lost blocks; {cure}"));
        }
    }

    /// Notes a gap for an empty heap, which is more likely unseen than unused. A base may lack a heap that is new.
    fn require_allocations(&mut self, parts: &[SideSummary], heap: &str) {
        for (position, SideSummary { prefix, summary }) in parts.iter().enumerate() {
            let is_base = position + 1 < parts.len();
            // A harness's own blocks show that the recording worked, and tests may well allocate nothing.
            if (is_base && self.gate.one_run) || (summary.harness.is_some() && heap == MALLOC) {
                continue;
            }
            if summary.heaps.values().all(|heap| heap.sites.is_empty()) && summary.span.window.is_whole_run() {
                self.note(true, "no_allocations", format!("{prefix}no allocations were recorded"));
            } else if !summary.heaps.contains_key(heap) && heap != MMAP && !(is_base && heap != MALLOC) {
                let used = summary.heaps.keys().map(String::as_str);
                let hint = match user_text::nearest(heap, used) {
                    "" => String::new(),
                    nearest => format!("; the nearest that has some is `{nearest}`"),
                };
                self.note(true, "no_allocations", format!("{prefix}the heap `{heap}` has no allocations{hint}"));
            }
        }
    }

    /// Notes a gap for each side on which a rule's sites may be among those with no name.
    fn require_names(&mut self, rule: &Rule, parts: &[SideSummary], change: &HeapChange) {
        for (position, SideSummary { prefix, summary }) in parts.iter().enumerate() {
            let is_there = |site: &&SiteChange| {
                (if position + 1 < parts.len() { site.base } else { site.new }) != Measurement::default()
            };
            let sites = || change.sites.iter().filter(is_there).filter(|site| !site.key.is_runtime());
            let is_blind =
                |site: &SiteChange| site.key.lacks_name() && (&*site.key.place == PROGRAM || !covers(rule, site));
            let sees_some = sites().any(|site| covers(rule, site) && !is_blind(site));
            let has_changed = summary.flaws.iter().any(|flaw| flaw.kind == FlawKind::ChangedBinary);
            if has_changed || (sites().any(is_blind) && !sees_some) {
                let cure = "build with -g, and record with `tracker run` or pass --debug-dir";
                self.note(
                    true,
                    "missing_symbols",
                    format!("{prefix}sites have no symbols, which `{rule}` needs; {cure}"),
                );
            }
        }
    }

    /// Applies a rule on the peak RSS, which needs no heap to have been recorded.
    fn apply_to_process(&mut self, rule: &Rule) -> Result<RuleOutcome> {
        let metric = rule.condition.metric;
        ensure!(
            !rule.is_about_sites() && rule.condition.heap.is_none(),
            "{metric} is of a whole process, so `{rule}` can name no heap or site"
        );
        let parts = self.parts(Some(rule))?;
        for part in &parts {
            part.require_metric(rule, MALLOC)?;
        }
        let is_one_run = self.gate.one_run;
        self.note_flaws(&parts, |kind| kind != FlawKind::HiddenAllocator && !(kind == FlawKind::Running && is_one_run));
        let [base, new] = peak_rss_of(&parts).map(Option::unwrap_or_default);
        let noise = peak_rss::noise_floor(rule.scope.noise.or(self.gate.noise), &base);
        let breaches = Vec::from_iter(self.hold(rule, noise, [&base, &new], &[]));
        Ok(RuleOutcome { rule: rule.clone(), heap: MALLOC.to_owned(), matches_nothing: false, breaches })
    }

    fn apply(&mut self, rule: &Rule, shown: &[HeapChange]) -> Result<RuleOutcome> {
        if rule.condition.metric.info().is_of_process {
            return self.apply_to_process(rule);
        }
        let heap = rule.heap(&self.gate.heap);
        let metric = rule.condition.metric;
        let can_tell = self.new.summary.sample_bytes.is_none() || metric.info().survives_sampling(heap == MALLOC);
        ensure!(can_tell, "a sample cannot tell {metric}, which `{rule}` needs; record without --sample");
        ensure!(
            !(metric.info().needs_gpu_heap && [MALLOC, MMAP].contains(&heap)),
            "the heap `{heap}` never has {metric}; name one of the GPU's, as in 'cuda0-managed:{metric}>0'"
        );
        let parts = self.parts(Some(rule))?;
        for part in &parts {
            part.require_metric(rule, heap)?;
        }
        let needs_scan = metric.info().needs_scan;
        if let Some(new) = parts.last().filter(|_| needs_scan) {
            if self.share_their_scans(&parts) {
                // One may have begun there, and failed or not be finished.
                let troubles = new.summary.notices.iter().filter(|notice| notice.code == SCAN);
                let troubles = String::from_iter(troubles.map(|notice| format!("{}; ", notice.message)));
                bail!("no scan lies between the two moments, which `{rule}` needs; {troubles}{SCAN_AGAIN}");
            }
            self.note_weak_scans(metric, new);
        }
        let noise = rule.scope.noise.or(self.gate.noise);
        let is_shown = noise == self.gate.noise
            && parts.iter().map(|part| &part.summary.span).eq(self
                .base
                .iter()
                .chain([&self.new])
                .map(|side| &side.span));
        let own;
        let change = match shown.iter().find(|change| is_shown && change.heap == heap) {
            Some(change) => change,
            None => {
                own = compare(&parts, heap, noise);
                &own
            }
        };

        // A scan's verdict stands, whatever the program goes on to do.
        let may_run_on = needs_scan || (self.gate.one_run && !metric.info().needs_exit);
        self.note_flaws(&parts, |kind| !(kind == FlawKind::Running && may_run_on));
        self.require_allocations(&parts, heap);
        let sites: Vec<_> = change.sites.iter().filter(|site| covers(rule, site)).collect();
        let matches_nothing = rule.scope.site.is_some() && sites.is_empty();
        if rule.is_about_sites() {
            self.require_names(rule, &parts, change);
        }
        ensure!(
            metric.info().adds_up || rule.scope.each || rule.scope.site.is_none() || sites.len() < 2,
            "{metric} does not add up over the {} sites that `{rule}` matches; add `each = true`, or match one site",
            sites.len()
        );
        if matches_nothing {
            self.note(false, "unmatched_rule", format!("`{rule}` matches no site"));
        }

        let mut breaches = Vec::new();
        for group in if rule.scope.each { sites.chunks(1).collect() } else { vec![&sites[..]] } {
            let mut base = change.base;
            let mut new = change.new;
            if rule.is_about_sites() {
                base = Measurement::default();
                new = Measurement::default();
                for site in group {
                    base += site.base;
                    new += site.new;
                }
            }
            breaches.extend(self.hold(rule, noise, [&base, &new], group));
        }
        if [Metric::ReachableBytes, Metric::RetainedBytes].contains(&metric) && !rule.is_about_sites() {
            for breach in &mut breaches {
                breach.root = change.roots.first().filter(|root| root.delta() > 0).cloned();
            }
        }
        breaches.sort_by_key(|breach| Reverse(breach.new.saturating_sub(breach.allowed)));
        Ok(RuleOutcome { rule: rule.clone(), heap: heap.to_owned(), matches_nothing, breaches })
    }

    fn hold(
        &mut self,
        rule: &Rule,
        noise: NoiseFloor,
        [base, new]: [&Measurement; 2],
        sites: &[&SiteChange],
    ) -> Option<Breach> {
        let metric = rule.condition.metric;
        let limit = rule.condition.limit;
        let estimated = new.error[metric] != 0;
        let base = limit.needs_base().then(|| base.ceiling(metric));
        let new = if base.is_some() { new.floor(metric) } else { new.reached(metric) };
        let allowed = limit.allowed(base.unwrap_or(0), noise.of(metric));
        let rise = |standing| {
            let sites = sites.iter().filter(|site| site.standing == standing);
            sites.map(|site| site.delta()[metric]).fold(0, i64::saturating_add).max(0)
        };
        let beyond_ambient = new.saturating_sub(rise(ChangeStatus::Ambient));
        if beyond_ambient <= allowed {
            return None;
        }
        let is_share = metric == Metric::PeakBytes && rule.is_about_sites();
        if is_share && beyond_ambient.saturating_sub(rise(ChangeStatus::Bystander)) <= allowed {
            let message =
                format!("`{rule}` holds but for sites that allocate as before, whose share of the peak moved");
            self.note(false, "peak_moved", message);
            return None;
        }
        let added_most = |metric| {
            let risen = sites.iter().filter(|site| site.delta()[metric] > 0);
            risen.max_by_key(|site| (site.standing == ChangeStatus::Changed, site.delta()[metric])).copied()
        };
        // The block to free is the one that leads to the others, however small it is.
        let owner = added_most(Metric::OwnedBytes).filter(|_| is_of_lost_blocks(metric) && !rule.is_about_sites());
        let culprit = owner.or_else(|| added_most(metric)).cloned();
        Some(Breach { base, new, allowed, estimated, culprit, blames_owner: owner.is_some(), root: None })
    }
}

fn is_of_lost_blocks(metric: Metric) -> bool {
    [Metric::LostBytes, Metric::LostAllocations, Metric::IndirectBytes, Metric::OwnedBytes].contains(&metric)
}

/// Whether the rule's pattern is found in the site's function or file, under any name that the site has had.
fn covers(rule: &Rule, site: &SiteChange) -> bool {
    let Some(pattern) = &rule.scope.site else { return true };
    let names = |key: &SiteKey| {
        let is_special = key.lacks_name() || key.is_runtime();
        (!is_special && pattern.matches(&key.function))
            || (&*key.place != PROGRAM && pattern.matches(key.file().unwrap_or(key.place.trim_matches(['[', ']']))))
    };
    [&site.key].into_iter().chain(site.former()).chain(&site.absorbed).any(names)
        // The folder that the project lies in must not make every site match a plain word.
        || (pattern.as_str().contains('/') && site.spot(None).is_some_and(|spot| pattern.matches(&spot.file)))
}
