//! The URLs that name this machine.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::Url;

/// Whether `url` names this machine. Servers often print `0.0.0.0` as their address, and that
/// reaches this machine too.
pub(crate) fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(ip) => ip.to_canonical().is_loopback() || ip.is_unspecified(),
        Err(_) => matches!(host, "localhost" | "localhost.") || fixed_addresses(host).is_some(),
    }
}

/// The addresses of a name below `localhost`. Some systems would ask DNS for it, and the answer
/// could then lead what is meant for this machine to another.
pub(crate) fn fixed_addresses(name: &str) -> Option<[SocketAddr; 2]> {
    let is_below_localhost = name.trim_end_matches('.').ends_with(".localhost");
    is_below_localhost.then(|| [(Ipv4Addr::LOCALHOST, 0).into(), (Ipv6Addr::LOCALHOST, 0).into()])
}
