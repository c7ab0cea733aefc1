//! The two methods.

use mcp_extend::{Kind, Payload, Request};
use serde::{Deserialize, Serialize};

/// The kinds that a group can hold. Resource templates are not among them.
pub(crate) const KINDS: [Kind; 3] = [Kind::Tool, Kind::Prompt, Kind::Resource];

/// In the `_meta` of `groups/get`: 32 random hexadecimal digits, the same throughout one walk.
pub(crate) const WALK: &str = "mcp-extend/walk";

/// `groups/list`
#[derive(Debug)]
pub enum List {}

impl Request for List {
    const METHOD: &'static str = "groups/list";
    type Params = ListParams;
    type Result = Page;
}

/// `groups/get`
#[derive(Debug)]
pub enum Get {}

impl Request for Get {
    const METHOD: &'static str = "groups/get";
    type Params = GetParams;
    type Result = Contents;
}

/// The params of [`List`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ListParams {
    /// Where the page before ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// The params of [`Get`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GetParams {
    /// The group.
    pub name: String,
}

/// A page of top-level groups.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Page {
    /// The groups.
    pub groups: Vec<Summary>,
    /// Where the next page starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// How long it may be kept.
    #[serde(default)]
    pub ttl_ms: u64,
    /// Who may share it: `private` or `public`.
    #[serde(default = "private")]
    pub cache_scope: String,
}

/// What a model chooses a group by.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// Unique on its server.
    pub name: String,
    /// The name that people read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// When to choose it.
    pub description: String,
    /// Its `_meta`.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Payload>,
}

/// What a group holds for one caller. Definitions are raw, with every member that they were listed with.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", from = "AnyContents")]
#[non_exhaustive]
pub struct Contents {
    /// How to use it, in Markdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// Its tools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Payload>,
    /// Its prompts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prompts: Vec<Payload>,
    /// Its resources.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Payload>,
    /// The groups that it leads to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Summary>,
    /// How long it may be kept.
    pub ttl_ms: u64,
    /// Who may share it: `private` or `public`.
    pub cache_scope: String,
}

/// [`Contents`] in either draft. The earlier one wraps the arrays in `contents`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnyContents {
    instructions: Option<String>,
    tools: Option<Vec<Payload>>,
    prompts: Option<Vec<Payload>>,
    resources: Option<Vec<Payload>>,
    groups: Option<Vec<Summary>>,
    contents: Option<Wrapped>,
    #[serde(default)]
    ttl_ms: u64,
    #[serde(default = "private")]
    cache_scope: String,
}

#[derive(Default, Deserialize)]
struct Wrapped {
    tools: Option<Vec<Payload>>,
    prompts: Option<Vec<Payload>>,
    resources: Option<Vec<Payload>>,
    groups: Option<Vec<Summary>>,
}

impl From<AnyContents> for Contents {
    fn from(flat: AnyContents) -> Self {
        let wrapped = flat.contents.unwrap_or_default();
        Self {
            instructions: flat.instructions,
            tools: flat.tools.or(wrapped.tools).unwrap_or_default(),
            prompts: flat.prompts.or(wrapped.prompts).unwrap_or_default(),
            resources: flat.resources.or(wrapped.resources).unwrap_or_default(),
            groups: flat.groups.or(wrapped.groups).unwrap_or_default(),
            ttl_ms: flat.ttl_ms,
            cache_scope: flat.cache_scope,
        }
    }
}

pub(crate) fn private() -> String {
    "private".to_owned()
}
