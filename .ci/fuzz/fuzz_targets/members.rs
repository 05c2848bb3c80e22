//! The framing of members and of bare payloads.

#![no_main]

use track_format::member::{HEADER_LEN, Header, Index, Payload};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut rest, mut buffer) = (data, Vec::new());
    while let Ok(index) = Index::parse(rest) {
        if let Ok(payload) = index.inflate(rest, &mut buffer) {
            assert!(HEADER_LEN + payload.body.len() <= index.payload_len as usize);
        }
        rest = rest.get(index.member_len as usize..).unwrap_or_default();
    }
    let _ = (Payload::parse(data), Header::peek_stored(data));
});
