//! The marks by which a trace says that events could not be written to it. Neither takes space on the disk.
//!
//! One is a count of processes, in the five bits that pad the header of the file's first stored block, and that every
//! inflater ignores. The other is in the file's mode, for when not even that byte can be written.

use crate::member::{GZIP_HEADER_LEN, GZIP_PREFIX};

/// The offset in the file of the byte that holds the count.
pub const COUNT_OFFSET: usize = GZIP_HEADER_LEN;
/// The highest count. It stands for that many or more, so it is never lowered.
pub const MAX_COUNT: u8 = 31;
/// The bit that marks a file's mode: the sticky bit, which means nothing else on a regular file.
pub const MODE_BIT: u32 = 0o1000;

/// Reads the count from the first bytes of a file. The result is `None` unless they begin a stored member.
pub fn count(head: &[u8]) -> Option<u8> {
    const BLOCK_TYPE: u8 = 0b110;
    let byte = *head.get(COUNT_OFFSET)?;
    (head.starts_with(&GZIP_PREFIX) && byte & BLOCK_TYPE == 0).then_some(byte >> 3)
}

/// Gives the byte at [`COUNT_OFFSET`] with another count in it.
pub fn with_count(byte: u8, count: u8) -> u8 {
    byte & 0b111 | count.min(MAX_COUNT) << 3
}

/// Tells whether a file's mode has the mark. One that a `chmod -R 1777` has passed over does not.
pub fn is_marked(mode: u32) -> bool {
    mode & (MODE_BIT | 0o111) == MODE_BIT
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::member::{Effort, Framer, Header, Index, Kind};

    #[test]
    fn a_member_reads_the_same_with_any_count() {
        let header = Header { kind: Kind::START, run: 1, process: 2, sequence: 0, watermark: 0 };
        let mut member = Vec::new();
        Framer::default().frame(&header, &[b"body"], Effort::Store, &mut member);
        assert_eq!(count(&member), Some(0));
        for wanted in 1..=MAX_COUNT + 1 {
            member[COUNT_OFFSET] = with_count(member[COUNT_OFFSET], wanted);
            assert_eq!(count(&member), Some(wanted.min(MAX_COUNT)));
            assert_eq!(Index::parse(&member).unwrap().inflate(&member, &mut Vec::new()).unwrap().body, b"body");
        }
    }
}
