//! The server under test. It has a process of its own, so that what it holds can be measured.

mod process;
mod tools;

use std::{net::SocketAddr, process::Stdio, time::Duration};

use anyhow::{Context, Result};
use mcp_extend::{Builder, Client, Limits, Revision, Transport, http::HttpTransport};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::TcpStream,
    process::{Child, ChildStdout, Command},
};

pub(crate) use self::{
    process::{serve, serve_stdio},
    tools::{Act, Audit, FAILED, Job, NAP, NOTE, OVERRAN},
};
use crate::{PATIENCE, due, gauges::Gauges};

/// Where the server differs from the defaults.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// Jobs with a token below this are followed through the layers.
    pub(crate) tokens: usize,
    pub(crate) grace: Option<Duration>,
    pub(crate) message_size: Option<usize>,
    pub(crate) read_timeout: Option<Duration>,
    pub(crate) max_sessions: Option<usize>,
    /// HTTP requests need a token, which is their caller's name.
    pub(crate) has_callers: bool,
    /// The kernel's buffer for what a socket sends.
    pub(crate) send_buffer: Option<u32>,
}

impl Settings {
    fn apply(&self, limits: &mut Limits) {
        limits.shutdown_grace = self.grace.unwrap_or(limits.shutdown_grace);
        limits.message_size = self.message_size.unwrap_or(limits.message_size);
    }
}

/// A line on the server's standard input, which it answers with a line.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    Gauges,
    Audit,
    /// Changes of a resource, no two alike, with `padding` bytes each.
    Publish {
        uri: String,
        times: usize,
        padding: usize,
    },
    /// Lets the handler of [`NOTE`] return.
    Release,
    Shutdown,
}

/// The answer to [`Order::Shutdown`].
#[derive(Serialize, Deserialize)]
pub(crate) struct Stopped {
    pub(crate) shutdown: Duration,
    /// Until the last connection had ended.
    pub(crate) serving: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Carrier {
    ByteStream,
    Http,
}

impl Carrier {
    pub(crate) const ALL: [Self; 2] = [Self::ByteStream, Self::Http];
}

/// One revision of each era.
pub(crate) const ERAS: [Revision; 2] = [Revision::V2026_07_28, Revision::V2025_11_25];

/// Where a server listens.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ports {
    pub(crate) lines: SocketAddr,
    pub(crate) http: SocketAddr,
}

impl Ports {
    pub(crate) fn of(self, carrier: Carrier) -> SocketAddr {
        match carrier {
            Carrier::ByteStream => self.lines,
            Carrier::Http => self.http,
        }
    }

    pub(crate) fn url(self) -> String {
        format!("http://{}/mcp", self.http)
    }

    pub(crate) async fn connect(
        self,
        client: Builder<Client>,
        (carrier, revision): (Carrier, Revision),
        http: &reqwest::Client,
    ) -> Result<Client> {
        let transport = match carrier {
            Carrier::Http => HttpTransport::new(self.url()).client(http.clone()).into(),
            Carrier::ByteStream => {
                let socket = TcpStream::connect(self.lines).await?;
                socket.set_nodelay(true)?;
                let (reader, writer) = socket.into_split();
                Transport::io(reader, writer)
            }
        };
        Ok(client.revisions(revision..=revision).build()?.connect(transport).await?)
    }

    /// Checks that a well-behaved client is served, in every way.
    pub(crate) async fn serve_a_bystander(self) -> Result<()> {
        let (job, http) = (Job::untracked(Act::Echo), http_client()?);
        for way in ways() {
            let call = async {
                let client = self.connect(client(), way, &http).await?;
                let result = client.call_tool("native", job).await?;
                client.close().await;
                job.check_result(result.payload())
            };
            due(&format!("a bystander's call by {way:?}"), call).await?;
        }
        Ok(())
    }
}

pub(crate) fn ways() -> impl Iterator<Item = (Carrier, Revision)> {
    Carrier::ALL.into_iter().flat_map(|carrier| ERAS.map(|era| (carrier, era)))
}

pub(crate) fn client() -> Builder<Client> {
    Client::builder("stress", "1")
}

pub(crate) fn http_client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().build()?)
}

/// A running server. Dropping it kills it.
pub(crate) struct Subject {
    pub(crate) ports: Ports,
    /// What it held before its first client.
    pub(crate) idle: Gauges,
    control: Control,
}

struct Control {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Control {
    async fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.answers.next_line().await?.context("the server has died")?;
        Ok(serde_json::from_str(&line)?)
    }

    async fn order<T: DeserializeOwned>(&mut self, order: Order) -> Result<T> {
        let input = self.child.stdin.as_mut().expect("it is piped");
        let line = serde_json::to_string(&order)? + "\n";
        input.write_all(line.as_bytes()).await.context("the server has died")?;
        self.answer().await
    }
}

impl Subject {
    pub(crate) async fn start(settings: Settings) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            // It ends with its input, so it needs no deadline of its own.
            .args([
                "serve",
                &serde_json::to_string(&settings)?,
                "--deadline",
                &u32::MAX.to_string(),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let mut control = Control { child, answers };
        Ok(Self {
            ports: control.answer().await?,
            idle: control.order(Order::Gauges).await?,
            control,
        })
    }

    pub(crate) async fn order<T: DeserializeOwned>(&mut self, order: Order) -> Result<T> {
        self.control.order(order).await
    }

    pub(crate) async fn gauges(&mut self) -> Result<Gauges> {
        self.order(Order::Gauges).await
    }

    /// Waits until the server holds what it began with.
    pub(crate) async fn restored(&mut self) -> Result<Gauges> {
        self.idle.restored(PATIENCE, async || self.gauges().await).await.context("the server leaks")
    }
}
