//! Moments of a run, and the window between two of them that the figures cover.

use std::fmt;
use std::str::FromStr;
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
