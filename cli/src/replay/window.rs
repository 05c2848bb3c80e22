//! The span of a run that the figures cover.

use super::blocks::Birth;
use std::fmt;
use std::str::FromStr;
use track_format::process::ProcessId;
use track_format::settings::parse_duration;

/// A moment of a run, as users name it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Moment {
    Start,
    Peak,
    End,
    /// Microseconds since the start of the run.
    Time(u64),
    /// The first mark with this label.
    Mark(String),
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match (&*text.to_ascii_lowercase(), text.strip_prefix("mark:"), parse_duration(text)) {
            ("start", ..) => Self::Start,
            ("peak", ..) => Self::Peak,
            ("end", ..) => Self::End,
            (_, Some(label), _) => Self::Mark(label.to_owned()),
            (.., Some(time)) => Self::Time((time.as_secs_f64() * 1e6).round() as u64),
            _ => return Err("a moment is start, peak, end, a time with its unit (12.5s), or mark:LABEL".to_owned()),
        })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::Peak => f.write_str("peak"),
            Self::End => f.write_str("end"),
            Self::Time(us) => write!(f, "{}s", *us as f64 / 1e6),
            Self::Mark(label) => write!(f, "mark:{label}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Window {
    pub since: Moment,
    pub at: Moment,
}

impl Default for Window {
    fn default() -> Self {
        Self { since: Moment::Start, at: Moment::End }
    }
}

impl Window {
    pub fn is_whole_run(&self) -> bool {
        *self == Self::default()
    }
}

/// A moment as one process's replay recognises it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Boundary {
    /// The first tick at or after this time.
    Time(u64),
    /// Just after this allocation; 0 is the start.
    Birth(Birth),
    Mark(String),
    End,
}

/// A moment placed in a run: exactly in the process where it happened, and by its time in the others.
#[derive(Debug, Clone)]
pub(super) struct Placed {
    pub exact: Option<(ProcessId, Boundary)>,
    pub elsewhere: Boundary,
}

impl Placed {
    pub fn everywhere(boundary: Boundary) -> Self {
        Self { exact: None, elsewhere: boundary }
    }

    pub fn boundary_in(&self, process: ProcessId) -> Boundary {
        match &self.exact {
            Some((owner, boundary)) if *owner == process => boundary.clone(),
            _ => self.elsewhere.clone(),
        }
    }
}
