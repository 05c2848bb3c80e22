//! Unwind rules: how to get from one frame's registers to its caller's.
//!
//! The unwinder follows three registers: the instruction pointer `ip`, the stack pointer `sp` and the frame pointer
//! `fp`. A frame's canonical frame address, the CFA, is the value that `sp` had before the call that made the frame.
//! Below, `*x` is the word at address `x`, and `ip'`, `sp'` and `fp'` are the caller's registers.
//!
//! ```text
//!   higher addresses   |  the caller's frame   |
//!                      +-----------------------+ <- CFA = sp'
//!                      |  return address, ip'  | <- CFA - 8
//!                      |  ...                  |
//!                      |  saved fp', if any    | <- CFA + save_slot    (fp points here, in a frame that sets it)
//!                      |  locals               |
//!   lower addresses    +-----------------------+ <- sp
//! ```

pub const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
pub const RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;

/// The offsets of the interrupted registers that the kernel saved, from the stack pointer of the signal trampoline.
pub mod signal_frame {
    const fn saved(register: libc::c_int) -> usize {
        std::mem::offset_of!(libc::ucontext_t, uc_mcontext) + register as usize * 8
    }
    pub const PC: usize = saved(libc::REG_RIP);
    pub const STACK_POINTER: usize = saved(libc::REG_RSP);
    pub const FRAME_POINTER: usize = saved(libc::REG_RBP);
}

/// The distance from a frame's CFA to its return address.
pub const RETURN_SLOT: i8 = -8;

/// Gives the address of the return address of the frame with this CFA.
#[inline(always)]
pub const fn return_slot(cfa: usize) -> usize {
    cfa.wrapping_add_signed(RETURN_SLOT as isize)
}

/// Gives the CFA of the frame whose return address is stored at `slot`.
#[inline(always)]
pub const fn cfa_of_return_slot(slot: usize) -> usize {
    slot.wrapping_add_signed(-RETURN_SLOT as isize)
}

/// The way in which a rule finds the caller's registers. The last two kinds are *ordinary*, and take the fast path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum RuleKind {
    /// The code has no unwind tables. The guess is that it has the usual prologue of [`Self::FramePointer`].
    Unknown,
    /// The code has no unwind tables, and is in a module of Go's. There the frame pointer may lead to another stack.
    Go,
    /// The address is in a module's data, so what led to it was no return address.
    NotCode,
    /// The frame has no caller. The stack ends here, and is whole.
    Outermost,
    /// The function has realigned the stack, so the distance to its CFA varies, and it has stored the CFA.
    ///
    /// ```text
    /// sp' = *(fp + offset)        |  return address, ip'  | <- sp' - 8
    /// ip' = *(sp' - 8)            |  padding              |
    /// fp' = *fp                   |  saved fp'            | <- fp
    ///                             |  saved CFA, sp'       | <- fp + offset
    /// ```
    Realigned,
    /// The code is the signal trampoline. The kernel has saved the interrupted registers in a context at `sp`, and
    /// `ip'` is the interrupted instruction itself, not a return address.
    ///
    /// ```text
    /// ip' = *(sp + signal_frame::PC)
    /// sp' = *(sp + signal_frame::STACK_POINTER)
    /// fp' = *(sp + signal_frame::FRAME_POINTER)
    /// ```
    Signal,
    /// The tables give a rule that does not fit in a word, so the fallback unwinder takes the whole stack.
    Unusual,
    /// The frame has a fixed size, as is usual in optimised code.
    ///
    /// ```text
    /// sp' = sp + offset
    /// ip' = *(sp' - 8)
    /// fp' = *(sp' + save_slot), or fp if the frame does not save it
    /// ```
    StackPointer,
    /// The frame has set the frame pointer. After the usual prologue, `offset` is 16 and `save_slot` is -16.
    ///
    /// ```text
    /// sp' = fp + offset
    /// ip' = *(sp' - 8)
    /// fp' = *(sp' + save_slot), or fp if the frame does not save it
    /// ```
    FramePointer,
}

/// The unwind rule for one code address, packed in a word so that threads can share it without a lock.
///
/// ```text
///  63              32 31      16 15         8 7      0
/// |  offset, signed  |  unused  |  save_slot  |  kind  |
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rule(pub u64);

impl Rule {
    /// The furthest that an ordinary step reads below the CFA, in bytes.
    pub const REACH: usize = 128;
    /// The save slot of a frame that leaves the frame pointer alone. It is the return address's, so it can be read.
    pub const NOT_SAVED: i8 = RETURN_SLOT;

    /// The rule at a function's first instruction, when the frame holds only the return address.
    pub const AT_ENTRY: Self = Self::new(RuleKind::StackPointer, -RETURN_SLOT as i32, Self::NOT_SAVED);

    /// Makes a rule. `saved` is the save slot: the distance from the CFA to the caller's frame pointer. A realigned
    /// frame has that where its own frame pointer points, and passes [`Self::NOT_SAVED`].
    pub const fn new(kind: RuleKind, offset: i32, saved: i8) -> Self {
        Self((offset as u64) << 32 | (saved as u8 as u64) << 8 | kind as u64)
    }

    pub const fn of(kind: RuleKind) -> Self {
        Self::new(kind, 0, Self::NOT_SAVED)
    }

    /// Makes the rule of code that has no table, which is of one of the first three kinds.
    pub const fn guess(kind: RuleKind) -> Self {
        Self::new(kind, 16, -16)
    }

    #[inline(always)]
    pub fn lacks_table(self) -> bool {
        self.0 as u8 <= RuleKind::NotCode as u8
    }

    #[inline(always)]
    pub fn is(self, kind: RuleKind) -> bool {
        self.0 as u8 == kind as u8
    }

    /// Tells whether the CFA is a register plus an offset.
    #[inline(always)]
    pub fn is_ordinary(self) -> bool {
        self.0 as u8 >= RuleKind::StackPointer as u8
    }

    #[inline(always)]
    pub fn offset(self) -> isize {
        self.0 as isize >> 32
    }

    #[inline(always)]
    pub fn save_slot(self) -> isize {
        ((self.0 >> 8) as i8).into()
    }

    #[inline(always)]
    pub fn saves_frame_pointer(self) -> bool {
        self.save_slot() != Self::NOT_SAVED.into()
    }
}
