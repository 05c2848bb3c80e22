//! Steering a running process, through a mailbox in its journal header. Only who may write its journal can do so.

use crate::note::MAX_TEXT;
use crate::scan::Obstacle;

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
            Self::Mark(label) => (3, label),
        };
        encode(kind, label)
    }

    pub fn decode(mut words: impl Iterator<Item = u64>) -> Option<Self> {
        match (words.next()?, words.next()?) {
            (1, _) => Some(Self::Start),
            (2, _) => Some(Self::Stop),
            (3, length) => Some(Self::Mark(decode_label(words, length))),
            _ => None,
        }
    }
}

/// The kind of the command that asks for a scan. [`Command`] is closed, so it is not among those.
const SCAN: u64 = 4;
/// The kind that the recorder puts in its place before it answers. The bytes above the lowest hold the outcome.
const SCAN_OUTCOME: u8 = 5;

fn encode(kind: u64, label: &[u8]) -> Vec<u8> {
    let label = &label[..label.len().min(MAX_TEXT)];
    [&kind.to_le_bytes(), &(label.len() as u64).to_le_bytes(), label].concat()
}

fn decode_label(words: impl Iterator<Item = u64>, length: u64) -> Vec<u8> {
    words.flat_map(u64::to_le_bytes).take(MAX_TEXT.min(length as usize)).collect()
}

/// Gives the bytes from word [`COMMAND`] on of a command that asks for a scan. It is answered when the scan has ended.
pub fn encode_scan(label: &[u8]) -> Vec<u8> {
    encode(SCAN, label)
}

/// Gives the label, if the command asks for a scan.
pub fn decode_scan(mut words: impl Iterator<Item = u64>) -> Option<Vec<u8>> {
    let (kind, length) = (words.next()?, words.next()?);
    (kind == SCAN).then(|| decode_label(words, length))
}

/// Gives the word [`COMMAND`] of the answer to a scan, from the reason why it failed, if it did.
pub fn encode_scan_outcome(failure: Option<Obstacle>) -> u64 {
    let mut bytes = [SCAN_OUTCOME, 0, 0, 0, 0, 0, 0, 0];
    let _ = postcard::to_slice(&failure, &mut bytes[1..]);
    u64::from_le_bytes(bytes)
}

/// Reads that word. The result is `None` if the recorder knows no scans, and so has left the command there.
pub fn decode_scan_outcome(word: u64) -> Option<Result<(), Obstacle>> {
    let [SCAN_OUTCOME, outcome @ ..] = word.to_le_bytes() else { return None };
    let failure = postcard::from_bytes(&outcome).unwrap_or(Some(Obstacle::Unsupported));
    Some(failure.map_or(Ok(()), Err))
}
