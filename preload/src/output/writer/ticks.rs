//! The writer's readings of the clock and of resident memory.

use super::Writer;
use crate::base::sys::{self, memory};
use crate::output::pace::Pace;
use crate::output::resident::{Occasion, Survey};
use track_format::event::Tick;
use track_format::extra_note::ExtraNote;

/// A tick, and the notes that go before it.
pub(super) struct Measurement {
    pub tick: Tick,
    survey: Option<Survey>,
    unseen_peak_kib: Option<u64>,
}

impl Writer {
    /// Adds a tick after every event so far, for a moment at which a range may begin or end.
    pub fn tick_now(&mut self) {
        self.gather(Some(Occasion::Moment));
    }

    pub(super) fn measure(&mut self, occasion: Occasion) -> Measurement {
        let tick = self.read_tick();
        if self.scans.settled.is_some() || tick.rss_kib == 0 {
            return Measurement { tick, survey: None, unseen_peak_kib: None };
        }
        let is_due = self.readings.is_due(tick, occasion, || Pace::at(tick.time_us));
        let unseen_peak_kib = self.readings.unseen_peak(tick, occasion, || self.proc_stats.peak_resident_kib());
        Measurement { tick, survey: is_due.then(|| self.survey(tick)).flatten(), unseen_peak_kib }
    }

    fn survey(&mut self, tick: Tick) -> Option<Survey> {
        let used_us = || sys::clock_us(libc::CLOCK_THREAD_CPUTIME_ID);
        let before_us = used_us();
        let survey = self.proc_stats.directory().and_then(Survey::take);
        let bytes = survey.as_ref().map_or(0, |survey| survey.reading().encoded_runs.len());
        self.readings.charge(tick, used_us().saturating_sub(before_us), bytes);
        survey
    }

    pub(super) fn pack_measurement(&mut self, Measurement { tick, survey, unseen_peak_kib }: Measurement) {
        let peak = unseen_peak_kib.map(|kib| ExtraNote::ResidentPeak { kib });
        for note in peak.into_iter().chain(survey.as_ref().map(|survey| ExtraNote::Resident(survey.reading()))) {
            self.packer.thread(0);
            self.packer.extra_note(&note);
        }
        self.pack_tick(tick);
    }

    pub(super) fn read_tick(&mut self) -> Tick {
        let (rss_kib, shared_kib) = self.proc_stats.resident_kib();
        if let Some((settled, _)) = self.scans.settled {
            return Tick { time_us: self.now_us(), ..settled };
        }
        let journal_kib = self.journal.mapped_bytes() as u64 / 1024;
        Tick {
            time_us: self.now_us(),
            rss_kib,
            file_kib: shared_kib.saturating_sub(journal_kib),
            recorder_kib: (journal_kib + memory::mapped_bytes() as u64 / 1024).min(rss_kib),
        }
    }
}
