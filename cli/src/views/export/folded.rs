//! A line for each stack, as flame graph tools read it: `main;parse;grow 4096`.

use super::paths::{Detail, Weighted};
use crate::model::figures::Figure;
use crate::profile::Profile;
use std::io::{self, Write};

pub fn write(out: &mut dyn Write, profile: &Profile, figure: Figure) -> io::Result<()> {
    let weighted = Weighted::of(profile, figure, Detail::Name, true);
    // Rust's array types have the separator in them.
    let names: Vec<_> = weighted.paths.labels.iter().map(|label| label.function.replace(';', ",")).collect();
    weighted.stacks().try_for_each(|(labels, weight)| {
        let frames: Vec<_> = labels.into_iter().map(|label| names[label as usize].as_str()).collect();
        writeln!(out, "{} {weight}", frames.join(";"))
    })
}
