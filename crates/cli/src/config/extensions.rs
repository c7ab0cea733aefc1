//! The protocol extensions that the proxy adds to its upstream.

use std::{collections::BTreeMap, ffi::OsString};

use anyhow::{Context, Result, ensure};
use mcp_extend::{Builder, Server};
use mcp_extend_interceptors::{Overrides, Shape};
use mcp_extend_skills::{Skills, SkillsConfig};
use mcp_extend_tasks::{Options, Storage};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Apply, Place, Section, limits::Millis, source::Table};
use crate::target;

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Tasks {
    /// The path of an SQLite file, or a PostgreSQL URL.
    #[schemars(with = "String")]
    storage: Storage,
    #[schemars(flatten)]
    options: Options,
}

impl Tasks {
    pub(super) fn read(table: &mut Table<'_>) -> Result<Self> {
        let location: Option<String> = table.take("storage")?;
        let options = table.rest()?;
        let Some(location) = location else {
            return Err(table.error("tasks must be kept somewhere; add storage = \"tasks.db\""));
        };
        Ok(Self { storage: table.source.storage(&location, table.offset())?, options })
    }
}

impl Section for Tasks {
    fn add(&self, server: Builder<Server>, _: &Place<'_>) -> Result<Builder<Server>> {
        let tasks =
            mcp_extend_tasks::Tasks::with_options(self.storage.clone(), self.options.clone());
        Ok(server.extension(tasks))
    }

    fn secrets(&self) -> Vec<String> {
        storage_secrets(&self.storage)
    }
}

/// The environment variables that may hold a database's credentials.
pub(super) fn storage_secrets(storage: &Storage) -> Vec<String> {
    if storage.is_postgres() { vec!["PGPASSWORD".to_owned()] } else { Vec::new() }
}

impl Section for SkillsConfig {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let mut config = self.clone();
        config.folder = place.config.source.resolve(&self.folder);
        Ok(server.extension(Skills::from(config)))
    }

    fn is_source(&self) -> bool {
        true
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Interceptors {
    remotes: Vec<Remote>,
    timeout_ms: Option<Millis>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remote {
    name: String,
    url: Option<String>,
    bearer_env: Option<String>,
    #[serde(default)]
    command: Vec<String>,
    only: Option<Vec<String>>,
    payload: Option<Shape>,
    #[serde(default)]
    overrides: Overrides,
    #[serde(default)]
    overrides_for: BTreeMap<String, Overrides>,
}

impl Remote {
    fn build(&self, place: &Place<'_>) -> Result<mcp_extend_interceptors::Remote> {
        ensure!(self.url.is_some() == self.command.is_empty(), "give it either `url` or `command`");
        let command = self.command.iter().map(OsString::from).collect();
        let target = target::Args {
            url: self.url.clone(),
            bearer_env: self.bearer_env.clone(),
            command,
            ..Default::default()
        };
        let folder = std::path::absolute(place.config.source.resolve("."))?;
        let target = target.resolve()?.hiding(&place.config.all_secrets()).starting_in(folder);
        let client = target::client().build()?;
        let remote = mcp_extend_interceptors::Remote::lazy(&self.name, move || {
            let (client, transport) = (client.clone(), target.transport());
            async move { client.connect(transport).await }
        });
        Ok(remote
            .overrides(self.overrides.clone())
            .with(&self.overrides_for, |remote, (name, own)| {
                remote.overrides_for(name, own.clone())
            })
            .with(self.payload, |remote, shape| remote.payload(shape))
            .with(&self.only, |remote, names| remote.only(names)))
    }
}

impl Section for Interceptors {
    fn add(&self, server: Builder<Server>, place: &Place<'_>) -> Result<Builder<Server>> {
        let mut interceptors = mcp_extend_interceptors::Interceptors::new()
            .with(self.timeout_ms, |interceptors, limit| interceptors.timeout(limit.into()));
        for remote in &self.remotes {
            let built =
                remote.build(place).with_context(|| format!("the remote `{}`", remote.name))?;
            interceptors = interceptors.run_remote(built);
        }
        Ok(server.extension(interceptors))
    }

    fn secrets(&self) -> Vec<String> {
        self.remotes.iter().filter_map(|remote| remote.bearer_env.clone()).collect()
    }
}
