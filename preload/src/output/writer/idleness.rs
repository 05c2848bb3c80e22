//! Ticking and writing less often while the program does nothing.

use super::{FLUSH_INTERVAL_US, Writer};
use crate::base::local::{Role, local};
use track_format::event::Tick;
use track_format::member::Effort;

/// The quiet time after which ticks grow further apart, and the most that they then are.
const DOZE_AFTER_US: u64 = 100_000;
const LONGEST_DOZE_US: u64 = 400_000;
/// The most intervals between two ticks while the hooks date their own events. A young process gets ticks more often.
const MOST_DATED_INTERVALS: u64 = 10;
/// The least and the most time between members that hold nothing but ticks.
const HEARTBEAT_US: (u64, u64) = (2_000_000, 30_000_000);
/// The change of resident memory that ends a quiet time.
const NOTABLE_KIB: u64 = 128;

impl Writer {
    /// Ends a quiet time, and has the next member written within the usual time.
    pub(super) fn note_news(&mut self) {
        self.idleness.has_unwritten_news = true;
        self.idleness.quiet_since_us = self.now_us();
        if self.channels.doze.end() {
            self.next_tick_us = 0;
        }
    }

    fn look_for_news(&mut self) {
        if std::mem::replace(&mut self.idleness.known_len, self.packer.len()) != self.packer.len() {
            self.note_news();
        }
    }

    /// Notes that all which is packed is about to be framed.
    pub(super) fn note_framing(&mut self) {
        self.look_for_news();
        self.idleness.known_len = 0;
    }

    pub(super) fn note_flushed(&mut self) {
        self.idleness.has_unwritten_news = false;
        self.idleness.flushed_us = self.now_us();
    }

    /// Tells whether the trace lacks more than ticks.
    pub(super) fn has_news(&mut self) -> bool {
        self.look_for_news();
        self.idleness.has_unwritten_news || !self.trace_file.pending.is_empty()
    }

    /// Takes the place of a flush while there is no news. It writes the ticks now and then.
    pub(super) fn idle_along(&mut self, now_us: u64) {
        self.next_flush_us = now_us + FLUSH_INTERVAL_US;
        let quiet_us = now_us.saturating_sub(self.idleness.quiet_since_us);
        if now_us >= self.idleness.flushed_us + (quiet_us / 16).clamp(HEARTBEAT_US.0, HEARTBEAT_US.1) {
            self.flush(Effort::Store);
            // Memory may have come and gone between two ticks without any call.
            self.readings.note_events();
        }
    }

    /// Gives the events that follow a doze the time at which the first of them came. Call it between looking for events
    /// and packing them: a thread rouses the writer before it records.
    pub(super) fn tick_if_roused(&mut self, latest_us: u64) {
        let Some(roused_us) = self.channels.doze.take_rousing() else { return };
        let last = self.idleness.last_tick;
        let time_us = roused_us.saturating_sub(self.started_us).min(latest_us).max(last.time_us);
        self.idleness.quiet_since_us = time_us;
        self.pack_tick(Tick { time_us, ..last });
    }

    /// Packs a tick, and plans the next.
    pub(super) fn pack_tick(&mut self, tick: Tick) {
        if tick.rss_kib.abs_diff(self.idleness.noted_kib) >= NOTABLE_KIB {
            self.idleness.noted_kib = tick.rss_kib;
            self.note_news();
        }
        let is_quiet = !self.has_news();
        self.packer.tick(tick);
        self.journal.keep_tick(tick, is_quiet);
        self.idleness.known_len = self.packer.len();
        self.idleness.last_tick = tick;

        let quiet_us = tick.time_us.saturating_sub(self.idleness.quiet_since_us);
        let doze_us = (quiet_us / 2).min(LONGEST_DOZE_US);
        self.ticks_seldom = self.channels.dating.spares_writer(tick.time_us);
        let passed = tick.time_us / self.interval_us;
        let intervals = if self.ticks_seldom { (passed / 4).clamp(1, MOST_DATED_INTERVALS) } else { 1 };
        // Without a thread the hooks ask for each tick, so an idle program costs nothing as it is.
        if quiet_us >= DOZE_AFTER_US && doze_us > intervals * self.interval_us && local().role.get() == Role::Writer {
            self.channels.doze.begin();
            self.next_tick_us = tick.time_us + doze_us;
        } else {
            self.next_tick_us = (passed + intervals) * self.interval_us;
        }
    }

    pub(super) fn is_tick_due(&self, now_us: u64) -> bool {
        now_us >= self.next_tick_us || self.ticks_seldom && !self.channels.dating.spares_writer(now_us)
    }
}
