//! The HTTP client settings that debuginfod downloads and `tracker push` share.

use std::net::IpAddr;
use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::typestate::AgentScope;

/// The settings for a request to `url`. A server on this machine is reached without any proxy.
pub fn config_for(url: &str) -> ConfigBuilder<AgentScope> {
    // It fails only if a provider is already installed.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which these requests can do without")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let config = ureq::Agent::config_builder().user_agent(concat!("tracker/", env!("CARGO_PKG_VERSION")));
    let is_loopback = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let uri = url.parse::<Uri>().ok();
    let is_local = uri.as_ref().and_then(Uri::host).is_some_and(|host| host == "localhost" || is_loopback(host));
    if is_local { config.proxy(None) } else { config }
}
