use mcp_extend::{Payload, model::SkillIntegrityError};

/// Why a skill, or one of its files, cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text describes it and its fields")]
pub enum SkillError {
    #[error(transparent)]
    Call(#[from] mcp_extend::Error),

    #[error("the entry of the skill {uri:?} is invalid: {cause}")]
    InvalidEntry { uri: String, cause: String },

    #[error("{reference:?} is not among the files of the skill {uri:?}")]
    Unlisted { uri: String, reference: String },

    #[error(transparent)]
    Integrity(#[from] SkillIntegrityError),

    #[error("{uri:?} does not match its entry: {cause}")]
    Mismatch { uri: String, cause: String },

    #[error("the dynamic skill {uri:?} is too large: {cause}")]
    TooLarge { uri: String, cause: String },
}

impl SkillError {
    pub(super) fn invalid(entry: &Payload, cause: impl ToString) -> Self {
        let uri = entry["uri"].as_str().unwrap_or_default().into_owned();
        Self::InvalidEntry { uri, cause: cause.to_string() }
    }

    /// Whether the skill is not what its entry says. It may have changed:
    /// [refresh](crate::RemoteSkill::refresh) it, and ask for approval again.
    pub fn is_verification_failure(&self) -> bool {
        matches!(self, Self::Unlisted { .. } | Self::Integrity(_) | Self::Mismatch { .. })
    }
}
