//! Numbers as people read them.

use crate::model::figures::{Figure, FigureInfo, FigureUnit, Variances};
use crate::model::metrics::Metric;

/// A size, as in `512 B`, `23.8 MiB` and `471 KiB`.
pub fn bytes(count: i64) -> String {
    let mut scaled = count as f64;
    for unit in ["B", "KiB", "MiB", "GiB", "TiB", "PiB"] {
        if scaled.abs() < 1023.5 {
            let decimals = usize::from(unit != "B" && scaled.abs() < 99.95);
            return format!("{scaled:.decimals$} {unit}");
        }
        scaled /= 1024.0;
    }
    format!("{scaled:.1} EiB")
}

/// The parts of a whole, as bare numbers in the unit that [`bytes`] gives the whole.
/// They are rounded so that they add up.
pub fn parts<const N: usize>(parts: [u64; N]) -> [String; N] {
    let mut whole: f64 = parts.iter().map(|&part| part as f64).sum();
    let mut unit = 1.0;
    while whole >= 1023.5 {
        whole /= 1024.0;
        unit *= 1024.0;
    }
    let decimals = usize::from(unit != 1.0 && whole < 99.95);
    let mut sum = 0.0;
    let mut shown = 0.0;
    parts.map(|part| {
        sum += part as f64 / unit;
        let before = std::mem::replace(&mut shown, format!("{sum:.decimals$}").parse().unwrap_or(sum));
        format!("{:.decimals$}", shown - before)
    })
}

/// A number with its digits grouped, as in `724,310`.
pub fn count(count: i64) -> String {
    let digits = count.unsigned_abs().to_string();
    let mut grouped = String::from(if count < 0 { "-" } else { "" });
    for (position, digit) in digits.chars().enumerate() {
        if position != 0 && (digits.len() - position).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// A number and its noun, as in `1 site` and `3 other processes`.
pub fn counted(number: i64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

impl FigureUnit {
    /// An amount in this unit, rounded if it is a size.
    pub(crate) fn format(self, value: i64) -> String {
        match self {
            Self::Bytes => bytes(value),
            Self::Count => count(value),
        }
    }
}

impl FigureInfo {
    /// A value in the figure's unit, with a `+` if the figure has a sign.
    pub(crate) fn format(&self, value: i64) -> String {
        let sign = if self.signed && value > 0 { "+" } else { "" };
        format!("{sign}{}", self.unit.format(value))
    }
}

impl Metric {
    /// A value with a `~` if it is an estimate, and its standard error or nothing.
    pub fn marked(self, value: i64, errors: &Variances) -> [String; 2] {
        let value = self.info().format(value);
        match self.standard_error(errors) {
            Some(error) => [format!("~{value}"), format!("±{}", self.info().unit.format(error))],
            None => [value, String::new()],
        }
    }

    /// A value and its standard error in one string.
    pub fn estimate(self, value: i64, errors: &Variances) -> String {
        self.marked(value, errors).join(" ").trim_end().to_owned()
    }
}

/// A figure in its own unit. Growth shows its sign.
pub fn figure(figure: Figure, value: i64) -> String {
    figure.info().format(value)
}

/// A figure with a `~` if it is an estimate, and its standard error, as in `±1.2 MiB`, or nothing.
pub fn marked(which: Figure, value: i64, errors: &Variances) -> [String; 2] {
    which.metric().marked(value, errors)
}

/// A figure and its standard error in one string; see [`marked`].
pub fn estimate(which: Figure, value: i64, errors: &Variances) -> String {
    which.metric().estimate(value, errors)
}

/// A share of a whole. It is rounded, but never to nothing or to everything.
pub fn percent(part: i64, whole: i64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if part == 0 || whole == 0 => "0%".to_owned(),
        ..1.0 => "<1%".to_owned(),
        share if share > 99.0 && part < whole => ">99%".to_owned(),
        share => format!("{share:.0}%"),
    }
}

/// A length of time, as in `250 ms` and `11 min 40 s`.
pub fn duration(microseconds: u64) -> String {
    let seconds = microseconds / 1_000_000;
    match seconds {
        0 if microseconds < 9950 => format!("{:.1} ms", microseconds as f64 / 1e3),
        0 => format!("{} ms", microseconds / 1000),
        1..600 => format!("{:.1} s", microseconds as f64 / 1e6),
        600..7200 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_round_without_misleading() {
        let sizes = [0, 1023, 1024, -1536, 482_304, (1 << 20) - 1, i64::MIN].map(bytes);
        assert_eq!(sizes, ["0 B", "1023 B", "1.0 KiB", "-1.5 KiB", "471 KiB", "1.0 MiB", "-8.0 EiB"]);
        assert_eq!([0, 999, -1000, 724_310].map(count), ["0", "999", "-1,000", "724,310"]);
        assert_eq!([0, 1, 840, 999, 1000].map(|part| percent(part, 1000)), ["0%", "<1%", "84%", ">99%", "100%"]);
        assert_eq!(parts([1400, 1400, 1400]), ["1.4", "1.3", "1.4"]);
        let times = [1500, 250_000, 42_100_000, 700_000_000].map(duration);
        assert_eq!(times, ["1.5 ms", "250 ms", "42.1 s", "11 min 40 s"]);
        assert_eq!([counted(1, "site"), counted(2, "process")], ["1 site", "2 processes"]);
    }
}
