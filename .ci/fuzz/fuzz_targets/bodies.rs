//! What lies inside a payload, with no checksum in the way.

#![no_main]

use track_format::event::Event;
use track_format::note::Note;
use track_format::process::ProcessStart;
use track_format::symbols::Symbols;
use track_format::unpack::Batch;

/// Replay indexes its tables with these numbers, and follows parents until it meets 0.
fn check_events(body: &[u8]) {
    let Ok(batch) = Batch::decode(body) else { return };
    let (frames, nodes) = (batch.first_frame + batch.frames.len() as u32, batch.first_node + batch.nodes.len() as u32);
    assert!(batch.nodes.iter().zip(batch.first_node..).all(|(node, id)| node.parent < id && node.frame < frames));
    assert!(batch.events.iter().all(|event| match *event {
        Event::Alloc { stack, .. } | Event::Realloc { stack, .. } => stack < nodes,
        Event::Tick(position) => (position as usize) < batch.ticks.len(),
        Event::Note(position) => Note::decode(&batch.notes[position as usize]).is_ok(),
        _ => true,
    }));
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check_events(data);
    // Once more with room for every column, which random lengths seldom leave.
    check_events(&[data, &[0; 256]].concat());
    let _ = Note::decode(data);
    if let Ok(start) = ProcessStart::decode(data) {
        assert_eq!(ProcessStart::decode(&start.encode()), Ok(start));
    }
    if let Ok(symbols) = Symbols::decode(data) {
        assert_eq!(Symbols::decode(&symbols.encode()), Ok(symbols));
    }
});
