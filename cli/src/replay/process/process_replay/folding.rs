//! Turns the replay of a process into its folded form, and goes on from one.

use super::{MAX_MARKS, ProcessReplay};
use crate::folded::{self, code_of};
use crate::model::figures::Figure;
use crate::model::units;
use crate::replay::boundary::Boundary;
use crate::replay::clock::Ages;
use crate::replay::gpu::{CountedSpans, GpuFacts, Transfers};
use crate::replay::limits::LimitExceeded;
use crate::replay::observer::Observer;
use crate::replay::process::facts::{Launch, Mark, ThreadName, UnwinderComparison};
use crate::replay::process::kept_notes::KeptNotes;
use crate::replay::scans::ScanReader;
use crate::replay::stats::Unfolding;
use crate::trace::{Trace, TracedProcess};
use std::sync::Arc;
use track_format::extra_note::ExtraNote;
use track_format::note::{Ending, GpuStage, Note};

const ENDINGS: [Ending; 4] = [Ending::Exit, Ending::Exec, Ending::Killed, Ending::Detached];
const GPU_STAGES: [GpuStage; 3] = [GpuStage::Awaited, GpuStage::NoDriver, GpuStage::Started];

/// Looks up an optional code. The outer `None` is for one that the list lacks.
fn listed<T: Copy>(list: &[T], code: Option<u32>) -> Option<Option<T>> {
    code.map_or(Some(None), |code| list.get(code as usize).copied().map(Some))
}

fn damaged() -> LimitExceeded {
    LimitExceeded::because("its folded events are damaged".to_owned())
}

impl ProcessReplay {
    /// Goes on from the process's fold, if it has one and that was not done yet. Gives the fold.
    pub(crate) fn resume(
        &mut self,
        trace: &Trace,
        process: &TracedProcess,
    ) -> Result<Option<folded::Process>, LimitExceeded> {
        let Some(fold) = process.fold.as_ref().filter(|_| !self.is_resumed) else { return Ok(None) };
        let stored = trace.read_fold(fold).ok_or_else(damaged)?;
        self.unfold(&stored)?;
        Ok(Some(stored))
    }

    /// Takes the place of the events before it. It fails if the window or an observer needs those.
    pub(crate) fn unfold(&mut self, stored: &folded::Process) -> Result<(), LimitExceeded> {
        self.is_resumed = true;
        let until = units::duration(stored.clock.time_us);
        let refusal = |why: &str| LimitExceeded::because(format!("its events up to {until} were folded, so {why}"));
        let is_folded = |boundary: &Boundary| match boundary {
            Boundary::Time(time_us) => *time_us <= stored.clock.time_us,
            Boundary::Birth(birth) => *birth <= stored.clock.birth,
            Boundary::Mark(label) => {
                stored.facts.marks.len() >= MAX_MARKS || stored.facts.marks.iter().any(|mark| mark.label == *label)
            }
            Boundary::End => false,
        };
        if self.at.as_ref().is_none_or(is_folded) || self.since.as_ref().is_some_and(is_folded) {
            return Err(refusal("a range cannot begin or end among them, except at the start and the end of the run"));
        }
        self.unfold_state(stored).ok_or_else(damaged)?;
        if let Some(observers) = self.heaps.observers_mut() {
            observers.unfold(stored).map_err(refusal)?;
        }
        self.claim_memory(true)
    }

    fn unfold_state(&mut self, stored: &folded::Process) -> Option<()> {
        Arc::make_mut(&mut self.stacks).unfold(&stored.stacks)?;
        Arc::make_mut(&mut self.stacks).merged_processes = stored.merged;
        for bytes in &stored.notes {
            match (Note::decode(bytes).ok()?, ExtraNote::decode(bytes)) {
                (Some(note @ Note::Module(_)), _) => self.note(note),
                (None, Some(note)) if KeptNotes::is_description(&note) => self.extra_note(note),
                _ => {}
            }
        }
        let (ages, clock) = Ages::unfold(&stored.clock)?;
        self.ages = ages;
        let how = Unfolding {
            clock,
            stacks: self.stacks.nodes.len(),
            by_thread: self.calls.by_thread,
            keeps_histograms: self.heaps.keeps_histograms(),
            is_counting: self.since.is_none(),
        };
        let accounts = self.heaps.unfold(stored, self.facts.start.sample_bytes, &how)?;
        self.calls.unfold(&stored.calls, &accounts[0], clock)?;
        self.resident.unfold(&stored.resident)?;
        self.scans = ScanReader::unfold(&stored.scans, &self.heaps, &accounts, &self.calls)?;
        if stored.merged != 0 {
            self.facts.id = 0;
        }
        self.unfold_facts(&stored.facts)?;
        self.unfold_gpu(&stored.gpu, how.is_counting)
    }

    fn unfold_facts(&mut self, stored: &folded::Facts) -> Option<()> {
        self.next_sequence = stored.next_sequence;
        self.ending = listed(&ENDINGS, stored.ending)?;
        self.paused_since_us = stored.paused_since_us;
        let facts = &mut self.facts;
        facts.end_us = facts.end_us.max(stored.end_us);
        facts.missed_allocations = stored.missed_allocations;
        facts.paused_us = stored.paused_us;
        facts.unmatched_frees = stored.unmatched_frees;
        facts.misuse.unknown_handles = stored.unknown_handles;
        facts.losses.clone_from(&stored.losses);
        for folded::Refusal { what, count } in &stored.refusals {
            *facts.misuse.refused.entry(what.clone()).or_default() += count;
        }
        facts.marks = stored.marks.iter().map(|it| Mark { label: it.label.clone(), time_us: it.time_us }).collect();
        let launch = |it: &folded::Launch| Launch { pid: it.pid, path: it.path.clone(), time_us: it.time_us };
        facts.launches = stored.launches.iter().map(launch).collect();
        let named = |it: &folded::ThreadName| (it.thread, ThreadName { tid: it.tid, name: it.name.clone() });
        facts.threads = stored.threads.iter().map(named).collect();
        facts.unwinders =
            stored.unwinders.map(|it| UnwinderComparison { stacks: it.stacks, differences: it.differences });
        Some(())
    }

    fn unfold_gpu(&mut self, stored: &folded::Gpu, is_counting: bool) -> Option<()> {
        let folded::GpuTotals { traffic, unplaced_bytes, unplaced_faults, dropped_records, overdue_records } =
            stored.totals;
        let troubles = stored.troubles.iter().map(|it| (it.missing, it.reason.clone())).collect();
        self.facts.gpu =
            GpuFacts { stage: listed(&GPU_STAGES, stored.stage)?, troubles, dropped_records, overdue_records };
        if is_counting {
            self.counted = CountedSpans::unfold(stored);
            self.facts.transfers = Transfers { unplaced_bytes, unplaced_faults, ..Transfers::default() };
            for (figure, amount) in Figure::TRAFFIC.into_iter().zip(traffic) {
                self.facts.transfers += Transfers::of(figure, amount, 0);
            }
        }
        Some(())
    }

    /// Keeps those of a member's notes that a fold stores as they are. It comes after [`Self::feed`].
    pub(crate) fn keep_notes(&self, notes: &[Box<[u8]>], kept: &mut KeptNotes) {
        notes.iter().for_each(|note| kept.add(note));
        kept.scans.keep_last(&self.scans, self.facts.start_us);
    }

    /// All that the events so far have left. The window must be the whole run, and threads must be apart.
    pub(crate) fn fold(&self, notes: KeptNotes) -> folded::Process {
        let mut process = folded::Process {
            merged: self.stacks.merged_processes,
            clock: self.ages.fold(&self.calls.clock),
            facts: self.fold_facts(),
            notes: notes.descriptions,
            stacks: self.stacks.fold(),
            calls: self.calls.fold(),
            resident: self.resident.fold(),
            gpu: self.fold_gpu(),
            ..folded::Process::default()
        };
        self.heaps.fold(&mut process);
        process.scans = self.scans.fold(&notes.scans, &process.heaps, &self.calls);
        process
    }

    fn fold_facts(&self) -> folded::Facts {
        let facts = &self.facts;
        let named = |(&thread, it): (_, &ThreadName)| folded::ThreadName { thread, tid: it.tid, name: it.name.clone() };
        let mut threads: Vec<_> = facts.threads.iter().map(named).collect();
        threads.sort_by_key(|named| named.thread);
        let refusal = |(what, &count): (&String, _)| folded::Refusal { what: what.clone(), count };
        let launch = |it: &Launch| folded::Launch { pid: it.pid, path: it.path.clone(), time_us: it.time_us };
        folded::Facts {
            next_sequence: self.next_sequence,
            end_us: facts.end_us,
            ending: self.ending.map(|ending| code_of(&ENDINGS, ending)),
            missed_allocations: facts.missed_allocations,
            paused_us: facts.paused_us,
            paused_since_us: self.paused_since_us,
            unmatched_frees: facts.unmatched_frees,
            unknown_handles: facts.misuse.unknown_handles,
            losses: facts.losses.clone(),
            refusals: facts.misuse.refused.iter().map(refusal).collect(),
            marks: facts.marks.iter().map(|it| folded::Mark { label: it.label.clone(), time_us: it.time_us }).collect(),
            launches: facts.launches.iter().map(launch).collect(),
            threads,
            unwinders: facts.unwinders.map(|it| folded::Unwinders { stacks: it.stacks, differences: it.differences }),
        }
    }

    fn fold_gpu(&self) -> folded::Gpu {
        let (GpuFacts { stage, troubles, dropped_records, overdue_records }, transfers) =
            (self.facts.gpu.clone(), self.facts.transfers);
        let mut gpu = folded::Gpu {
            stage: stage.map(|stage| code_of(&GPU_STAGES, stage)),
            troubles: troubles.into_iter().map(|(missing, reason)| folded::GpuTrouble { missing, reason }).collect(),
            totals: folded::GpuTotals {
                traffic: Figure::TRAFFIC.map(|figure| transfers.total(figure) as u64),
                unplaced_bytes: transfers.unplaced_bytes,
                unplaced_faults: transfers.unplaced_faults,
                dropped_records,
                overdue_records,
            },
            ..folded::Gpu::default()
        };
        self.counted.fold(&mut gpu);
        gpu
    }

    /// Makes a process that seemed killed one that exited, as its parent has told.
    pub(crate) fn note_unseen_exit(&mut self, summary: &mut crate::replay::process::facts::ProcessSummary) {
        summary.note_unseen_exit();
        self.ending = Some(Ending::Exit);
        self.facts.gpu = summary.facts.gpu.clone();
    }
}
