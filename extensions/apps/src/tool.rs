//! `_meta.ui` of a tool.

use mcp_extend::Payload;
use serde::{Deserialize, Serialize};

use crate::{META_KEY, known};

/// The deprecated place of the link, which is read and never written.
pub(crate) const FLAT_KEY: &str = "ui/resourceUri";

/// A tool's view, and who may call the tool.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[must_use]
pub struct ToolUi {
    /// The view that shows the tool's results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_uri: Option<String>,
    /// Who may call the tool. `None` is both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub visibility: Option<Vec<Audience>>,
    /// Where a user may open the view from. This is a draft.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub entrypoints: Vec<Entrypoint>,
}

/// Who calls a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Audience {
    /// The model.
    Model,
    /// A view from the same server.
    App,
}

/// A place in the host's own interface from which a user opens a view.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Entrypoint {
    /// Outside any conversation.
    Global,
    /// Within a conversation.
    Thread,
}

impl ToolUi {
    /// No view, and visible to both.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shows the tool's results in the view at `uri`.
    pub fn view(uri: impl Into<String>) -> Self {
        Self { resource_uri: Some(uri.into()), ..Self::new() }
    }

    /// Asks hosts to let only `audience` call the tool. A server cannot tell who called, so this is
    /// no access control.
    pub fn only(mut self, audience: Audience) -> Self {
        self.visibility = Some(vec![audience]);
        self
    }

    /// Adds an entry point.
    pub fn entrypoint(mut self, entrypoint: Entrypoint) -> Self {
        self.entrypoints.push(entrypoint);
        self
    }

    /// Reads a tool's definition. A `visibility` that is not a list admits nobody.
    pub fn of(tool: &Payload) -> Self {
        let ui = &tool.meta()[META_KEY];
        let uri = ui["resourceUri"].as_str().or_else(|| tool.meta()[FLAT_KEY].as_str());
        Self {
            resource_uri: uri.map(String::from),
            visibility: (!ui["visibility"].is_null()).then(|| known(&ui["visibility"])),
            entrypoints: known(&ui["entrypoints"]),
        }
    }

    /// Whether `audience` may see and call the tool.
    pub fn is_visible_to(&self, audience: Audience) -> bool {
        self.visibility.as_ref().is_none_or(|all| all.contains(&audience))
    }
}
