//! Accepts TCP connections, and serves HTTP/1.1 on them.

use std::{convert::Infallible, future::poll_fn, io, sync::Arc, time::Duration};

use futures_util::FutureExt;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tower_service::Service;

use super::{
    HttpService, SendBody, Shared,
    connections::{Connections, Usage},
    handle,
    sender::Socket,
};
use crate::base::{BoxError, Error, Reason};

/// A head is read before its sender is known, so no share can bound it.
const MAX_HEAD: usize = 64 << 10;
/// How long to wait for room for a connection before looking again.
const PAUSE: Duration = Duration::from_millis(50);

impl HttpService {
    /// Serves the endpoint, at `/mcp` unless it has another [`path`](Self::path), and the server's
    /// [routes](crate::http::Route), over HTTP/1.1, until the server
    /// [shuts down](crate::Server::shutdown).
    pub async fn serve(self, listener: TcpListener) -> Result<(), Error> {
        let path = self.endpoint_path().to_owned();
        let service = self.path(&path);
        let shared = service.0.clone();
        let respond = move |request, socket| {
            let shared = shared.clone();
            // Boxed, or each idle connection would keep the room for it.
            Box::pin(async move { handle::request(&shared, request, Some(socket)).await })
        };
        accept(&service.0, listener, respond).await
    }

    /// As [`serve`](Self::serve), but gives each request to `app`: an axum router, or any tower
    /// service, that has a clone of this service within it.
    ///
    /// Unlike `axum::serve`, this [limits connections](Self::max_connections) and shares them out,
    /// closes slow and idle ones, and ends after a shutdown whatever its clients do. A request's
    /// extensions hold the peer's [`SocketAddr`](std::net::SocketAddr).
    ///
    /// ```no_run
    /// # async fn run(server: mcp_extend::Server) -> Result<(), mcp_extend::BoxError> {
    /// let service = server.http().path("/mcp");
    /// let home = axum::routing::get(async || "Hello");
    /// let app = axum::Router::new().route("/", home).fallback_service(service.clone());
    /// service.serve_app(tokio::net::TcpListener::bind("127.0.0.1:8000").await?, app).await?;
    /// # Ok(()) }
    /// ```
    pub async fn serve_app<A, B>(self, listener: TcpListener, app: A) -> Result<(), Error>
    where
        A: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>,
        A: Clone + Send + 'static,
        B: http_body::Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let respond = move |mut request: Request<Incoming>, socket: Socket| {
            if let Some(address) = socket.address {
                request.extensions_mut().insert(address);
            }
            request.extensions_mut().insert(socket);
            let mut app = app.clone();
            async move {
                let Ok(()) = poll_fn(|cx| app.poll_ready(cx)).await;
                let Ok(response) = app.call(request).await;
                response
            }
        };
        accept(&self.0, listener, respond).await
    }
}

async fn accept<F, B>(
    shared: &Shared,
    listener: TcpListener,
    respond: impl Fn(Request<Incoming>, Socket) -> F + Clone + Send + 'static,
) -> Result<(), Error>
where
    F: Future<Output = Response<B>> + Send + 'static,
    B: SendBody,
{
    shared.server.start().await?;
    let endpoint = shared.server.endpoint();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(shared.read_timeout)
        .max_header_size(MAX_HEAD);
    let mut connections = Connections::new(shared.max_connections);

    loop {
        let has_room = connections.make_room();
        let accepted = tokio::select! {
            biased;
            // Until the grace is over, a new request gets a refusal or is served to its end.
            _ = endpoint.lifecycle.halted.cancelled() => break,
            Some(()) = connections.closed() => continue,
            () = sleep(PAUSE), if !has_room => continue,
            accepted = listener.accept(), if has_room => accepted,
        };
        match accepted {
            Ok((stream, address)) => connections.spawn(address, |socket, usage| {
                serve_connection(&http, stream, socket, usage, respond.clone())
            }),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Usually something else in the process has taken the descriptors.
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                connections.close_some();
                sleep(PAUSE).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(endpoint.limits.shutdown_grace, connections.shut_down()).await;
    Ok(())
}

fn serve_connection<R, F, B>(
    http: &http1::Builder,
    stream: TcpStream,
    socket: Socket,
    usage: Arc<Usage>,
    respond: R,
) -> impl Future<Output = ()> + use<R, F, B>
where
    R: Fn(Request<Incoming>, Socket) -> F,
    F: Future<Output = Response<B>>,
    B: SendBody,
{
    let _ = stream.set_nodelay(true);
    let closing = usage.closing.clone();
    let service = service_fn(move |request| {
        let busy = usage.begin_request();
        respond(request, socket.clone()).map(|response| {
            // The body holds on to `busy`, so the connection is in use until that has been sent.
            let pass_on = move |error: B::Error| {
                let _ = &busy;
                error.into()
            };
            Ok::<_, Infallible>(response.map(|body| body.map_err::<_, BoxError>(pass_on)))
        })
    });
    let connection = http.serve_connection(TokioIo::new(stream), service);
    // Boxed, or the future would have room for the connection twice.
    let mut connection = Box::pin(connection);
    async move {
        if let Err(Reason::Shutdown) = closing.run(connection.as_mut()).await {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
