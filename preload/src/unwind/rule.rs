//! How to get from one frame to its caller's, in a word.

/// Where the caller's stack pointer, the CFA, is found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// Nowhere: the code has no unwind information.
    Unknown,
    /// Nowhere: this is the outermost frame.
    Outermost,
    /// Stored at the frame pointer plus the offset, in a frame that realigned the stack.
    Realigned,
    /// In the context that the kernel saved for a signal.
    Signal,
    /// By a rule that only the general unwinder can follow.
    Unusual,
    /// The stack pointer plus the offset.
    StackPointer,
    /// The frame pointer plus the offset.
    FramePointer,
}

/// From the low end: the kind, the save slot in the second byte, and the offset in the upper half.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rule(pub u64);

impl Rule {
    /// No ordinary step reads further below the CFA than this.
    pub const REACH: usize = 128;
    /// The save slot of a frame that leaves the frame pointer alone. It is the return address's, so it can be read.
    pub const NOT_SAVED: i8 = -8;

    pub const AT_ENTRY: Self = Self::new(Kind::StackPointer, 8, Self::NOT_SAVED);

    /// `saved` is where the caller's frame pointer is, from the CFA.
    /// A realigned frame has it where its own frame pointer points.
    pub const fn new(kind: Kind, offset: i32, saved: i8) -> Self {
        Self((offset as u64) << 32 | (saved as u8 as u64) << 8 | kind as u64)
    }

    pub const fn of(kind: Kind) -> Self {
        Self::new(kind, 0, Self::NOT_SAVED)
    }

    #[inline(always)]
    pub fn is(self, kind: Kind) -> bool {
        self.0 as u8 == kind as u8
    }

    /// Of the last two kinds.
    #[inline(always)]
    pub fn is_ordinary(self) -> bool {
        self.0 as u8 >= Kind::StackPointer as u8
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
