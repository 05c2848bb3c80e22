//! Parsers for the values of flags.

use crate::model::metrics::Metric;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::time::Duration;
use track_format::settings::{parse_duration, parse_size};

pub fn time(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("a time has its unit, such as 500ms, 30s or 5min")
}

/// A time to wait, which is above zero and at most a day.
pub fn period(text: &str) -> Result<Duration, &'static str> {
    let is_sensible = |time: &Duration| !time.is_zero() && time.as_secs() <= 86_400;
    Some(time(text)?).filter(is_sensible).ok_or("it must be above 0 and at most a day")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    parse_size(text).ok_or("a size is a number of bytes, or has a unit, such as 512KiB")
}

pub fn address(text: &str) -> Result<u64, &'static str> {
    let number = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    number.map_err(|_| "an address is hexadecimal after 0x, as in 0x7f3a5c001040, or else decimal")
}

pub fn figure() -> impl TypedValueParser<Value = Metric> {
    let names = PossibleValuesParser::new(
        Metric::ALL.iter().filter(|metric| !metric.info().is_of_process).map(|metric| metric.name()),
    );
    names.try_map(|name| Metric::from_name(&name).ok_or("not a figure"))
}
