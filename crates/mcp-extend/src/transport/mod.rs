//! Framing and lifecycle. Dispatch is the engine's.

mod bytes;
mod child;
pub mod http;
mod messages;
mod pipe;
#[cfg(target_os = "linux")]
mod socket;
#[cfg(unix)]
mod terminal;

use std::{ffi::OsStr, fmt, io, process::ExitStatus, sync::Arc};

use futures_util::{
    FutureExt, Stream,
    future::{BoxFuture, Shared},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    process::Command,
};
use tokio_util::task::AbortOnDropHandle;

use self::{child::ChildCommand, pipe::Growing};
use crate::{
    base::{BoxError, Caller, Error, ErrorKind, Reason},
    call::{Channel, Endpoint, Framing, Origin, Outbox},
    engine::{Connection, Sink},
    server::Server,
};

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// How a client reaches a server. It converts from a `Command`, a `&Server` and an
/// [`HttpTransport`](crate::http::HttpTransport).
pub struct Transport(Inner);

enum Inner {
    Io(Option<(Reader, Writer)>),
    Child(Box<ChildCommand>),
    InProcess(Server),
    #[cfg(feature = "http-client")]
    Http(Box<http::HttpTransport>),
}

impl Transport {
    /// Any byte stream, with one message on each line.
    pub fn io(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self(Inner::Io(Some((Box::new(reader), Box::new(writer)))))
    }

    /// Any stream and sink of whole messages, such as the two halves of a WebSocket. Each item is
    /// the text of one JSON-RPC message. [`Server::serve_messages`] is the other end.
    pub fn messages<E: Into<BoxError> + 'static>(
        incoming: impl Stream<Item = Result<String, E>> + Send + 'static,
        outgoing: impl futures_util::Sink<String, Error: Into<BoxError>> + Send + 'static,
    ) -> Self {
        Self::io(messages::reader(incoming), messages::writer(outgoing))
    }

    /// A child process whose standard error is given to `on_line`, line by line and without line
    /// ends. `on_line` runs on the async runtime, so it must not block.
    ///
    /// ```no_run
    /// use mcp_extend::Transport;
    ///
    /// let command = Transport::command("my-server");
    /// let transport = Transport::with_stderr(command, |line| tracing::info!("server: {line}"));
    /// ```
    pub fn with_stderr(
        command: impl Into<Command>,
        on_line: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        Self(Inner::Child(Box::new(ChildCommand::new(command.into()).on_stderr(Arc::new(on_line)))))
    }

    /// Like `Command::new`, but on Windows it also finds the scripts that a shell would, such as
    /// `npx.cmd` for `npx`.
    pub fn command(program: impl AsRef<OsStr>) -> std::process::Command {
        child::command(program.as_ref())
    }

    pub(crate) fn can_reopen(&self) -> bool {
        matches!(self.0, Inner::Child(_))
    }

    pub(crate) async fn open(&mut self, endpoint: &Arc<Endpoint>) -> Result<Opened, Error> {
        let (reader, writer) = match &mut self.0 {
            Inner::Io(io) => io.take().expect("a byte stream is opened once"),
            Inner::InProcess(server) => {
                server.start().await?;
                let (reader, writer) = tokio::io::split(server.serve_in_process(None));
                (Box::new(reader) as Reader, Box::new(writer) as Writer)
            }
            Inner::Child(command) => {
                let connection = line_connection(endpoint);
                return Ok(Opened::new(&connection, command.spawn(connection.clone())?));
            }
            #[cfg(feature = "http-client")]
            Inner::Http(transport) => {
                let connection = Connection::new(endpoint, Sink::Post(Box::new(transport.link()?)));
                return Ok(Opened::new(
                    &connection,
                    http::client::run(connection.clone()).map(|()| None),
                ));
            }
        };
        let connection = line_connection(endpoint);
        let run = bytes::run(connection.clone(), reader, writer, Origin::default());
        Ok(Opened::new(
            &connection,
            run.map(|outcome| {
                outcome
                    .inspect_err(|error| tracing::warn!(%error, "a connection failed"))
                    .ok()
                    .and(None)
            }),
        ))
    }
}

/// Starts the command, and speaks to it over its standard input and output. If its standard error
/// is piped, the lines are logged; [`Transport::with_stderr`] gives them to you.
///
/// On closing, its input is closed. If it stays, it is terminated and then killed, with all that it
/// started. That also happens if this process is killed. It can prompt on the terminal, as `ssh`
/// does, unless this process runs in the background or under a full-screen program.
impl From<Command> for Transport {
    fn from(command: Command) -> Self {
        Self(Inner::Child(Box::new(ChildCommand::new(command))))
    }
}

impl From<std::process::Command> for Transport {
    fn from(command: std::process::Command) -> Self {
        Command::from(command).into()
    }
}

/// A server in this process, over a pipe in memory.
impl From<&Server> for Transport {
    fn from(server: &Server) -> Self {
        Self(Inner::InProcess(server.clone()))
    }
}

#[cfg(feature = "http-client")]
impl From<http::HttpTransport> for Transport {
    fn from(transport: http::HttpTransport) -> Self {
        Self(Inner::Http(Box::new(transport)))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

/// Whether an HTTP status may say only that the server cannot answer just now.
pub(crate) fn is_transient(status: ::http::StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 506..=599)
}

fn stdio() -> (Reader, Writer) {
    #[cfg(target_os = "linux")]
    if let Some((reader, writer)) = socket::stdio() {
        return (Box::new(reader), Box::new(writer));
    }
    let (reader, writer) = rmcp::transport::io::stdio_pipes();
    let reader = Growing::new(reader, |_| pipe::grow(&io::stdin()));
    let writer = Growing::new(writer, |_| pipe::grow(&io::stdout()));
    (Box::new(reader), Box::new(writer))
}

fn line_connection(endpoint: &Arc<Endpoint>) -> Arc<Connection> {
    Connection::new(
        endpoint,
        Sink::Stream(Arc::new(Outbox::new(Framing::Lines, endpoint.limits.write_buffer))),
    )
}

/// A client's connection, with the task that drives it. Dropping it closes the connection.
pub(crate) struct Opened {
    pub(crate) connection: Arc<Connection>,
    ended: Shared<BoxFuture<'static, Option<ExitStatus>>>,
}

impl Opened {
    fn new(
        connection: &Arc<Connection>,
        drive: impl Future<Output = Option<ExitStatus>> + Send + 'static,
    ) -> Self {
        Self {
            connection: connection.clone(),
            ended: tokio::spawn(drive).map(|status| status.ok().flatten()).boxed().shared(),
        }
    }

    pub(crate) async fn close(&self) -> Option<ExitStatus> {
        self.connection.close(Reason::Disconnected);
        self.ended.clone().await
    }

    /// Closes after a failure to connect, and says so if the cause was that the server exited.
    pub(crate) async fn explain(self, error: Error) -> Error {
        match (self.close().await, error.kind()) {
            (Some(status), ErrorKind::Cancelled(Reason::Disconnected)) => {
                Error::transport(format!("the server ended before it answered ({status})"))
            }
            _ => error,
        }
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.connection.close(Reason::Disconnected);
    }
}

impl Server {
    /// Serves standard input and output until the input ends, and then [shuts down](Self::shutdown).
    /// Nothing else in the process may write to standard output.
    pub async fn serve_stdio(&self) -> Result<(), Error> {
        let (reader, writer) = stdio();
        // On a worker, beside its calls: from `main`'s own thread each message would wake another.
        let server = self.clone();
        let serving =
            AbortOnDropHandle::new(tokio::spawn(async move { server.serve(reader, writer).await }));
        let served = serving.await.map_err(Error::internal).flatten();
        self.shutdown().await;
        served
    }

    /// Serves one client on any byte stream, with one message on each line.
    ///
    /// When the input ends, the calls in flight have the [grace](crate::Limits::shutdown_grace) to
    /// finish, and any that is left gets an error. The server goes on serving its other connections.
    pub async fn serve(
        &self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> Result<(), Error> {
        self.serve_as(None, reader, writer).await
    }

    /// [`serve`](Self::serve) on a stream and a sink of whole messages, such as the two halves of a
    /// WebSocket. `caller` is the client's identity, if it is known.
    pub async fn serve_messages<E: Into<BoxError>>(
        &self,
        caller: Option<Caller>,
        incoming: impl Stream<Item = Result<String, E>>,
        outgoing: impl futures_util::Sink<String, Error: Into<BoxError>>,
    ) -> Result<(), Error> {
        self.serve_as(caller, messages::reader(incoming), messages::writer(outgoing)).await
    }

    /// [`serve`](Self::serve) for a client whose identity is known, as that of a Unix socket's peer is.
    pub async fn serve_as(
        &self,
        caller: Option<Caller>,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> Result<(), Error> {
        self.start().await?;
        let served = bytes::run(
            line_connection(self.endpoint()),
            reader,
            writer,
            Origin { caller, ..Origin::default() },
        )
        .await;
        served.map_err(|error: io::Error| Error::transport(error))
    }

    /// The client's end of a pipe that the server is serving.
    pub(crate) fn serve_in_process(&self, caller: Option<Caller>) -> tokio::io::DuplexStream {
        let (client, ours) = tokio::io::duplex(64 << 10);
        let (server, (reader, writer)) = (self.clone(), tokio::io::split(ours));
        tokio::spawn(async move {
            if let Err(error) = server.serve_as(caller, reader, writer).await {
                tracing::error!(%error, "an in-process connection failed");
            }
        });
        client
    }
}
