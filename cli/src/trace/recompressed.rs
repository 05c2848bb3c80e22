//! Inflates a trace that another program compressed. Such a stream has no index, and can only be read from its start.

use super::source::{GZIP_MAGIC, Source, new_spool};
use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use std::io::{self, Read, Seek, SeekFrom, Write};
use track_format::member::MAGIC;

const BLOCK: u64 = 256 << 10;

pub struct Inflated {
    pub spool: Source,
    /// Why the spool does not have all of the stream, as the end of a sentence about the file.
    pub trouble: Option<String>,
}

/// Inflates from `offset` to the end, up to `limit` bytes. `None` if what comes out looks like no trace.
pub fn inflate(source: &Source, offset: u64, limit: u64) -> Result<Option<Inflated>> {
    let (Source::File(file) | Source::Spool(file)) = source else { return Ok(None) };
    let mut file = file;
    file.seek(SeekFrom::Start(offset))?;
    let mut stream = MultiGzDecoder::new(file);
    let mut next_block = |block: &mut Vec<u8>| {
        block.clear();
        (&mut stream).take(BLOCK).read_to_end(block)
    };
    let mut block = Vec::new();
    let mut outcome = next_block(&mut block);
    if !block.starts_with(&GZIP_MAGIC) && memchr::memmem::find(&block, &MAGIC).is_none() {
        return Ok(None);
    }
    let (mut spool, mut size) = (new_spool()?, 0);
    let trouble = loop {
        spool.write_all(&block).context("cannot inflate it into a temporary file; set TMPDIR, or gunzip it")?;
        size += block.len() as u64;
        match outcome {
            Ok(0) => break None,
            Ok(_) if size > limit => {
                break Some(format!("inflates past the limit of {} MiB for its size; gunzip it first", limit >> 20));
            }
            Ok(_) => outcome = next_block(&mut block),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break Some("is cut short".to_owned()),
            Err(error) => break Some(format!("has a damaged gzip stream: {error}")),
        }
    };
    Ok(Some(Inflated { spool: Source::Spool(spool), trouble }))
}
