//! The document.

use std::collections::BTreeMap;

use mcp_extend::{Client, Payload, model::Icon};
use serde::{Deserialize, Serialize};

pub(crate) const SCHEMA: &str =
    "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json";

/// Who a remote server is, and how to connect to it.
///
/// A card is a claim that nobody has checked. Base no decision about security on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Card {
    /// The URL of the schema that it follows.
    #[serde(rename = "$schema", default)]
    pub schema: String,
    /// A reversed domain, a slash and a name: `com.example/weather`.
    pub name: String,
    /// The server's version.
    pub version: String,
    /// What the server does, in up to 100 characters.
    #[serde(default)]
    pub description: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Where to learn more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub website_url: Option<String>,
    /// Where its source is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<Repository>,
    /// Icons to show for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub icons: Vec<Icon>,
    /// Its endpoints.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remotes: Vec<Remote>,
    /// Vendors' own data, under namespaced keys.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Payload>,
}

impl Card {
    /// The members in which the card contradicts the server that `client` is connected to. Where
    /// they differ, believe the server.
    pub fn contradictions(&self, client: &Client) -> Vec<&'static str> {
        let live = |member: &str| client.info()[member].as_str();
        let differs = |member: &str, own: Option<&str>, fit: fn(&str) -> String| {
            live(member).zip(own).is_some_and(|(live, own)| live != own && fit(&live) != own)
        };
        // A card's name has a namespace, which the server's own need not have.
        let name = match self.name.split_once('/') {
            Some((_, name)) if live("name").is_some_and(|it| !is_namespaced(&it)) => name,
            _ => &self.name,
        };
        let versions: Vec<_> =
            self.remotes.iter().flat_map(|it| &it.supported_protocol_versions).collect();
        let has_version = versions.iter().any(|it| *it == client.revision().as_str());
        let members = [
            ("name", differs("name", Some(name), fit_name)),
            ("version", differs("version", Some(&self.version), str::to_owned)),
            ("title", differs("title", self.title.as_deref(), fit_text)),
            ("description", differs("description", Some(&self.description), fit_text)),
            ("supportedProtocolVersions", !versions.is_empty() && !has_version),
        ];
        members.into_iter().filter(|(_, differs)| *differs).map(|(member, _)| member).collect()
    }
}

/// Whether the text can be the name of a card.
pub(crate) fn is_namespaced(name: &str) -> bool {
    name.len() <= 200
        && name.split_once('/').is_some_and(|(namespace, name)| {
            fit_name(namespace) == namespace && !namespace.contains('_') && fit_name(name) == name
        })
}

/// The nearest text that can stand after the slash of a card's name.
pub(crate) fn fit_name(name: &str) -> String {
    let fit = |it: char| if it.is_ascii_alphanumeric() || "._".contains(it) { it } else { '-' };
    if name.is_empty() { "-".to_owned() } else { name.chars().map(fit).collect() }
}

/// Cuts a title or a description to the 100 characters that a card allows.
pub(crate) fn fit_text(text: &str) -> String {
    if text.chars().count() <= 100 {
        text.to_owned()
    } else {
        text.chars().take(99).chain(['…']).collect()
    }
}

/// Where a server's source is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repository {
    /// For browsing and cloning.
    pub url: String,
    /// The hosting service, such as `github`.
    pub source: String,
    /// The server's folder in the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subfolder: Option<String>,
    /// The hosting service's own id for the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

/// An endpoint.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Remote {
    /// `streamable-http`, or `sse` for the transport that it replaced.
    #[serde(rename = "type")]
    pub transport: String,
    /// The URL, in which `{name}` stands for one of the variables.
    pub url: String,
    /// The headers that it needs or accepts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<Header>,
    /// The variables of the URL.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, Input>,
    /// The protocol versions that it speaks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub supported_protocol_versions: Vec<String>,
}

/// An HTTP header that a client sends.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// Its name.
    pub name: String,
    /// Its value, or how to get one.
    #[serde(flatten)]
    pub input: Input,
    /// The variables of the value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, Input>,
}

/// A value that is preset, or that the user gives.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Input {
    /// What to tell the user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether a connection fails without it.
    pub is_required: bool,
    /// Whether it is a password, a token or the like.
    pub is_secret: bool,
    /// `string`, `number`, `boolean` or `filepath`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// What to use if the user gives nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    /// An example to show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placeholder: Option<String>,
    /// A value that the user does not change, in which `{name}` stands for a variable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The only values allowed, if there are any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}
