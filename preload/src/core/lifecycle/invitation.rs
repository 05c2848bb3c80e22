//! How a program that an attached process starts learns of the attachment.

use crate::base::config::Config;
use crate::base::environment;
use crate::output::TraceLocation;
use track_format::attach::{Extras, Request};
use track_format::python::PythonDetail;

/// The variable that holds an invitation. It lasts from the exec until the library's constructor.
pub const VARIABLE: &[u8] = b"TRACK_ATTACHED";

/// Gives the variable's value for an attachment.
pub fn encode(config: &Config, location: &TraceLocation) -> Vec<u8> {
    let Config { depth, interval_us, sample_bytes, paused, python, .. } = *config;
    let interval_us = interval_us.unwrap_or(0);
    let numbers =
        format!("{}:{depth}:{interval_us}:{sample_bytes}:{}:{}:", location.run, u8::from(paused), python.name());
    let room = [config.max_size, config.keep_free].map(|bytes| bytes.map_or(":".to_owned(), |it| format!("{it}:")));
    [numbers.as_bytes(), room.concat().as_bytes(), &location.path].concat()
}

/// Gives the attachment that this program was invited to, if any.
pub(super) fn received() -> Option<(Config, TraceLocation)> {
    let text = environment::variable(VARIABLE)?;
    let mut fields = text.splitn(9, |&byte| byte == b':');
    let mut number = || str::from_utf8(fields.next()?).ok()?.parse::<u64>().ok();
    let run = number()?;
    let request = Request {
        depth: Some(number()? as u32),
        interval_us: Some(number()?).filter(|&interval_us| interval_us != 0),
        sample_bytes: number()?,
        paused: number()? != 0,
        ..Request::default()
    };
    let mut extras = Extras::default();
    extras.python = PythonDetail::named(str::from_utf8(fields.next()?).ok()?)?;
    let mut size = || str::from_utf8(fields.next()?).ok()?.parse().ok();
    (extras.max_size, extras.keep_free) = (size(), size());
    Some((Config::of_attachment(&request, extras), TraceLocation { run, path: fields.next()?.to_vec() }))
}
