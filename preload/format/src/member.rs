//! Framing. A trace is a sequence of gzip members, each holding one payload: a [`Header`] and a body.

use crate::deflater::Deflater;
pub use crate::deflater::Effort;
use crate::process::{ProcessId, RunId};
use crate::{Error, VERSION};
use flate2::{Decompress, FlushDecompress, Status};

/// The first bytes of every payload.
pub const MAGIC: [u8; 8] = *b"\x89tracker";
pub const HEADER_LEN: usize = 48;
/// The longest body. The recorder's stay near 1 MiB.
pub const MAX_BODY: usize = 64 << 20;

/// The first bytes of every member that this crate writes: gzip's fixed fields, then the head of the extra field `TK`.
pub const GZIP_PREFIX: [u8; 16] = [0x1f, 0x8b, 8, 4, 0, 0, 0, 0, 0, 3, 26, 0, b'T', b'K', 22, 0];
pub const GZIP_HEADER_LEN: usize = GZIP_PREFIX.len() + 22;
const GZIP_TRAILER_LEN: usize = 8;
const STORED_BLOCK_HEADER_LEN: usize = 5;
const CHECKSUM_AT: usize = HEADER_LEN - 4;

/// The kind of a member's body. A reader skips kinds that it does not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kind(pub u16);

impl Kind {
    /// A [`crate::process::ProcessStart`], with sequence number 0.
    pub const START: Self = Self(1);
    /// Input for [`crate::unpack::Batch::decode`], numbered from 1 without gaps.
    pub const EVENTS: Self = Self(2);
    /// Names for one module's addresses. It belongs to process 0.
    pub const SYMBOLS: Self = Self(3);
    /// A [`crate::child_exit::ChildExit`], with sequence number 0. It belongs to the parent, or to process 0.
    pub const CHILD_EXIT: Self = Self(4);
    /// UTF-8 text that names processes which an attachment has left out. It belongs to process 0.
    pub const OMISSION: Self = Self(5);
    /// The first member of a folded trace, or one that leads past bytes which a fold is moving. It belongs to process 0.
    pub const JUMP: Self = Self(6);
    /// What stands for a process's start and its older events, in parts that are numbered from 0.
    pub const FOLD: Self = Self(7);
    /// UTF-8 text that says what was wrong with the members that were folded. It belongs to process 0.
    pub const DAMAGE: Self = Self(8);

    /// Gives the first format version that has this kind. A reader of an earlier one must not just skip a fold.
    const fn version(self) -> u16 {
        if matches!(self, Self::JUMP | Self::FOLD | Self::DAMAGE) { 2 } else { 1 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub run: RunId,
    pub process: ProcessId,
    pub sequence: u32,
    /// Every call that had returned when this stamp was issued is in this member or an earlier one.
    pub watermark: u64,
}

/// A payload whose checksum holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Payload<'a> {
    pub header: Header,
    pub body: &'a [u8],
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N], Error> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Error::Truncated)
}

impl Header {
    fn encode(&self, body: &[&[u8]]) -> [u8; HEADER_LEN] {
        let length: usize = body.iter().map(|part| part.len()).sum();
        let mut bytes = [0; HEADER_LEN];
        bytes[..8].copy_from_slice(&MAGIC);
        bytes[8..10].copy_from_slice(&self.kind.version().to_le_bytes());
        bytes[10..12].copy_from_slice(&self.kind.0.to_le_bytes());
        bytes[12..16].copy_from_slice(&(length as u32).to_le_bytes());
        bytes[16..24].copy_from_slice(&self.run.to_le_bytes());
        bytes[24..32].copy_from_slice(&self.process.to_le_bytes());
        bytes[32..40].copy_from_slice(&self.watermark.to_le_bytes());
        bytes[40..44].copy_from_slice(&self.sequence.to_le_bytes());
        let checksum = checksum(&bytes[..CHECKSUM_AT], body);
        bytes[CHECKSUM_AT..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Reads the header at the start of `bytes` and the length of its whole payload, neither yet checked by the
    /// checksum.
    pub fn peek(bytes: &[u8]) -> Result<(Self, usize), Error> {
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(Error::NoMagic);
        }
        match u16::from_le_bytes(field(bytes, 8)?) {
            0 => return Err(Error::Malformed("the format version")),
            newer if newer > VERSION => return Err(Error::NewerVersion(newer)),
            _ => {}
        }
        let length = u32::from_le_bytes(field(bytes, 12)?) as usize;
        if length > MAX_BODY {
            return Err(Error::PastLimit("a member's length"));
        }
        let header = Self {
            kind: Kind(u16::from_le_bytes(field(bytes, 10)?)),
            run: u64::from_le_bytes(field(bytes, 16)?),
            process: u64::from_le_bytes(field(bytes, 24)?),
            watermark: u64::from_le_bytes(field(bytes, 32)?),
            sequence: u32::from_le_bytes(field(bytes, 40)?),
        };
        Ok((header, HEADER_LEN + length))
    }

    /// How much of a member [`Self::peek_stored`] needs.
    pub const STORED_PREFIX_LEN: usize = GZIP_HEADER_LEN + STORED_BLOCK_HEADER_LEN + HEADER_LEN;

    /// Reads the header of a member that was written at [`Effort::Store`], as the first of a trace is.
    pub fn peek_stored(member: &[u8]) -> Option<Self> {
        Self::peek(member.get(GZIP_HEADER_LEN + STORED_BLOCK_HEADER_LEN..)?).ok().map(|(header, _)| header)
    }
}

fn checksum(head: &[u8], rest: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(head);
    for part in rest {
        hasher.update(part);
    }
    hasher.finalize()
}

impl<'a> Payload<'a> {
    /// Checks the payload at the start of `bytes`. It takes up `HEADER_LEN + body.len()` of them.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let (header, length) = Header::peek(bytes)?;
        let body = bytes.get(HEADER_LEN..length).ok_or(Error::Truncated)?;
        if checksum(&bytes[..CHECKSUM_AT], &[body]) != u32::from_le_bytes(field(bytes, CHECKSUM_AT)?) {
            return Err(Error::Checksum);
        }
        Ok(Self { header, body })
    }
}

/// A member's gzip extra field. It lets a reader skip and share out members, but no checksum covers it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Index {
    /// The member's length, from the gzip header to the end of the trailer.
    pub member_len: u32,
    pub payload_len: u32,
    pub process: ProcessId,
    pub sequence: u32,
    pub kind: Kind,
}

impl Index {
    pub fn parse(member: &[u8]) -> Result<Self, Error> {
        if !GZIP_PREFIX.starts_with(&member[..member.len().min(GZIP_PREFIX.len())]) {
            return Err(Error::NoMagic);
        }
        let index = Self {
            member_len: u32::from_le_bytes(field(member, 16)?),
            payload_len: u32::from_le_bytes(field(member, 20)?),
            process: u64::from_le_bytes(field(member, 24)?),
            sequence: u32::from_le_bytes(field(member, 32)?),
            kind: Kind(u16::from_le_bytes(field(member, 36)?)),
        };
        if index.payload_len as usize > HEADER_LEN + MAX_BODY || index.member_len as usize > 2 * MAX_BODY {
            return Err(Error::PastLimit("a member's length"));
        }
        if (index.member_len as usize) < GZIP_HEADER_LEN + GZIP_TRAILER_LEN {
            return Err(Error::Malformed("a member's index"));
        }
        Ok(index)
    }

    /// Inflates the member at the start of `member` into `buffer`, and checks it against this index.
    pub fn inflate<'a>(&self, member: &[u8], buffer: &'a mut Vec<u8>) -> Result<Payload<'a>, Error> {
        let member = member.get(..self.member_len as usize).ok_or(Error::Truncated)?;
        let deflated =
            member.get(GZIP_HEADER_LEN..member.len().saturating_sub(GZIP_TRAILER_LEN)).ok_or(Error::Truncated)?;
        buffer.clear();
        buffer.reserve(self.payload_len as usize);
        let mut inflater = Decompress::new(false);
        let ended = matches!(inflater.decompress_vec(deflated, buffer, FlushDecompress::Finish), Ok(Status::StreamEnd));
        if !ended || inflater.total_in() != deflated.len() as u64 || buffer.len() != self.payload_len as usize {
            return Err(Error::Malformed("a member's compressed data"));
        }
        let payload = Payload::parse(buffer)?;
        let Header { kind, process, sequence, .. } = payload.header;
        if (kind, process, sequence) != (self.kind, self.process, self.sequence) {
            return Err(Error::Malformed("a member's index"));
        }
        Ok(payload)
    }
}

/// A maker of gzip members, which keeps its compressors between them.
#[derive(Default)]
pub struct Framer {
    deflater: Deflater,
}

impl Framer {
    /// Appends one member to `out`. The body is `parts` joined, at most [`MAX_BODY`] bytes.
    pub fn frame(&mut self, header: &Header, parts: &[&[u8]], effort: Effort, out: &mut Vec<u8>) {
        let head = header.encode(parts);
        let payload_len = (HEADER_LEN + parts.iter().map(|part| part.len()).sum::<usize>()) as u32;
        let start = out.len();
        out.extend_from_slice(&GZIP_PREFIX);
        out.extend_from_slice(&[0; 4]);
        out.extend_from_slice(&payload_len.to_le_bytes());
        out.extend_from_slice(&header.process.to_le_bytes());
        out.extend_from_slice(&header.sequence.to_le_bytes());
        out.extend_from_slice(&header.kind.0.to_le_bytes());

        self.deflater.deflate(&head, parts, effort, out);
        out.extend_from_slice(&checksum(&head, parts).to_le_bytes());
        out.extend_from_slice(&payload_len.to_le_bytes());
        let member_len = (out.len() - start) as u32;
        out[start + GZIP_PREFIX.len()..][..4].copy_from_slice(&member_len.to_le_bytes());
    }
}
