//! Whatever is in a journal's chunks, recovery refuses it or makes members that decode.

#![no_main]

use track_format::journal::{Progress, SLOT_BYTES, chunk, header};
use track_format::member::Index;
use track_format::recover::{is_recovered, recover};
use track_format::unpack::Batch;

const PROCESS: u64 = 1;

fn add_slot(journal: &mut Vec<u8>, head: &[u64], records: &[u8]) {
    let end = journal.len() + SLOT_BYTES;
    journal.extend(head.iter().flat_map(|word| word.to_le_bytes()).chain(records.iter().copied()));
    journal.resize(end, 0);
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut journal, mut data) = (Vec::new(), data);
    add_slot(&mut journal, &[header::MAGIC, PROCESS], &[]);
    // A chunk is eight bytes that stand for its header, and then its records.
    while let Some((&[words, lane, serial, sequence, before, after, extra, _], rest)) = data.split_first_chunk()
        && journal.len() <= 4 * SLOT_BYTES
    {
        let records;
        (records, data) = rest.split_at(rest.len().min(usize::from(words) * 8));
        let committed = records.len() as u64 / 8 + (u64::from(extra / 250) << (extra % 64));
        let progress = Progress { sequence: sequence.into(), before: before.into(), after: after.into() };
        let head = [chunk::MAGIC, PROCESS, lane.into(), serial.into(), committed, progress.to_word(), 0, 0];
        add_slot(&mut journal, &head, records);
    }
    let Ok(members) = recover(&journal, PROCESS, 2) else { return };
    let (mut rest, mut buffer) = (members.as_slice(), Vec::new());
    while !rest.is_empty() {
        let index = Index::parse(rest).unwrap();
        assert!(is_recovered(&Batch::decode(index.inflate(rest, &mut buffer).unwrap().body).unwrap()));
        rest = &rest[index.member_len as usize..];
    }
});
