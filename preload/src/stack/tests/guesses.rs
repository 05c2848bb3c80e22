//! Walks that go on by frame pointers.

use super::*;

const OTHER_GENERATED: usize = GENERATED + 0x100;

fn generated(return_address: usize) -> Frame {
    Frame::new(0, return_address as u64 - 1)
}

/// Makes a thread in `LEAF`, called from `GENERATED`, `OTHER_GENERATED`, `BARE`, `MIDDLE` and `MAIN`.
fn through_generated_code(depth: usize) -> FakeThread {
    let mut thread = FakeThread::with_depth(depth);
    thread.frame_pointer = thread.address(30);
    thread.set(30, thread.address(40));
    thread.set(40, thread.address(50));
    thread.set_returns(&[(INNERMOST, LEAF), (22, GENERATED), (32, OTHER_GENERATED), (42, BARE), (52, MIDDLE)]);
    thread.set_returns(&[(56, MAIN)]);
    thread
}

fn whole() -> Vec<Frame> {
    [&[frame(LEAF), generated(GENERATED), generated(OTHER_GENERATED)], &frames([BARE, MIDDLE, MAIN])[..]].concat()
}

fn broken_after(count: usize) -> Vec<Frame> {
    ending_in(whole()[..count].to_vec(), Frame::BROKEN)
}

#[test]
fn frame_pointers_lead_through_generated_code_and_back_to_tables() {
    assert_eq!(through_generated_code(16).unwind(), whole());
    assert_eq!(through_generated_code(6).unwind(), whole());
    assert_eq!(through_generated_code(3).unwind(), ending_in(whole()[..3].to_vec(), Frame::CUT));
}

#[test]
fn a_frame_pointer_is_followed_only_outwards_on_the_threads_own_stack() {
    let elsewhere = FakeThread::three_deep(16).address(24);
    let wild = |thread: &FakeThread| {
        let [below, unaligned, last] = [thread.address(10), thread.address(60) + 4, thread.address(WORDS - 1)];
        [0, 1 << 63, usize::MAX - 7, elsewhere, below, unaligned, last, last + 8]
    };
    for choice in 0..8 {
        let mut thread = through_generated_code(16);
        thread.frame_pointer = wild(&thread)[choice];
        assert_eq!(thread.unwind(), broken_after(2), "{choice}");
        thread.frame_pointer = thread.address(30);
        assert_eq!(thread.unwind(), whole(), "{choice}");

        let mut thread = through_generated_code(16);
        thread.set(50, wild(&thread)[choice]);
        thread.set_returns(&[(52, FRAMED)]);
        assert_eq!(thread.unwind(), [&whole()[..4], &[frame(FRAMED), Frame::BROKEN]].concat(), "{choice}");
    }
}

#[test]
fn a_circle_of_frame_pointers_is_not_followed() {
    for back_to in [30, 40, 50] {
        let mut thread = through_generated_code(WORDS);
        thread.set(50, thread.address(back_to));
        thread.set_returns(&[(52, BARE)]);
        assert_eq!(thread.unwind(), [&whole()[..4], &[frame(BARE), Frame::BROKEN]].concat());
    }
}

#[test]
fn a_guess_that_finds_no_code_gives_no_frame() {
    let mut thread = through_generated_code(16);
    for no_code in [0, 8, DATA, thread.address(100)] {
        thread.set_returns(&[(32, no_code)]);
        assert_eq!(thread.unwind(), broken_after(2), "{no_code:#x}");
    }
    thread.set_returns(&[(32, OTHER_GENERATED)]);
    thread.set(30, 7);
    assert_eq!(thread.unwind(), broken_after(2));
    thread.set(30, thread.address(40));
    assert_eq!(thread.unwind(), whole());
}

#[test]
fn nothing_is_guessed_on_a_coroutines_stack() {
    let mut thread = through_generated_code(16);
    thread.unwinder.own_stack = OwnStack::ending_at(thread.address(2 * WORDS));
    assert_eq!(thread.unwind(), broken_after(2));
}

#[test]
fn guessed_stacks_are_reused_and_cached_until_a_word_changes() {
    let (mut thread, mut cache) = (through_generated_code(16), StackCache::new());
    assert_eq!([thread.look_up(&mut cache), thread.look_up(&mut cache)], [None, Some(0)]);
    thread.remove_rule(MIDDLE);
    assert_eq!(thread.unwind_change(), (6, Vec::new()));

    thread.set_returns(&[(32, GENERATED)]);
    assert_eq!([thread.look_up(&mut cache), thread.look_up(&mut cache)], [None, Some(1)]);
    assert_eq!(thread.unwind()[1..4], [generated(GENERATED), generated(GENERATED), frame(BARE)]);
    thread.set(30, thread.address(50));
    assert_eq!(thread.look_up(&mut cache), None);
    assert_eq!(thread.unwind()[2..], [generated(GENERATED), frame(MIDDLE), frame(MAIN)]);
}

#[test]
fn go_alone_is_followed_to_another_stack_where_no_frame_pointer_ends_it_whole() {
    let mut goroutine = FakeThread::with_depth(16);
    goroutine.set(30, goroutine.address(40));
    goroutine.set_returns(&[(32, GO), (42, GO)]);
    let unwind_from = |caller, frame_pointer| {
        let mut thread = FakeThread::with_depth(16);
        thread.frame_pointer = frame_pointer;
        thread.set_returns(&[(INNERMOST, LEAF), (22, caller)]);
        thread.unwind()
    };
    let start = goroutine.address(30);
    assert_eq!(unwind_from(GO, start), frames([LEAF, GO, GO, GO]));
    assert_eq!(unwind_from(BARE, start), ending_in(frames([LEAF, BARE]), Frame::BROKEN));
    assert_eq!(unwind_from(GO, goroutine.address(WORDS)), ending_in(frames([LEAF, GO]), Frame::BROKEN));
    goroutine.set(40, start);
    assert_eq!(unwind_from(GO, start), ending_in(frames([LEAF, GO, GO, GO]), Frame::BROKEN));
}

#[test]
fn a_stack_of_random_words_ends_within_its_memory() {
    let (mut thread, mut state) = (FakeThread::with_depth(2 * WORDS), 1_usize);
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % below
    };
    let code = [GENERATED, BARE, LEAF, OTHER_LEAF, FRAMED, REALIGNED, TRAMPOLINE, UNUSUAL, DATA, MAIN];
    let mut deepest = 0;
    for _ in 0..2000 {
        for position in 0..WORDS {
            let near = thread.address(position + random(40)) - 32;
            thread.set(position, if random(2) == 0 { near } else { code[random(code.len())] });
        }
        thread.set_returns(&[(INNERMOST, BARE)]);
        thread.frame_pointer = thread.address(random(WORDS + 8));
        let stack = thread.unwind();
        assert!(stack.len() < WORDS && !stack.contains(&Frame::CUT), "{stack:?}");
        deepest = deepest.max(stack.len());
    }
    assert!(deepest > 4, "{deepest}");
}
