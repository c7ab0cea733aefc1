//! The address policy and the secret's format, as pure functions. Nothing here opens a socket.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::{Engine, prelude::BASE64_STANDARD};
use mcp_extend_events::{Secret, Webhooks};

fn addresses(list: &str) -> impl Iterator<Item = IpAddr> {
    list.split_whitespace().map(|address| address.parse().unwrap())
}

/// The first and last address of each block.
const SPECIAL: &str = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255
    127.0.0.0 127.255.255.255 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255
    192.0.0.0 192.0.0.255 192.0.2.0 192.0.2.255 192.88.99.0 192.88.99.255 192.168.0.0 192.168.255.255
    198.18.0.0 198.19.255.255 198.51.100.0 198.51.100.255 203.0.113.0 203.0.113.255
    224.0.0.0 239.255.255.255 240.0.0.0 255.255.255.255
    :: ::1 ::10.0.0.1 64:ff9b:1:: 100:: 2001:: 2001:1ff:ffff:: 2001:db8:: 2001:db8:ffff:: 2002::
    2002:ffff:: 3fff:: 3fff:fff:: 5f00:: fc00:: fdff:: fe80:: febf:: fec0:: ff02::1";

/// Their neighbours.
const GLOBAL: &str = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255
    128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.0.3.0
    192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 203.0.112.255 223.255.255.255
    2001:200:: 2001:db7:ffff:: 2001:db9:: 2003:: 2a00::1";

fn wrapped(address: Ipv4Addr) -> [IpAddr; 2] {
    let nat64: Ipv6Addr = format!("64:ff9b::{address}").parse().unwrap();
    [address.to_ipv6_mapped().into(), nat64.into()]
}

#[test]
fn only_global_addresses_are_permitted_however_they_are_wrapped() {
    let policy = Webhooks::default();
    for (list, permitted) in [(SPECIAL, false), (GLOBAL, true)] {
        for address in addresses(list) {
            assert_eq!(policy.permits(address), permitted, "{address}");
            if let IpAddr::V4(address) = address {
                assert_eq!(
                    wrapped(address).map(|it| policy.permits(it)),
                    [permitted; 2],
                    "{address}"
                );
            }
        }
    }
}

#[test]
fn an_allowed_network_opens_only_itself() {
    let mut policy = Webhooks::default();
    policy.allowed_networks.push("10.1.0.0/16".parse().unwrap());
    assert!(addresses("10.1.0.0 10.1.255.255 ::ffff:10.1.2.3").all(|it| policy.permits(it)));
    assert!(!addresses("10.0.255.255 10.2.0.0 127.0.0.1").any(|it| policy.permits(it)));
}

#[test]
fn a_url_is_judged_by_what_it_means() {
    let policy = Webhooks::default();
    let long = format!("https://host.example/{}", "a".repeat(2048));
    for (url, cause) in [
        ("http://host.example/", "`https`"),
        ("file:///hook", "`https`"),
        ("/hook", "relative"),
        ("https://user:word@host.example/", "credentials"),
        ("https://127.1/", "not globally reachable"),
        ("https://0x7f000001/", "not globally reachable"),
        ("https://2130706433/", "not globally reachable"),
        ("https://[::ffff:7f00:1]/", "not globally reachable"),
        ("https://192.168.0.1:8443/", "not globally reachable"),
        (&long, "2048 bytes"),
    ] {
        let error = policy.check_url(url).unwrap_err();
        assert!(error.code() == -32602 && error.message().contains(cause), "{url}: {error}");
    }
    assert!(policy.check_url("HTTPS://host.example:8443/hook?a=b").is_ok());
}

#[test]
fn a_secret_is_24_to_64_bytes_and_does_not_print() {
    let of = |bytes| format!("whsec_{}", BASE64_STANDARD.encode(vec![7; bytes]));
    assert_eq!(
        [23, 24, 64, 65].map(|bytes| of(bytes).parse::<Secret>().is_ok()),
        [false, true, true, false]
    );
    assert!(of(32)["whsec_".len()..].parse::<Secret>().is_err());
    assert!(format!("whsec_{}", "!".repeat(44)).parse::<Secret>().is_err());

    let secret = Secret::generate();
    assert_eq!(secret.expose().parse::<Secret>().unwrap(), secret);
    assert_ne!(secret, Secret::generate());
    assert_eq!(format!("{secret:?}"), "Secret(..)");
}
