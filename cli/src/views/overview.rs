//! What every view says about a run as a whole, in words that are not yet escaped.

use super::escape::shell_command;
use crate::model::figures::Figure;
use crate::model::metrics::Metric;
use crate::model::units;
use crate::profile::{Ended, Moment, ProcessTotals, Profile, TimelinePoint};

/// The count of processes. An exec makes no new process.
pub fn process_count<'a>(processes: impl IntoIterator<Item = &'a ProcessTotals>) -> usize {
    processes.into_iter().filter(|process| !process.replaced).count()
}

pub fn is_running(profile: &Profile) -> bool {
    profile.processes.iter().any(|process| process.ended == Ended::Running)
}

/// Whether processes still run, and none of them is recorded any longer.
fn is_detached(profile: &Profile) -> bool {
    is_running(profile) && profile.processes.iter().all(|process| process.ended != Ended::Running || process.detached)
}

/// The figures that answer the question which the window asks, the most telling first.
pub fn main_figures(profile: &Profile) -> &'static [Figure] {
    use Figure::{Allocations, GrowthBytes, LeakedBytes, LiveBytes, PeakBytes, SurvivorBytes, TemporaryAllocations};
    match (&profile.window.since, &profile.window.at) {
        (Moment::Start, Moment::End) if is_running(profile) => {
            &[PeakBytes, LiveBytes, Allocations, TemporaryAllocations]
        }
        (Moment::Start, Moment::End) => &[PeakBytes, LeakedBytes, Allocations, TemporaryAllocations],
        (Moment::Start, _) => &[LiveBytes, Allocations, TemporaryAllocations],
        _ => &[GrowthBytes, SurvivorBytes, Allocations],
    }
}

/// The heading of a list of sites that is ranked by `metric`.
pub fn heading(profile: &Profile, metric: impl Into<Metric>) -> String {
    let since = &profile.window.since;
    let at = &profile.window.at;
    match metric.into() {
        Metric::LiveBytes if *at == Moment::End && is_detached(profile) => "Live at the detach".to_owned(),
        Metric::LiveBytes if *at == Moment::End && is_running(profile) => "Live now".to_owned(),
        Metric::LeakedBytes => "Not freed".to_owned(),
        Metric::LeakedAllocations => "Blocks not freed".to_owned(),
        metric => metric.info().heading_for(&since.to_string(), &at.to_string()),
    }
}

pub fn command(profile: &Profile) -> String {
    let first = &profile.processes[0];
    if first.command.is_empty() { first.program.clone() } else { shell_command(&first.command) }
}

/// The run in a few words, as in `3 processes, 42.1 s, exact`.
pub fn run_facts(profile: &Profile) -> String {
    let killed = profile.processes.iter().filter(|process| process.ended == Ended::Killed).count();
    let count = process_count(&profile.processes);
    // Ended processes that were merged have no pid, and count as one.
    let at_least = if profile.processes.iter().any(|it| it.pid == 0 && !it.attached) { "at least " } else { "" };
    let facts = [
        (count > 1).then(|| format!("{at_least}{}", units::counted(count as i64, "process"))),
        Some(units::duration(profile.duration_us)),
        (is_running(profile) && !is_detached(profile)).then(|| "still running".to_owned()),
        (killed != 0).then(|| if count == 1 { "killed".to_owned() } else { format!("{at_least}{killed} killed") }),
        profile.processes.iter().any(|process| process.attached).then(|| "attached".to_owned()),
        paused_us(profile).map(|time_us| format!("paused for {}", units::duration(time_us))),
        match profile.sample_bytes {
            Some(bytes) if profile.errors.is_estimate() => {
                Some(format!("sampled every {}", units::bytes(bytes as i64)))
            }
            _ => is_exact(profile).then(|| "exact".to_owned()),
        },
        (!profile.complete).then(|| "incomplete".to_owned()),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Whether nothing was sampled, missed or left unrecorded for a while.
pub(crate) fn is_exact(profile: &Profile) -> bool {
    let is_sampled = profile.sample_bytes.is_some() && profile.errors.is_estimate();
    !is_sampled && profile.complete && !profile.hides_malloc && paused_us(profile).is_none()
}

/// The longest time for which any process was not recorded.
pub(crate) fn paused_us(profile: &Profile) -> Option<u64> {
    profile.processes.iter().filter_map(|process| process.paused_us).max()
}

/// The sentences that say how to read the figures.
pub fn caveats(profile: &Profile) -> Vec<&'static str> {
    let estimates = "Figures with ~ are estimates, ± one standard error; a sampled peak tends high";
    profile.sample_bytes.map(|_| estimates).into_iter().chain(omissions(profile)).collect()
}

/// The sentences that say what was left unrecorded on purpose.
pub fn omissions(profile: &Profile) -> impl Iterator<Item = &'static str> {
    let attached = profile.processes.iter().any(|process| process.attached);
    let paused = paused_us(profile).map(|_| "What was allocated while recording was paused is not counted");
    let too_late = matches!(profile.window.since, Moment::Time(us) if us > profile.duration_us);
    let attached = attached.then_some("Blocks from before the attach are not counted");
    attached.into_iter().chain(paused).chain(too_late.then_some("The trace ends before --since"))
}

/// The sentence that replaces the lists if there are none.
pub fn why_empty(profile: &Profile) -> &'static str {
    match profile.filter {
        Some(_) => "No stack matches.",
        None if profile.errors.is_estimate() => "No allocation was sampled.",
        None if !caveats(profile).is_empty() => "No allocation was recorded.",
        None => "Nothing was allocated.",
    }
}

/// The sentence that says what the figures are limited to, if they are.
pub fn scope(profile: &Profile) -> Option<String> {
    let window = &profile.window;
    let limits = [
        (profile.heap != profile.heaps[0].name).then(|| format!("the heap {}", profile.heap)),
        (!window.is_whole_run()).then(|| format!("from {} to {}", window.since, window.at)),
        profile.filter.as_ref().map(|filter| format!("stacks that match {filter}")),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    (!limits.is_empty()).then(|| format!("Only {}", limits.join(", ")))
}

/// The run in columns of equal time, each with its highest value. An empty column repeats the last point.
pub fn columns_over_time(profile: &Profile, width: usize, value: impl Fn(&TimelinePoint) -> i64) -> Vec<i64> {
    let ([first, .., last] | [first @ last]) = &profile.timeline[..] else { return vec![0; width] };
    let span = u128::from(profile.duration_us.max(last.time_us) - first.time_us) + 1;
    let mut columns = Vec::with_capacity(width);
    let mut held = 0;
    for point in &profile.timeline {
        let column = (u128::from(point.time_us - first.time_us) * width as u128 / span) as usize;
        columns.resize(columns.len().max(column), held);
        held = value(point);
        match columns.get_mut(column) {
            Some(highest) => *highest = held.max(*highest),
            None => columns.push(held),
        }
    }
    columns.resize(width, held);
    columns
}
