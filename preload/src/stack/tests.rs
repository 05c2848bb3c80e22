//! Tests of the unwinder on fake stacks: arrays of words, with rules for code addresses that no module has.

mod guesses;

use super::cache::StackCache;
use super::own_stack::OwnStack;
use super::readable::ReadablePages;
use super::registers::{Registers, WalkEnd};
use super::registry::{Announcer, ModuleRegistry};
use super::rule_table::RuleCache;
use super::unwinder::{Nesting, Unwinder};
use crate::base::arch::{ADDRESS_LIMIT, Caller, PAGE, Rule, RuleKind, return_slot, signal_frame};
use crate::base::cold::cold;
use crate::base::config::UnwinderChoice;
use crate::base::sys::memory;
use track_format::event::Frame;
use track_format::extra_note::ExtraNote;
use track_format::note::Note;

const WORDS: usize = PAGE / 8;

/// The return addresses of the fake functions.
const LEAF: usize = 0x10_0100;
const OTHER_LEAF: usize = 0x10_0200;
const MIDDLE: usize = 0x10_0300;
const OTHER_MIDDLE: usize = 0x10_0400;
const FRAMED: usize = 0x10_0500;
const REALIGNED: usize = 0x10_0600;
const TRAMPOLINE: usize = 0x10_0700;
const UNUSUAL: usize = 0x10_0800;
const MAIN: usize = 0x10_0900;
const OTHER_MAIN: usize = 0x10_0a00;
const BARE: usize = 0x10_0b00;
const GO: usize = 0x10_0c00;
const DATA: usize = 0x10_0d00;
/// A return address that has no rule.
const GENERATED: usize = 0x20_0000;

const RULES: [(usize, Rule); 13] = [
    (LEAF, Rule::new(RuleKind::StackPointer, 16, Rule::NOT_SAVED)),
    (OTHER_LEAF, Rule::new(RuleKind::StackPointer, 16, -16)),
    (MIDDLE, Rule::new(RuleKind::StackPointer, 32, Rule::NOT_SAVED)),
    (OTHER_MIDDLE, Rule::new(RuleKind::StackPointer, 32, Rule::NOT_SAVED)),
    (FRAMED, Rule::new(RuleKind::FramePointer, 16, -16)),
    (REALIGNED, Rule::new(RuleKind::Realigned, -8, Rule::NOT_SAVED)),
    (TRAMPOLINE, Rule::of(RuleKind::Signal)),
    (UNUSUAL, Rule::of(RuleKind::Unusual)),
    (MAIN, Rule::of(RuleKind::Outermost)),
    (OTHER_MAIN, Rule::of(RuleKind::Outermost)),
    (BARE, Rule::guess(RuleKind::Unknown)),
    (GO, Rule::guess(RuleKind::Go)),
    (DATA, Rule::guess(RuleKind::NotCode)),
];

/// The word at which the innermost frame's stack pointer points, in every test.
const INNERMOST: usize = 20;

fn frame(return_address: usize) -> Frame {
    Frame::new(1, return_address as u64 - 1)
}

fn frames<const N: usize>(return_addresses: [usize; N]) -> Vec<Frame> {
    return_addresses.map(frame).to_vec()
}

fn ending_in(mut frames: Vec<Frame>, marker: Frame) -> Vec<Frame> {
    frames.push(marker);
    frames
}

/// A thread whose stack is one page, between two that cannot be read. Positions in it count words.
struct FakeThread {
    words: *mut [usize; WORDS],
    frame_pointer: usize,
    registry: &'static ModuleRegistry,
    unwinder: Unwinder,
}

struct NoWriter;

impl super::WriterAccess for NoWriter {
    fn with_proc(&self, _: &crate::base::cold::Cold, _: &mut dyn FnMut(rustix::fd::BorrowedFd)) {}

    fn store_name(&self, _: &crate::base::cold::Cold, _: &track_format::note::Module, _: u64, _: &[u8]) {}
}

/// No module is met, so there is nothing to announce but that there are guesses.
struct NoNotes;

impl Announcer for NoNotes {
    fn note(&mut self, note: &Note) {
        panic!("{note:?}");
    }

    fn extra_note(&mut self, note: &ExtraNote) {
        assert_eq!(*note, ExtraNote::NoUnwindTable { frame: 0 });
    }
}

impl FakeThread {
    fn with_depth(depth: usize) -> Self {
        let top = memory::map_stack(2 * PAGE).unwrap().as_ptr();
        let upper_page = top.wrapping_sub(PAGE);
        // SAFETY: the page is part of the new mapping, and nothing uses it.
        unsafe { rustix::mm::mprotect(upper_page.cast(), PAGE, rustix::mm::MprotectFlags::empty()) }.unwrap();
        // No recorder has this id, so the registry never asks the loader about an address.
        let registry = &*Box::leak(Box::new(ModuleRegistry::new(1, super::StartTimes::now(true), Box::new(NoWriter))));
        let unwinder = cold(|cold| {
            registry.edit_rules(cold, |rules| {
                for (return_address, rule) in RULES {
                    rules.insert(frame(return_address), rule);
                }
            });
            Unwinder::new(registry, depth, UnwinderChoice::Cached, cold)
        });
        let mut unwinder = unwinder.unwrap();
        unwinder.own_stack = OwnStack::ending_at(upper_page as usize);
        Self { words: upper_page.wrapping_sub(PAGE).cast(), frame_pointer: 0, registry, unwinder }
    }

    /// Makes a thread in `LEAF`, called from `MIDDLE`, called from `MAIN`.
    fn three_deep(depth: usize) -> Self {
        let mut thread = Self::with_depth(depth);
        thread.set_returns(&[(INNERMOST, LEAF), (22, MIDDLE), (26, MAIN)]);
        thread
    }

    fn address(&self, position: usize) -> usize {
        self.words as usize + position * 8
    }

    fn set(&mut self, position: usize, value: usize) {
        // SAFETY: the page stays mapped, and is this thread's alone.
        unsafe { (*self.words)[position] = value };
    }

    /// Stores return addresses, each for the frame whose stack pointer is at the given position.
    fn set_returns(&mut self, returns: &[(usize, usize)]) {
        for &(position, return_address) in returns {
            self.set(return_slot(position * 8) / 8, return_address);
        }
    }

    /// Removes a function's rule, so that any later step through it breaks the stack.
    fn remove_rule(&self, return_address: usize) {
        let remove = |rules: &mut RuleCache| rules.remove(&(return_address - 1..return_address));
        cold(|cold| self.registry.edit_rules(cold, remove)).unwrap();
    }

    fn caller(&self) -> Caller {
        // SAFETY: the page stays mapped.
        unsafe { Caller::of_frame(self.address(INNERMOST), self.frame_pointer) }
    }

    /// Unwinds, and gives how many outer frames the previous stack shares, and the others, innermost first.
    fn unwind_change(&mut self) -> (usize, Vec<Frame>) {
        self.unwinder.capture(self.caller(), &mut NoNotes);
        let (kept, changed) = self.unwinder.stack.take_change();
        let mut changed: Vec<_> = changed.collect();
        changed.reverse();
        (kept, changed)
    }

    /// Unwinds, and gives the whole stack, innermost first, with its marker.
    fn unwind(&mut self) -> Vec<Frame> {
        self.unwinder.stack.forget_recorded();
        self.unwind_change().1
    }

    /// Gives the stack's number if the cache has it. Otherwise it unwinds, adds the stack, and gives `None`.
    fn look_up(&mut self, cache: &mut StackCache) -> Option<u16> {
        if let Some(hit) = cache.find(Registers::of(self.caller())) {
            return Some(cache.record_in(hit, 1));
        }
        self.unwind();
        cache.remember(&self.unwinder.stack);
        None
    }
}

#[test]
fn stack_pointer_rules_lead_to_the_outermost_frame() {
    assert_eq!(FakeThread::three_deep(16).unwind(), frames([LEAF, MIDDLE, MAIN]));
}

#[test]
fn frame_pointer_rules_follow_the_chain_of_saved_frame_pointers() {
    let mut thread = FakeThread::with_depth(16);
    thread.frame_pointer = thread.address(30);
    thread.set(30, thread.address(50));
    thread.set_returns(&[(INNERMOST, LEAF), (22, FRAMED), (32, FRAMED), (52, MAIN)]);
    assert_eq!(thread.unwind(), frames([LEAF, FRAMED, FRAMED, MAIN]));
}

#[test]
fn a_stack_pointer_rule_restores_the_frame_pointer_that_its_frame_saved() {
    let mut thread = FakeThread::with_depth(16);
    thread.frame_pointer = 0xbad;
    thread.set(20, thread.address(40));
    thread.set_returns(&[(INNERMOST, OTHER_LEAF), (22, FRAMED), (42, MAIN)]);
    assert_eq!(thread.unwind(), frames([OTHER_LEAF, FRAMED, MAIN]));
}

fn realigned_thread() -> FakeThread {
    let mut thread = FakeThread::with_depth(16);
    thread.frame_pointer = thread.address(30);
    thread.set(29, thread.address(38));
    thread.set(30, thread.address(50));
    thread.set_returns(&[(INNERMOST, REALIGNED), (38, FRAMED), (52, MAIN)]);
    thread
}

#[test]
fn a_realigned_frame_is_left_by_its_stored_cfa() {
    assert_eq!(realigned_thread().unwind(), frames([REALIGNED, FRAMED, MAIN]));
}

#[test]
fn a_change_to_a_stored_cfa_is_noticed() {
    let mut thread = realigned_thread();
    thread.unwind();
    thread.set(29, thread.address(36));
    thread.set_returns(&[(36, OTHER_MAIN)]);
    assert_eq!(thread.unwind(), frames([REALIGNED, OTHER_MAIN]));
}

/// Makes a thread in a signal handler, which has interrupted `FRAMED`.
fn interrupted_thread() -> FakeThread {
    let mut thread = FakeThread::with_depth(16);
    thread.set_returns(&[(INNERMOST, LEAF), (22, TRAMPOLINE), (112, MAIN)]);
    thread.set(22 + signal_frame::PC / 8, FRAMED - 1);
    thread.set(22 + signal_frame::STACK_POINTER / 8, thread.address(100));
    thread.set(22 + signal_frame::FRAME_POINTER / 8, thread.address(110));
    thread
}

#[test]
fn a_signal_frame_leads_to_the_interrupted_instruction_and_is_never_reused() {
    let mut thread = interrupted_thread();
    assert_eq!(thread.unwind(), frames([LEAF, TRAMPOLINE, FRAMED, MAIN]));
    thread.set(22 + signal_frame::PC / 8, OTHER_MAIN - 1);
    assert_eq!(thread.unwind(), frames([LEAF, TRAMPOLINE, OTHER_MAIN]));
}

#[test]
fn code_without_a_rule_or_a_frame_pointer_breaks_the_stack() {
    let mut thread = FakeThread::three_deep(16);
    thread.set_returns(&[(22, GENERATED)]);
    assert_eq!(thread.unwind(), [frame(LEAF), Frame::new(0, GENERATED as u64 - 1), Frame::BROKEN]);
}

#[test]
fn no_step_is_taken_by_an_unusual_rule() {
    let mut thread = FakeThread::three_deep(16);
    thread.set_returns(&[(INNERMOST, UNUSUAL)]);
    let step = Registers::of(thread.caller()).outward(Rule::of(RuleKind::Unusual), &mut ReadablePages::new());
    assert_eq!(step.err(), Some(WalkEnd::ByRule));
}

#[test]
fn a_null_return_address_ends_the_stack_whole() {
    let mut thread = FakeThread::three_deep(16);
    thread.set_returns(&[(26, 0)]);
    assert_eq!(thread.unwind(), frames([LEAF, MIDDLE]));
}

#[test]
fn a_return_address_that_cannot_be_code_breaks_the_stack() {
    for wild in [8, ADDRESS_LIMIT + PAGE + 1, usize::MAX] {
        let mut thread = FakeThread::three_deep(16);
        thread.set_returns(&[(26, wild)]);
        assert_eq!(thread.unwind(), ending_in(frames([LEAF, MIDDLE]), Frame::BROKEN), "{wild:#x}");
    }
}

#[test]
fn a_frame_pointer_into_unreadable_memory_breaks_the_stack() {
    for function in [FRAMED, REALIGNED] {
        let mut thread = FakeThread::three_deep(16);
        thread.set_returns(&[(22, function)]);
        for wild in [0, 1 << 63, usize::MAX - 7, thread.address(0) - 64, thread.address(WORDS + 2)] {
            thread.frame_pointer = wild;
            assert_eq!(thread.unwind(), ending_in(frames([LEAF, function]), Frame::BROKEN), "{wild:#x}");
        }
    }
}

#[test]
fn a_walk_stops_at_the_end_of_the_stacks_memory() {
    let mut thread = FakeThread::with_depth(WORDS);
    for position in (INNERMOST..=WORDS).step_by(2) {
        thread.set_returns(&[(position, LEAF)]);
    }
    assert_eq!(thread.unwind(), ending_in(vec![frame(LEAF); (WORDS - INNERMOST) / 2 + 1], Frame::BROKEN));
}

#[test]
fn the_depth_limit_keeps_the_innermost_frames() {
    assert_eq!(FakeThread::three_deep(3).unwind(), frames([LEAF, MIDDLE, MAIN]));
    assert_eq!(FakeThread::three_deep(2).unwind(), ending_in(frames([LEAF, MIDDLE]), Frame::CUT));
    assert_eq!(FakeThread::three_deep(0).unwind(), []);
}

#[test]
fn joining_the_previous_stack_respects_the_depth_limit() {
    let mut thread = FakeThread::with_depth(3);
    let shallow = [(INNERMOST, MIDDLE), (24, OTHER_MIDDLE), (28, MAIN)];
    thread.set_returns(&shallow);
    assert_eq!(thread.unwind(), frames([MIDDLE, OTHER_MIDDLE, MAIN]));
    thread.set_returns(&[(INNERMOST, LEAF), (22, LEAF)]);
    assert_eq!(thread.unwind(), ending_in(frames([LEAF, LEAF, OTHER_MIDDLE]), Frame::CUT));
    thread.set_returns(&shallow);
    assert_eq!(thread.unwind(), frames([MIDDLE, OTHER_MIDDLE, MAIN]));
}

#[test]
fn the_outer_part_of_the_previous_stack_is_reused_without_its_rules() {
    let mut thread = FakeThread::three_deep(16);
    assert_eq!(thread.unwind_change(), (0, frames([LEAF, MIDDLE, MAIN])));
    thread.remove_rule(MIDDLE);
    assert_eq!(thread.unwind_change(), (3, Vec::new()));
    thread.set_returns(&[(INNERMOST, OTHER_LEAF)]);
    assert_eq!(thread.unwind_change(), (2, frames([OTHER_LEAF])));

    // A real walk does need the rule.
    thread.unwinder.reset();
    assert_eq!(thread.unwind().last(), Some(&Frame::BROKEN));
}

#[test]
fn a_changed_return_address_is_noticed_at_any_depth() {
    const MIDDLES: usize = 11;
    for changed in 0..MIDDLES {
        let mut thread = FakeThread::with_depth(16);
        let mut returns = vec![(INNERMOST, LEAF)];
        returns.extend((0..MIDDLES).map(|level| (22 + 4 * level, MIDDLE)));
        returns.push((22 + 4 * MIDDLES, MAIN));
        thread.set_returns(&returns);
        thread.unwind();
        returns[1 + changed].1 = OTHER_MIDDLE;
        thread.set_returns(&returns);
        assert_eq!(thread.unwind(), returns.iter().map(|&(_, address)| frame(address)).collect::<Vec<_>>());
    }
}

/// Makes a thread in `leaf`, called from `FRAMED`. A frame pointer at 30 leads to `MAIN`, and one at 40 to
/// `OTHER_MAIN`.
fn thread_with_two_ways_out(leaf: usize) -> FakeThread {
    let mut thread = FakeThread::with_depth(16);
    thread.set_returns(&[(INNERMOST, leaf), (22, FRAMED), (32, MAIN), (42, OTHER_MAIN)]);
    thread
}

#[test]
fn a_changed_frame_pointer_is_noticed_in_its_register_and_on_the_stack() {
    let mut in_register = thread_with_two_ways_out(LEAF);
    let mut on_stack = thread_with_two_ways_out(OTHER_LEAF);
    for (position, outermost) in [(30, MAIN), (40, OTHER_MAIN), (30, MAIN)] {
        in_register.frame_pointer = in_register.address(position);
        assert_eq!(in_register.unwind(), frames([LEAF, FRAMED, outermost]));
        on_stack.set(20, on_stack.address(position));
        assert_eq!(on_stack.unwind(), frames([OTHER_LEAF, FRAMED, outermost]));
    }
}

#[test]
fn the_cache_tells_apart_stacks_that_differ_in_one_word() {
    let mut thread = FakeThread::three_deep(16);
    let mut cache = StackCache::new();
    let stacks = [[MIDDLE, MAIN], [MIDDLE, OTHER_MAIN], [OTHER_MIDDLE, MAIN], [OTHER_MIDDLE, OTHER_MAIN]];
    for is_known in [false, true] {
        for (number, [middle, outermost]) in (0..).zip(stacks) {
            thread.set_returns(&[(22, middle), (26, outermost)]);
            assert_eq!(thread.look_up(&mut cache), is_known.then_some(number));
        }
    }
    cache.clear();
    assert_eq!(thread.look_up(&mut cache), None);
}

#[test]
fn the_cache_heeds_the_frame_pointer_only_where_a_rule_uses_it() {
    let mut thread = thread_with_two_ways_out(LEAF);
    let mut cache = StackCache::new();
    for (position, number) in [(30, None), (40, None), (30, Some(0)), (40, Some(1))] {
        thread.frame_pointer = thread.address(position);
        assert_eq!(thread.look_up(&mut cache), number);
    }

    let mut thread = FakeThread::three_deep(16);
    let mut cache = StackCache::new();
    assert_eq!(thread.look_up(&mut cache), None);
    thread.frame_pointer = 0xbad;
    assert_eq!(thread.look_up(&mut cache), Some(0));
}

#[test]
fn the_cache_refuses_a_stack_that_it_could_not_verify() {
    let mut thread = interrupted_thread();
    let mut cache = StackCache::new();
    assert_eq!([thread.look_up(&mut cache), thread.look_up(&mut cache)], [None, None]);
}

#[test]
fn a_cached_stack_has_a_number_only_in_the_chunk_that_recorded_it() {
    let mut thread = FakeThread::three_deep(16);
    let mut cache = StackCache::new();
    thread.look_up(&mut cache);
    let hit = cache.find(Registers::of(thread.caller())).unwrap();
    assert_eq!(cache.number_in(hit, 5), None);
    let number = cache.record_in(hit, 5);
    assert_eq!([cache.number_in(hit, 5), cache.number_in(hit, 6)], [Some(number), None]);
}

#[test]
fn the_stack_tells_how_a_hook_came_to_be_nested() {
    let nesting =
        |mut thread: FakeThread, hook: usize| thread.unwinder.nesting(thread.caller(), &(hook - 1..hook), &mut NoNotes);
    assert!(matches!(nesting(FakeThread::three_deep(16), MIDDLE), Nesting::Direct));
    assert!(matches!(nesting(interrupted_thread(), FRAMED), Nesting::Interrupt));
    assert!(matches!(nesting(FakeThread::three_deep(16), FRAMED), Nesting::None));
}
