//! One debuginfod server, or a folder that is laid out like one.

use super::settings::Settings;
use crate::http;
use crate::symbols::elf::hex;
use anyhow::{Error, anyhow};
use reqwest::blocking::Client;
use reqwest::{StatusCode, Url};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

pub(super) enum Failure {
    /// The server does not have the file.
    Missing,
    /// Another try may succeed.
    Passing(Error),
    Lasting(Error),
}

pub(super) struct Server {
    pub url: Url,
    client: OnceLock<Result<Client, String>>,
    /// The server did not answer, and is not waited for again.
    unreachable: AtomicBool,
}

/// A file as it arrives.
pub(super) struct Body {
    source: Box<dyn Read>,
    deadline: Option<Instant>,
    bytes_left: u64,
}

impl Server {
    /// A word without a scheme is a host, which is asked by plain HTTP.
    pub fn at(word: &str) -> Option<Self> {
        let url = if word.contains("://") { Url::parse(word) } else { Url::parse(&format!("http://{word}")) };
        let mut url = url.ok().filter(|url| ["http", "https", "file"].contains(&url.scheme()))?;
        let folder = url.path().trim_end_matches('/');
        url.set_path(&format!("{}/buildid/", folder.strip_suffix("/buildid").unwrap_or(folder)));
        Some(Self { url, client: OnceLock::new(), unreachable: false.into() })
    }

    /// Its name in messages, without any password.
    pub fn name(&self) -> &str {
        if self.url.has_host() { http::host_of(&self.url) } else { self.url.path() }
    }

    pub fn is_reachable(&self) -> bool {
        !self.unreachable.load(Ordering::Relaxed)
    }

    /// Asks for a debug file. `announce` is told before the first request that may take time.
    pub fn open(&self, build_id: &[u8], settings: &Settings, announce: Option<fn(&str)>) -> Result<Body, Failure> {
        let deadline = settings.total_timeout.map(|timeout| Instant::now() + timeout);
        let mut url = self.url.clone();
        url.set_path(&format!("{}{}/debuginfo", self.url.path(), hex(build_id)));
        let source = if url.scheme() == "file" { open_file(&url)? } else { self.request(url, settings, announce)? };
        Ok(Body { source, deadline, bytes_left: settings.max_bytes.unwrap_or(u64::MAX) })
    }

    fn request(&self, url: Url, settings: &Settings, announce: Option<fn(&str)>) -> Result<Box<dyn Read>, Failure> {
        let client = self.client.get_or_init(|| {
            announce.inspect(|announce| announce(self.name()));
            let timeout = settings.idle_timeout.into_iter().chain(settings.total_timeout).min();
            http::client_for(&self.url, |builder| builder.timeout(timeout)).map_err(|error| format!("{error:#}"))
        });
        let send = |client: &Client| client.get(url).headers(settings.headers.clone()).send().map_err(http::cause_of);
        let response = client.as_ref().map_err(String::clone).and_then(send).map_err(|why| {
            self.unreachable.store(true, Ordering::Relaxed);
            Failure::Lasting(anyhow!(why))
        })?;
        match response.status() {
            status if status.is_success() => Ok(Box::new(response)),
            StatusCode::NOT_FOUND => Err(Failure::Missing),
            status if status.is_server_error() => Err(Failure::Passing(anyhow!("it answered {status}"))),
            status => Err(Failure::Lasting(anyhow!("it answered {status}"))),
        }
    }
}

fn open_file(url: &Url) -> Result<Box<dyn Read>, Failure> {
    let path = url.to_file_path().map_err(|()| Failure::Lasting(anyhow!("a file URL cannot name another host")))?;
    match File::open(path) {
        Ok(file) => Ok(Box::new(file)),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Failure::Missing),
        Err(error) => Err(Failure::Lasting(error.into())),
    }
}

impl Body {
    /// Fills the start of the buffer, and gives how much that is: 0 at the end.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Failure> {
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(Failure::Lasting(anyhow!("the download timed out after DEBUGINFOD_MAXTIME")));
        }
        let count = self.source.read(buffer).map_err(broken_off)?;
        let too_large = || Failure::Lasting(anyhow!("the file is larger than the limit, DEBUGINFOD_MAXSIZE"));
        self.bytes_left = self.bytes_left.checked_sub(count as u64).ok_or_else(too_large)?;
        Ok(count)
    }
}

/// A server that falls silent is not waited for again.
fn broken_off(error: io::Error) -> Failure {
    let is_silent = error.get_ref().and_then(|inner| inner.downcast_ref()).is_some_and(reqwest::Error::is_timeout);
    let error = anyhow!("the download failed: {}", Error::new(error).root_cause());
    if is_silent { Failure::Lasting(error) } else { Failure::Passing(error) }
}
