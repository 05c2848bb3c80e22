//! Compares runs and judges them by rules. `docs/guide/ci.md` describes it for users.
//!
//! A profile becomes a [`Summary`], whose names hold across builds, and a baseline is a summary as text. Everything
//! later sees only summaries, which is why a baseline and its trace give the same result.
//!
//! These types have the metrics of [`Figures`](crate::figures::Figures). The command also compares those of scans.

mod methods;
mod twins;

pub use crate::comparison::{
    CallerPath, ChangeStatus, Flaw, FlawKind, Limit, Notice, RunSpan, SiteFate, SiteKey, SourceLine, parse_amount,
};
pub use methods::magnitude;
pub(super) use twins::Twin;
pub use twins::{
    Breach, ComparedRun, Condition, Gate, HeapChange, HeapSites, Measurement, NoiseFloor, PathChange, Rule,
    RuleOutcome, SiteChange, SpanSummary, Summary, Verdict,
};

#[doc(hidden)]
pub use self::{
    ChangeStatus as Standing, ComparedRun as Side, Measurement as Measure, RuleOutcome as Outcome, RunSpan as Span,
    SiteFate as Difference, SourceLine as Spot,
};

/// A summary as text.
pub mod baseline {
    use super::{Summary, Twin};
    use crate::comparison::baseline as current;
    pub use crate::comparison::baseline::is_baseline;
    use crate::user_text::LineError;
    use std::io::{self, Write};

    pub fn parse(bytes: &[u8]) -> Result<Summary, LineError> {
        Ok(Summary::of_current(&current::parse(bytes)?))
    }

    pub fn write(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
        current::write(out, &summary.current())
    }
}

/// Rules in TOML.
pub mod budget {
    use super::Twin;
    use super::methods::require_figure;
    pub use super::twins::Budget;
    use std::path::PathBuf;

    /// The rules of all the files. Of two noise floors, the first counts.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Budget> {
        let budget = crate::comparison::budget::read(paths)?;
        for rule in &budget.rules {
            require_figure(&rule.condition).map_err(anyhow::Error::msg)?;
        }
        Ok(Budget::of_current(&budget))
    }
}
