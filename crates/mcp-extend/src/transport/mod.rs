//! Framing and lifecycle. Dispatch is the engine's.

mod bytes;
mod child;
#[cfg(any(feature = "http-client", feature = "http-server"))]
pub mod http;
#[cfg(target_os = "linux")]
mod socket;

use std::{fmt, io, process::ExitStatus, sync::Arc};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    process::Command,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    base::{Caller, Error, ErrorKind, Reason},
    call::{Channel, Endpoint, Framing, Origin, Outbox},
    engine::{Connection, Sink},
    protocol::Revision,
    server::Server,
};

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Starts a new handshake session on a connection, and gives the revision that the server chose.
pub(crate) type Reinitialize =
    for<'a> fn(&'a Arc<Connection>, Revision) -> BoxFuture<'a, Result<Revision, Error>>;

/// How a client reaches a server. It converts from a `Command`, a `&Server` and an
/// [`HttpTransport`](crate::http::HttpTransport).
pub struct Transport(Way);

enum Way {
    Io(Option<(Reader, Writer)>),
    Child(Box<Command>),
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
        Self(Way::Io(Some((Box::new(reader), Box::new(writer)))))
    }

    pub(crate) fn can_reopen(&self) -> bool {
        matches!(self.0, Way::Child(_))
    }

    #[cfg_attr(not(feature = "http-client"), expect(unused_variables))]
    pub(crate) async fn open(
        &mut self,
        endpoint: &Arc<Endpoint>,
        reinitialize: Reinitialize,
    ) -> Result<Opened, Error> {
        let (reader, writer) = match &mut self.0 {
            Way::Io(io) => io.take().expect("a byte stream is opened once"),
            Way::InProcess(server) => {
                server.start().await?;
                let (reader, writer) = tokio::io::split(server.serve_in_process(None));
                (Box::new(reader) as Reader, Box::new(writer) as Writer)
            }
            Way::Child(command) => {
                let connection = line_connection(endpoint);
                return Ok(Opened::new(&connection, child::spawn(command, connection.clone())?));
            }
            #[cfg(feature = "http-client")]
            Way::Http(transport) => {
                let connection =
                    Connection::new(endpoint, Sink::Post(Box::new(transport.link(reinitialize)?)));
                return Ok(Opened::new(
                    &connection,
                    http::client::attend(connection.clone()).map(|()| None),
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

/// Starts the command, and speaks to it over its standard input and output. Its standard error is
/// left as it is. On closing, its input is closed; if it stays, it is terminated and then killed,
/// on Unix with its whole process group.
impl From<Command> for Transport {
    fn from(command: Command) -> Self {
        Self(Way::Child(Box::new(command)))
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
        Self(Way::InProcess(server.clone()))
    }
}

#[cfg(feature = "http-client")]
impl From<http::HttpTransport> for Transport {
    fn from(transport: http::HttpTransport) -> Self {
        Self(Way::Http(Box::new(transport)))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

fn stdio() -> (Reader, Writer) {
    #[cfg(target_os = "linux")]
    if let Some((reader, writer)) = socket::stdio() {
        return (Box::new(reader), Box::new(writer));
    }
    let (reader, writer) = rmcp::transport::io::stdio_pipes();
    (Box::new(reader), Box::new(writer))
}

fn line_connection(endpoint: &Arc<Endpoint>) -> Arc<Connection> {
    Connection::new(
        endpoint,
        Sink::Stream(Arc::new(Outbox::new(Framing::Lines, endpoint.limits.write_buffer))),
    )
}

/// A client's connection, with the task that attends to it. Dropping it closes the connection.
pub(crate) struct Opened {
    pub(crate) connection: Arc<Connection>,
    ended: Shared<BoxFuture<'static, Option<ExitStatus>>>,
}

impl Opened {
    fn new(
        connection: &Arc<Connection>,
        attend: impl Future<Output = Option<ExitStatus>> + Send + 'static,
    ) -> Self {
        Self {
            connection: connection.clone(),
            ended: tokio::spawn(attend).map(|status| status.ok().flatten()).boxed().shared(),
        }
    }

    pub(crate) async fn close(&self) -> Option<ExitStatus> {
        self.connection.close(Reason::Disconnected);
        self.ended.clone().await
    }

    /// Closes after a failed greeting, and says so if the cause was that the server exited.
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

/// Whether an HTTP status says only that the server cannot answer just now.
pub(crate) fn is_passing(status: ::http::StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 502..=504)
}
