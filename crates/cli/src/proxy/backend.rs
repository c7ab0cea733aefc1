//! What stands behind the layers: one upstream, or a gateway to several.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcp_extend::{Builder, Revision, Server};
use mcp_extend_gateway::{Gateway, Member};
use mcp_extend_tasks::PrivateTasks;

use super::upstream;
use crate::{
    config::{Config, NamedUpstream},
    target::{self, Target},
};

/// The layers that are extensions, which no upstream can then advertise too.
const EXTENSIONS: [(&str, &str); 3] = [
    ("interceptors", mcp_extend_interceptors::ID),
    ("skills", mcp_extend_skills::ID),
    ("tasks", mcp_extend_tasks::ID),
];

#[derive(Clone)]
pub(crate) enum Backend {
    Single(Box<Target>),
    Several(Gateway),
}

impl Backend {
    /// `wait` goes before the configured time that a list waits for each of several upstreams.
    pub(crate) fn new(config: &Config, args: target::Args, wait: Option<Duration>) -> Result<Self> {
        if config.upstreams.is_empty() {
            return Ok(Self::Single(args.resolve()?.hiding(&config.secrets).into()));
        }
        ensure!(
            !args.names_one(),
            "the configuration has [upstreams], so it takes no other server; add this one there"
        );
        let mut gateway = Gateway::builder();
        if let Some(wait) = wait.or(config.upstream.wait_ms.map(Duration::from)) {
            gateway = gateway.wait(wait);
        }
        for (_, id) in EXTENSIONS.into_iter().filter(|(layer, _)| config.uses(layer)) {
            gateway = gateway.hide_extension(id);
        }
        for named in &config.upstreams {
            gateway = gateway.member(member(config, named)?);
        }
        Ok(Self::Several(gateway.build()?))
    }

    /// Mounts it behind the layers of `server`, and starts both.
    pub(super) async fn start(self, config: &Config, server: Builder<Server>) -> Result<Server> {
        let server = match self {
            Self::Single(target) => {
                let upstream = upstream::builder(config, *target).transparent().build();
                upstream.warm_up().await.map_err(target::unreachable)?;
                server.mount(PrivateTasks::new(upstream))
            }
            Self::Several(gateway) => server.mount(PrivateTasks::new(gateway)),
        };
        let server = server.build()?;
        server.start().await?;
        Ok(server)
    }

    /// After a survey: fails if an upstream gave no list, and tells what was wrong with the lists.
    pub(super) fn review(&self) -> Result<Vec<String>> {
        let Self::Several(gateway) = self else { return Ok(Vec::new()) };
        match gateway.unreachable().into_iter().next() {
            Some((name, error)) => {
                Err(target::unreachable(error)).with_context(|| format!("the upstream `{name}`"))
            }
            None => Ok(gateway.mismatches()),
        }
    }
}

fn member(config: &Config, named: &NamedUpstream) -> Result<Member> {
    let mut upstream = upstream::builder(config, named.target()?);
    if let Some(sessions) = named.settings.max_sessions {
        upstream = upstream.max_sessions(sessions.get());
    }
    if named.settings.handshake_only {
        upstream = upstream.client(|client| client.revisions(..Revision::V2026_07_28));
    }
    let mut member = Member::new(&named.name, upstream);
    for (own, tool) in &named.settings.tools {
        if let Some(name) = &tool.name {
            member = member.rename_tool(own, name);
        }
        if let Some(description) = &tool.description {
            member = member.describe_tool(own, description);
        }
    }
    Ok(member)
}
