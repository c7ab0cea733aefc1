//! The check of tool calls against their schemas.

use std::time::Duration;

use anyhow::Result;
use mcp_extend::{Builder, Server};
use mcp_extend_middleware::validate;
use mcp_extend_tasks::Storage;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Apply, Place, Section};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Validate {
    arguments: Option<bool>,
    results: Option<bool>,
    unlisted: Option<bool>,
    remember_ms: Option<u64>,
    #[serde(default)]
    per_call: Vec<String>,
}

impl Section for Validate {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let config = place.config;
        let default_file = || config.default_task_file().map(Storage::sqlite);
        let validate = validate::Validate::new()
            .keep_tasks_in(&config.lasting.tasks)
            .with(config.task_owners.clone().or_else(default_file), validate::Validate::storage)
            .with(self.arguments, validate::Validate::arguments)
            .with(self.results, validate::Validate::results)
            .with(self.unlisted, validate::Validate::unlisted)
            .with(self.remember_ms.map(Duration::from_millis), validate::Validate::remember)
            .with(&self.per_call, validate::Validate::per_call);
        Ok(server.extension(validate))
    }
}
