//! The variables that govern a download.

use crate::http::parse_header;
use reqwest::header::HeaderMap;
use std::time::Duration;

const DEFAULT_IDLE_SECONDS: i64 = 30;
const DEFAULT_DOWNLOAD_SECONDS: i64 = 600;
const DEFAULT_MAX_BYTES: i64 = 16 << 30;
const DEFAULT_RETRIES: i64 = 2;

/// A limit of `None` is none.
pub(super) struct Settings {
    pub idle_timeout: Option<Duration>,
    pub total_timeout: Option<Duration>,
    pub max_bytes: Option<u64>,
    pub retries: u64,
    pub headers: HeaderMap,
}

impl Settings {
    /// What is wrong with a variable goes to `problems`, and the default stands in.
    pub fn read(variable: impl Fn(&str) -> Option<String>, problems: &mut Vec<String>) -> Self {
        let headers = variable("DEBUGINFOD_HEADERS_FILE").map(|path| read_headers(&path, problems)).unwrap_or_default();
        let mut positive = |name: &str, default: i64| {
            let number = variable(name).map_or(Ok(default), |value| value.trim().parse()).unwrap_or_else(|_| {
                problems.push(format!("{name} is not a whole number; using {default}"));
                default
            });
            u64::try_from(number).ok().filter(|&number| number != 0)
        };
        let seconds = |count: u64| Duration::from_secs(count.min(u32::MAX.into()));
        Self {
            idle_timeout: positive("DEBUGINFOD_TIMEOUT", DEFAULT_IDLE_SECONDS).map(seconds),
            total_timeout: positive("DEBUGINFOD_MAXTIME", DEFAULT_DOWNLOAD_SECONDS).map(seconds),
            max_bytes: positive("DEBUGINFOD_MAXSIZE", DEFAULT_MAX_BYTES),
            retries: positive("DEBUGINFOD_RETRY_LIMIT", DEFAULT_RETRIES).unwrap_or(0),
            headers,
        }
    }
}

fn read_headers(path: &str, problems: &mut Vec<String>) -> HeaderMap {
    let text = std::fs::read_to_string(path).unwrap_or_else(|error| {
        problems.push(format!("cannot read DEBUGINFOD_HEADERS_FILE {path}: {error}"));
        String::new()
    });
    let mut headers = HeaderMap::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        match parse_header(line) {
            Some((name, value)) => _ = headers.append(name, value),
            // The line is not quoted, since it may be a secret.
            None => problems.push(format!("line {number} of {path} is not of the form `NAME: VALUE`")),
        }
    }
    headers
}
