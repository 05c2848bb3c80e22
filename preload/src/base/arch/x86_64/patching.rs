//! The machine code that leads a function's callers to a hook: the jump that replaces the function's first instructions,
//! and the *stub* that it leads to, which holds those instructions.

use std::arch::asm;
use std::ops::Range;
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{InstDecoder, Instruction, Opcode, Operand, RegSpec};

pub const JUMP_BYTES: usize = 5;
/// The room for one stub.
pub const STUB_BYTES: usize = 128;
/// The farthest that a stub may be from any byte of its function's module.
pub const STUB_REACH: usize = i32::MAX as usize - STUB_BYTES;
/// Where the moved instructions begin in a stub. Calling that address does what the function did.
pub const ORIGINAL_OFFSET: usize = 64;

/// A function's code.
pub struct Code<'a> {
    pub address: usize,
    pub size: usize,
    /// The bytes from its start to the end of its segment.
    pub bytes: &'a [u8],
}

/// A test by which a stub skips its hook: whether the byte at this distance from the thread pointer has this value.
#[derive(Clone, Copy)]
pub struct Bypass {
    pub offset: i32,
    pub value: u8,
}

fn decode(bytes: &[u8]) -> Option<(Instruction, usize)> {
    let instruction = InstDecoder::default().decode_slice(bytes).ok()?;
    Some((instruction, instruction.len().to_const() as usize))
}

fn distance(from: usize, to: usize) -> Option<[u8; 4]> {
    i32::try_from(to.wrapping_sub(from) as isize).ok().map(i32::to_le_bytes)
}

/// Gives the target of a direct jump or call that ends at `next`.
fn branch_target(instruction: &Instruction, next: usize) -> Option<usize> {
    use Opcode::{CALL, JECXZ, JMP, JRCXZ, LOOP, LOOPNZ, LOOPZ, XBEGIN};
    let opcode = instruction.opcode();
    if !opcode.is_jcc() && !matches!(opcode, CALL | JMP | JECXZ | JRCXZ | LOOP | LOOPNZ | LOOPZ | XBEGIN) {
        return None;
    }
    match instruction.operand(0) {
        Operand::ImmediateI8 { imm } => Some(next.wrapping_add_signed(imm.into())),
        Operand::ImmediateI32 { imm } => Some(next.wrapping_add_signed(imm as isize)),
        _ => None,
    }
}

/// Gives the displacement of an operand that is relative to the instruction pointer.
fn displacement(instruction: &Instruction) -> Option<i32> {
    let is_pointer = |base| base == RegSpec::rip() || base == RegSpec::eip();
    (0..instruction.operand_count()).find_map(|position| match instruction.operand(position) {
        Operand::Disp { base, disp } | Operand::DispMasked { base, disp, .. } if is_pointer(base) => Some(disp),
        Operand::MemDeref { base } | Operand::MemDerefMasked { base, .. } if is_pointer(base) => Some(0),
        _ => None,
    })
}

fn has_shadow_stack() -> bool {
    let mut pointer = 0_usize;
    // SAFETY: it only reads a register, and does nothing where there is no shadow stack.
    unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nostack, nomem, preserves_flags)) };
    pointer != 0
}

/// Gives the jump from a function to its stub.
pub fn jump(function: usize, stub: usize) -> Option<[u8; JUMP_BYTES]> {
    let [a, b, c, d] = distance(function + JUMP_BYTES, stub)?;
    Some([0xe9, a, b, c, d])
}

impl Code<'_> {
    /// Gives the function that this one leads to, if it is nothing but a jump.
    pub fn forwards_to(&self) -> Option<usize> {
        let (instruction, length) = decode(self.bytes)?;
        branch_target(&instruction, self.address + length).filter(|_| instruction.opcode() == Opcode::JMP)
    }

    /// Makes the stub that will lie at `address`, or gives `None` if the function's start cannot be moved.
    ///
    /// `hook` gets the function's arguments, then a [`Caller`](super::Caller), then an [`Original`].
    pub fn stub(&self, address: usize, hook: usize, bypass: Bypass) -> Option<Vec<u8>> {
        let mut stub = Stub { address, bytes: Vec::with_capacity(STUB_BYTES) };
        // cmp byte ptr fs:[offset], value; je original
        stub.put(&[&[0x64, 0x80, 0x3c, 0x25], &bypass.offset.to_le_bytes(), &[bypass.value]]);
        stub.refer(&[0x0f, 0x84], address + ORIGINAL_OFFSET)?;
        // movq xmm0, rsp; movq xmm1, rbp; movq xmm2, [original]; jmp [hook]
        stub.put(&[&[0x66, 0x48, 0x0f, 0x6e, 0xc4], &[0x66, 0x48, 0x0f, 0x6e, 0xcd]]);
        stub.refer(&[0xf3, 0x0f, 0x7e, 0x15], address + ORIGINAL_OFFSET - 16)?;
        stub.refer(&[0xff, 0x25], address + ORIGINAL_OFFSET - 8)?;
        stub.bytes.resize(ORIGINAL_OFFSET - 16, 0xcc);
        stub.put(&[&(address + ORIGINAL_OFFSET).to_le_bytes(), &hook.to_le_bytes()]);

        let mut moved = 0;
        while moved < JUMP_BYTES.min(self.size) {
            moved += stub.take_over(self.address + moved, self.bytes.get(moved..)?)?;
        }
        stub.refer(&[0xe9], self.address + moved)?;
        let is_safe = moved <= self.size
            && self.has_room()
            && self.has_no_branch_into(self.address + 1..self.address + moved.max(JUMP_BYTES));
        Some(stub.bytes).filter(|bytes| is_safe && bytes.len() <= STUB_BYTES)
    }

    /// Tells whether the jump fits in the function and the padding that aligns the next.
    fn has_room(&self) -> bool {
        const ALIGNMENT: usize = 16;
        let mut end = self.size;
        while end < JUMP_BYTES && !(self.address + end).is_multiple_of(ALIGNMENT) {
            match self.bytes.get(end..).and_then(decode) {
                Some((padding, length)) if padding.opcode() == Opcode::NOP || self.bytes[end] == 0xcc => end += length,
                _ => break,
            }
        }
        end >= JUMP_BYTES
    }

    fn has_no_branch_into(&self, replaced: Range<usize>) -> bool {
        let mut end = 0;
        while end < self.size {
            let Some((instruction, length)) = self.bytes.get(end..).and_then(decode) else { return false };
            end += length;
            if branch_target(&instruction, self.address + end).is_some_and(|target| replaced.contains(&target)) {
                return false;
            }
        }
        true
    }
}

/// A stub that is being put together.
struct Stub {
    address: usize,
    bytes: Vec<u8>,
}

impl Stub {
    fn put(&mut self, parts: &[&[u8]]) {
        self.bytes.extend(parts.iter().copied().flatten());
    }

    /// Adds an instruction that ends with its distance to `target`.
    fn refer(&mut self, opcode: &[u8], target: usize) -> Option<()> {
        let distance = distance(self.address + self.bytes.len() + opcode.len() + 4, target)?;
        self.put(&[opcode, &distance]);
        Some(())
    }

    /// Adds what does the work of the instruction at `address`, and gives that one's length.
    fn take_over(&mut self, address: usize, code: &[u8]) -> Option<usize> {
        let (instruction, length) = decode(code)?;
        let (code, next) = (&code[..length], address + length);
        let data = displacement(&instruction).map(|by| (by, next.wrapping_add_signed(by as isize)));
        match (instruction.opcode(), branch_target(&instruction, next), data) {
            // A debugger's breakpoint, which it will want to take away again.
            (Opcode::INT, ..) => return None,
            (Opcode::JMP, Some(target), _) => self.refer(&[0xe9], target)?,
            (Opcode::CALL, Some(target), _) => self.call(&[0xe9], target, next)?,
            (Opcode::CALL, _, Some((_, slot))) => self.call(&[0xff, 0x25], slot, next)?,
            (opcode, Some(target), _) if opcode.is_jcc() => {
                let condition = code[length - if length < 6 { 2 } else { 5 }] & 0xf;
                self.refer(&[0x0f, 0x80 | condition], target)?;
            }
            (Opcode::CALL, ..) | (_, Some(_), _) => return None,
            (_, _, Some((old, target))) => {
                let new = distance(self.address + self.bytes.len() + length, target)?;
                // An immediate of one of these sizes follows the displacement. The decoder tells which try is right.
                let moved = [0, 1, 2, 4].into_iter().find_map(|immediate| {
                    let (before, rest) = code.split_at(length.checked_sub(4 + immediate)?);
                    let moved = [before, &new, rest.strip_prefix(&old.to_le_bytes())?].concat();
                    (displacement(&decode(&moved)?.0)?.to_le_bytes() == new).then_some(moved)
                })?;
                self.put(&[&moved]);
            }
            _ => self.put(&[code]),
        }
        Some(length)
    }

    /// Adds a call that returns to the function itself, since no unwinder knows the stub.
    fn call(&mut self, jump: &[u8], target: usize, return_address: usize) -> Option<()> {
        if has_shadow_stack() {
            return None;
        }
        // push [the word after the jump]
        self.put(&[&[0xff, 0x35], &(jump.len() as u32 + 4).to_le_bytes()]);
        self.refer(jump, target)?;
        self.put(&[&return_address.to_le_bytes()]);
        Some(())
    }
}

/// The code that does what a patched function did. It travels as a float, as a [`Caller`](super::Caller) does.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Original(f64);

impl Original {
    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.to_bits() as usize
    }
}

/// What [`hook_that_may_throw`] keeps of a call.
#[repr(C)]
pub struct SavedCall {
    pub arguments: [usize; 3],
    pub caller: super::Caller,
    pub original: Original,
    /// A word for the hook's own use.
    pub kept: usize,
}

/// Gives a hook that calls the original with no frame of Rust's above it, so that it may throw.
///
/// `$before` gets the [`SavedCall`], and `$after` that and the result. `$personality` is called by an unwinder instead.
macro_rules! hook_that_may_throw {
    ($before:path, $after:path, $personality:path) => {{
        #[unsafe(naked)]
        unsafe extern "C" fn hook() {
            std::arch::naked_asm!(
                ".cfi_startproc", ".cfi_personality 0x1b, {personality}",
                "sub rsp, 56", ".cfi_adjust_cfa_offset 56",
                "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
                "movq [rsp + 24], xmm0", "movq [rsp + 32], xmm1", "movq [rsp + 40], xmm2",
                "mov rdi, rsp", "call {before}",
                "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]", "call [rsp + 40]",
                "mov rdi, rsp", "mov rsi, rax", "call {after}",
                "add rsp, 56", ".cfi_adjust_cfa_offset -56", "ret", ".cfi_endproc",
                before = sym $before, after = sym $after, personality = sym $personality
            )
        }
        hook as *const () as usize
    }};
}
pub(crate) use hook_that_may_throw;

#[cfg(test)]
mod tests {
    use super::*;

    const FUNCTION: usize = 0x1000;
    const STUB: usize = 0x2000 - ORIGINAL_OFFSET;

    /// Gives the moved instructions, which lie 0x1000 bytes after the function.
    fn moved(bytes: &[u8], size: usize) -> Option<Vec<u8>> {
        let stub = Code { address: FUNCTION, size, bytes }.stub(STUB, 0, Bypass { offset: 0, value: 0 })?;
        Some(stub[ORIGINAL_OFFSET..].to_vec())
    }

    #[test]
    fn moved_instructions_lead_where_they_did() {
        let back = [0xe9, 0xfb, 0xef, 0xff, 0xff];
        // cmp dword ptr [rip + 0x10], 0x10; ret
        let compare = [0x81, 0x3d, 0x10, 0, 0, 0, 0x10, 0, 0, 0, 0xc3];
        assert_eq!(
            moved(&compare, 11).unwrap(),
            [&[0x81, 0x3d, 0x10, 0xf0, 0xff, 0xff, 0x10, 0, 0, 0][..], &back].concat()
        );
        // test rdi, rdi; je +1; nop; ret
        let branch = moved(&[0x48, 0x85, 0xff, 0x74, 1, 0x90, 0xc3], 7).unwrap();
        assert_eq!(branch, [0x48, 0x85, 0xff, 0x0f, 0x84, 0xfd, 0xef, 0xff, 0xff, 0xe9, 0xf7, 0xef, 0xff, 0xff]);
        // push rax; call +0x100; ret
        let call = moved(&[0x50, 0xe8, 0, 1, 0, 0, 0xc3], 7).unwrap();
        assert_eq!(call[..12], [0x50, 0xff, 0x35, 5, 0, 0, 0, 0xe9, 0xfa, 0xf0, 0xff, 0xff]);
        assert_eq!(call[12..20], 0x1006_usize.to_le_bytes());
        // A short jump, and padding.
        assert_eq!(moved(&[0xeb, 0x0e, 0x0f, 0x1f, 0], 2).unwrap()[..5], [0xe9, 0x0b, 0xf0, 0xff, 0xff]);
    }

    #[test]
    fn what_cannot_be_moved_is_refused() {
        for (why, bytes, size) in [
            ("another function follows", &[0x31, 0xc0, 0xc3, 0x55, 0x5d, 0xc3][..], 3),
            ("a loop begins in the first bytes", &[0x31, 0xc0, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3], 8),
            ("a breakpoint", &[0xcc, 0x90, 0x90, 0x90, 0x90, 0xc3], 6),
            ("a call through a register", &[0x50, 0xff, 0xd7, 0x58, 0x90, 0xc3], 6),
            ("a branch with no long form", &[0xe3, 3, 0x90, 0x90, 0x90, 0xc3], 6),
            ("no instruction", &[0x90, 0x90, 0x90, 0x90, 0x90, 0x06], 6),
        ] {
            assert_eq!(moved(bytes, size), None, "{why}");
        }
    }
}
