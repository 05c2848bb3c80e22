//! Inflates and unpacks members ahead of the thread that consumes them.

use super::{Buffers, Member, Trace};
use anyhow::{Context, Result};
use std::sync::mpsc;
use std::thread;
use track_format::unpack::{Batch, Unpacker};

/// The batches that each helper thread has in circulation, which bounds the look-ahead.
const BATCHES_PER_HELPER: usize = 2;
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
        thread::scope(|scope| {
            let start_helper = |first| {
                let (send_full, full) = mpsc::channel();
                let (send_spent, spent) = mpsc::channel();
                scope.spawn(move || {
                    let mut decoder = Decoder::default();
                    let batches = std::iter::repeat_n(Batch::default(), BATCHES_PER_HELPER).chain(spent);
                    for (member, mut batch) in members[first..].iter().step_by(helpers).zip(batches) {
                        // If the consumer has stopped, so has `spent`, which ends this loop.
                        let _ = send_full.send(decoder.decode(self, member, &mut batch).map(|()| batch));
                    }
                });
                (full, send_spent)
            };
            let lanes: Vec<_> = (0..helpers).map(start_helper).collect();
            for (member, (full, send_spent)) in members.iter().zip(lanes.iter().cycle()) {
                let batch = full.recv()??;
                consume(member, &batch)?;
                // A helper that has decoded its last member takes nothing back.
                let _ = send_spent.send(batch);
            }
            Ok(())
        })
    }
}
