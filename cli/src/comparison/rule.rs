//! Rules, and how they are spelled.

use super::summary::RunSpan;
use super::tolerance::NoiseFloor;
use crate::model::metrics::Metric;
use crate::profile::Moment;
use crate::suppressions::Pattern;
use crate::user_text::{self, quoted};
use std::fmt;
use std::str::FromStr;
use track_format::settings::parse_size;

/// A limit on one metric, which is typed as `[HEAP:]METRIC>LIMIT`.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub heap: Option<String>,
    pub metric: Metric,
    pub limit: Limit,
    /// The condition as it was typed.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    Absolute(i64),
    Increase(i64),
    /// An increase, in millionths of the base.
    Share(i64),
}

impl Limit {
    pub fn needs_base(self) -> bool {
        !matches!(self, Self::Absolute(_))
    }

    /// The highest value that passes. Any share of a zero base is zero, so only the noise floor is then allowed.
    pub fn allowed(self, base: i64, noise: i64) -> i64 {
        let increase = match self {
            Self::Absolute(limit) => return limit,
            Self::Increase(amount) => amount,
            Self::Share(share) => {
                (i128::from(base).abs() * i128::from(share) / 1_000_000).try_into().unwrap_or(i64::MAX)
            }
        };
        base.saturating_add(increase.max(noise))
    }
}

/// Parses a size such as `10 MiB`, or a count such as `1_000` or `10k`.
pub fn parse_amount(text: &str, is_bytes: bool) -> Result<i64, String> {
    let text = text.trim();
    // `1,500` and `1.500` are each a thousand times more in some countries than in others.
    if text.contains(',') || (text.contains('.') && text.ends_with(|c: char| c.is_ascii_digit())) {
        return Err(format!("{} is ambiguous; group digits as in 1_500, and write fractions as in 1.5k", quoted(text)));
    }
    let amount = match text.ends_with(['k', 'K', 'm', 'M', 'g', 'G']) {
        _ if is_bytes => parse_size(text),
        // Counts go by thousands, as kB and MB do.
        true => parse_size(&format!("{text}B")),
        false => parse_size(text).filter(|_| text.ends_with(|c: char| c.is_ascii_digit())),
    };
    let wanted = if is_bytes { "a size, such as 4096, 64kB or 10MiB" } else { "a count, such as 100, 1_000 or 10k" };
    amount.and_then(|amount| amount.try_into().ok()).ok_or_else(|| format!("{} is not {wanted}", quoted(text)))
}

fn parse_limit(text: &str, metric: Metric) -> Result<Limit, String> {
    let increase = text.strip_prefix('+').map(str::trim);
    match (increase, increase.unwrap_or(text).strip_suffix('%').map(str::trim)) {
        (None, None) => parse_amount(text, metric.is_bytes()).map(Limit::Absolute),
        (Some(amount), None) => parse_amount(amount, metric.is_bytes()).map(Limit::Increase),
        (None, Some(_)) => Err(format!("a percentage is an increase over the base, as in +5%; not {}", quoted(text))),
        (Some(_), Some(percent)) => match percent.replace('_', "").parse::<f64>() {
            Ok(percent) if percent.is_finite() && percent >= 0.0 => Ok(Limit::Share((percent * 1e4).round() as i64)),
            _ => Err(format!("{} is not a percentage, such as +5% or +0.5%", quoted(text))),
        },
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((subject, limit)) = text.rsplit_once('>').filter(|(_, limit)| !limit.starts_with('=')) else {
            let hint = if text.contains(['<', '=']) { "says with `>` when to fail" } else { "needs quotes in a shell" };
            return Err(format!("{} is not a rule; one is like 'peak_bytes>10MiB', and {hint}", quoted(text)));
        };
        let (heap, name) = subject.rsplit_once(':').map_or((None, subject), |(heap, name)| (Some(heap.trim()), name));
        let metric = Metric::from_name(&user_text::plain_name(name))
            .ok_or_else(|| user_text::unknown("figure", name.trim(), Metric::ALL.iter().map(|metric| metric.name())))?;
        let limit = parse_limit(limit.trim(), metric)?;
        Ok(Self { heap: heap.map(str::to_owned), metric, limit, text: text.trim().to_owned() })
    }
}

/// A condition, and what it is held against. What is `None` is as the command line says.
#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub condition: Condition,
    pub scope: RuleScope,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct RuleScope {
    pub name: Option<String>,
    pub heap: Option<String>,
    pub process: Option<String>,
    pub since: Option<Moment>,
    pub at: Option<Moment>,
    pub site: Option<Pattern>,
    /// Whether each site is held to the limit by itself, and not their sum.
    pub each: bool,
    pub noise: NoiseFloor,
}

impl From<Condition> for Rule {
    fn from(condition: Condition) -> Self {
        Self { condition, scope: RuleScope::default() }
    }
}

impl Rule {
    pub fn heap<'a>(&'a self, default: &'a str) -> &'a str {
        self.condition.heap.as_deref().or(self.scope.heap.as_deref()).unwrap_or(default)
    }

    pub fn span(&self, default: &RunSpan) -> RunSpan {
        let RuleScope { process, since, at, .. } = self.scope.clone();
        let mut span = default.clone();
        span.process = process.or(span.process);
        span.window.since = since.unwrap_or(span.window.since);
        span.window.at = at.unwrap_or(span.window.at);
        span
    }

    pub fn is_about_sites(&self) -> bool {
        self.scope.site.is_some() || self.scope.each
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RuleScope { name, heap, process, since, at, site, each, .. } = &self.scope;
        let limits = [
            heap.as_ref().map(|heap| format!("heap {heap}")),
            process.as_ref().map(|process| format!("process {process}")),
            site.as_ref().map(|site| format!("{} {}", if *each { "each site" } else { "site" }, site.as_str())),
            (*each && site.is_none()).then(|| "each site".to_owned()),
            since.as_ref().map(|since| format!("since {since}")),
            at.as_ref().map(|at| format!("at {at}")),
        ];
        if let Some(name) = name {
            write!(f, "{name}: ")?;
        }
        f.write_str(&self.condition.text)?;
        let limits: Vec<_> = limits.into_iter().flatten().collect();
        if limits.is_empty() { Ok(()) } else { write!(f, " ({})", limits.join(", ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_as_people_type_them() {
        for (text, limit) in [
            ("peak_bytes>10MB", Limit::Absolute(10_000_000)),
            (" peak_bytes > 10 MiB ", Limit::Absolute(10 << 20)),
            ("Peak-Bytes>10m", Limit::Absolute(10 << 20)),
            ("mmap: peak_bytes>1_000", Limit::Absolute(1000)),
            ("leaked_bytes>+0", Limit::Increase(0)),
            ("allocations > + 1.5k", Limit::Increase(1500)),
            ("peak_bytes>+0.5 %", Limit::Share(5000)),
        ] {
            assert_eq!(text.parse::<Condition>().unwrap().limit, limit, "{text}");
        }
    }

    #[test]
    fn mistakes_name_their_remedy() {
        for (text, remedy) in [
            ("peak_byts>1", "the nearest valid one is `peak_bytes`"),
            ("peak>1", "the nearest valid one is `peak_bytes`"),
            ("leaks>1", "the nearest valid one is `leaked_bytes`"),
            ("peak_bytes", "needs quotes"),
            ("peak_bytes<1", "says with `>`"),
            ("peak_bytes>=1", "says with `>`"),
            ("peak_bytes>5%", "as in +5%"),
            ("peak_bytes>+nan%", "not a percentage"),
            ("peak_bytes>1,500", "ambiguous"),
            ("peak_bytes>1.000", "ambiguous"),
            ("peak_bytes>-1", "not a size"),
            ("peak_bytes>", "not a size"),
            ("allocations>10MB", "not a count"),
        ] {
            let message = text.parse::<Condition>().unwrap_err();
            assert!(message.contains(remedy), "{text}: {message}");
        }
    }

    #[test]
    fn a_share_is_of_the_size_of_the_base() {
        let allowed = |base, noise| Limit::Share(50_000).allowed(base, noise);
        assert_eq!([allowed(1000, 0), allowed(-1000, 0), allowed(0, 0), allowed(0, 64)], [1050, -950, 0, 64]);
    }
}
