use std::net::IpAddr;

use reqwest::Url;

/// Whether `url` names this machine. Servers often print `0.0.0.0` as their address, and that
/// reaches this machine too.
pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(ip) => ip.to_canonical().is_loopback() || ip.is_unspecified(),
        Err(_) => matches!(host, "localhost" | "localhost."),
    }
}
