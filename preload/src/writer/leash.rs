//! How the writer of an attached process ends its trace while the process goes on.

use super::{Writer, claim};
use crate::order::order;
use crate::{attach, recorder};
use track_format::attach::LEASH_BYTE;
use track_format::member::Framer;
use track_format::note::Ending;
use track_format::pack::Packer;

impl Writer {
    /// Detaches, now or at any later tick, if `tracker attach` has let go of its lock or has died.
    pub fn heed_leash(&mut self) {
        self.leashed = true;
        if self.output.file.as_ref().is_none_or(|file| claim::is_locked(file, LEASH_BYTE)) {
            return;
        }
        // Ended first: after that some frees pass the hooks by.
        if self.ending_since_us.is_none() {
            self.end(Ending::Detached, false);
        }
        attach::restore_permanent();
        recorder::stop("detached".to_owned());
        self.journal.discard();
        self.let_go();
    }

    /// Gives back all that no other thread can be using, and last the lock that shows the process as recording.
    pub(super) fn let_go(&mut self) {
        (self.backlog, self.packer, self.framer) = (Default::default(), Packer::new(u32::MAX), Framer::default());
        (self.idle, self.output.pending) = Default::default();
        order().use_counter();
        self.close_descriptors();
        if let Some(pin) = self.output.pin.take() {
            pin.release();
        }
    }
}
