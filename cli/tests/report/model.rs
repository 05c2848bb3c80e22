//! Replay against a model that copies all live blocks after every step.

use crate::fixture::{Folder, Recording};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::{BTreeMap, HashMap};
use track_format::event::Frame;
use track_format::note::Note;
use track_format::pack::Packer;
use tracker::figures::Figures;
use tracker::profile::{Profile, ProfileOptions};
use tracker::replay::{Moment, Replay, ReplayOptions, Window};
use tracker::symbols::{SymbolOptions, Symbolizer};
use tracker::trace::Trace;

#[derive(Debug, Clone, Copy)]
enum Step {
    Alloc { address: u64, size: u64, site: u64 },
    Free { address: u64 },
    Begin { address: u64 },
    Shrunk,
    Failed,
    Tick,
    NewMember { new_table: bool },
}

fn step() -> impl Strategy<Value = Step> {
    let address = || (1..8_u64).prop_map(|slot| slot * 16);
    prop_oneof![
        8 => (address(), 0..50_u64, 0..4_u64).prop_map(|(address, size, site)| Step::Alloc { address, size, site }),
        5 => address().prop_map(|address| Step::Free { address }),
        2 => address().prop_map(|address| Step::Begin { address }),
        1 => Just(Step::Shrunk),
        2 => Just(Step::Failed),
        1 => Just(Step::Tick),
        1 => any::<bool>().prop_map(|new_table| Step::NewMember { new_table }),
    ]
}

#[derive(Clone, Copy)]
struct Block {
    size: i64,
    site: u64,
    step: usize,
}

type Live = BTreeMap<u64, Block>;

#[derive(Default)]
struct Model {
    live: Live,
    /// What was live before each step, and at the end.
    history: Vec<Live>,
    born: Vec<Block>,
    /// Each temporary block, and the step that freed it.
    temporary: Vec<(Block, usize)>,
    last_allocation: HashMap<u32, usize>,
    reallocating: BTreeMap<u32, Option<(u64, Block)>>,
    unknown_frees: usize,
}

impl Model {
    fn take(&mut self, address: u64) -> Option<Block> {
        self.unknown_frees += usize::from(!self.live.contains_key(&address));
        self.live.remove(&address)
    }

    fn freed(&mut self, thread: u32, block: Option<Block>) {
        let last = self.last_allocation.remove(&thread);
        self.temporary
            .extend(block.filter(|block| Some(block.step) == last).map(|block| (block, self.history.len() - 1)));
    }

    fn end_realloc(&mut self, thread: u32) -> bool {
        let old = self.reallocating.remove(&thread);
        old.map(|old| self.freed(thread, old.map(|(_, block)| block))).is_some()
    }

    /// Records a step, unless no real thread could take it now.
    fn take_step(&mut self, thread: u32, step: Step, recording: &mut Recording) {
        self.history.push(self.live.clone());
        let now = self.history.len() - 1;
        // A real block keeps its address while a realloc of it may yet fail.
        let may_fail = |(address, _): &(u64, Block)| !self.live.contains_key(address);
        recording.packer.thread(thread);
        match (step, self.reallocating.get(&thread).copied()) {
            (Step::Alloc { address, size, site }, _) => {
                let frames = [Frame(0x9000), Frame(0x1000 + site)];
                if self.end_realloc(thread) {
                    let stack = recording.packer.stack(&frames);
                    recording.packer.realloc(address, size, stack);
                } else {
                    recording.alloc_at(address, size, &frames);
                }
                let block = Block { size: size as i64, site, step: now };
                self.live.insert(address, block);
                self.born.push(block);
                self.last_allocation.insert(thread, now);
            }
            (Step::Free { address }, None) => {
                let block = self.take(address);
                self.freed(thread, block);
                recording.free(address);
            }
            (Step::Begin { address }, None) => {
                let block = self.take(address);
                self.reallocating.insert(thread, block.map(|block| (address, block)));
                recording.packer.realloc_begin(address);
            }
            (Step::Failed, Some(old)) if old.as_ref().is_none_or(may_fail) => {
                self.reallocating.remove(&thread);
                self.live.extend(old);
                recording.packer.realloc_failed();
            }
            (Step::Shrunk, Some(_)) => {
                self.end_realloc(thread);
                recording.packer.realloc_freed();
            }
            (Step::Tick, _) => _ = recording.tick(now as u64),
            (Step::NewMember { new_table }, _) => {
                recording.end_member();
                if new_table {
                    recording.packer = Packer::new(recording.packer.table() + 1);
                }
            }
            _ => {}
        }
    }

    /// The first point in `since..=at` at which most was live.
    fn peak(&self, since: usize, at: usize) -> usize {
        let bytes = |&point: &usize| self.history[point].values().map(|block| block.size).sum::<i64>();
        (since..=at).rev().max_by_key(bytes).unwrap()
    }

    fn figures(&self, site: u64, since: usize, at: usize) -> Figures {
        let measure = |blocks: &mut dyn Iterator<Item = &Block>| {
            blocks
                .filter(|block| block.site == site)
                .fold((0, 0), |(bytes, count), block| (bytes + block.size, count + 1))
        };
        let inside = |block: &&Block| (since..at).contains(&block.step);
        let live = |point: usize| measure(&mut self.history[point].values());
        let (allocated_bytes, allocations) = measure(&mut self.born.iter().filter(inside));
        let temporary = self.temporary.iter().filter(|(_, freed)| *freed < at).map(|(block, _)| block);
        let (leaked_bytes, leaked_allocations) = measure(&mut self.live.values());
        Figures {
            allocations,
            allocated_bytes,
            peak_bytes: live(self.peak(since, at)).0,
            leaked_bytes,
            leaked_allocations,
            temporary_allocations: measure(&mut temporary.filter(inside)).1,
            live_bytes: live(at).0,
            live_allocations: live(at).1,
            growth_bytes: live(at).0 - live(since).0,
            survivor_bytes: measure(&mut self.history[at].values().filter(inside)).0,
            ..Figures::default()
        }
    }
}

fn profile(traces: &[Trace], since: Moment, at: Moment, by_thread: bool) -> Profile {
    let options = ReplayOptions { window: Window { since, at }, by_thread, ..ReplayOptions::default() };
    let snapshot = Replay::run(traces, &options, &|_, _| {}).unwrap().snapshot();
    let options = ProfileOptions { plumbing: tracker::symbols::Plumbing::none(), ..ProfileOptions::default() };
    Profile::build(&snapshot, &mut Symbolizer::new(SymbolOptions::default()), &options).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_figure_agrees_with_the_model(
        steps in prop::collection::vec((1..4_u32, step()), 1..120),
        marks: [prop::sample::Index; 2],
        by_thread: bool,
    ) {
        let mut marks = marks.map(|mark| mark.index(steps.len()));
        marks.sort_unstable();
        let (mut model, mut recording) = (Model::default(), Recording::first());
        let settle = (1..4).map(|thread| (thread, Step::Shrunk));
        for (now, (thread, step)) in steps.into_iter().chain(settle).enumerate() {
            for (label, _) in [b"a", b"b"].into_iter().zip(marks).filter(|&(_, mark)| mark == now) {
                recording.note(Note::Mark { label, time_us: 0 });
            }
            model.take_step(thread, step, &mut recording);
        }
        model.history.push(model.live.clone());
        let folder = Folder::with(&[recording.exit()]);
        let traces = [Trace::open(&folder.trace()).unwrap()];

        let end = model.history.len() - 1;
        let (a, b) = ((Moment::Mark("a".into()), marks[0]), (Moment::Mark("b".into()), marks[1]));
        let (start, peak, end) = ((Moment::Start, 0), (Moment::Peak, model.peak(0, end)), (Moment::End, end));
        for (since, at) in [(&start, &end), (&a, &b), (&start, &b), (&a, &end), (&start, &peak), (&peak, &end), (&end, &end)] {
            let profile = profile(&traces, since.0.clone(), at.0.clone(), by_thread);
            let found: BTreeMap<_, _> = profile.sites.iter().map(|site| (site.offset.unwrap() - 0x1000, site.figures)).collect();
            let expected = (0..4).map(|site| (site, model.figures(site, since.1, at.1)));
            let expected: BTreeMap<_, _> = expected.filter(|(_, figures)| !figures.is_zero()).collect();
            prop_assert_eq!(&found, &expected, "from {} to {}", since.0, at.0);
            prop_assert_eq!(profile.totals, profile.heaps[0].figures);
            prop_assert!(profile.sites.iter().all(|site| site.stacks.len() == 1));
            let survivors: i64 = profile.timeline.iter().map(|point| point.survivor_bytes).sum();
            prop_assert_eq!(survivors, profile.totals.survivor_bytes);
            prop_assert_eq!(profile.warnings.len(), usize::from(model.unknown_frees != 0));
        }
    }
}
