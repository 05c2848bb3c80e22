//! Carries output from the threads that replay to the one that writes.

use std::sync::mpsc::SyncSender;

/// A writer's part of the output. It is passed on in chunks, so the parts of processes mix only where a writer allows.
pub struct ChunkStream {
    pub(crate) text: Vec<u8>,
    chunks: SyncSender<Vec<u8>>,
}

impl ChunkStream {
    pub fn to(chunks: SyncSender<Vec<u8>>) -> Self {
        Self { text: Vec::new(), chunks }
    }

    pub(crate) fn pass_on_if_full(&mut self) {
        if self.text.len() >= 1 << 16 {
            self.pass_on();
        }
    }

    fn pass_on(&mut self) {
        // If the receiver has gone, it has an error of its own to report.
        _ = self.chunks.send(std::mem::take(&mut self.text));
    }
}

impl Drop for ChunkStream {
    fn drop(&mut self) {
        self.pass_on();
    }
}
