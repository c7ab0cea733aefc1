//! What the two sides tell each other in their capabilities.

use std::collections::BTreeMap;

use mcp_extend::Payload;
use serde::{Deserialize, Serialize};

/// One configuration of a server's tools, resources and prompts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Variant {
    /// What selects it.
    pub id: String,
    /// What it is for, for a person or a model that chooses.
    pub description: String,
    /// What it suits, under keys such as `modelFamily`, `useCase` and `contextSize`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hints: BTreeMap<String, String>,
    /// How far it can be relied on.
    #[serde(default)]
    pub status: Status,
    /// How to leave it, if it is deprecated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecation_info: Option<Deprecation>,
}

impl Variant {
    /// A stable variant with no hints.
    pub fn new(id: &str, description: &str) -> Self {
        Self {
            id: id.to_owned(),
            description: description.to_owned(),
            hints: BTreeMap::new(),
            status: Status::Stable,
            deprecation_info: None,
        }
    }

    /// Adds a hint. The value `any` suits every client, though less than a match.
    #[must_use]
    pub fn hint(mut self, key: &str, value: &str) -> Self {
        self.hints.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Marks it as experimental: the default only of clients that ask for that.
    #[must_use]
    pub fn experimental(self) -> Self {
        Self { status: Status::Experimental, ..self }
    }

    /// Marks it as deprecated: ranked last, and never a default.
    #[must_use]
    pub fn deprecated(self, info: Deprecation) -> Self {
        Self { status: Status::Deprecated, deprecation_info: Some(info), ..self }
    }
}

/// How far a variant can be relied on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Fit for general use.
    #[default]
    Stable,
    /// It may change without notice.
    Experimental,
    /// It will be removed.
    Deprecated,
}

/// How to leave a deprecated variant.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deprecation {
    /// Why, and what to do.
    pub message: String,
    /// The id of the variant to move to. Only callers that are offered that one are told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<String>,
    /// When it goes, in ISO 8601.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removal_date: Option<String>,
}

/// What a server offers one client.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Offer {
    /// The best first. That one serves the requests that select none.
    #[serde(rename = "availableVariants", skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Variant>,
    /// Other hints would bring others.
    #[serde(rename = "moreVariantsAvailable")]
    pub has_more: bool,
}

/// What a client says of itself, for the server to rank by.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Hints {
    /// Its situation, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// For each key the values that suit it, the best first.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hints: BTreeMap<String, Vec<String>>,
}

impl Hints {
    /// Unknown keys must be ignored, so no value is refused either.
    pub(crate) fn read(hints: &Payload) -> Self {
        let text = |value: &Payload| value.as_str().map(String::from);
        let values =
            |value: &Payload| value.items().iter().chain([value]).filter_map(text).collect();
        Self {
            description: text(&hints["description"]),
            hints: hints["hints"]
                .members()
                .map(|(key, value)| (key.into(), values(value)))
                .collect(),
        }
    }

    /// How well `variant` suits the client, by the default ranking. More is better.
    ///
    /// Each hint that matches adds its key's weight, divided by its place in the client's list.
    pub fn score(&self, variant: &Variant) -> i64 {
        let is_experimental = variant.status == Status::Experimental;
        let hints = variant.hints.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let score = |(key, value): (&str, &str)| {
            let wanted = self.hints.get(key)?;
            let place = wanted.iter().position(|wanted| wanted == value);
            let place = place.or((value == "any").then_some(wanted.len()))?;
            let weight = match key {
                "modelFamily" | STATUS => 100_000,
                "useCase" => 80_000,
                "contextSize" => 40_000,
                _ => 20_000,
            };
            Some(weight / (i64::try_from(place).ok()? + 1))
        };
        hints.chain(is_experimental.then_some((STATUS, EXPERIMENTAL))).filter_map(score).sum()
    }

    pub(crate) fn allow_as_default(&self, variant: &Variant) -> bool {
        match variant.status {
            Status::Stable => true,
            Status::Experimental => {
                self.hints.get(STATUS).is_some_and(|all| all.iter().any(|it| it == EXPERIMENTAL))
            }
            Status::Deprecated => false,
        }
    }
}

/// The hint with which a client asks for experimental variants.
pub(crate) const STATUS: &str = "status";
pub(crate) const EXPERIMENTAL: &str = "experimental";
