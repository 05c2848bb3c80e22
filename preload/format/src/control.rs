//! Steering a running process, through a mailbox in its journal header. Only who may write its journal can do so.

use crate::note::MAX_TEXT;

/// The position in the journal header of the latest command's number. A sender locks the journal, writes the command,
/// and then raises this word.
pub const ASKED: usize = 16;
/// The position of the word that is set to `ASKED`'s value once the command has taken effect and is in the trace.
pub const ANSWERED: usize = 17;
/// The kind of command, the length of its label in bytes, and the label.
pub const COMMAND: usize = 18;
pub const END: usize = COMMAND + 2 + MAX_TEXT / 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    Start,
    Stop,
    Mark(Vec<u8>),
}

impl Command {
    /// Gives the bytes from word [`COMMAND`] on.
    pub fn encode(&self) -> Vec<u8> {
        let (kind, label): (u64, &[u8]) = match self {
            Self::Start => (1, b""),
            Self::Stop => (2, b""),
            Self::Mark(label) => (3, &label[..label.len().min(MAX_TEXT)]),
        };
        [&kind.to_le_bytes(), &(label.len() as u64).to_le_bytes(), label].concat()
    }

    pub fn decode(mut words: impl Iterator<Item = u64>) -> Option<Self> {
        match (words.next()?, words.next()?) {
            (1, _) => Some(Self::Start),
            (2, _) => Some(Self::Stop),
            (3, length) => Some(Self::Mark(words.flat_map(u64::to_le_bytes).take(length as usize).collect())),
            _ => None,
        }
    }
}
