//! Recognising call instructions, for a stack that has to be searched.

/// The target of a call instruction.
pub enum Callee {
    At(usize),
    ThroughPointer,
}

/// Decodes the instruction before `return_address` and gives what it calls, past any stub of the linker's.
///
/// The result is `None` if it is no call. `word` reads a word of memory, if that is readable.
pub fn callee_before(return_address: usize, word: impl Fn(usize) -> Option<usize>) -> Option<Callee> {
    let relative = |next: usize, offset| next.wrapping_add_signed(i32::from_le_bytes(offset) as isize);
    let past_stub = |start: usize| {
        const BRANCH_TARGET: usize = 0xfa1e_0ff3;
        let start = if word(start)? & 0xffff_ffff == BRANCH_TARGET { start + 4 } else { start };
        match word(start)?.to_le_bytes() {
            [0xff, 0x25, a, b, c, d, ..] => word(relative(start + 6, [a, b, c, d])),
            [0xf2, 0xff, 0x25, a, b, c, d, _] => word(relative(start + 7, [a, b, c, d])),
            _ => Some(start),
        }
    };
    let code = word(return_address.wrapping_sub(8))?.to_le_bytes();
    let direct = match code {
        [.., 0xe8, a, b, c, d] => past_stub(relative(return_address, [a, b, c, d])),
        [.., 0xff, 0x15, a, b, c, d] => word(relative(return_address, [a, b, c, d])),
        _ => None,
    };
    let is_indirect = [2, 3, 4, 6, 7].iter().any(|length| code[8 - length] == 0xff && code[9 - length] & 0x38 == 0x10);
    direct.map(Callee::At).or(is_indirect.then_some(Callee::ThroughPointer))
}
