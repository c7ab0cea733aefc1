//! The HTTP+SSE transport of 2024-11-05: one GET stream brings all of the server's messages, and its
//! first event names the URL to which ours are posted.

use std::sync::Arc;

use http::HeaderMap;
use reqwest::Url;
use tokio::time;

use super::{
    events::{Event, Events, Reconnection},
    get_stream::receive_all,
    link::HttpLink,
    web::is_same_origin,
};
use crate::{
    base::{Error, ErrorKind, Reason, code},
    engine::Connection,
};

/// Whether a refusal of `initialize` is one after which the specification says to try HTTP+SSE.
pub(super) fn should_try(error: &Error) -> bool {
    let is_modern = matches!(
        error.code(),
        code::UNSUPPORTED_VERSION
            | code::HEADER_MISMATCH
            | code::MISSING_CAPABILITY
            | code::METHOD_NOT_FOUND
    );
    !is_modern && matches!(error.http_status().map(u16::from), Some(400 | 404 | 405))
}

impl HttpLink {
    /// Switches to HTTP+SSE. If the server does not speak that either, `refusal` is the error.
    pub(super) async fn open_sse(
        &self,
        connection: &Arc<Connection>,
        refusal: Error,
    ) -> Result<(), Error> {
        let (limits, mut resume) = (&connection.endpoint.limits, Reconnection::default());
        let mut events = match self.get(connection, HeaderMap::new(), &resume).await {
            Ok(response) => Events::new(response, limits),
            Err(error) if error.kind() == ErrorKind::Unauthorized => return Err(error),
            Err(_) => return Err(refusal),
        };
        let first = time::timeout(limits.probe_timeout, events.next(&mut resume)).await;
        let Ok(Ok(Some(Event::Endpoint(endpoint)))) = first else { return Err(refusal) };
        let _ = self.sse_endpoint.set(resolve(&self.web.url, &endpoint)?);

        // The session lasts as long as this stream.
        let connection = connection.clone();
        self.session.spawn_stream_reader(async move {
            if let Err(error) = receive_all(&connection, events, &mut resume).await {
                tracing::warn!(%error, "the server's event stream broke off");
            }
            connection.drain(Reason::Disconnected, false).await;
        });
        Ok(())
    }
}

fn resolve(base: &Url, endpoint: &str) -> Result<Url, Error> {
    let url = base.join(endpoint).map_err(|cause| {
        Error::invalid(format!("the server's message endpoint is invalid: {cause}"))
    })?;
    if !is_same_origin(base, &url) {
        let origin = url.origin().ascii_serialization();
        return Err(Error::invalid(format!(
            "the server's message endpoint is on another origin, {origin}"
        )));
    }
    Ok(url)
}
