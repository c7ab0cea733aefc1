//! For an extension's tests: a client and a server in one process, and what went over the wire.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), mcp_extend::BoxError> {
//! use mcp_extend::{Client, Server, testing};
//!
//! let server = Server::builder("server", "1").tool("ping", "Answers", |(), _| async { Ok("pong".to_owned()) }).build()?;
//! let (client, wire) = testing::connect(&Client::builder("client", "1").build()?, &server).await?;
//! client.call_tool("ping", ()).await?;
//!
//! assert_eq!(wire.methods(), ["server/discover", "tools/call"]);
//! assert_eq!(wire.from_server()[1]["result"]["content"][0]["text"], "pong");
//! # Ok(()) }
//! ```

#[cfg(feature = "http-server")]
mod http;

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream, Lines,
    ReadHalf, WriteHalf, split,
};

#[cfg(all(feature = "http-client", feature = "http-server"))]
pub use self::http::connect_http;
#[cfg(feature = "http-server")]
pub use self::http::serve_http;
use crate::{
    base::{Caller, Error, Payload, Reason, lock},
    client::{Client, Connector},
    protocol::Side,
    server::Server,
    transport::Transport,
};

/// Connects a client to a server, and records all that they say.
pub async fn connect(client: &Connector, server: &Server) -> Result<(Client, Transcript), Error> {
    record(client, server, None).await
}

/// [`connect`], with the server taking the client for `caller`.
pub async fn connect_as(
    caller: &str,
    client: &Connector,
    server: &Server,
) -> Result<(Client, Transcript), Error> {
    record(client, server, Some(Caller::new(caller))).await
}

async fn record(
    client: &Connector,
    server: &Server,
    caller: Option<Caller>,
) -> Result<(Client, Transcript), Error> {
    server.start().await?;
    let transcript = Transcript::default();
    let (from_server, to_server) = split(server.serve_in_process(caller));
    let (theirs, ours) = tokio::io::duplex(64 << 10);
    let ((from_client, to_client), (reader, writer)) = (split(ours), split(theirs));
    tokio::spawn(transcript.clone().relay(Side::Client, from_client, to_server));
    tokio::spawn(transcript.clone().relay(Side::Server, from_server, to_client));
    Ok((client.connect(Transport::io(reader, writer)).await?, transcript))
}

/// The messages of one connection so far, whole and in order. It prints with `->` before the
/// client's and `<-` before the server's.
#[derive(Debug, Clone, Default)]
pub struct Transcript(Arc<Mutex<Vec<(Side, Payload)>>>);

impl Transcript {
    async fn relay(
        self,
        sender: Side,
        from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> std::io::Result<()> {
        let mut lines = BufReader::new(from).lines();
        while let Some(line) = lines.next_line().await? {
            lock(&self.0)
                .push((sender, Payload::parse(&line).unwrap_or_else(|_| line.as_str().into())));
            to.write_all((line + "\n").as_bytes()).await?;
        }
        to.shutdown().await
    }

    fn sent_by(&self, side: Side) -> Vec<Payload> {
        lock(&self.0)
            .iter()
            .filter(|(sender, _)| *sender == side)
            .map(|(_, message)| message.clone())
            .collect()
    }

    /// What the client sent.
    pub fn from_client(&self) -> Vec<Payload> {
        self.sent_by(Side::Client)
    }

    /// What the server sent.
    pub fn from_server(&self) -> Vec<Payload> {
        self.sent_by(Side::Server)
    }

    /// The methods of both sides' requests and notifications.
    pub fn methods(&self) -> Vec<String> {
        lock(&self.0)
            .iter()
            .filter_map(|(_, message)| message["method"].as_str().map(String::from))
            .collect()
    }

    /// Forgets what was said so far.
    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arrow = |side: &Side| if *side == Side::Client { "->" } else { "<-" };
        lock(&self.0)
            .iter()
            .try_for_each(|(side, message)| writeln!(f, "{} {message}", arrow(side)))
    }
}

/// A connection to a server on which a test writes the lines itself, malformed ones included.
#[derive(Debug)]
pub struct Wire {
    lines: Lines<BufReader<ReadHalf<DuplexStream>>>,
    writer: WriteHalf<DuplexStream>,
}

impl Wire {
    /// Connects to `server`.
    pub fn new(server: &Server) -> Self {
        let (reader, writer) = split(server.serve_in_process(None));
        Self { lines: BufReader::new(reader).lines(), writer }
    }

    /// Writes `line` and a line break.
    pub async fn send(&mut self, line: impl fmt::Display) -> Result<(), Error> {
        let line = format!("{line}\n");
        self.writer.write_all(line.as_bytes()).await.map_err(Error::transport)
    }

    /// The server's next message. Fails once it has closed the connection.
    pub async fn receive(&mut self) -> Result<Payload, Error> {
        let line = self.lines.next_line().await.map_err(Error::transport)?;
        Payload::parse(&line.ok_or(Reason::Disconnected)?)
    }
}
