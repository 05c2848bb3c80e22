//! A scan's notes come back as they were written, and a reader of `Note` alone skips them.

use crate::model::finish;
use proptest::collection::vec;
use proptest::prelude::*;
use track_format::extra_note::ExtraNote;
use track_format::note::Note;
use track_format::pack::Packer;
use track_format::scan::{Missing, Obstacle, RootKind, ScanNote, Trigger, WordEncoder};
use track_format::unpack::Batch;

/// Words at ascending locations, with values that are near them, or anywhere.
fn words() -> impl Strategy<Value = Vec<(u64, u64)>> {
    let gap = prop_oneof![1..4_u64, 1..1_u64 << 50];
    vec((gap, any::<bool>(), any::<i16>(), any::<u64>()), 0..300).prop_map(|steps| {
        let mut location = 0_u64;
        let word = |(gap, is_near, offset, far): (u64, bool, i16, u64)| {
            location += gap * 8;
            (location, if is_near { location.wrapping_add_signed(offset.into()) } else { far })
        };
        steps.into_iter().map(word).collect()
    })
}

proptest! {
    #![proptest_config(crate::seeded(96))]

    #[test]
    fn words_survive_any_division_into_notes(words in words(), room in WordEncoder::MAX_WORD_LEN..400) {
        let (mut packer, mut buffer) = (Packer::new(0), vec![0; room]);
        let mut encoder = WordEncoder::new(&mut buffer);
        for &(location, value) in &words {
            if encoder.is_full() {
                packer.extra_note(&ExtraNote::Scan(ScanNote::Words(encoder.take())));
            }
            encoder.push(location, value);
        }
        packer.extra_note(&ExtraNote::Scan(ScanNote::Words(encoder.take())));
        let batch = Batch::decode(&finish(&mut packer)).unwrap();
        let mut read = Vec::new();
        for position in 0..batch.notes.len() as u32 {
            prop_assert_eq!(batch.note(position), None);
            let Some(ExtraNote::Scan(ScanNote::Words(part))) = batch.extra_note(position) else { panic!("not words") };
            read.extend(part.iter().map(Result::unwrap).map(|word| (word.location, word.value)));
        }
        prop_assert_eq!(read, words);
    }

    #[test]
    fn the_other_notes_survive(start: u64, end: u64, tid: u32, module: u16, label in vec(any::<u8>(), 0..200)) {
        for note in [
            ScanNote::Begin { trigger: Trigger::Call, time_us: start, label: &label, cleared: true },
            ScanNote::Root { start, end, kind: RootKind::Tls { tid, module, offset: end } },
            ScanNote::Missing { what: Missing::Memory { start, end }, why: Obstacle::NotInherited },
            ScanNote::End { failure: Some(Obstacle::NoDiskSpace), words: start, pause_us: end, time_us: end },
        ] {
            let note = ExtraNote::Scan(note);
            let mut bytes = vec![0; note.encoded_len()];
            prop_assert_eq!(note.encode_into(&mut bytes), Some(bytes.len()));
            prop_assert_eq!(ExtraNote::decode(&bytes), Some(note));
            prop_assert_eq!(Note::decode(&bytes), Ok(None));
        }
    }

    #[test]
    fn any_bytes_give_at_most_a_word_for_each_two(body in vec(any::<u8>(), 0..100)) {
        let bytes = [&[28, 7, body.len() as u8], &body[..]].concat();
        let Some(ExtraNote::Scan(ScanNote::Words(words))) = ExtraNote::decode(&bytes) else { panic!("not words") };
        prop_assert!(words.iter().count() <= body.len().div_ceil(2));
    }
}

#[test]
fn a_note_and_an_unknown_kind_are_not_extra_notes() {
    for bytes in [&[3][..], &[127, 0], &[28, 127], &[0x9c, 1, 0], &[]] {
        assert_eq!(ExtraNote::decode(bytes), None);
    }
}
