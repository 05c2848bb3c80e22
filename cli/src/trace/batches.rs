//! Inflates and unpacks members ahead of the thread that consumes them.

use super::contents::{Buffers, Member, Trace};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, mpsc};
use std::thread;
use track_format::unpack::{Batch, Unpacker};

/// With less to inflate than this, starting a thread costs more than it saves.
const BYTES_WORTH_A_THREAD: u64 = 128 << 10;

#[derive(Default)]
struct Decoder {
    buffers: Buffers,
    unpacker: Unpacker,
}

impl Decoder {
    fn decode(&mut self, trace: &Trace, member: &Member, batch: &mut Batch) -> Result<()> {
        trace
            .read(member, &mut self.buffers)
            .and_then(|payload| Ok(self.unpacker.unpack(payload.body, batch)?))
            .with_context(|| format!("{} is damaged at byte {}", trace.path.display(), member.offset))
    }
}

/// The members that nobody has begun, and the batches to decode them into, whose number bounds the look-ahead.
struct Backlog {
    positions: Range<usize>,
    spent: mpsc::Receiver<Batch>,
}

impl Backlog {
    fn claim(&mut self, wait: bool) -> Option<(usize, Batch)> {
        let batch = if wait { self.spent.recv().ok() } else { self.spent.try_recv().ok() }?;
        Some((self.positions.next()?, batch))
    }
}

impl Trace {
    /// Passes the events of `members` to `consume` in order, decoding on up to `helpers` other threads.
    /// Stops at the first damaged member, or the first error of `consume`.
    pub fn for_each_batch(
        &self,
        members: &[Member],
        helpers: usize,
        mut consume: impl FnMut(&Member, &Batch) -> Result<()>,
    ) -> Result<()> {
        let helpers = helpers.min(members.len().saturating_sub(1));
        let bytes: u64 = members.iter().map(|member| u64::from(member.index.payload_len)).sum();
        if helpers == 0 || bytes < BYTES_WORTH_A_THREAD {
            let (mut decoder, mut batch) = (Decoder::default(), Batch::default());
            return members.iter().try_for_each(|member| {
                decoder.decode(self, member, &mut batch)?;
                consume(member, &batch)
            });
        }
        let (send_spent, spent) = mpsc::channel();
        let backlog = &Mutex::new(Backlog { positions: 0..members.len(), spent });
        let decode = |decoder: &mut Decoder, (position, mut batch): (usize, Batch)| {
            (position, decoder.decode(self, &members[position], &mut batch).map(|()| batch))
        };
        // However this ends, it drops `send_spent`, which ends the helpers.
        thread::scope(move |scope| {
            for _ in 0..helpers + 2 {
                send_spent.send(Batch::default())?;
            }
            let (send_full, full) = mpsc::channel();
            for send_full in std::iter::repeat_n(send_full, helpers) {
                // A thread that cannot start leaves its share to the others.
                let _ = thread::Builder::new().spawn_scoped(scope, move || {
                    let mut decoder = Decoder::default();
                    let mut jobs = std::iter::from_fn(|| backlog.lock().ok()?.claim(true));
                    jobs.try_for_each(|job| send_full.send(decode(&mut decoder, job)).ok())
                });
            }
            let (mut decoder, mut decoded) = (Decoder::default(), BTreeMap::new());
            for (position, member) in members.iter().enumerate() {
                let batch = loop {
                    decoded.extend(full.try_iter());
                    if let Some(batch) = decoded.remove(&position) {
                        break batch?;
                    }
                    // Rather than wait for a helper, the consumer decodes a later member.
                    let job = backlog.try_lock().ok().and_then(|mut backlog| backlog.claim(false));
                    decoded.extend([job.map_or_else(|| full.recv(), |job| Ok(decode(&mut decoder, job)))?]);
                };
                consume(member, &batch)?;
                send_spent.send(batch)?;
            }
            Ok(())
        })
    }
}
