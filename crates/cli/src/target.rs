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
use mcp_extend::{
    Builder, Client, Error, ErrorKind, Reason, Revision, Rules, Transport, http::HttpTransport,
};
use tokio::time::{Instant, timeout};

use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
#[group(id = "target")]
pub(crate) struct Args {
    /// The server's HTTP endpoint
    #[arg(long, conflicts_with = "command")]
    pub(crate) url: Option<String>,
    /// The environment variable that holds a bearer token for --url
    #[arg(long, value_name = "NAME", requires = "url", conflicts_with = "command")]
    pub(crate) bearer_env: Option<String>,
    /// The command that starts the server, which then speaks on its standard input and output
    #[arg(last = true)]
    pub(crate) command: Vec<OsString>,
}

impl Args {
    pub(crate) fn is_given(&self) -> bool {
        self.url.is_some() || !self.command.is_empty()
    }

    pub(crate) fn resolve(self) -> anyhow::Result<Target> {
        match (self.url, self.command.split_first()) {
            (Some(url), None) => {
                let is_http = reqwest::Url::parse(&url)
                    .is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
                ensure!(is_http, "the URL is invalid; write it like http://127.0.0.1:8000/mcp");
                let mut transport = HttpTransport::new(url);
                if let Some(variable) = &self.bearer_env {
                    transport = transport.bearer(secret(variable)?);
                }
                Ok(Target::Http(transport))
            }
            (None, Some((program, args))) => Ok(Target::Child {
                program: program.clone(),
                args: args.to_vec(),
                hidden: Vec::new(),
                folder: None,
            }),
            _ => bail!(
                "name one server, by its URL or by its command: `--url URL` or `-- COMMAND...`"
            ),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Target {
    Http(HttpTransport),
    Child { program: OsString, args: Vec<OsString>, hidden: Vec<String>, folder: Option<PathBuf> },
}

impl Target {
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
        match self {
            Self::Http(transport) => transport.clone().into(),
            Self::Child { program, args, hidden, folder } => {
                let mut command = Transport::command(program);
                command
                    .args(args)
                    .stderr(terminal::child_stderr().unwrap_or_else(|_| Stdio::null()));
                for variable in hidden {
                    command.env_remove(variable);
                }
                if let Some(folder) = folder {
                    command.current_dir(folder);
                }
                command.into()
            }
        }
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
        (_, Some(401)) => "the server wants a valid token (see --bearer-env)",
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
