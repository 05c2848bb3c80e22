//! How to get from one frame to its caller's, in a word.

/// Where the caller's stack pointer, the CFA, is found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
pub enum Kind {
    /// The stack pointer plus `offset`.
    StackPointer,
    /// The frame pointer plus `offset`.
    FramePointer,
    /// Stored at the frame pointer plus `offset`, in a frame that realigned the stack.
    Realigned,
    /// In the context that the kernel saved for a signal.
    Signal,
    /// Nowhere: this is the outermost frame.
    Outermost,
    /// The code has no unwind information.
    Unknown,
    /// By a rule that only the general unwinder can follow.
    Unusual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Rule {
    pub kind: Kind,
    /// Where the caller's frame pointer is saved, from the CFA; 0 if this frame leaves the register alone.
    /// A realigned frame saves it where its own frame pointer points.
    pub saved_frame_pointer: i16,
    pub offset: i32,
}

impl Rule {
    pub const fn of(kind: Kind) -> Self {
        Self { kind, saved_frame_pointer: 0, offset: 0 }
    }

    pub fn to_word(self) -> u64 {
        // SAFETY: eight bytes with no padding.
        unsafe { std::mem::transmute(self) }
    }

    /// # Safety
    /// The word came from [`Self::to_word`].
    #[inline(always)]
    pub unsafe fn from_word(word: u64) -> Self {
        // SAFETY: by the caller.
        unsafe { std::mem::transmute(word) }
    }
}
