//! The HTTP client that debuginfod downloads and `tracker push` share.
//!
//! The library reads the proxy variables, and checks certificates against the system's store or `SSL_CERT_FILE`.

use anyhow::{Context, Result};
use reqwest::Url;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::header::{HeaderName, HeaderValue};
use std::net::IpAddr;

/// A client for the server at `url`, with the caller's own settings. One on this machine is reached without any proxy.
pub fn client_for(url: &Url, configure: impl Fn(ClientBuilder) -> ClientBuilder) -> Result<Client> {
    // It fails only if a provider is already installed.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which these requests can do without")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let is_loopback = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let is_local = url.host_str().is_some_and(|host| host == "localhost" || is_loopback(host));
    let builder = || {
        let builder = configure(Client::builder().user_agent(concat!("tracker/", env!("CARGO_PKG_VERSION"))));
        if is_local { builder.no_proxy() } else { builder }
    };
    match builder().build() {
        // A bare container has no certificates, and plain HTTP needs none.
        Err(_) if url.scheme() == "http" => builder().tls_certs_only([]).build(),
        outcome => outcome,
    }
    .context("cannot prepare an HTTP client")
}

/// The host and the port of a URL, without any password.
pub fn host_of(url: &Url) -> &str {
    url.authority().rsplit('@').next().unwrap_or_default()
}

/// The innermost cause of an error. The outer ones only repeat the URL, which may hold a secret.
pub fn cause_of(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}

/// Reads a line of the form `NAME: VALUE`.
pub fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.parse().ok()?, value.trim().parse().ok()?))
}
