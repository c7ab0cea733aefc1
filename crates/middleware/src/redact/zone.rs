//! Which parts of a message belong to the protocol. Whatever is not named here is data.

use mcp_extend::Payload;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Zone {
    /// Left as it is.
    Kept,
    /// Params, a result or an error.
    Top,
    /// An object of the protocol's, whose keys stay.
    Structure,
    /// A structure that clients refer to by its `name`.
    Named,
    /// Structures under keys that their sender chose.
    Structures,
    Schema,
    /// Schemas under keys that their sender chose.
    Schemas,
    Base64,
    /// Strings, numbers and keys are all redacted.
    Data,
}

/// Strings that are handed back, or that have a fixed form.
const TOKENS: &[&str] = &[
    "createdAt",
    "cursor",
    "digest",
    "elicitationId",
    "eventId",
    "io.modelcontextprotocol/server-variant",
    "io.modelcontextprotocol/subscriptionId",
    "lastModified",
    "lastUpdatedAt",
    "method",
    "mimeType",
    "nextCursor",
    "progressToken",
    "protocolVersion",
    "refreshBefore",
    "requestId",
    "requestState",
    "resultType",
    "taskId",
    "timestamp",
    "toolUseId",
    "traceparent",
    "tracestate",
];

const NUMBERS: &[&str] = &[
    "code",
    "costPriority",
    "heartbeatMs",
    "intelligencePriority",
    "maxTokens",
    "nextPollMs",
    "pollIntervalMs",
    "priority",
    "progress",
    "size",
    "speedPriority",
    "temperature",
    "total",
    "ttlMs",
];

/// Members that hold one of a few words. Extensions use these names for data too, so the word counts.
fn words(key: &str) -> &'static [&'static str] {
    match key {
        "type" => {
            &["text", "image", "audio", "resource", "resource_link", "tool_use", "tool_result"]
        }
        "role" => &["user", "assistant"],
        "cacheScope" => &["public", "private"],
        "mode" => &["form", "url", "auto", "required", "none"],
        "includeContext" => &["none", "thisServer", "allServers"],
        "status" => &["working", "input_required", "completed", "failed", "cancelled"],
        "theme" => &["light", "dark"],
        "level" => {
            &["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
        }
        _ => &[],
    }
}

impl Zone {
    /// The zone of the member `key` of `object`, which is in this zone.
    pub(super) fn of_member(self, object: &Payload, key: &str, value: &Payload) -> Self {
        match self {
            Self::Kept => Self::Kept,
            Self::Data | Self::Base64 => Self::Data,
            Self::Structures => Self::Structure,
            Self::Schemas => Self::Schema,
            Self::Schema => match key {
                "properties" | "patternProperties" | "$defs" | "definitions" => Self::Schemas,
                "type" | "required" | "format" | "pattern" | "x-mcp-header" => Self::Kept,
                "$ref" | "$schema" | "$id" | "$anchor" => Self::Kept,
                "default" | "examples" | "const" | "enum" => Self::Data,
                _ if value.as_f64().is_some() => Self::Kept,
                _ => Self::Schema,
            },
            Self::Top | Self::Structure | Self::Named => self.of_field(object, key, value),
        }
    }

    fn of_field(self, object: &Payload, key: &str, value: &Payload) -> Self {
        let is_scalar = !(value.is_object() || value.is_array());
        let is_block = |kind: &str| object["type"] == kind;
        match key {
            _ if is_scalar && TOKENS.contains(&key) => Self::Kept,
            _ if NUMBERS.contains(&key) && value.as_f64().is_some() => Self::Kept,
            _ if words(key).iter().any(|word| value == word) => Self::Kept,
            "id" if is_scalar && (self == Self::Top || is_block("tool_use")) => Self::Kept,
            "name" if is_scalar && (self == Self::Named || is_block("tool_use")) => Self::Kept,
            "data" if is_block("image") || is_block("audio") => Self::Kept,
            "blob" => Self::Base64,
            _ if is_scalar => Self::Data,
            "capabilities" | "supportedVersions" if self == Self::Top => Self::Kept,
            "audience" if value.items().iter().all(|it| it == "user" || it == "assistant") => {
                Self::Kept
            }
            "inputSchema" | "outputSchema" | "requestedSchema" | "payloadSchema" => Self::Schema,
            "resourceSubscriptions" | "taskIds" if self == Self::Structure => Self::Kept,
            "inputRequests" => Self::Structures,
            "tools" | "prompts" | "groups" | "events" | "interceptors" => Self::Named,
            "arguments" if value.is_array() => Self::Named,
            "_meta"
            | "annotations"
            | "completion"
            | "content"
            | "contents"
            | "error"
            | "icons"
            | "messages"
            | "modelPreferences"
            | "notifications"
            | "params"
            | "resource"
            | "resources"
            | "resourceTemplates"
            | "result"
            | "serverInfo"
            | "skill"
            | "skills"
            | "toolChoice"
            | "io.modelcontextprotocol/serverInfo" => Self::Structure,
            _ => Self::Data,
        }
    }
}
