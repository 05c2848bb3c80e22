//! The work that a reader shares out among threads, and the work that it leaves undone.

use crate::fixture::{Folder, Recording, frame};
use track_format::event::Event;
use track_format::note::{HeapKind, Note};
use track_format::unpack::Batch;
use tracker::profile::{Profile, ProfileOptions};
use tracker::replay::{Replay, ReplayOptions};
use tracker::symbols::{SymbolOptions, Symbolizer};
use tracker::trace::Trace;

const MEMBERS: u64 = 24;

/// Members of uneven length, so that they are not decoded in order. Each allocates blocks of a size of its own.
fn many_members() -> Recording {
    let mut app = Recording::first();
    for member in 1..=MEMBERS {
        for block in 1..if member % 5 == 1 { 5000 } else { 10 } {
            app.alloc_at((block * member).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16, member, &[frame("main", false)]);
        }
        app.end_member();
    }
    app
}

/// The size of the blocks in each batch that was consumed, and whether all went well.
fn consume(app: &Recording, helpers: usize, refused: u64) -> (Vec<u64>, bool) {
    let folder = Folder::with(&[app]);
    let (trace, mut sizes) = (Trace::open(&folder.trace()).unwrap(), Vec::new());
    let outcome = trace.for_each_batch(&trace.processes()[0].events, helpers, |_, batch: &Batch| {
        let Some(&Event::Alloc { size, .. }) = batch.events.last() else { panic!("no allocation") };
        anyhow::ensure!(size != refused);
        sizes.push(size);
        Ok(())
    });
    (sizes, outcome.is_ok())
}

#[test]
fn members_arrive_in_order_up_to_the_first_error_with_any_number_of_helpers() {
    let (whole, mut damaged) = (many_members(), many_members());
    damaged.members[16][1000] ^= 1;
    for helpers in [0, 1, 3, 100] {
        assert_eq!(consume(&whole, helpers, 0), (Vec::from_iter(1..=MEMBERS), true));
        assert_eq!(consume(&whole, helpers, 4), (vec![1, 2, 3], false));
        assert_eq!(consume(&damaged, helpers, 0), (Vec::from_iter(1..16), false));
    }
}

#[test]
fn a_profile_names_only_the_stacks_of_its_heap_and_those_that_leak() {
    let mut app = Recording::first();
    app.note(Note::HeapCreated { heap: 2, kind: HeapKind::Arena, name: b"nodes" });
    app.alloc(16, 1, "main parse").free(16).alloc(32, 1, "main cache").alloc_in(2, 64, 1, "main serve");
    let folder = Folder::with(&[app.exit()]);
    let traces = [Trace::open(&folder.trace()).unwrap()];
    let snapshot = Replay::run(&traces, &ReplayOptions::default(), &|_, _| {}).unwrap().snapshot();
    let mut symbolizer = Symbolizer::new(SymbolOptions::default());
    traces[0].stored_symbols().for_each(|body| symbolizer.add_stored(&body.unwrap()).unwrap());
    let options = ProfileOptions { heap: "nodes".to_owned(), ..ProfileOptions::default() };
    let named = |profile: Profile| {
        Vec::from_iter(profile.tree.frames.iter().map(|frame| frame.function.as_deref().unwrap().to_owned()))
    };
    assert_eq!(named(Profile::build(&snapshot, &mut symbolizer, &options).unwrap()), ["main", "serve", "cache"]);
    let (whole, _) = Profile::with_nodes(&snapshot, &mut symbolizer, &options).unwrap();
    assert_eq!(named(whole), ["main", "serve", "parse", "cache"]);
}
