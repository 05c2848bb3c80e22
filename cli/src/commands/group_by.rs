//! The values of `--group-by`. They are defined here so that `profile` need not know of the command line.

use crate::profile::GroupBy;
use clap::ValueEnum;
use clap::builder::PossibleValue;

impl ValueEnum for GroupBy {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Site, Self::Function, Self::File, Self::Module, Self::Thread, Self::Process, Self::Name]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.noun()))
    }
}
