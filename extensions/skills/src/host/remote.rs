use std::sync::Arc;

use mcp_extend::{
    Payload,
    model::{Skill, SkillResource},
};

use super::{Approval, LoadedSkill, SkillError, SkillId, SkillSource};
use crate::entry;

/// A checked entry, with the server that gave it. None of its files has been read yet.
#[derive(Debug, Clone)]
pub struct RemoteSkill {
    pub(super) source: SkillSource,
    entry: Arc<Skill>,
}

impl RemoteSkill {
    pub(super) fn new(source: &SkillSource, raw: &Payload) -> Result<Self, SkillError> {
        let entry = raw.decode().map_err(|cause| SkillError::invalid(raw, cause))?;
        entry::check(&entry).map_err(|cause| SkillError::invalid(raw, cause))?;
        Ok(Self { source: source.clone(), entry: Arc::new(entry) })
    }

    /// The key for registries, approvals and caches.
    pub fn id(&self) -> SkillId {
        SkillId { server: self.source.label.clone(), uri: self.entry.uri.clone() }
    }

    /// The name, which is a label and may repeat.
    pub fn name(&self) -> &str {
        self.entry.name()
    }

    /// The entry. Its frontmatter is only what the server asks for: `allowed-tools` and the like
    /// grant nothing unless the user approves them for this skill.
    pub fn entry(&self) -> &Skill {
        &self.entry
    }

    /// The manifest, or `None` for a dynamic skill, whose files cannot be verified.
    pub fn files(&self) -> Option<&[SkillResource]> {
        entry::manifest(&self.entry)
    }

    /// What to store once the user has approved this entry. A dynamic skill has none.
    pub fn approval(&self) -> Option<Approval> {
        self.files().map(|files| Approval::new(self.id(), files))
    }

    /// The server's current entry for this skill.
    pub async fn refresh(&self) -> Result<Self, SkillError> {
        self.source.get(&self.entry.uri).await
    }

    /// Reads `SKILL.md`, and verifies its size, digest and frontmatter. Call it once the skill is
    /// needed and approved.
    pub async fn load(&self) -> Result<LoadedSkill, SkillError> {
        LoadedSkill::load(self.clone()).await
    }
}
