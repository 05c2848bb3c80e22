//! Frames that the trace itself names.

use crate::fixture::{Folder, HOSTILE, Recording, column, frame};
use serde_json::json;
use track_format::event::{Frame, NO_MODULE};
use track_format::extra_note::ExtraNote;
use track_format::named_frame::{Language, NamedFrame};

fn name(recording: &mut Recording, frame: Frame, language: Language, function: &str, file: &str, line: u32) {
    let named = NamedFrame { frame: frame.0, language, function: function.as_bytes(), file: file.as_bytes(), line };
    recording.packer.extra_note(&ExtraNote::NamedFrame(named));
}

#[test]
fn a_name_may_come_before_or_after_its_frame() {
    let (early, late, unknown) = (Frame::numbered(1), Frame::new(NO_MODULE, 0x7000), Frame::new(NO_MODULE, 0x8000));
    let mut recording = Recording::first();
    name(&mut recording, early, Language::JavaScript, "load", "/src/job.js", 3);
    recording.alloc_at(0x1000, 100, &[frame("main", false), unknown, late, early, frame("xmalloc", false)]);
    recording.end_member();
    name(&mut recording, late, Language::Java, HOSTILE, "", 0);
    name(&mut recording, unknown, Language::Other, "stub", "", 0);
    let folder = Folder::with(&[recording.exit()]);

    let site = &folder.json("")["sites"][0];
    let facts = ["function", "file", "line", "language"].map(|field| &site[field]);
    assert_eq!(json!(facts), json!(["load", "/src/job.js", 3, "javascript"]));
    let frames = &site["stacks"][0]["frames"];
    assert_eq!(column(frames, "function"), json!(["xmalloc", "load", HOSTILE, "stub", "main"]));
    assert_eq!(column(frames, "language"), json!([null, "javascript", "java", null, null]));
    assert_eq!(column(frames, "line"), json!([60, 3, null, null, 10]));
    let text = folder.report("");
    assert!(text.contains("job.js:3") && !text.contains('\x1b'), "{text}");
}
