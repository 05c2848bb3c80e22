//! Guards against DNS rebinding: a site that points a name of its own at this machine must not read the profile.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The values of the `Host` header that are answered.
pub struct AllowedHosts {
    /// The server's address. If it is a loopback address, no other address is allowed.
    pub listens_on: IpAddr,
    /// The allowed names besides `localhost`.
    pub names: Vec<String>,
}

impl AllowedHosts {
    /// Whether a request with this `Host` header is answered. Any port will do, since a tunnel may change it.
    pub fn allows(&self, header: &str) -> bool {
        let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
        let host = header.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(header, |(host, _)| host);
        let address = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inside) => inside.parse::<Ipv6Addr>().map(IpAddr::from),
            None => host.parse::<Ipv4Addr>().map(IpAddr::from),
        };
        address.is_ok_and(|address| address.is_loopback() || !self.listens_on.is_loopback())
            || self.names.iter().map(String::as_str).chain(["localhost"]).any(|name| name.eq_ignore_ascii_case(host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_and_known_names_pass() {
        let local = AllowedHosts { listens_on: Ipv4Addr::LOCALHOST.into(), names: vec!["build.example".to_owned()] };
        for host in ["localhost", "LocalHost:80", "127.0.0.1:7447", "[::1]", "[::1]:9", "build.example:1"] {
            assert!(local.allows(host), "{host}");
        }
        let names = ["", "other.example", "localhost.other.example", "127.0.0.1.example:80", "localhost:1@x.example"];
        for host in names.into_iter().chain(["192.0.2.1:80"]) {
            assert!(!local.allows(host), "{host}");
        }
        let open = AllowedHosts { listens_on: Ipv4Addr::UNSPECIFIED.into(), names: Vec::new() };
        assert!(open.allows("192.0.2.1:80") && !names.iter().any(|host| open.allows(host)));
    }
}
