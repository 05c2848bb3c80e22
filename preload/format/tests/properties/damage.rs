//! No input makes a decoder panic, and what one accepts is safe to use.

use crate::generate::history;
use crate::journal::{PROCESS, Recorder};
use crate::model::{members, pack};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use track_format::Error;
use track_format::event::Event;
use track_format::journal::SLOT_BYTES;
use track_format::member::{self, GZIP_PREFIX, Header, MAGIC, Payload};
use track_format::note::Note;
use track_format::pack::Packer;
use track_format::process::ProcessStart;
use track_format::recover::recover;
use track_format::unpack::{Batch, MAX_NODES, MAX_OPS};

fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![any::<u8>(), 0..13_u8, select(&[0x7f, 0x80, 0xff][..])]
}

fn numbers(values: impl IntoIterator<Item = usize>) -> Vec<u8> {
    values.into_iter().flat_map(|value| postcard::to_allocvec(&value).unwrap()).collect()
}

fn body(first_frame: usize, first_node: usize, columns: &[Vec<u8>]) -> Vec<u8> {
    let lengths = (0..12).map(|at| columns.get(at).map_or(0, Vec::len));
    [numbers([0, first_frame, first_node]), numbers(lengths), columns.concat()].concat()
}

/// A reader indexes its tables with these numbers, and follows parents until it meets 0.
fn assert_refused_or_sound(body: &[u8]) {
    let Ok(batch) = Batch::decode(body) else { return };
    let (frames, nodes) = (batch.first_frame + batch.frames.len() as u32, batch.first_node + batch.nodes.len() as u32);
    assert!(frames <= MAX_NODES && nodes <= MAX_NODES);
    assert!(batch.nodes.iter().zip(batch.first_node..).all(|(node, id)| node.parent < id && node.frame < frames));
    for event in &batch.events {
        match *event {
            Event::Alloc { stack, .. } | Event::Realloc { stack, .. } => assert!(stack < nodes),
            Event::Tick(at) => assert!((at as usize) < batch.ticks.len()),
            Event::Note(at) => assert!(Note::decode(&batch.notes[at as usize]).is_ok()),
            _ => {}
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn arbitrary_bytes_are_survived(noise in vec(byte(), 0..100)) {
        for prefix in [&[][..], &GZIP_PREFIX, &[&MAGIC[..], &[1, 0]].concat()] {
            let bytes = [prefix, &noise].concat();
            prop_assert!(Payload::parse(&bytes).is_err());
            let inflated = member::Index::parse(&bytes).and_then(|index| index.inflate(&bytes, &mut vec![]).map(drop));
            prop_assert!(inflated.is_err());
            prop_assert_eq!(Header::peek_stored(&bytes), None);
            prop_assert!(recover(&bytes, PROCESS, 1).is_err());
        }
        let _ = (ProcessStart::decode(&noise), Note::decode(&noise));
        assert_refused_or_sound(&noise);
    }

    #[test]
    fn arbitrary_columns_are_refused_or_sound(
        first in (0..4_usize, 0..4_usize), columns in vec(prop_oneof![Just(vec![]), vec(byte(), 0..6)], 12),
    ) {
        assert_refused_or_sound(&body(first.0, first.1, &columns));
    }
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn a_mutated_body_is_refused_or_sound(facts in history(30), tries in vec(vec((any::<Index>(), byte()), 1..4), 60)) {
        let whole = pack(&mut Packer::new(0), &facts);
        for changes in tries {
            let mut body = whole.clone();
            changes.iter().for_each(|(at, byte)| body[at.index(whole.len())] = *byte);
            assert_refused_or_sound(&body);
            prop_assert!(Batch::decode(&whole[..changes[0].0.index(whole.len())]).is_err());
        }
    }

    #[test]
    fn a_mutated_or_cut_journal_is_refused_or_gives_members_that_decode(
        facts in history(20), tries in vec((any::<Index>(), 0..50_usize, select(&[0, 0, 0, 1, 2, 7][..]), byte()), 20),
    ) {
        let mut recorder = Recorder::new(40);
        facts.iter().for_each(|fact| recorder.record(fact));
        let whole = recorder.journal();
        for (slot, word, part, byte) in tries {
            let (mut journal, at) = (whole.clone(), slot.index(whole.len() / SLOT_BYTES) * SLOT_BYTES + word * 8 + part);
            journal[at] = byte;
            for trace in [&journal[..], &whole[..at]].into_iter().filter_map(|bytes| recover(bytes, PROCESS, 1).ok()) {
                for (_, body) in members(&trace) {
                    prop_assert_eq!(Batch::decode(&body).err(), None);
                }
            }
        }
    }
}

#[test]
fn counts_past_the_limits_are_refused_by_name() {
    let one_node = [vec![0], vec![0, 1], vec![0]];
    let most = MAX_NODES as usize;
    assert!(Batch::decode(&body(most - 1, most - 1, &one_node)).is_ok());
    for (first_frame, first_node) in [(most, 1), (0, most), (u32::MAX as usize, u32::MAX as usize)] {
        assert!(matches!(Batch::decode(&body(first_frame, first_node, &one_node)), Err(Error::PastLimit(_))));
    }
    let too_many_ops = [vec![], vec![], vec![], vec![1; MAX_OPS + 1]];
    assert!(matches!(Batch::decode(&body(0, 1, &too_many_ops)), Err(Error::PastLimit(_))));
}
