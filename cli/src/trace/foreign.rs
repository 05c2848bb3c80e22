//! Says what a file is when it is not a trace.

use flate2::read::GzDecoder;
use std::io::Read;
use std::path::Path;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Completes a sentence that starts with the file's name. `head` is the start of the file.
pub fn describe(path: &Path, head: &[u8]) -> &'static str {
    let mut inflated = Vec::new();
    // An error is expected, since `head` ends early; what came before it is enough.
    let _ = GzDecoder::new(head).take(64).read_to_end(&mut inflated);
    let content = if inflated.is_empty() { head } else { &inflated };
    let named_for_heaptrack = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"heaptrack"));
    if is_heaptrack(content) || (head.starts_with(&ZSTD_MAGIC) && named_for_heaptrack) {
        "is a heaptrack trace; read it with heaptrack_print, or record again with `tracker run`"
    } else if head.starts_with(&ZSTD_MAGIC) {
        "is zstd data; if it is a recompressed trace, unpack it first with `zstd -d`"
    } else if head.starts_with(b"\xfd7zXZ") {
        "is xz data; if it is a recompressed trace, unpack it first with `xz -d`"
    } else if head.starts_with(b"\x7fELF") {
        "is a program, not a trace; record it with `tracker run`"
    } else {
        "is not a trace"
    }
}

/// Whether this is heaptrack's data, whose first line is `v` and two hexadecimal version numbers.
fn is_heaptrack(content: &[u8]) -> bool {
    let line = content.split(|&byte| byte == b'\n').next().unwrap_or_default();
    line.strip_prefix(b"v ")
        .is_some_and(|rest| !rest.is_empty() && rest.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b' '))
}
