//! Pyroscope's `/ingest` route.

use crate::commands::flags::values;
use anyhow::{Context, Result, anyhow, ensure};
use std::collections::BTreeMap;
use std::io::Read;
use std::time::{Duration, SystemTime};
use ureq::Agent;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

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
    },
}

pub struct Server {
    agent: Agent,
    url: String,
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
            let parse = |(name, value): (&str, &str)| {
                Some((name.parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
            };
            // The line is not quoted, since it may be a secret.
            let wrong = || anyhow!("--header number {position} is not of the form `NAME: VALUE`");
            let (name, value) = line.split_once(':').and_then(parse).ok_or_else(wrong)?;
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
        let is_usable = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains(['?', '#']);
        let authority = url.parse().ok().filter(is_usable).and_then(|uri| uri.authority().cloned());
        let authority = authority.context("--url must be like http://localhost:4040, with no query")?;
        // A redirect would turn the upload into a GET, whose success means nothing.
        let config = crate::http::config_for(&url).max_redirects(0).http_status_as_error(false);
        Ok(Self {
            agent: config.timeout_global(Some(args.timeout)).max_idle_connections(0).build().new_agent(),
            host: authority.as_str().rsplit('@').next().unwrap_or_default().to_owned(),
            series: series(args, program, heap)?,
            headers: headers(args)?,
            url,
        })
    }

    pub fn send(&self, upload: &Upload) -> Result<(), Failure> {
        let seconds = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let (from, until) = (seconds(upload.from).to_string(), seconds(upload.until).to_string());
        let query = [("name", self.series.as_str()), ("from", &from), ("until", &until), ("format", "pprof")];
        let mut request = self.agent.post(&self.url).query_pairs(query).content_type("application/octet-stream");
        if let Some(headers) = request.headers_mut() {
            headers.extend(self.headers.clone());
        }
        let mut response = request.send(&upload.body).map_err(|error| Failure::Passing {
            why: format!("no answer from {}: {error}", self.host),
            asked_wait: None,
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let mut said = Vec::new();
        // The status says enough if the body cannot be read.
        _ = response.body_mut().as_reader().take(300).read_to_end(&mut said);
        let why = format!("{} answered {status}: {}", self.host, String::from_utf8_lossy(&said).trim());
        let why = why.trim_end_matches([':', ' ']).to_owned();
        if !status.is_server_error() && !matches!(status.as_u16(), 408 | 429) {
            return Err(Failure::Refused(why));
        }
        let asked_wait = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure::Passing { why, asked_wait: asked_wait.map(Duration::from_secs) })
    }
}
