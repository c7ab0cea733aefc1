//! The server that a subcommand talks to.

use std::{
    env,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use mcp_extend::{
    Builder, Client, Error, ErrorKind, Reason, Revision, Rules, Transport, http::HttpTransport,
};
use mcp_extend_gateway::servers::{self, Definition, Location, Program};
use tokio::time::{Instant, timeout};

use crate::{remote::Remote, terminal, wire};

/// Holds the places that defined the programs between the first proxy and this one.
const STARTED_BY: &str = "MCP_EXTEND_STARTED_BY";

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Target")]
#[group(id = "target")]
pub(crate) struct Args {
    /// The server's HTTP endpoint
    #[arg(long, conflicts_with = "command")]
    pub(crate) url: Option<String>,
    /// The environment variable that holds a bearer token for --url
    #[arg(long, value_name = "NAME", requires = "url", conflicts_with_all = ["command", "servers"])]
    pub(crate) bearer_env: Option<String>,
    /// A header for --url, such as 'X-Api-Key: ${API_KEY}' with a value from the environment (may be repeated)
    #[arg(long, short = 'H', value_name = "HEADER", requires = "url", conflicts_with_all = ["command", "servers"])]
    pub(crate) header: Vec<String>,
    /// A host's JSON file with `mcpServers` or `servers`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "command"])]
    pub(crate) servers: Option<PathBuf>,
    /// One server in --servers
    #[arg(long, value_name = "NAME", requires = "servers", conflicts_with_all = ["url", "command"])]
    pub(crate) server: Option<String>,
    /// The command that starts the server, which then speaks on its standard input and output
    #[arg(last = true)]
    pub(crate) command: Vec<OsString>,
}

impl Args {
    pub(crate) fn names_one(&self) -> bool {
        self.url.is_some() || self.server.is_some() || !self.command.is_empty()
    }

    /// The host's file, if all of its servers are meant.
    pub(crate) fn all_servers(&self) -> Option<&Path> {
        self.servers.as_deref().filter(|_| self.server.is_none())
    }

    /// The environment variables that hold its credentials.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let in_headers = self.definition().map(|definition| definition.secrets());
        in_headers.into_iter().flatten().chain(self.bearer_env.clone()).collect()
    }

    fn definition(&self) -> anyhow::Result<Definition> {
        let mut definition = Definition::default();
        definition.url = self.url.clone();
        for header in &self.header {
            let (name, value) =
                header.split_once(':').context("write --header as 'Name: value'")?;
            definition.headers.insert(name.trim().to_owned(), value.to_owned());
        }
        Ok(definition)
    }

    /// The server at `--url`.
    pub(crate) fn remote(&self) -> anyhow::Result<Remote> {
        let url = self.url.as_ref().and_then(|url| reqwest::Url::parse(url).ok());
        let is_http = url.is_some_and(|url| matches!(url.scheme(), "http" | "https"));
        ensure!(is_http, "the URL is invalid; write it like http://127.0.0.1:8000/mcp");
        let Location::Remote { url, headers } = self.definition()?.resolve()? else {
            unreachable!("it has a URL and no command")
        };
        Ok(Remote::new(url, with_bearer(headers, self.bearer_env.as_deref())?))
    }

    pub(crate) fn resolve(self) -> anyhow::Result<Target> {
        match (&self.url, &self.servers, self.command.split_first()) {
            (Some(_), None, None) => Ok(Target::Http(self.remote()?.transport()?)),
            (None, Some(file), None) => from_file(file, self.server.as_deref()),
            (None, None, Some((program, args))) => Ok(Target::Child {
                program: program.clone(),
                args: args.to_vec(),
                hidden: Vec::new(),
                folder: None,
            }),
            _ => bail!(
                "name one server, by its URL or by its command: `--url URL` or `-- COMMAND...`; \
                 or give a host's file with `--servers FILE`"
            ),
        }
    }
}

/// The server of this name in a host's file, or else its only one.
fn from_file(file: &Path, name: Option<&str>) -> anyhow::Result<Target> {
    let (servers, origin) = (servers::read(file)?, file.display().to_string());
    let is_meant = |own: &str| name.map_or(servers.len() == 1, |name| name == own);
    let Some((name, definition)) = servers.iter().find(|(own, _)| is_meant(own)) else {
        let names: Vec<_> = servers.iter().map(|(name, _)| format!("{name:?}")).collect();
        bail!("choose a server of {origin} with --server; it has {}", names.join(", "));
    };
    match definition.resolve().with_context(|| format!("{origin}: the server {name:?}"))? {
        Location::Remote { url, headers } => {
            Remote::new(url, headers).transport().map(Target::Http)
        }
        Location::Program(program) => Target::program(program, file, name),
    }
}

/// Adds the token in the environment variable, if one is named.
pub(crate) fn with_bearer(
    mut headers: HeaderMap,
    variable: Option<&str>,
) -> anyhow::Result<HeaderMap> {
    if let Some(variable) = variable {
        let value = HeaderValue::try_from(format!("Bearer {}", secret(variable)?.trim()));
        let mut value = value.context("the bearer token has characters that no header may have")?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
    Ok(headers)
}

#[derive(Clone)]
pub(crate) enum Target {
    Http(HttpTransport),
    Child {
        program: OsString,
        args: Vec<OsString>,
        hidden: Vec<String>,
        folder: Option<PathBuf>,
    },
    /// A child that a file defines, with the value of [`STARTED_BY`] for it.
    Defined(Program, String),
}

impl Target {
    /// A host's file often names the proxy itself, which would then start copies without end.
    pub(crate) fn program(program: Program, file: &Path, name: &str) -> anyhow::Result<Self> {
        let origin = format!("{:?} {name:?}", file.canonicalize()?);
        let earlier = env::var(STARTED_BY).unwrap_or_default();
        ensure!(
            earlier.lines().all(|line| line != origin),
            "this file starts the proxy that reads it; move the proxy's entry to another file"
        );
        Ok(Self::Defined(program, format!("{earlier}{origin}\n")))
    }

    /// Keeps these environment variables from a child.
    pub(crate) fn hiding(mut self, variables: &[String]) -> Self {
        if let Self::Child { hidden, .. } = &mut self {
            hidden.extend_from_slice(variables);
        }
        self
    }

    /// Starts a child in this folder, which must be absolute, and finds `./program` there too.
    pub(crate) fn starting_in(mut self, start: PathBuf) -> Self {
        if let Self::Child { program, folder, .. } = &mut self {
            if Path::new(program).components().count() > 1 {
                *program = start.join(&program).into();
            }
            *folder = Some(start);
        }
        self
    }

    pub(crate) fn transport(&self) -> Transport {
        let mut command = match self {
            Self::Http(transport) => return transport.clone().into(),
            Self::Defined(program, started_by) => {
                let mut command = program.command();
                command.env(STARTED_BY, started_by);
                command
            }
            Self::Child { program, args, hidden, folder } => {
                let mut command = Transport::command(program);
                command.args(args);
                for variable in hidden {
                    command.env_remove(variable);
                }
                if let Some(folder) = folder {
                    command.current_dir(folder);
                }
                command
            }
        };
        command.stderr(terminal::child_stderr().unwrap_or_else(|_| Stdio::null()));
        command.into()
    }
}

/// The options of a subcommand that connects, does one thing, and closes.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct ConnectArgs {
    /// Give up after this long, connecting included [default: 60 for each answer, but a call's own
    /// result may take any time]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Speak this protocol version [default: the newest in common]
    #[arg(long, value_name = "VERSION")]
    protocol: Option<Revision>,
    /// Show each message on standard error, after > if it is sent and < if it arrives
    #[arg(long)]
    wire: bool,
    #[command(flatten)]
    pub(crate) target: Args,
}

impl ConnectArgs {
    /// Connects, runs `work`, and closes.
    pub(crate) async fn run<T>(
        self,
        mut client: Builder<Client>,
        work: impl AsyncFnOnce(&Client) -> T,
    ) -> anyhow::Result<T> {
        let (started, limit) =
            (Instant::now(), self.timeout.map_or(Duration::MAX, Duration::from_secs));
        if let Some(revision) = self.protocol {
            client = client.revisions(revision..=revision);
        }
        if self.wire {
            client = wire::show(client);
        }
        if self.timeout.is_some() {
            client =
                client.limits(|limits| limits.request_timeout = limits.request_timeout.max(limit));
        }
        let (connector, transport) = (client.build()?, self.target.resolve()?.transport());
        let client = within(limit, connector.connect(transport)).await?.map_err(unreachable)?;
        let outcome = within(limit.saturating_sub(started.elapsed()), work(&client)).await;
        // A server that is stuck gets time to read the cancellation, but not to exit at its leisure.
        let closing = limit.saturating_sub(started.elapsed()).max(Duration::from_secs(1));
        let _ = timeout(closing, client.close()).await;
        outcome
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> anyhow::Result<T> {
    timeout(limit, work).await.map_err(|_| unreachable(Reason::TimedOut.into()))
}

pub(crate) fn client() -> Builder<Client> {
    with_task_headers(Client::builder("mcp-extend", env!("CARGO_PKG_VERSION")))
}

/// Over HTTP, a server with Tasks refuses these methods unless a header names the task.
pub(crate) fn with_task_headers(client: Builder<Client>) -> Builder<Client> {
    let methods = ["tasks/get", "tasks/update", "tasks/cancel"].into_iter();
    methods.fold(client, |client, method| client.rules(method, Rules::new().name_header("taskId")))
}

pub(crate) fn secret(variable: &str) -> anyhow::Result<String> {
    let value = env::var(variable).ok().filter(|value| !value.is_empty());
    value.with_context(|| {
        if is_usual_name(variable) {
            format!("the environment variable `{variable}` is unset or empty; set it")
        } else {
            "the environment variable named here is unset or empty; \
             give the name of a variable, such as API_TOKEN, and not the secret itself"
                .to_owned()
        }
    })
}

/// Whether `text` is words in capitals, as a variable's name is and a pasted token is not.
fn is_usual_name(text: &str) -> bool {
    text.split('_').all(|word| {
        let letters = word.trim_end_matches(|it: char| it.is_ascii_digit());
        let digits = word.len() - letters.len();
        word.len() <= 14 && digits <= 2 && letters.bytes().all(|it| it.is_ascii_uppercase())
    })
}

/// The context of an error that has its own exit code.
#[derive(Debug)]
pub(crate) struct Unreachable(&'static str);

pub(crate) fn unreachable(error: Error) -> anyhow::Error {
    let summary = match (error.kind(), error.http_status().map(u16::from)) {
        (ErrorKind::Cancelled(Reason::TimedOut), _) => "the server gave no result in time",
        (_, Some(401)) => {
            "the server wants a valid token (see --bearer-env, or `mcp-extend login`)"
        }
        (_, Some(404)) => "there is no server at this URL (its path is usually /mcp)",
        _ => "cannot talk to the server",
    };
    anyhow::Error::new(error).context(Unreachable(summary))
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
