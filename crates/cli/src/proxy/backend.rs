//! What stands behind the layers: one upstream, or a gateway to several.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcp_extend::{Builder, Provider, Revision, Server};
use mcp_extend_gateway::{Gateway, GatewayBuilder, Member};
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

/// How long one of several upstreams may take in a survey. It may have to be downloaded first.
const SURVEY_WAIT: Duration = Duration::from_secs(50);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Serve,
    /// `--check` or `pin`, which need every upstream and create no database.
    Survey,
}

#[derive(Clone)]
pub(crate) enum Backend {
    Single(Box<Target>),
    Several(Gateway),
}

impl Backend {
    pub(crate) fn new(config: &Config, args: target::Args, purpose: Purpose) -> Result<Self> {
        if config.upstreams.is_empty() {
            return Ok(Self::Single(args.resolve()?.hiding(&config.secrets).into()));
        }
        ensure!(
            !args.names_one(),
            "the configuration has [upstreams], so it takes no other server; add this one there"
        );
        let mut gateway = Gateway::builder();
        if purpose == Purpose::Survey {
            gateway = gateway.wait(SURVEY_WAIT);
        } else if let Some(wait) = config.upstream.wait_ms {
            gateway = gateway.wait(wait.into());
        }
        for (_, id) in EXTENSIONS.into_iter().filter(|(layer, _)| config.uses(layer)) {
            gateway = gateway.hide_extension(id);
        }
        let (mut members, mut mistakes) = (Vec::new(), Vec::new());
        for named in &config.upstreams {
            // A host runs the rest of its file too, when one entry is of no use here.
            let may_be_left_out = named.is_from_host && purpose == Purpose::Serve;
            if may_be_left_out && let Err(mistake) = named.locate() {
                mistakes.push(mistake);
                continue;
            }
            let member = member(config, named)?;
            match member.prefix() {
                Err(mistake) if may_be_left_out => mistakes.push(mistake.into()),
                _ => members.push(member),
            }
        }
        if members.is_empty() {
            return Err(mistakes.swap_remove(0));
        }
        for mistake in mistakes {
            tracing::error!("going on without an upstream: {mistake:#}");
        }
        Ok(Self::Several(members.into_iter().fold(gateway, GatewayBuilder::member).build()?))
    }

    /// Mounts it behind the layers of `server`, and starts both.
    pub(super) async fn start(
        self,
        config: &Config,
        server: Builder<Server>,
        purpose: Purpose,
    ) -> Result<Server> {
        let server = match self {
            Self::Single(target) => {
                let upstream = upstream::builder(config, *target).transparent().build();
                upstream.warm_up().await.map_err(target::unreachable)?;
                server.mount(private(upstream, config, purpose))
            }
            Self::Several(gateway) => server.mount(private(gateway, config, purpose)),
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

fn private<P: Provider>(provider: P, config: &Config, purpose: Purpose) -> PrivateTasks<P> {
    let tasks = PrivateTasks::new(provider);
    match (purpose, &config.task_owners, config.default_task_file()) {
        (Purpose::Serve, Some(storage), _) => tasks.storage(storage.clone()),
        (Purpose::Serve, None, Some(file)) => tasks.file_on_demand(file),
        _ => tasks,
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
    member = named.settings.uri_prefixes.iter().fold(member, Member::uri_prefix);
    member = named.settings.method_prefixes.iter().fold(member, Member::method_prefix);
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
