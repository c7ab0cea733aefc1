//! The secrets that are taken out of messages and logs.

use anyhow::{Result, anyhow};
use mcp_extend::{Builder, Server};
use mcp_extend_middleware::redact;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Apply, Place, Section};
use crate::{target::secret, terminal::LogPolicy};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Redact {
    patterns: Vec<String>,
    literals: Vec<String>,
    literals_env: Vec<String>,
    keys: Vec<String>,
    replacement: Option<String>,
}

impl Redact {
    fn build(&self) -> Result<redact::Redact> {
        let secrets =
            self.literals_env.iter().map(|name| secret(name)).collect::<Result<Vec<_>>>()?;
        Ok(redact::Redact::new()
            .with(&self.patterns, redact::Redact::pattern)
            .with(self.literals.iter().chain(&secrets), redact::Redact::literal)
            .with(&self.keys, |redact, key| redact.key(key))
            .with(&self.replacement, redact::Redact::replacement))
    }
}

impl Section for Redact {
    fn add(&self, server: Builder<Server>, _: &Place<'_>) -> Result<Builder<Server>> {
        Ok(server.extension(self.build()?))
    }

    fn upstream_secrets(&self) -> &[String] {
        &self.literals_env
    }

    fn guard_log(&self, policy: &mut LogPolicy) -> Result<()> {
        policy.redactor = Some(self.build()?.redactor().map_err(|cause| anyhow!("{cause}"))?);
        Ok(())
    }
}
