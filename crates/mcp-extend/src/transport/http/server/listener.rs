use std::{convert::Infallible, time::Duration};

use http::Request;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use tokio::{net::TcpListener, task::JoinSet, time};

use super::{HttpService, handle, socket::Socket};
use crate::{base::Error, call::ConnectionState, server::DEFAULT_PATH};

impl HttpService {
    /// Serves `/mcp` over HTTP/1.1, with no other routes or layers, until the server
    /// [shuts down](crate::Server::shutdown).
    pub async fn serve(mut self, listener: TcpListener) -> Result<(), Error> {
        if self.0.path.is_none() {
            self = self.path(DEFAULT_PATH);
        }
        self.0.server.start().await?;
        let endpoint = self.0.server.endpoint();
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.0.read_timeout);
        let (graceful, mut connections) = (GracefulShutdown::new(), JoinSet::new());

        loop {
            let accepted = tokio::select! {
                           biased;
                           // While calls finish, a new request gets a refusal, or is one that is served to the end.
            _ = endpoint.lifecycle.halted.cancelled() => break,
                           Some(_) = connections.join_next() => continue,
                           accepted = listener.accept() => accepted,
                       };
            let Ok((socket, address)) = accepted
                .inspect_err(|error| tracing::warn!(%error, "could not accept a connection"))
            else {
                // Usually descriptors have run out, which trying again at once would not mend.
                time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let _ = socket.set_nodelay(true);
            let shared = self.0.clone();
            let known = Socket { id: Some(ConnectionState::new_id()), address: Some(address) };
            let route = service_fn(move |request: Request<Incoming>| {
                let (shared, known) = (shared.clone(), known.clone());
                async move { Ok::<_, Infallible>(handle::request(&shared, request, Some(known)).await) }
            });
            connections.spawn(graceful.watch(http.serve_connection(TokioIo::new(socket), route)));
        }
        drop(listener);
        let _ = time::timeout(endpoint.limits.shutdown_grace, graceful.shutdown()).await;
        Ok(())
    }
}
