//! Which parts of a message belong to the protocol. Whatever is not named here is data.

use std::ops::Range;

use crate::common::json;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Zone {
    /// A number or a fixed word, which is left as it is.
    Kept,
    /// An id or a name that must come back unchanged. Only a distinctive secret is taken from it.
    Token,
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
    /// The zone of a member of an object in this zone. `value` is its JSON, and `block_type` gives
    /// that of the object's `type`.
    pub(super) fn of_member<'t>(
        self,
        key: &str,
        value: &[u8],
        block_type: impl Fn() -> &'t [u8],
    ) -> Self {
        match self {
            Self::Kept | Self::Token => self,
            Self::Data | Self::Base64 => Self::Data,
            Self::Structures => Self::Structure,
            Self::Schemas => Self::Schema,
            Self::Schema => match key {
                "properties" | "patternProperties" | "$defs" | "definitions" => Self::Schemas,
                "type" | "required" | "format" | "pattern" | "x-mcp-header" => Self::Token,
                "$ref" | "$schema" | "$id" | "$anchor" => Self::Token,
                "default" | "examples" | "const" | "enum" => Self::Data,
                _ if is_number(value) => Self::Kept,
                _ => Self::Schema,
            },
            Self::Top | Self::Structure | Self::Named => self.of_field(key, value, block_type),
        }
    }

    /// Whether a member of an object in this zone, which is in zone `inner`, has one of the
    /// protocol's own keys.
    pub(super) fn has_fixed_key(self, inner: Self) -> bool {
        matches!(self, Self::Top | Self::Structure | Self::Named) && inner != Self::Data
    }

    fn of_field<'t>(self, key: &str, value: &[u8], block_type: impl Fn() -> &'t [u8]) -> Self {
        let is_scalar = !matches!(value[0], b'{' | b'[');
        let is_block = |types: &[&str]| is_one_of(block_type(), types);
        let is_role = |item: Range<usize>| is_one_of(&value[item], words("role"));
        match key {
            _ if is_scalar && TOKENS.contains(&key) => Self::Token,
            _ if is_number(value) && NUMBERS.contains(&key) => Self::Kept,
            _ if is_one_of(value, words(key)) => Self::Kept,
            "id" if is_scalar && (self == Self::Top || is_block(&["tool_use"])) => Self::Token,
            "name" if is_scalar && (self == Self::Named || is_block(&["tool_use"])) => Self::Token,
            "data" if is_scalar && is_block(&["image", "audio"]) => Self::Base64,
            "blob" if is_scalar => Self::Base64,
            _ if is_scalar => Self::Data,
            "capabilities" | "supportedVersions" if self == Self::Top => Self::Token,
            "audience" if json::items(value, 0).all(is_role) => Self::Kept,
            "inputSchema" | "outputSchema" | "requestedSchema" | "payloadSchema" => Self::Schema,
            "resourceSubscriptions" | "taskIds" if self == Self::Structure => Self::Token,
            "inputRequests" => Self::Structures,
            "tools" | "prompts" | "groups" | "events" | "interceptors" => Self::Named,
            "arguments" if value[0] == b'[' => Self::Named,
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

fn is_number(value: &[u8]) -> bool {
    matches!(value[0], b'-' | b'0'..=b'9')
}

fn is_one_of(value: &[u8], words: &[&str]) -> bool {
    let [b'"', written @ .., b'"'] = value else { return false };
    words.iter().any(|word| word.as_bytes() == written)
}
