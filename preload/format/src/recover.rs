//! Makes the members that a dead process would have written, from what it left in a journal.

use crate::Error;
use crate::event::Tick;
use crate::journal::{Progress, SLOT_BYTES, chunk, header};
use crate::member::{Effort, Framer, Header, Kind};
use crate::merge::{BufferState, Merged, Source, merge};
use crate::note::{Ending, Note};
use crate::pack::Packer;
use crate::process::ProcessId;
use crate::unpack::Batch;
use std::collections::{BTreeMap, VecDeque};

/// The number of a recovered member's stack table, far from those that the recorder uses.
const RECOVERED_TABLE: u32 = 1 << 31;

fn words(slot: &[u8]) -> impl Iterator<Item = u64> {
    slot.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes))
}

fn word(slot: &[u8], position: usize) -> u64 {
    words(slot).nth(position).unwrap_or(0)
}

/// Lists the processes that have a journal header in this journal.
pub fn processes(journal: &[u8]) -> impl Iterator<Item = ProcessId> {
    journal.chunks(SLOT_BYTES).filter(|slot| word(slot, 0) == header::MAGIC).map(|slot| word(slot, header::PROCESS))
}

/// Tells whether [`recover`] made this member. The highest table is that of a recorder which gives up.
pub fn is_recovered(batch: &Batch) -> bool {
    (RECOVERED_TABLE..u32::MAX).contains(&batch.table)
}

#[derive(Default)]
struct RecoveredBuffer {
    state: BufferState,
    /// Each chunk's records, and how many of them are packed.
    chunks: VecDeque<(Vec<u64>, usize)>,
}

impl Source for RecoveredBuffer {
    fn pending(&mut self) -> (&[u64], &mut BufferState) {
        while self.chunks.pop_front_if(|(records, packed)| *packed == records.len()).is_some() {}
        (self.chunks.front().map_or(&[], |(records, packed)| &records[*packed..]), &mut self.state)
    }

    fn consume(&mut self, words: usize) {
        if let Some((_, packed)) = self.chunks.front_mut() {
            *packed += words;
        }
    }
}

/// Makes the gzip members to append to the trace. The last says that the process was killed, at its latest tick.
///
/// `next_sequence` is one more than the highest sequence number among the process's whole members in the trace.
pub fn recover(journal: &[u8], process: ProcessId, next_sequence: u32) -> Result<Vec<u8>, Error> {
    let slots = |magic| journal.chunks(SLOT_BYTES).filter(move |slot| word(slot, 0) == magic);
    let journal_header = slots(header::MAGIC).find(|slot| word(slot, header::PROCESS) == process);
    let journal_header = journal_header.ok_or(Error::Malformed("the journal"))?;
    // If the trace has lost members, the gap in the numbers tells its reader so.
    let sequence = next_sequence.max(word(journal_header, header::MEMBERS_WRITTEN) as u32);

    let mut chunks: Vec<_> = slots(chunk::MAGIC).filter(|slot| word(slot, chunk::PROCESS) == process).collect();
    chunks.sort_by_key(|slot| word(slot, chunk::SERIAL));
    let mut buffers = BTreeMap::<u64, RecoveredBuffer>::new();
    for slot in chunks {
        let committed = word(slot, chunk::COMMITTED) as usize;
        let progress = Progress::from_word(word(slot, chunk::PROGRESS));
        let written = usize::from(if progress.sequence < sequence { progress.after } else { progress.before });
        if written < committed {
            let records: Vec<_> = words(slot).skip(chunk::RECORDS).take(committed).collect();
            if records.len() != committed {
                return Err(Error::Truncated);
            }
            let buffer = buffers.entry(word(slot, chunk::BUFFER)).or_default();
            if buffer.chunks.is_empty() {
                buffer.state.skip(&records[..written])?;
            }
            buffer.chunks.push_back((records, written));
        }
    }

    let mut buffers: Vec<_> = buffers.into_values().collect();
    let mut header =
        Header { kind: Kind::EVENTS, run: word(journal_header, header::RUN), process, sequence, watermark: 0 };
    let (mut packer, mut framer, mut members) = (Packer::new(RECOVERED_TABLE), Framer::default(), Vec::new());
    let [time_us, rss_kib, file_kib, recorder_kib] =
        std::array::from_fn(|field| word(journal_header, header::TICK + field));
    // An idle process writes its ticks seldom, and without this its last events would seem that much older.
    if let time_us @ 1.. = word(journal_header, header::QUIET_UNTIL) {
        packer.tick(Tick { time_us, rss_kib, file_kib, recorder_kib });
    }
    let damaged = loop {
        match merge(&mut buffers, u64::MAX, &mut packer) {
            Ok(Merged::UntilFull) => {
                packer.finish(|parts| framer.frame(&header, parts, Effort::Thorough, &mut members))
            }
            merged => break merged.is_err(),
        }
        header.sequence = header.sequence.wrapping_add(1);
    };
    packer.thread(0);
    // A program that dies of a stray write may have hit the journal. What came before that is still good.
    if damaged {
        packer.note(&Note::Lost { reason: b"its journal is damaged" });
    }
    if word(journal_header, header::LOSSY) != 0 {
        packer.note(&Note::Lost { reason: b"its last events were not all in its journal" });
    }
    if time_us != 0 {
        packer.tick(Tick { time_us, rss_kib, file_kib, recorder_kib });
    }
    packer.note(&Note::End { how: Ending::Killed, time_us, peak_rss_kib: word(journal_header, header::PEAK_RSS_KIB) });
    header.watermark = u64::MAX;
    packer.finish(|parts| framer.frame(&header, parts, Effort::Thorough, &mut members));
    Ok(members)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Event;
    use crate::journal::{SLOT_WORDS, record};
    use crate::member::Index;

    #[test]
    fn the_events_after_a_quiet_time_follow_its_last_tick() {
        let mut journal = vec![0; 2 * SLOT_WORDS];
        let (own, chunk) = journal.split_at_mut(SLOT_WORDS);
        (own[0], own[header::QUIET_UNTIL], own[header::TICK]) = (header::MAGIC, 20_000_000, 20_300_000);
        (chunk[0], chunk[chunk::COMMITTED], chunk[chunk::RECORDS]) = (chunk::MAGIC, 1, record::head(record::FREE, 16));
        let member = recover(&Vec::from_iter(journal.into_iter().flat_map(u64::to_le_bytes)), 0, 1).unwrap();
        let batch =
            Batch::decode(Index::parse(&member).unwrap().inflate(&member, &mut Vec::new()).unwrap().body).unwrap();
        assert_eq!(batch.events[..3], [Event::Tick(0), Event::Free { address: 16 }, Event::Tick(1)]);
        assert_eq!([batch.ticks[0].time_us, batch.ticks[1].time_us], [20_000_000, 20_300_000]);
    }
}
