//! Pyroscope's `/ingest` route.

use crate::commands::flags::values;
use crate::http;
use crate::views::export::pprof::PprofLimits;
use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::redirect::Policy;
use std::collections::BTreeMap;
use std::io::Read;
use std::time::{Duration, SystemTime};

/// Pyroscope's defaults. It takes no burst of more than 2 MiB, and some of that is left for its labels.
pub const LIMITS: PprofLimits = PprofLimits { samples: 16_000, bytes: 2_000_000 };

#[derive(clap::Args)]
pub struct ServerArgs {
    /// The server, without /ingest. USER:PASSWORD@ before the host is sent as basic authentication
    #[arg(long)]
    url: String,
    /// The service's name [default: the traced program's]
    #[arg(long)]
    name: Option<String>,
    /// Add this label to every profile
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// The tenant on a server that has several, sent as X-Scope-OrgID
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// Send this header, such as 'Authorization: Bearer TOKEN'. @FILE reads one from each line, which keeps secrets out of ps
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The longest that one request may take
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::period)]
    timeout: Duration,
}

pub struct Upload {
    pub from: SystemTime,
    pub until: SystemTime,
    pub body: Vec<u8>,
}

pub enum Failure {
    /// The same request would fail again.
    Refused(String),
    Passing {
        why: String,
        asked_wait: Option<Duration>,
        /// The server has not stored it, and may never take it: it says this of an outage, and also of an old profile.
        is_rejected: bool,
    },
}

pub struct Server {
    client: Client,
    url: Url,
    timeout: Duration,
    /// The host and port, without any password.
    host: String,
    /// The name with its labels, as in `cache{region=eu}`.
    series: String,
    headers: HeaderMap,
}

fn fits_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-/".contains(character)
}

fn series(args: &ServerArgs, program: &str, heap: Option<&str>) -> Result<String> {
    let made_fit = |text: &str| text.replace(|character| !fits_name(character), "_");
    let name = args.name.clone().unwrap_or_else(|| made_fit(program));
    ensure!(!name.is_empty() && name.chars().all(fits_name), "--name takes letters, digits and _ . - /, not `{name}`");
    // Heaps lie on each other, so the server must not add them up.
    let mut labels = BTreeMap::from_iter(heap.map(|heap| ("heap", made_fit(heap))));
    for label in &args.label {
        let (key, value) = label.split_once('=').unwrap_or((label, ""));
        let is_key = key.starts_with(|first: char| !first.is_ascii_digit())
            && !key.starts_with("__")
            && key.chars().all(|character| character.is_ascii_alphanumeric() || "_.".contains(character));
        ensure!(is_key, "--label {label}: a key has letters, digits, _ and . and starts with neither a digit nor __");
        let is_value = !value.is_empty() && !value.contains(['{', '}', ',', '=']);
        ensure!(is_value, "--label {label}: a label is KEY=VALUE, and the value has none of {{ }} , =");
        labels.insert(key, value.to_owned());
    }
    let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    Ok(format!("{name}{{{}}}", labels.join(",")))
}

fn headers(args: &ServerArgs) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (given, position) in args.header.iter().zip(1..) {
        let text = match given.strip_prefix('@') {
            Some(path) => std::fs::read_to_string(path).with_context(|| format!("cannot read headers from {path}"))?,
            None => given.clone(),
        };
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            // The line is not quoted, since it may be a secret.
            let wrong = || anyhow!("--header number {position} is not of the form `NAME: VALUE`");
            let (name, value) = http::parse_header(line).ok_or_else(wrong)?;
            headers.append(name, value);
        }
    }
    if let Some(tenant) = &args.tenant {
        headers.insert("x-scope-orgid", tenant.parse().context("--tenant cannot be sent as a header")?);
    }
    Ok(headers)
}

impl Server {
    /// Checks the flags and prepares the requests. `heap` is `None` for malloc's.
    pub fn new(args: &ServerArgs, program: &str, heap: Option<&str>) -> Result<Self> {
        let url = format!("{}/ingest", args.url.trim_end_matches('/').trim_end_matches("/ingest"));
        let is_usable = |url: &Url| matches!(url.scheme(), "http" | "https") && !args.url.contains(['?', '#']);
        let url = Url::parse(&url)
            .ok()
            .filter(is_usable)
            .context("--url must be like http://localhost:4040, with no query")?;
        Ok(Self {
            // A redirect would turn the upload into a GET, whose success means nothing.
            client: http::client_for(&url, |builder| builder.redirect(Policy::none()).pool_max_idle_per_host(0))?,
            timeout: args.timeout,
            host: http::host_of(&url).to_owned(),
            series: series(args, program, heap)?,
            headers: headers(args)?,
            url,
        })
    }

    pub fn send(&self, upload: &Upload) -> Result<(), Failure> {
        let seconds = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let (from, until) = (seconds(upload.from).to_string(), seconds(upload.until).to_string());
        let query = [("name", self.series.as_str()), ("from", &from), ("until", &until), ("format", "pprof")];
        let mut url = self.url.clone();
        url.query_pairs_mut().extend_pairs(query);
        let request = self.client.post(url).timeout(self.timeout).header(CONTENT_TYPE, "application/octet-stream");
        let request = request.headers(self.headers.clone()).body(upload.body.clone());
        let mut response = request.send().map_err(|error| Failure::Passing {
            why: format!("no answer from {}: {}", self.host, http::cause_of(error)),
            asked_wait: None,
            is_rejected: false,
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let mut said = Vec::new();
        // The status says enough if the body cannot be read.
        _ = response.by_ref().take(300).read_to_end(&mut said);
        let why = format!("{} answered {status}: {}", self.host, String::from_utf8_lossy(&said).trim());
        let why = why.trim_end_matches([':', ' ']).to_owned();
        if !status.is_server_error() && !matches!(status.as_u16(), 408 | 422 | 429) {
            return Err(Failure::Refused(why));
        }
        let asked_wait = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure::Passing {
            why,
            asked_wait: asked_wait.map(Duration::from_secs),
            is_rejected: status.as_u16() == 422,
        })
    }
}
