//! Noticing that a thread runs on a stack that is a local array on its own stack, as a handler or a coroutine may.
//!
//! The frames that it has left then lie below its stack pointer, and are still in use.

use super::glibc::Layout;
use super::pages::Memory;
use crate::base::loader;
use std::ops::Range;

const WORDS_AT_ONCE: usize = 1024;

/// Gives the address to which a function that was started by `makecontext` returns. It is on every such stack.
pub fn coroutine_end(layout: &Layout) -> Option<usize> {
    type MakeContext = unsafe extern "C" fn(*mut libc::ucontext_t, usize, libc::c_int, ...);
    let make_context = layout.make_context?;
    let library = loader::find(make_context)?.range;
    let mut stack = [0_usize; 32];
    // SAFETY: zeroes are a valid context. The function only writes to it and to the top of its stack, and nothing runs it.
    unsafe {
        let mut context: libc::ucontext_t = std::mem::zeroed();
        context.uc_stack.ss_sp = stack.as_mut_ptr().cast();
        context.uc_stack.ss_size = size_of_val(&stack);
        std::mem::transmute::<usize, MakeContext>(make_context)(&raw mut context, 0, 0);
    }
    stack.into_iter().find(|word| library.contains(word))
}

/// Tells whether `pointer` is in such an array on `stack`. The sign of that, above it, is a `stack_t` that describes the
/// array, as in a signal's frame, or the result of [`coroutine_end`].
pub fn is_in_use(memory: &Memory, stack: &Range<usize>, pointer: usize, coroutine_end: Option<usize>) -> bool {
    let is_sign = |&[start, flags, size]: &[usize; 3]| {
        let holds_pointer = (stack.start..=pointer).contains(&start) && size > pointer - start;
        // The rest of the flags' word is padding. The one flag besides the lowest two is the highest.
        holds_pointer && size <= stack.end - start && flags & 0x7fff_fffc == 0 || Some(start) == coroutine_end
    };
    let mut words = [0; WORDS_AT_ONCE];
    let mut at = pointer & !7;
    loop {
        let count = memory.read(at, &mut words[..((stack.end - at) / 8).min(WORDS_AT_ONCE)]);
        if words[..count].windows(3).filter_map(<[usize]>::first_chunk).any(is_sign) {
            return true;
        }
        if count < WORDS_AT_ONCE {
            return false;
        }
        at += 8 * (count - 2);
    }
}
