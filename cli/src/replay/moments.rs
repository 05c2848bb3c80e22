//! Finds where the moments that users name lie in a run.

use super::boundary::{Boundary, PlacedMoment};
use super::process::{Mark, ProcessSummary};
use super::snapshot::{Snapshot, some_of};
use crate::model::moment::Moment;
use anyhow::{Result, anyhow};

/// Finds a moment's boundary in each process. `survey` is a replay of the whole run, if one was needed.
pub(super) fn place(moment: &Moment, survey: Option<&Snapshot>, heap: &str) -> Result<PlacedMoment> {
    let exactly = |process: &ProcessSummary, boundary, time_us| PlacedMoment {
        exact: Some((process.facts.id, boundary)),
        elsewhere: Boundary::Time(time_us),
    };
    Ok(match (moment, survey) {
        (Moment::Start, _) => PlacedMoment::everywhere(Boundary::Birth(0)),
        (Moment::End, _) | (Moment::Peak, None) => PlacedMoment::everywhere(Boundary::End),
        (Moment::Time(us), _) => PlacedMoment::everywhere(Boundary::Time(*us)),
        (Moment::Mark(label), None) => PlacedMoment::everywhere(Boundary::Mark(label.clone())),
        (Moment::Mark(label), Some(survey)) => {
            let (process, mark) = first_mark(survey, label)?;
            exactly(process, Boundary::Mark(label.clone()), mark.time_us)
        }
        (Moment::Peak, Some(survey)) => {
            let (position, peak) = survey.peak_of(heap)?;
            exactly(&survey.processes[position], Boundary::Birth(peak.birth), peak.time_us)
        }
    })
}

pub(super) fn first_mark<'a>(snapshot: &'a Snapshot, label: &str) -> Result<(&'a ProcessSummary, &'a Mark)> {
    let marks =
        || snapshot.processes.iter().flat_map(|process| process.facts.marks.iter().map(move |mark| (&**process, mark)));
    let first = marks().filter(|(_, mark)| mark.label == label).min_by_key(|(_, mark)| mark.time_us);
    first.ok_or_else(|| {
        anyhow!("there is no mark `{label}`; there are: {}", some_of(marks().map(|(_, mark)| mark.label.clone())))
    })
}
