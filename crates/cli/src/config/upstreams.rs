//! Named upstreams: `[upstreams.NAME]`, and the servers of a host's file.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use http::HeaderMap;
use mcp_extend_gateway::servers::{self, Definition, Location};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::{Config, access::Texts, source::Source};
use crate::{
    remote::{OAuth, Remote},
    target::{Target, secret, with_bearer},
};

/// One of several upstreams. Without `command` and `url`, it adds settings to a server of `--servers`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// The program, or a list of it and its arguments.
    command: Option<Texts>,
    args: Vec<String>,
    /// The program's environment. `${NAME}` is a variable of the proxy's.
    env: BTreeMap<String, String>,
    /// Where the program runs. By default, in the folder of this file.
    cwd: Option<String>,
    url: Option<String>,
    /// `${NAME}` is a variable of the proxy's environment.
    headers: BTreeMap<String, String>,
    /// The environment variable that holds a bearer token.
    bearer_env: Option<String>,
    oauth: Option<OAuth>,
    /// By the upstream's own name for each.
    pub(crate) tools: BTreeMap<String, Tool>,
    /// It gets the URIs that start so, unless another upstream lists them.
    pub(crate) uri_prefixes: Vec<String>,
    /// It gets the custom requests and notifications whose method starts so.
    pub(crate) method_prefixes: Vec<String>,
    pub(crate) max_sessions: Option<NonZeroUsize>,
    pub(crate) handshake_only: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tool {
    /// The whole name that callers and rules see.
    pub(crate) name: Option<String>,
    pub(crate) description: Option<String>,
}

pub(crate) struct NamedUpstream {
    pub(crate) name: String,
    pub(crate) settings: Settings,
    /// It is defined in a host's file, and not in the configuration.
    pub(crate) is_from_host: bool,
    definition: Definition,
    file: PathBuf,
    /// The file, and the line if it is known.
    origin: String,
}

impl NamedUpstream {
    pub(super) fn read_all(
        tables: BTreeMap<String, Spanned<Settings>>,
        source: &Source,
    ) -> Result<Vec<Self>> {
        let mut tables: Vec<_> = tables.into_iter().collect();
        tables.sort_by_key(|(_, table)| table.span().start);
        let folder = std::path::absolute(source.resolve("."))?;
        let read = |(name, table): (String, Spanned<Settings>)| {
            let (origin, settings) = (source.place(table.span().start), table.into_inner());
            let mut words = settings.command.iter().flat_map(Texts::all).cloned();
            let mut definition = Definition::default();
            definition.command = words.next();
            definition.args = words.chain(settings.args.clone()).collect();
            definition.env = settings.env.clone();
            definition.cwd = settings.cwd.clone();
            definition.url = settings.url.clone();
            definition.headers = settings.headers.clone();
            definition.folder = folder.clone();
            Self {
                name,
                settings,
                is_from_host: false,
                definition,
                file: source.path.clone(),
                origin,
            }
        };
        Ok(tables.into_iter().map(read).collect())
    }

    /// The environment variables that hold its credentials.
    fn secrets(&self) -> impl Iterator<Item = String> {
        let named = self.settings.bearer_env.iter().chain(self.client_secret_env()).cloned();
        named.chain(self.definition.secrets())
    }

    fn client_secret_env(&self) -> Option<&String> {
        self.settings.oauth.as_ref()?.client_secret_env.as_ref()
    }

    fn place(&self) -> String {
        format!("{}: the upstream {:?}", self.origin, self.name)
    }

    pub(crate) fn locate(&self) -> Result<Location> {
        self.definition.resolve().with_context(|| self.place())
    }

    pub(crate) fn remote(&self, url: String, headers: HeaderMap) -> Result<Remote> {
        let headers = with_bearer(headers, self.settings.bearer_env.as_deref())?;
        let client_secret = self.client_secret_env().map(|name| secret(name)).transpose()?;
        Ok(Remote { url, headers, oauth: self.settings.oauth.clone(), client_secret })
    }

    pub(crate) fn target(&self) -> Result<Target> {
        let Settings { bearer_env, oauth, .. } = &self.settings;
        let target = match self.locate()? {
            Location::Remote { url, headers } => self
                .remote(url, headers)
                .and_then(|remote| remote.lasting_transport())
                .map(Target::Http),
            Location::Program(_) if bearer_env.is_some() || oauth.is_some() => {
                Err(anyhow!("`bearer_env` and `oauth` are for a `url`; a `command` takes `env`"))
            }
            Location::Program(program) => Target::program(program, &self.file, &self.name),
        };
        target.with_context(|| self.place())
    }
}

impl Config {
    /// The configuration in `path`, with the upstreams in a host's file of `servers` too.
    pub(crate) fn with_servers(path: Option<&Path>, servers: Option<&Path>) -> Result<Self> {
        let mut config = path.map(Self::load).transpose()?.unwrap_or_default();
        if let Some(servers) = servers {
            config.add_servers(servers)?;
        }
        config.secrets.extend(config.upstreams.iter().flat_map(NamedUpstream::secrets));
        Ok(config)
    }

    fn add_servers(&mut self, path: &Path) -> Result<()> {
        let mut own = std::mem::take(&mut self.upstreams);
        for (name, definition) in servers::read(path)? {
            let mut settings = Settings::default();
            if let Some(place) = own.iter().position(|upstream| upstream.name == name) {
                let upstream = own.remove(place);
                let Definition { command, args, env, cwd, url, headers, .. } = &upstream.definition;
                ensure!(
                    [command, cwd, url].iter().all(|it| it.is_none())
                        && args.is_empty()
                        && env.is_empty()
                        && headers.is_empty(),
                    "{} is also defined in {}; rename one, or keep only settings such as `tools` here",
                    upstream.place(),
                    path.display()
                );
                settings = upstream.settings;
            }
            let (file, origin) = (path.to_owned(), path.display().to_string());
            self.upstreams.push(NamedUpstream {
                name,
                settings,
                is_from_host: true,
                definition,
                file,
                origin,
            });
        }
        self.upstreams.extend(own);
        Ok(())
    }
}
