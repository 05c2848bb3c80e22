//! The editions of the rules that choose a stack's frames and its site.

/// An edition of the rules that choose a stack's frames and its site.
///
/// A baseline names its edition, and a trace is judged against it by that one. So a change that would move a site,
/// rename a frame or suppress other leaks goes into a new edition, and leaves the released ones as they are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
#[non_exhaustive]
pub enum SiteRules {
    /// The rules of a baseline that names none.
    #[default]
    First,
    /// The first rules' sites, with the suppressions and the names of folded functions that came with scans. A baseline
    /// has them if it names no rules, but has the figures of a scan.
    FirstWithScans,
    Second,
}

impl SiteRules {
    /// The rules of reports and of new baselines.
    pub const LATEST: Self = Self::Second;

    /// The edition's number, as a baseline has it.
    pub fn number(self) -> u32 {
        match self {
            Self::First | Self::FirstWithScans => 1,
            Self::Second => 2,
        }
    }

    pub(crate) fn numbered(number: u32) -> Option<Self> {
        [Self::First, Self::Second].into_iter().find(|rules| rules.number() == number)
    }
}
