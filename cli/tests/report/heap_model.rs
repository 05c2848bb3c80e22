//! Every operation on every kind of heap, against a model that keeps plain lists and copies them after each step.

use crate::fixture::{Folder, Recording};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;
use track_format::event::Frame;
use track_format::note::{Direction, HeapKind, Note};
use tracker::figures::{Figure, Figures};
use tracker::replay::{Fault, Fullness, Moment, Replay, ReplayOptions, Search, Window};
use tracker::trace::Trace;

/// By handle. The two arenas share a name, and the last handle is never created.
const HEAPS: [&str; 7] = ["malloc", "mmap", "arena", "arena", "pages", "gc", "none"];
const KINDS: [HeapKind; 4] = [HeapKind::Arena, HeapKind::Arena, HeapKind::Pages, HeapKind::Gc];
const NAMES: [&str; 2] = ["left", "right"];
/// Makes blocks both small and large, aligned and not.
const UNIT: u64 = 72;

#[derive(Debug, Clone, Copy)]
enum Call {
    Alloc { site: u64 },
    Free,
    FreeAll,
    Recreate,
    FreeRange,
    Split { old_size: u64 },
    Cells { cell: u64 },
    Move { to: u64 },
    Name(usize),
    Transfer { to_device: bool },
    Tick,
}

#[derive(Debug, Clone, Copy)]
struct Step {
    call: Call,
    heap: u32,
    address: u64,
    size: u64,
    /// Aims at a live block, if there is one, in place of `heap` and `address`.
    aim: Option<prop::sample::Index>,
}

fn step() -> impl Strategy<Value = Step> {
    let units = |range: std::ops::Range<u64>| range.prop_map(|units| units * UNIT);
    let call = prop_oneof![
        14 => (0..3_u64).prop_map(|site| Call::Alloc { site }),
        5 => Just(Call::Free),
        1 => Just(Call::FreeAll),
        1 => Just(Call::Recreate),
        2 => Just(Call::FreeRange),
        3 => units(2..8).prop_map(|old_size| Call::Split { old_size }),
        2 => units(0..3).prop_map(|cell| Call::Cells { cell }),
        3 => units(1..20).prop_map(|to| Call::Move { to }),
        5 => (0..NAMES.len()).prop_map(Call::Name),
        2 => any::<bool>().prop_map(|to_device| Call::Transfer { to_device }),
        1 => Just(Call::Tick),
    ];
    (call, 0..HEAPS.len() as u32, units(1..20), units(0..7), any::<Option<prop::sample::Index>>())
        .prop_map(|(call, heap, address, size, aim)| Step { call, heap, address, size, aim })
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Block {
    heap: u32,
    start: u64,
    size: u64,
    site: u64,
    name: Option<usize>,
    born: usize,
    resized: bool,
    /// The birth, start and size of the malloc block or mapping that it lies in.
    holder: Option<(usize, u64, u64)>,
}

impl Block {
    fn touches(&self, start: u64, size: u64) -> bool {
        size != 0 && self.start < start + size && start < self.start + self.size.max(1)
    }
}

#[derive(Default)]
struct Model {
    live: Vec<Block>,
    cells: Vec<(u32, u64)>,
    /// What was live before each step, and at the end.
    history: Vec<Vec<Block>>,
    allocated: Vec<Block>,
    /// A block, the step that added to one of its figures, and how much.
    charges: Vec<(Block, usize, Figure, u64)>,
    just_allocated: Option<usize>,
    faults: BTreeMap<(&'static str, Fault), u64>,
    unknown_handles: u64,
}

impl Model {
    fn now(&self) -> usize {
        self.history.len() - 1
    }

    fn fault(&mut self, heap: u32, fault: Fault) {
        // The recorder does not see all mappings, and malloc's unknown frees are counted elsewhere.
        if !matches!((heap, fault), (1, Fault::UnknownBlock | Fault::Overlap) | (0 | 1, Fault::UnknownFree)) {
            *self.faults.entry((HEAPS[heap as usize], fault)).or_default() += 1;
        }
    }

    fn take(&mut self, heap: u32, test: impl Fn(&Block) -> bool) -> Vec<Block> {
        let mut taken: Vec<_> = self.live.extract_if(.., |block| block.heap == heap && test(block)).collect();
        taken.sort_by_key(|block| block.start);
        taken
    }

    fn put(&mut self, mut block: Block) {
        let holder_in = |heap| self.live.iter().find(|below| below.heap == heap && below.touches(block.start, 1));
        let below = holder_in(1).or(holder_in(0)).filter(|_| block.heap > 1);
        block.holder = below.map(|below| {
            let neighbours = self.live.iter().filter(|other| HEAPS[other.heap as usize] == HEAPS[block.heap as usize]);
            let known =
                neighbours.filter_map(|other| other.holder).find(|held| (held.0, held.1) == (below.born, below.start));
            known.unwrap_or((below.born, below.start, below.size))
        });
        self.live.push(block);
    }

    fn freed(&mut self, blocks: &[Block]) {
        let newest = self.just_allocated.take();
        if let Some(&block) = blocks.iter().find(|block| Some(block.born) == newest) {
            self.charges.push((block, self.now(), Figure::TemporaryAllocations, 1));
        }
    }

    /// Gives the blocks of which nothing is left.
    fn cut(&mut self, heap: u32, start: u64, size: u64) -> Vec<Block> {
        self.cells.retain(|&(owner, cell)| owner != heap || !(start..start + size).contains(&cell));
        let mut gone = Vec::new();
        while let Some(last) =
            self.live.iter().filter(|it| it.heap == heap && it.touches(start, size)).map(|it| it.start).max()
        {
            let block = self.take(heap, |block| block.start == last)[0];
            let parts = [(block.start, start), (start + size, block.start + block.size)];
            let parts: Vec<_> = parts.into_iter().filter(|(start, end)| start < end).collect();
            parts.iter().for_each(|&(start, end)| self.put(Block { start, size: end - start, resized: true, ..block }));
            gone.extend(parts.is_empty().then_some(block));
        }
        gone
    }

    fn make_room(&mut self, heap: u32, start: u64, size: u64) {
        match HEAPS[heap as usize] {
            "mmap" | "pages" => self.cut(heap, start, size.max(1)),
            _ => self.take(heap, |block| block.touches(start, size.max(1))),
        };
    }

    fn alloc(&mut self, heap: u32, start: u64, size: u64, site: u64) {
        if self.overlaps(heap, start, size) {
            self.fault(heap, Fault::Overlap);
            self.make_room(heap, start, size);
        }
        let block = Block { heap, start, size, site, name: None, born: self.now(), resized: false, holder: None };
        self.put(block);
        self.allocated.push(block);
        self.just_allocated = Some(block.born);
    }

    fn overlaps(&self, heap: u32, start: u64, size: u64) -> bool {
        self.live.iter().any(|block| block.heap == heap && block.touches(start, size.max(1)))
    }

    fn add_cells(&mut self, heap: u32, start: u64, size: u64, cell: u64) {
        self.cells.retain(|&(owner, cell)| owner != heap || !(start..start + size).contains(&cell));
        self.cells.extend((0..size / cell).map(|count| (heap, start + count * cell)));
    }

    fn split(&mut self, heap: u32, start: u64, old_size: u64, size: u64) {
        self.just_allocated = None;
        match self.live.iter().find(|block| (block.heap, block.start) == (heap, start)).copied() {
            _ if size > old_size => self.fault(heap, Fault::BadSize),
            None => self.fault(heap, Fault::UnknownBlock),
            _ if size == 0 || size == old_size => {}
            Some(block) if size >= block.size => self.add_cells(heap, start + size, 1, 1),
            Some(block) => {
                self.take(heap, |block| block.start == start);
                self.put(Block { size, resized: true, ..block });
                self.put(Block { start: start + size, size: block.size - size, resized: true, ..block });
            }
        }
    }

    fn name(&mut self, heap: u32, address: u64, name: usize) {
        let Some(block) = self.live.iter_mut().find(|block| block.heap == heap && block.touches(address, 1)) else {
            return self.fault(heap, Fault::UnknownBlock);
        };
        if block.name.replace(name).is_none() && !block.resized {
            let past = self.history.iter_mut().flatten().chain(&mut self.allocated);
            past.filter(|past| past.born == block.born).for_each(|past| past.name = Some(name));
        }
    }

    fn apply(&mut self, Step { call, heap, address, size, .. }: Step) {
        match call {
            Call::Tick => {}
            Call::Transfer { to_device } => {
                let figure = if to_device { Figure::ToDeviceBytes } else { Figure::ToHostBytes };
                for &block in self.live.iter().filter(|block| block.touches(address, size)) {
                    let bytes = (block.start + block.size).min(address + size) - block.start.max(address);
                    self.charges.push((block, self.now(), figure, bytes));
                }
            }
            _ if HEAPS[heap as usize] == "none" => self.unknown_handles += 1,
            Call::Alloc { site } => self.alloc(heap, address, size, site),
            Call::Free => {
                let blocks = self.take(heap, |block| block.start == address);
                match self.cells.iter().position(|&cell| cell == (heap, address)) {
                    _ if !blocks.is_empty() => {}
                    Some(cell) => _ = self.cells.remove(cell),
                    None => self.fault(heap, Fault::UnknownFree),
                }
                self.freed(&blocks);
            }
            Call::FreeAll | Call::Recreate if heap < 2 => self.fault(heap, Fault::BuiltIn),
            Call::FreeAll | Call::Recreate => {
                self.cells.retain(|&(owner, _)| owner != heap);
                let blocks = self.take(heap, |_| true);
                self.freed(&blocks);
            }
            Call::FreeRange => {
                let blocks = self.cut(heap, address, size);
                self.freed(&blocks);
            }
            Call::Split { old_size } => self.split(heap, address, old_size, size),
            Call::Cells { cell: 0 } => self.fault(heap, Fault::BadSize),
            Call::Cells { cell } => self.add_cells(heap, address, size, cell),
            Call::Move { to } => {
                self.just_allocated = None;
                if to != address {
                    let moved = self.take(heap, |block| block.start == address).pop();
                    self.make_room(heap, to, size);
                    match moved {
                        Some(block) => {
                            self.put(Block { start: to, size, resized: block.resized || size != block.size, ..block })
                        }
                        None => self.fault(heap, Fault::UnknownBlock),
                    }
                }
            }
            Call::Name(name) => self.name(heap, address, name),
        }
    }

    fn blocks(&self, heap: &str, point: usize) -> impl Iterator<Item = &Block> {
        self.history[point].iter().filter(move |block| HEAPS[block.heap as usize] == heap)
    }

    /// The first point in `since..=at` at which most was live.
    fn peak(&self, heap: &str, since: usize, at: usize) -> usize {
        (since..=at).rev().max_by_key(|&point| self.blocks(heap, point).map(|block| block.size).sum::<u64>()).unwrap()
    }

    fn fullness(&self, heap: &str, point: usize) -> Fullness {
        let held: Vec<_> = self.blocks(heap, point).filter_map(|block| Some((block, block.holder?))).collect();
        let holders: std::collections::BTreeSet<_> = held.iter().map(|&(_, holder)| holder).collect();
        let inside =
            held.iter().map(|(block, (_, start, size))| block.size.min((start + size).saturating_sub(block.start)));
        Fullness {
            held_bytes: inside.sum::<u64>() as i64,
            backing_bytes: holders.iter().map(|holder| holder.2 as i64).sum(),
        }
    }

    /// By site and name.
    fn figures(&self, heap: &str, since: usize, at: usize) -> Rows {
        let mut rows = Rows::new();
        let mut add = |block: &Block, figure, amount: i64| {
            if HEAPS[block.heap as usize] == heap {
                rows.entry((block.site, block.name.map(|name| NAMES[name].to_owned()))).or_default()[figure] += amount;
            }
        };
        let inside = |step: usize| (since..at).contains(&step);
        for block in self.allocated.iter().filter(|block| inside(block.born)) {
            add(block, Figure::Allocations, 1);
            add(block, Figure::AllocatedBytes, block.size as i64);
        }
        for &(ref block, step, figure, amount) in &self.charges {
            let counts = inside(step) && (figure != Figure::TemporaryAllocations || inside(block.born));
            add(block, figure, if counts { amount as i64 } else { 0 });
        }
        for block in &self.history[at] {
            add(block, Figure::LiveBytes, block.size as i64);
            add(block, Figure::LiveAllocations, 1);
            add(block, Figure::GrowthBytes, block.size as i64);
            add(block, Figure::SurvivorBytes, if inside(block.born) { block.size as i64 } else { 0 });
        }
        self.history[since].iter().for_each(|block| add(block, Figure::GrowthBytes, -(block.size as i64)));
        self.history[self.peak(heap, since, at)]
            .iter()
            .for_each(|block| add(block, Figure::PeakBytes, block.size as i64));
        for block in &self.live {
            add(block, Figure::LeakedBytes, block.size as i64);
            add(block, Figure::LeakedAllocations, 1);
        }
        rows.retain(|_, figures| !figures.is_zero());
        rows
    }
}

type Rows = BTreeMap<(u64, Option<String>), Figures>;

fn create(app: &mut Recording, heap: u32) {
    if let Some(&kind) = KINDS.get((heap as usize).wrapping_sub(2)) {
        app.note(Note::HeapCreated { heap, kind, name: HEAPS[heap as usize].as_bytes() });
    }
}

fn record(app: &mut Recording, Step { call, heap, address, size, .. }: Step, now: usize) {
    match call {
        Call::Alloc { site } => {
            let stack = app.packer.stack(&[Frame(0x1000 + site)]);
            app.packer.alloc(heap, address, size, stack);
        }
        Call::Free => app.packer.free(heap, address),
        Call::FreeAll => _ = app.note(Note::FreeAll { heap }),
        Call::Recreate => create(app.note(Note::HeapDestroyed { heap }), heap),
        Call::FreeRange => _ = app.note(Note::FreeRange { heap, address, size }),
        Call::Split { old_size } => _ = app.note(Note::Split { heap, address, old_size, new_size: size }),
        Call::Cells { cell } => _ = app.note(Note::Unallocated { heap, begin: address, end: address + size, cell }),
        Call::Move { to } => _ = app.note(Note::Move { heap, from: address, to, size }),
        Call::Name(name) => _ = app.note(Note::Name { heap, address, name: NAMES[name].as_bytes() }),
        Call::Transfer { to_device } => {
            let direction = if to_device { Direction::ToDevice } else { Direction::ToHost };
            app.note(Note::Transfer { address, size, direction, time_us: 0 });
        }
        Call::Tick => _ = app.tick(now as u64),
    }
}

/// Takes the steps in the model and in a trace, with the marks `a` and `b` before two of them.
fn play(steps: &[Step], marks: [usize; 2]) -> (Model, Folder) {
    let (mut model, mut app) = (Model::default(), Recording::first());
    (2..6).for_each(|heap| create(&mut app, heap));
    for (now, mut step) in steps.iter().copied().enumerate() {
        for (label, _) in [b"a", b"b"].into_iter().zip(marks).filter(|&(_, mark)| mark == now) {
            app.note(Note::Mark { label, time_us: 0 });
        }
        model.history.push(model.live.clone());
        if let Some(aim) = step.aim.filter(|_| !model.live.is_empty() && !matches!(step.call, Call::Alloc { .. })) {
            let block = aim.get(&model.live);
            (step.heap, step.address) = (block.heap, block.start);
            step.size = if matches!(step.call, Call::Move { .. }) && now % 2 == 0 { block.size } else { step.size };
        }
        // No real malloc hands out a byte twice.
        if !(matches!((step.call, step.heap), (Call::Alloc { .. }, 0)) && model.overlaps(0, step.address, step.size)) {
            model.apply(step);
            record(&mut app, step, now);
        }
    }
    model.history.push(model.live.clone());
    (model, Folder::with(&[app.exit()]))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_heap_agrees_with_the_model(
        steps in prop::collection::vec(step(), 1..150),
        marks: [prop::sample::Index; 2],
        peak_of in prop::sample::select(&HEAPS[..6]),
        sought in UNIT..20 * UNIT,
    ) {
        let mut marks = marks.map(|mark| mark.index(steps.len()));
        marks.sort_unstable();
        let (model, folder) = play(&steps, marks);
        let traces = [Trace::open(&folder.trace()).unwrap()];

        let (a, b) = ((Moment::Mark("a".into()), marks[0]), (Moment::Mark("b".into()), marks[1]));
        let (start, end) = ((Moment::Start, 0), (Moment::End, steps.len()));
        let peak = (Moment::Peak, model.peak(peak_of, 0, steps.len()));
        for (since, at) in [(&start, &end), (&a, &b), (&start, &peak), (&peak, &end)] {
            let window = Window { since: since.0.clone(), at: at.0.clone() };
            let options = ReplayOptions { window, heap: Some(peak_of.to_owned()), ..ReplayOptions::default() };
            let process = &Replay::run(&traces, &options, &|_, _| {}).unwrap().snapshot().processes[0];
            prop_assert_eq!(process.heaps.len(), 5);
            let mut faults = BTreeMap::new();
            for heap in &process.heaps {
                let site = |stack: u32| process.stacks.frames[process.stacks.nodes[stack as usize].frame as usize].0 - 0x1000;
                let rows = heap.rows.iter().map(|row| ((site(row.stack), row.name.as_deref().map(str::to_owned)), row.figures));
                let (name, case) = (heap.name.as_str(), format!("{} from {} to {}", heap.name, since.0, at.0));
                prop_assert_eq!(rows.collect::<Rows>(), model.figures(name, since.1, at.1), "{}", case);
                let fullness = [model.peak(name, since.1, at.1), at.1].map(|point| model.fullness(name, point));
                prop_assert_eq!([heap.peak.fullness, heap.fullness], fullness, "{}", case);
                let survivors: i64 = heap.timeline.points().iter().map(|point| point.survivor_bytes).sum();
                prop_assert_eq!(survivors, heap.totals().survivor_bytes, "{}", case);
                faults.extend(heap.faults.iter().map(|(&fault, &count)| ((name, fault), count)));
            }
            prop_assert_eq!((&faults, process.facts.misuse.unknown_handles), (&model.faults, model.unknown_handles));

            let search = Search { address: sought, heap: None, at_closing: true, limit: usize::MAX };
            let holders = search.run(&traces, &options, &|_, _| {}).unwrap().found;
            let mut found: Vec<_> = holders.iter().map(|block| (block.heap.as_str(), block.start, block.size)).collect();
            let holding = model.history[at.1].iter().filter(|block| block.touches(sought, 1));
            let mut expected: Vec<_> = holding.map(|block| (HEAPS[block.heap as usize], block.start, block.size)).collect();
            found.sort_unstable();
            expected.sort_unstable();
            prop_assert_eq!(found, expected, "at {}", at.0);
        }
    }
}
