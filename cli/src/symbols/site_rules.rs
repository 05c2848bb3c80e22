//! The editions of the rules that choose a stack's frames and its site.

/// An edition of the rules that choose a stack's frames and its site.
///
/// A baseline names its edition, and a trace is judged against it by that one. So a change that would move a site or
/// rename a frame goes into a new edition, and leaves the released ones as they are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
#[non_exhaustive]
pub enum SiteRules {
    /// The rules of a baseline that names none.
    #[default]
    First = 1,
    Second = 2,
}

impl SiteRules {
    /// The rules of reports and of new baselines.
    pub const LATEST: Self = Self::Second;

    /// The edition's number, as a baseline has it.
    pub fn number(self) -> u32 {
        self as u32
    }

    pub(crate) fn numbered(number: u32) -> Option<Self> {
        [Self::First, Self::Second].into_iter().find(|rules| rules.number() == number)
    }
}
