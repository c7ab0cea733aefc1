//! What a host records of a skill.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use mcp_extend::model::{SkillResource, sha256_digest};
use serde::{Deserialize, Serialize};

use super::RemoteSkill;

/// A skill's identity. The same URI on two servers is two unrelated skills.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SkillId {
    /// The host's own label for the server.
    pub server: String,
    /// The URI of the `SKILL.md`.
    pub uri: String,
}

impl SkillId {
    /// A relative path for a cache or a mount that no other skill has, even where letter case
    /// is ignored: the label, percent-encoded, and then a hash of the URI.
    pub fn cache_path(&self) -> PathBuf {
        let escape = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let server: String = self.server.bytes().map(escape).collect();
        PathBuf::from(format!("server-{server}"))
            .join(sha256_digest(self.uri.as_bytes()).replace(':', "-"))
    }
}

/// Both halves are quoted and escaped, so neither can pass for other text.
impl fmt::Display for SkillId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on the MCP server {:?}", self.uri, self.server)
    }
}

/// What a user's consent binds to: one skill, with the digest of each of its files. Store it with
/// serde.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// Of the stored form. One that we do not know covers nothing.
    version: u32,
    skill: SkillId,
    digests: BTreeMap<String, String>,
}

impl Approval {
    pub(super) fn new(skill: SkillId, files: &[SkillResource]) -> Self {
        let digests = files.iter().map(|file| (file.uri.clone(), file.digest.clone())).collect();
        Self { version: 1, skill, digests }
    }

    /// The skill that was approved.
    pub fn skill(&self) -> &SkillId {
        &self.skill
    }

    /// Whether `skill` is the approved one, with no file added, removed or changed.
    pub fn covers(&self, skill: &RemoteSkill) -> bool {
        skill.approval().as_ref() == Some(self)
    }
}
