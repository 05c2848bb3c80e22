//! The values of `--group-by`. They are defined here so that `profile` need not know of the command line.

use crate::profile::{GroupBy, ScanGrouping};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use std::sync::LazyLock;

impl ValueEnum for GroupBy {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Site, Self::Function, Self::File, Self::Module, Self::Thread, Self::Process, Self::Name]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.noun()))
    }
}

/// What `report` groups by: something that a stack tells, or something that only a scan does.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    Stacks(GroupBy),
    /// The innermost frame in the user's own code.
    Own,
    Scan(ScanGrouping),
}

impl Grouping {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Stacks(grouping) => grouping.noun(),
            Self::Own => "own",
            Self::Scan(grouping) => grouping.noun(),
        }
    }

    /// How the stacks are grouped before any scan regroups their blocks.
    pub fn of_stacks(self) -> GroupBy {
        if let Self::Stacks(grouping) = self { grouping } else { GroupBy::Site }
    }

    pub fn of_scan(self) -> Option<ScanGrouping> {
        if let Self::Scan(grouping) = self { Some(grouping) } else { None }
    }
}

impl ValueEnum for Grouping {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Grouping>> = LazyLock::new(|| {
            let of_stacks = GroupBy::value_variants().iter().copied().map(Grouping::Stacks);
            of_stacks
                .chain([Grouping::Own])
                .chain([ScanGrouping::Root, ScanGrouping::Type].map(Grouping::Scan))
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.noun()))
    }
}
