//! The origins that a view declares, and the policy that a host makes of them.

use std::net::Ipv6Addr;

use mcp_extend::Payload;
use serde::Serialize;

use crate::known;

/// The origins that a view may reach, such as `https://api.example.com` or `https://*.example.com`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[must_use]
pub struct Csp {
    /// For `fetch` and WebSockets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub connect_domains: Vec<String>,
    /// For scripts, styles, images, fonts and media.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_domains: Vec<String>,
    /// For nested frames.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frame_domains: Vec<String>,
    /// For the document's `<base>`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub base_uri_domains: Vec<String>,
}

impl Csp {
    /// No origins.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds to [`connect_domains`](Self::connect_domains).
    pub fn connect(mut self, origin: impl Into<String>) -> Self {
        self.connect_domains.push(origin.into());
        self
    }

    /// Adds to [`resource_domains`](Self::resource_domains).
    pub fn resource(mut self, origin: impl Into<String>) -> Self {
        self.resource_domains.push(origin.into());
        self
    }

    /// Adds to [`frame_domains`](Self::frame_domains).
    pub fn frame(mut self, origin: impl Into<String>) -> Self {
        self.frame_domains.push(origin.into());
        self
    }

    /// Adds to [`base_uri_domains`](Self::base_uri_domains).
    pub fn base_uri(mut self, origin: impl Into<String>) -> Self {
        self.base_uri_domains.push(origin.into());
        self
    }

    pub(crate) fn read(csp: &Payload) -> Self {
        Self {
            connect_domains: known(&csp["connectDomains"]),
            resource_domains: known(&csp["resourceDomains"]),
            frame_domains: known(&csp["frameDomains"]),
            base_uri_domains: known(&csp["baseUriDomains"]),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::new()
    }

    /// The value of a `Content-Security-Policy` header. What is not an origin is left out, so no
    /// server can add a keyword or a directive.
    ///
    /// It allows the declared origins, and what a view makes of its own bytes: `eval`, workers, and
    /// `blob:` and `data:` URLs. None of those reaches the network, and views rely on them.
    pub fn policy(&self) -> String {
        self.policy_with(&[
            ("script-src", "'self' 'unsafe-inline' 'unsafe-eval' blob: data:"),
            ("style-src", "'self' 'unsafe-inline' blob: data:"),
            ("img-src", "'self' blob: data:"),
            ("media-src", "'self' blob: data:"),
            ("font-src", "blob: data:"),
            ("worker-src", "blob:"),
        ])
    }

    /// The specification's policy to the letter: [`policy`](Self::policy) without `eval` and `blob:`
    /// URLs. The official three.js and video views do not work under it.
    pub fn strict_policy(&self) -> String {
        self.policy_with(&[
            ("script-src", "'self' 'unsafe-inline'"),
            ("style-src", "'self' 'unsafe-inline'"),
            ("img-src", "'self' data:"),
            ("media-src", "'self' data:"),
            ("font-src", ""),
        ])
    }

    /// `resources` has each directive that the resource domains extend, with what it always allows.
    fn policy_with(&self, resources: &[(&str, &str)]) -> String {
        // Each entry is a directive, what it always allows, its declared origins, and its value if
        // both are empty.
        let mut directives = vec![("default-src", "", &[][..], "'none'")];
        for &(name, always) in resources {
            directives.push((name, always, &self.resource_domains, "'none'"));
        }
        directives.extend([
            ("connect-src", "", &self.connect_domains[..], "'none'"),
            ("frame-src", "", &self.frame_domains, "'none'"),
            ("base-uri", "", &self.base_uri_domains, "'self'"),
            ("object-src", "", &[], "'none'"),
        ]);
        let directives = directives.into_iter().map(|(name, always, declared, otherwise)| {
            let origins = declared.iter().map(String::as_str).filter(|it| is_origin(it));
            let sources = always.split_whitespace().chain(origins).collect::<Vec<_>>().join(" ");
            format!("{name} {}", if sources.is_empty() { otherwise } else { &sources })
        });
        directives.collect::<Vec<_>>().join("; ")
    }

    /// What [`policy`](Self::policy) leaves out.
    pub fn refused(&self) -> impl Iterator<Item = &str> {
        [&self.connect_domains, &self.resource_domains, &self.frame_domains, &self.base_uri_domains]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .filter(|it| !is_origin(it))
    }
}

/// A URL parser would not do: it accepts `;` and `'` in a host, and no wildcard rules.
fn is_origin(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once("://") else { return false };
    let authority = rest.strip_suffix('/').unwrap_or(rest);
    let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
    let host = authority.rsplit_once(':').filter(|(_, port)| is_port(port));
    let host = host.map_or(authority, |(host, _)| host);

    let is_name = |name: &str| {
        name.split('.').all(|label| {
            !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        })
    };
    let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_host = match (host.strip_prefix("*."), address) {
        // `*.com` would match a whole top-level domain.
        (Some(parent), _) => parent.contains('.') && is_name(parent),
        (_, Some(address)) => address.parse::<Ipv6Addr>().is_ok(),
        _ => is_name(host),
    };
    is_host && ["https", "http", "wss", "ws"].iter().any(|it| scheme.eq_ignore_ascii_case(it))
}
