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

/// Whether to try HTTP+SSE after this refusal of `initialize`. The specification names 400, 404 and
/// 405, and frameworks answer a POST to a route for GET with the others.
pub(super) fn should_try(error: &Error) -> bool {
    let is_modern = matches!(
        error.code(),
        code::UNSUPPORTED_VERSION
            | code::HEADER_MISMATCH
            | code::MISSING_CAPABILITY
            | code::METHOD_NOT_FOUND
    );
    !is_modern
        && matches!(
            error.http_status().map(u16::from),
            Some(301..=303 | 400 | 404..=406 | 415 | 422 | 501)
        )
}

impl HttpLink {
    /// Switches to HTTP+SSE. If the server does not speak that either, `refusal` is the error.
    pub(super) async fn open_sse(
        &self,
        connection: &Arc<Connection>,
        refusal: Error,
    ) -> Result<(), Error> {
        let (limits, mut resume) = (&connection.endpoint.limits, Reconnection::default());
        let (base, mut events) = match self.get(connection, HeaderMap::new(), &resume).await {
            Ok(response) => (response.url().clone(), Events::new(response, limits)),
            Err(error) if error.kind() == ErrorKind::Unauthorized => return Err(error),
            Err(_) => return Err(refusal),
        };
        let endpoint = async {
            loop {
                if let Event::Endpoint(endpoint) = events.next(&mut resume).await.ok()?? {
                    return Some(endpoint);
                }
            }
        };
        let Ok(Some(endpoint)) = time::timeout(limits.probe_timeout, endpoint).await else {
            return Err(refusal);
        };
        let _ = self.sse_endpoint.set(resolve(&base, &endpoint)?);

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
