//! Makes a summary of a profile.

use super::names::{self, INLINED_TESTS, LEFT_OUT, NO_STACK, PROGRAM, RUNTIME, SiteKey, SourceLine, UNNAMED};
use super::paths::{CallerPath, PathFigures};
use super::peak_rss;
use super::summary::{Flaw, FlawKind, HeapSites, LineFigures, ScanTaken, SpanSummary};
use super::tolerance::Measurement;
use crate::analyses::harness::calls_test;
use crate::model::figures::Variances;
use crate::model::heap_kind::MALLOC;
use crate::model::metrics::{Metric, Metrics};
use crate::model::units;
use crate::profile::{CallTree, Ended, Frame, FrameId, Moment, NodeId, Profile, Report, WarningCode};
use crate::symbols::{SiteRules, library_name};
use std::collections::BTreeMap;

impl SpanSummary {
    /// Adds a report's heap. `callers` is the most callers that a path keeps.
    pub fn add(&mut self, report: &Report, callers: usize) {
        let profile = &report.profile;
        self.add_warnings(report, flaws_of_processes(profile));
        if let Some(reachability) = &report.findings.reachability {
            self.scans = Vec::from_iter(reachability.scans.iter().map(|scan| ScanTaken {
                process: profile.processes[scan.process].label.clone(),
                time_us: scan.time_us,
                at_exit: scan.at_exit,
                cleared: scan.cleared,
                retained_is_lower_bound: reachability.is_retained_too_low,
            }));
        }
        if report.heap == MALLOC && report.knows(Metric::PeakRssBytes) {
            self.peak_rss = Some(peak_rss::of_run(report.total_metrics()[Metric::PeakRssBytes]));
        }
        self.add_sites(report, callers);
    }

    /// Like [`Self::add`], for a report that has seen only its own heap's part of the run. It must follow malloc's.
    pub fn add_narrowed(&mut self, mut report: Report, callers: usize) {
        let about_stacks = [WarningCode::MissingSymbols, WarningCode::ChangedBinary, WarningCode::BrokenStacks];
        report.profile.warnings.retain(|warning| about_stacks.contains(&warning.code));
        report.findings.warnings.retain(|notice| notice.code != "unused_suppressions");
        self.add_warnings(&report, Vec::new());
        if report.findings.reachability.as_ref().is_some_and(|found| found.is_retained_too_low) {
            self.scans.iter_mut().for_each(|scan| scan.retained_is_lower_bound = true);
        }
        self.add_sites(&report, callers);
    }

    fn add_warnings(&mut self, report: &Report, mut flaws: Vec<Flaw>) {
        for warning in &report.profile.warnings {
            let kind = match warning.code {
                WarningCode::Incomplete => FlawKind::Incomplete,
                WarningCode::ChangedBinary => FlawKind::ChangedBinary,
                WarningCode::MissingSymbols => FlawKind::MissingSymbols,
                _ if self.warnings.contains(warning) => continue,
                _ => {
                    self.warnings.push(warning.clone());
                    continue;
                }
            };
            flaws.push(Flaw { kind, detail: Some(warning.message.clone()) });
        }
        // Each heap tells of the same flaws in other words.
        flaws.retain(|flaw| self.flaws.iter().all(|known| known.kind != flaw.kind));
        self.flaws.extend(flaws);
        for notice in &report.findings.warnings {
            if !self.notices.contains(notice) {
                self.notices.push(notice.clone());
            }
        }
    }

    fn add_sites(&mut self, report: &Report, callers: usize) {
        let profile = &report.profile;
        // A heap may well rest for a span, and is then still known to be there.
        if !profile.sites.is_empty() || !profile.window.is_whole_run() {
            self.heaps.insert(profile.heap.clone(), heap_sites(report, callers));
        }
    }
}

fn flaws_of_processes(profile: &Profile) -> Vec<Flaw> {
    let ended = |how, kind, [one, many]: [&str; 2]| {
        let mut processes = profile.processes.iter().filter(|process| process.ended == how);
        let first = &processes.next()?.label;
        let detail = match processes.count() {
            0 => format!("{first} {one}"),
            more => format!("{first} and {more} more {many}"),
        };
        Some(Flaw { kind, detail: Some(detail) })
    };
    let is_late = |moment: &&Moment| matches!(moment, Moment::Time(us) if *us > profile.duration_us);
    let too_short = [&profile.window.since, &profile.window.at].into_iter().find(is_late).map(|moment| {
        let detail = format!("the trace ends at {}, before {moment}", units::duration(profile.duration_us));
        Flaw { kind: FlawKind::TooShort, detail: Some(detail) }
    });
    let killed = ended(Ended::Killed, FlawKind::Killed, ["was killed", "were killed"]);
    let running = ended(Ended::Running, FlawKind::Running, ["is still running", "are still running"]);
    let hidden = profile.hides_malloc.then_some(Flaw { kind: FlawKind::HiddenAllocator, detail: None });
    let is_partial = profile.processes.iter().any(|process| process.attached || process.paused_us.is_some());
    let partial = is_partial.then_some(Flaw { kind: FlawKind::Partial, detail: None });
    [hidden, killed, running, too_short, partial].into_iter().flatten().collect()
}

fn heap_sites(report: &Report, callers: usize) -> HeapSites {
    let stacks = StackSplitter {
        tree: &report.tree,
        keys: names::keys(&report.tree.frames),
        callers,
        rules: report.findings.rules,
    };
    let measure = |figures, errors: &Variances| Measurement::of(figures, errors, report.sample_bytes.unwrap_or(0));
    let why_unknown = |&metric: &Metric| Some((metric, report.why_unknown(metric)?.to_owned()));
    let is_of_heap = |metric: Metric| !metric.info().is_of_process;
    let mut heap = HeapSites {
        totals: measure(report.total_metrics().only(is_of_heap), &report.errors),
        sites: BTreeMap::new(),
        found: Metric::FOUND.iter().copied().filter(|&metric| is_of_heap(metric) && report.knows(metric)).collect(),
        why_unknown: Metric::FOUND.iter().filter_map(why_unknown).collect(),
        roots: report.findings.bytes_by_root.clone(),
    };
    let mut errors = BTreeMap::<_, Variances>::new();
    let mut lines = BTreeMap::<_, Metrics>::new();
    for group in report.measured_sites() {
        let mut parts = BTreeMap::<_, Metrics>::new();
        for stack in report.stacks_of(&group) {
            let (key, spot, path, places) = stacks.split(stack.node);
            let figures = stack.metrics.additive();
            *lines.entry((key.clone(), spot)).or_default() += figures;
            if stack.errors.is_estimate() {
                *errors.entry(key.clone()).or_default() += &stack.errors;
            }
            *parts.entry(key.clone()).or_default() += stack.metrics;
            path.add_to(&mut heap.sites.entry(key).or_default().paths, PathFigures { figures, ..places });
        }
        // What does not add up is right only for the group as a whole, which is nearly always one site.
        let is_whole = parts.len() == 1;
        for (key, sum) in parts {
            let site = heap.sites.entry(key).or_default();
            let mut value = site.measure.value;
            value += if is_whole { group.metrics } else { sum };
            let most = |metric: Metric| if metric.info().adds_up { i64::MAX } else { heap.totals.value[metric] };
            site.measure = Measurement::exact(Metrics::from_fn(|metric| value[metric].min(most(metric))));
        }
    }
    for (key, errors) in errors {
        let site = heap.sites.entry(key).or_default();
        site.measure = measure(site.measure.value, &errors);
    }
    for ((key, spot), figures) in lines {
        heap.sites.entry(key).or_default().calls.push(LineFigures { figures, spot });
    }
    heap
}

struct StackSplitter<'a> {
    tree: &'a CallTree,
    /// The key of each frame.
    keys: Vec<SiteKey>,
    callers: usize,
    rules: SiteRules,
}

impl StackSplitter<'_> {
    /// A stack as its site and its callers, each with where it is. The path has no figures yet.
    fn split(&self, node: NodeId) -> (SiteKey, Option<SourceLine>, CallerPath, PathFigures) {
        let ids = || self.tree.calls_of(node).flat_map(|call| &call.frames).copied();
        let frame = |id: FrameId| self.tree.frame(id);
        let mut own = ids().filter(|&id| !frame(id).plumbing).peekable();
        let special = |function: &str, place: &str| (SiteKey { place: place.into(), function: function.into() }, None);
        let mut plumbing = ids().map(frame).take_while(|frame| frame.plumbing);
        let (key, site_spot) = match (own.peek().copied(), ids().next()) {
            (_, None) => special(NO_STACK, PROGRAM),
            _ if self.is_inlined_test(node) => special(INLINED_TESTS, PROGRAM),
            (None, _) if self.tree.truncation(node).is_some() => special(NO_STACK, PROGRAM),
            (None, _) => special(RUNTIME, PROGRAM),
            (Some(site), _) if plumbing.any(|inner| is_runtime_work(inner, frame(site))) => special(RUNTIME, PROGRAM),
            (Some(site), _) => (self.keys[own.next().unwrap_or(site) as usize].clone(), spot(frame(site))),
        };

        let mut path = CallerPath::default();
        let mut spots = Vec::new();
        let own_frame = self.tree.own_frame(node).filter(|_| !key.is_runtime());
        let mut own_depth = own_frame.filter(|&id| ids().find(|&id| !frame(id).plumbing) == Some(id)).map(|_| 0);
        let sought = own_frame.filter(|&id| own_depth.is_none() && frame(id).function.is_some());
        let is_main = |name: &str| name == "main" || name.ends_with("::main");
        for id in own.take_while(|_| !is_main(&key.function)) {
            let name = &self.keys[id as usize].function;
            // How deep a recursion goes is no part of a path.
            if [UNNAMED, "_start"].contains(&&**name) || path.callers.last().unwrap_or(&key.function) == name {
                continue;
            }
            if path.callers.len() == self.callers {
                path.cut = true;
                // However deep a dependency's calls go, a path says where the user's code made them.
                if let Some(far) = sought.filter(|_| own_depth.is_none() && self.rules >= SiteRules::Second) {
                    if far != id {
                        path.callers.push(LEFT_OUT.into());
                        spots.push(None);
                    }
                    path.callers.push(self.keys[far as usize].function.clone());
                    spots.push(spot(frame(far)));
                    own_depth = Some(path.callers.len());
                }
                break;
            }
            path.callers.push(name.clone());
            spots.push(spot(frame(id)));
            own_depth = own_depth.or((sought == Some(id)).then_some(path.callers.len()));
            if is_main(name) {
                break;
            }
        }
        (key, site_spot, path, PathFigures { spots, own_depth, ..PathFigures::default() })
    }

    /// Whether a stack has only allocator frames up to the call of a test. It must not get the runtime's tolerance.
    fn is_inlined_test(&self, node: NodeId) -> bool {
        let mut inner = self.tree.frames_of(node).take_while(|frame| frame.plumbing && !is_loader(frame));
        self.rules >= SiteRules::Second && inner.any(calls_test)
    }
}

/// Whether an allocation is the loader's, or Rust's between the C `main` that it generates and the program's own.
fn is_runtime_work(plumbing: &Frame, site: &Frame) -> bool {
    let starts_rust = || plumbing.function.as_deref().is_some_and(|name| name.starts_with("std::rt::lang_start"));
    is_loader(plumbing) || (site.function.as_deref() == Some("main") && starts_rust())
}

fn is_loader(frame: &Frame) -> bool {
    frame.module.as_ref().is_some_and(|module| library_name(&module.path).starts_with("ld"))
}

fn spot(frame: &Frame) -> Option<SourceLine> {
    Some(SourceLine { file: frame.file.clone()?, line: frame.line })
}
