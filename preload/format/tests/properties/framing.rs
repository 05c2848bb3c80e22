//! Members read back as they were framed, by this crate and by any gzip reader.

use crate::model::members;
use flate2::read::MultiGzDecoder;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use std::io::Read;
use track_format::member::{self, Effort, Framer, HEADER_LEN, Header, Kind, MAX_BODY, Payload};
use track_format::{Error, VERSION};

const HEADER: Header = Header { kind: Kind::EVENTS, run: 1, process: 2, sequence: 3, watermark: 4 };

fn header() -> impl Strategy<Value = Header> {
    any::<(u16, u64, u64, u32, u64)>().prop_map(|(kind, run, process, sequence, watermark)| Header {
        kind: Kind(kind),
        run,
        process,
        sequence,
        watermark,
    })
}

/// Noise of any density, at lengths around those where the framer starts a new block.
fn part() -> impl Strategy<Value = Vec<u8>> {
    let length = prop_oneof![4 => 0..40_usize, 4 => 1000..1050_usize, 1 => 65_530..65_540_usize, 1 => 0..150_000_usize];
    (length, any::<u64>(), select(&[0, 0x03, 0xff][..])).prop_map(|(length, mut state, mask)| {
        let noise = std::iter::repeat_with(|| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 56) as u8 & mask
        });
        noise.take(length).collect()
    })
}

fn effort() -> impl Strategy<Value = Effort> {
    select(&[Effort::Store, Effort::Hurried, Effort::Brisk, Effort::Thorough][..])
}

fn gunzip(trace: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(trace).read_to_end(&mut plain).unwrap();
    plain
}

fn framed(header: &Header, body: &[u8], effort: Effort) -> Vec<u8> {
    let mut member = Vec::new();
    Framer::default().frame(header, &[body], effort, &mut member);
    member
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn members_read_back_by_their_index_and_after_gunzip(all in vec((header(), vec(part(), 0..6), effort()), 1..4)) {
        let (mut framer, mut trace) = (Framer::default(), Vec::new());
        for (header, parts, effort) in &all {
            framer.frame(header, &parts.iter().map(Vec::as_slice).collect::<Vec<_>>(), *effort, &mut trace);
        }
        let expected: Vec<_> = all.iter().map(|(header, parts, _)| (*header, parts.concat())).collect();
        prop_assert!(members(&trace) == expected);

        let plain = gunzip(&trace);
        let mut rest = &plain[..];
        for (header, body) in &expected {
            let payload = Payload { header: *header, body };
            prop_assert!(Payload::parse(rest) == Ok(payload));
            rest = &rest[HEADER_LEN + body.len()..];
        }
        prop_assert!(rest.is_empty());
    }

    #[test]
    fn a_stored_member_shows_its_header_without_inflating(header in header(), body in part()) {
        let member = framed(&header, &body, Effort::Store);
        prop_assert_eq!(Header::peek_stored(&member[..Header::STORED_PREFIX_LEN]), Some(header));
    }

    #[test]
    fn a_cut_member_is_truncated(body in part(), effort in effort(), cut: Index) {
        let member = framed(&HEADER, &body, effort);
        let (start, mut buffer) = (&member[..cut.index(member.len())], Vec::new());
        let read = member::Index::parse(start).and_then(|index| index.inflate(start, &mut buffer));
        prop_assert_eq!(read, Err(Error::Truncated));

        let plain = gunzip(&member);
        prop_assert_eq!(Payload::parse(&plain[..cut.index(plain.len())]), Err(Error::Truncated));
    }

    #[test]
    fn a_flipped_bit_never_passes_for_other_data(body in vec(0..4_u8, 0..40), effort in effort(), bit in 0..8_u8) {
        let member = framed(&HEADER, &body, effort);
        for at in 0..member.len() {
            let (mut damaged, mut buffer) = (member.clone(), Vec::new());
            damaged[at] ^= 1_u8 << bit;
            if let Ok(payload) = member::Index::parse(&damaged).and_then(|index| index.inflate(&damaged, &mut buffer)) {
                prop_assert_eq!(payload, Payload { header: HEADER, body: &body });
            }
        }
    }
}

#[test]
fn compression_compresses() {
    for effort in [Effort::Hurried, Effort::Brisk, Effort::Thorough] {
        assert!(framed(&HEADER, &[7; 100_000], effort).len() < 2000, "{effort:?}");
    }
}

#[test]
fn parts_that_are_stored_or_compressed_harder_do_not_upset_those_around_them() {
    let noise: Vec<_> = (0..70_000_u64).map(|n| ((n * n).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect();
    let (pattern, digits) = (noise[..100].repeat(50), Vec::from_iter(noise[..9000].iter().map(|byte| byte % 4)));
    let parts = [&pattern[..], b"short", &noise, &digits, &pattern, b"", &digits, b"last"];
    for efforts in [[Effort::Hurried; 2], [Effort::Brisk; 2], [Effort::Thorough, Effort::Hurried]] {
        let (mut framer, mut trace) = (Framer::default(), Vec::new());
        (0..10).for_each(|turn| framer.frame(&HEADER, &parts, efforts[turn % 2], &mut trace));
        assert!(members(&trace) == vec![(HEADER, parts.concat()); 10], "{efforts:?}");
        assert!(trace.len() < 10 * (noise.len() + 2 * digits.len()), "{efforts:?}");
    }
}

#[test]
fn a_newer_version_and_an_overlong_body_are_refused_by_name() {
    let with = |at: usize, bytes: &[u8]| {
        let mut payload = gunzip(&framed(&HEADER, b"body", Effort::Store));
        payload[at..][..bytes.len()].copy_from_slice(bytes);
        Payload::parse(&payload).err()
    };
    assert_eq!(with(8, &(VERSION + 1).to_le_bytes()), Some(Error::NewerVersion(VERSION + 1)));
    assert_eq!(with(12, &(MAX_BODY as u32 + 1).to_le_bytes()), Some(Error::PastLimit("a member's length")));
    assert_eq!(with(0, b"heaptrack"), Some(Error::NoMagic));
    assert_eq!(with(HEADER_LEN, b"B"), Some(Error::Checksum));
}
