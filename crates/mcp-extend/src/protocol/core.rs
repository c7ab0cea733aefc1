//! The core methods: who may send each, in which revisions, and what its result looks like.

use super::{Revisions, Side, method::*};
use crate::{base::Payload, protocol::Revision};

/// A kind of entry that a server lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A tool.
    Tool,
    /// A prompt.
    Prompt,
    /// A resource.
    Resource,
    /// A resource template.
    Template,
}

impl Kind {
    pub(crate) const ALL: [Self; 4] = [Self::Tool, Self::Prompt, Self::Resource, Self::Template];

    /// All that this release knows.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter()
    }

    /// The kind that `method` lists.
    pub fn listed_by(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.list_method() == method)
    }

    /// The method that lists this kind, such as `tools/list`.
    pub fn list_method(self) -> &'static str {
        [
            ListTools::METHOD,
            ListPrompts::METHOD,
            ListResources::METHOD,
            ListResourceTemplates::METHOD,
        ][self as usize]
    }

    /// The member of that method's result that holds the entries, such as `tools`.
    pub fn list_key(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    /// The member that identifies an entry: `name`, `uri` or `uriTemplate`.
    pub fn id_key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }

    pub(crate) fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    pub(crate) fn changed_method(self) -> &'static str {
        match self {
            Self::Tool => ToolsChanged::METHOD,
            Self::Prompt => PromptsChanged::METHOD,
            Self::Resource | Self::Template => ResourcesChanged::METHOD,
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(["tool", "prompt", "resource", "resource template"][*self as usize])
    }
}

#[derive(Debug)]
pub(crate) struct Spec {
    pub(crate) method: &'static str,
    /// `None` where both sides may send it.
    sender: Option<Side>,
    revisions: Revisions,
}

const fn spec(method: &'static str, sender: Option<Side>, revisions: Revisions) -> Spec {
    Spec { method, sender, revisions }
}

const CLIENT: Option<Side> = Some(Side::Client);
const SERVER: Option<Side> = Some(Side::Server);

pub(crate) static SPECS: [Spec; 29] = [
    spec(CallTool::METHOD, CLIENT, Revisions::ALL),
    spec(Discover::METHOD, CLIENT, Revisions::STATELESS),
    spec(Listen::METHOD, CLIENT, Revisions::STATELESS),
    spec(Initialize::METHOD, CLIENT, Revisions::HANDSHAKE),
    spec(Ping::METHOD, None, Revisions::HANDSHAKE),
    spec(ListTools::METHOD, CLIENT, Revisions::ALL),
    spec(ListPrompts::METHOD, CLIENT, Revisions::ALL),
    spec(GetPrompt::METHOD, CLIENT, Revisions::ALL),
    spec(ListResources::METHOD, CLIENT, Revisions::ALL),
    spec(ListResourceTemplates::METHOD, CLIENT, Revisions::ALL),
    spec(ReadResource::METHOD, CLIENT, Revisions::ALL),
    spec(Subscribe::METHOD, CLIENT, Revisions::HANDSHAKE),
    spec(Unsubscribe::METHOD, CLIENT, Revisions::HANDSHAKE),
    spec(Complete::METHOD, CLIENT, Revisions::ALL),
    spec(SetLevel::METHOD, CLIENT, Revisions::HANDSHAKE),
    // On 2026-07-28 these three travel inside `input_required` results.
    spec(Elicit::METHOD, SERVER, Revisions::ALL),
    spec(CreateMessage::METHOD, SERVER, Revisions::ALL),
    spec(ListRoots::METHOD, SERVER, Revisions::ALL),
    spec(Initialized::METHOD, CLIENT, Revisions::HANDSHAKE),
    spec(Cancelled::METHOD, None, Revisions::ALL),
    spec(Progress::METHOD, None, Revisions::ALL),
    spec(Log::METHOD, SERVER, Revisions::ALL),
    spec(Acknowledged::METHOD, SERVER, Revisions::STATELESS),
    spec(ToolsChanged::METHOD, SERVER, Revisions::ALL),
    spec(PromptsChanged::METHOD, SERVER, Revisions::ALL),
    spec(ResourcesChanged::METHOD, SERVER, Revisions::ALL),
    spec(ResourceUpdated::METHOD, SERVER, Revisions::ALL),
    spec(RootsChanged::METHOD, CLIENT, Revisions::HANDSHAKE),
    spec(ElicitationComplete::METHOD, SERVER, Revisions::HANDSHAKE),
];

pub(crate) fn find(method: &str) -> Option<&'static Spec> {
    SPECS.iter().find(|spec| spec.method == method)
}

/// Messages without which the protocol stalls. No layer can suppress one.
pub(crate) fn is_essential(method: &str) -> bool {
    matches!(method, Cancelled::METHOD | Initialized::METHOD | Acknowledged::METHOD)
}

/// Whether `method` may be answered with `input_required`.
pub(crate) fn takes_input(method: &str) -> bool {
    matches!(method, CallTool::METHOD | GetPrompt::METHOD | ReadResource::METHOD)
}

/// Whether `method` opens a conversation. Nothing may be sent before its answer.
pub(crate) fn is_opening(method: &str) -> bool {
    matches!(method, Initialize::METHOD | Discover::METHOD)
}

/// The URI or the name that a request is about, or `null`.
pub(crate) fn subject<'a>(method: &str, params: &'a Payload) -> &'a Payload {
    &params[if method == ReadResource::METHOD { "uri" } else { "name" }]
}

pub(crate) fn is_cacheable(method: &str) -> bool {
    matches!(method, Discover::METHOD | ReadResource::METHOD) || Kind::listed_by(method).is_some()
}

/// Whether a request's effect lasts as long as its handshake session.
pub(crate) fn sets_up_session(method: &str) -> bool {
    matches!(
        method,
        Initialize::METHOD | SetLevel::METHOD | Subscribe::METHOD | Unsubscribe::METHOD
    )
}

/// The client capability behind each request that a server may ask input with.
pub(crate) fn input_capability(method: &str) -> Option<&'static str> {
    match method {
        Elicit::METHOD => Some("elicitation"),
        CreateMessage::METHOD => Some("sampling"),
        ListRoots::METHOD => Some("roots"),
        _ => None,
    }
}

/// Where a log level stands, from `debug` at 0.
pub(crate) fn severity(level: &Payload) -> Option<usize> {
    let levels = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    levels.iter().position(|name| level == name)
}

impl Spec {
    pub(crate) fn is_request(&self) -> bool {
        !self.method.starts_with("notifications/")
    }

    pub(crate) fn is_sent_by(&self, side: Side, revision: Revision) -> bool {
        self.sender.is_none_or(|sender| sender == side) && self.revisions.contains(revision)
    }

    /// Checks the members that a complete result cannot do without.
    pub(crate) fn check(&self, result: &Payload) -> Result<(), String> {
        let need = |key: &str, what: &str, fits: &dyn Fn(&Payload) -> bool| match fits(&result[key])
        {
            true => Ok(()),
            false => Err(format!("`{key}` must be {what}")),
        };
        let list = |key: &str, what: &str, fits: &dyn Fn(&Payload) -> bool| {
            need(key, &format!("a list of {what}"), &|list| {
                list.is_array() && list.iter_items().all(|item| fits(&item))
            })
        };
        let named = |key: &'static str| move |entry: &Payload| entry[key].is_string();

        if let Some(kind) = Kind::listed_by(self.method) {
            need("nextCursor", "a string", &|cursor| cursor.is_null() || cursor.is_string())?;
            return list(kind.list_key(), &format!("valid {kind}s"), &|entry| {
                entry[kind.id_key()].is_string()
                    && (kind != Kind::Tool || entry["inputSchema"].is_object())
            });
        }
        match self.method {
            CallTool::METHOD => {
                need("isError", "a boolean", &|flag| flag.is_null() || flag.as_bool().is_some())?;
                list("content", "content blocks", &is_content)
            }
            GetPrompt::METHOD => list("messages", "messages", &|message| {
                message["role"].is_string() && is_content(&message["content"])
            }),
            ReadResource::METHOD => list("contents", "texts or blobs with a `uri`", &|item| {
                item["uri"].is_string() && (item["text"].is_string() || item["blob"].is_string())
            }),
            Complete::METHOD => {
                need("completion", "an object with `values`", &|it| it["values"].is_array())
            }
            Discover::METHOD => {
                list("supportedVersions", "strings", &Payload::is_string)?;
                need("capabilities", "an object", &Payload::is_object)
            }
            Initialize::METHOD => {
                need("protocolVersion", "a string", &Payload::is_string)?;
                need("serverInfo", "an object with a `name`", &named("name"))?;
                need("capabilities", "an object", &Payload::is_object)
            }
            Elicit::METHOD => need("action", "a string", &Payload::is_string),
            CreateMessage::METHOD => {
                need("role", "a string", &Payload::is_string)?;
                need("model", "a string", &Payload::is_string)?;
                need("content", "content", &|content| content.is_array() || is_content(content))
            }
            ListRoots::METHOD => list("roots", "objects with a `uri`", &named("uri")),
            _ => Ok(()),
        }
    }
}

fn is_content(block: &Payload) -> bool {
    match block["type"].as_str().as_deref() {
        Some("text") => block["text"].is_string(),
        Some("image" | "audio") => block["data"].is_string() && block["mimeType"].is_string(),
        Some("resource") => block["resource"].is_object(),
        Some("resource_link") => block["uri"].is_string(),
        other => other.is_some(),
    }
}
