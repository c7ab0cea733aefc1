//! The GET stream of a session, which brings the messages that belong to no request.

use std::{sync::Arc, time::Duration};

use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT, CACHE_CONTROL},
};
use reqwest::Response;
use tokio::{sync::oneshot, time};

use super::{
    events::{Event, Events, Reconnection},
    link::{HttpLink, protocol_headers, revision_of},
    session::{announce_changes, is_forgotten, link_of},
    web::HttpRequest,
};
use crate::{
    base::{Error, ErrorKind, Reason},
    call::Origin,
    engine::Connection,
    protocol::frame::Frame,
    transport::{
        http::{EVENTS, has_content_type},
        is_transient,
    },
};

/// How often in a row a server may fail to replay a stream, before a new one is opened.
const REPLAY_ATTEMPTS: usize = 3;

impl HttpLink {
    pub(super) async fn open_stream(&self, connection: &Arc<Connection>) {
        let (opened, is_open) = oneshot::channel();
        self.session.spawn_stream_reader(read_get_stream(connection.clone(), opened));
        // What the server sends before the stream is open may be lost. Some send their headers late.
        let _ = time::timeout(Duration::from_secs(1), is_open).await;
    }

    /// Opens an event stream with GET.
    pub(super) async fn get(
        &self,
        connection: &Connection,
        mut headers: HeaderMap,
        resume: &Reconnection,
    ) -> Result<Response, Error> {
        headers.insert(ACCEPT, HeaderValue::from_static(EVENTS));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if let Some(id) = &resume.last_event_id {
            headers.insert("last-event-id", id.clone());
        }
        let request = HttpRequest {
            method: Method::GET,
            url: &self.web.url,
            headers,
            body: None,
            can_sign_in: true,
        };
        let response = self.web.send(connection, &request).await?;
        if response.status().is_success() && has_content_type(response.headers(), EVENTS) {
            return Ok(response);
        }
        Err(self.web.failure(response, &connection.endpoint.limits).await)
    }
}

/// Whether a request that failed like this may succeed later. 409 comes from a server that has
/// not yet noticed the end of the previous GET stream.
pub(super) fn can_retry(error: &Error) -> bool {
    match error.http_status() {
        Some(status) => is_transient(status) || status == StatusCode::CONFLICT,
        None => error.kind() == ErrorKind::Transport,
    }
}

/// Whether the server may have refused a GET only because it no longer has its `Last-Event-ID`.
fn refuses_replay(error: &Error) -> bool {
    matches!(error.http_status().map(u16::from), Some(400 | 410 | 500)) && !is_forgotten(error)
}

/// Hands each message of a stream to the connection.
pub(super) async fn receive_all(
    connection: &Arc<Connection>,
    mut events: Events,
    resume: &mut Reconnection,
) -> Result<(), Error> {
    while let Some(event) = events.next(resume).await? {
        if let Event::Message(message) = event {
            let frame = Frame::parse(&message, connection.endpoint.limits.nesting);
            connection.serve(connection.source(Origin::default()), frame, message.len()).await;
        }
    }
    Ok(())
}

/// Reads the stream, and opens it again whenever it ends, for as long as the server offers one.
async fn read_get_stream(connection: Arc<Connection>, opened: oneshot::Sender<()>) {
    let (link, limits) = (link_of(&connection), &connection.endpoint.limits);
    let (mut resume, mut opened, mut was_open) = (Reconnection::default(), Some(opened), false);
    let (mut failed_replays, mut has_gap) = (0, false);
    while connection.state.closed.reason().is_none() {
        let session = link.session.newest_id();
        let headers = protocol_headers(revision_of(&connection), session.clone());
        let response = link.get(&connection, headers, &resume).await;
        opened.take();
        match (response, session) {
            (Ok(response), _) => {
                (was_open, failed_replays) = (true, 0);
                if std::mem::take(&mut has_gap) {
                    announce_changes(connection.clone()).await;
                }
                let ended =
                    receive_all(&connection, Events::new(response, limits), &mut resume).await;
                if let Err(error) = ended
                    && error.kind() == ErrorKind::Invalid
                {
                    tracing::warn!(%error, "messages on the session's stream were lost");
                    // Resuming would bring the same message again.
                    resume.last_event_id = None;
                    connection.state.listeners.end_all(Reason::Disconnected);
                }
            }
            (Err(error), _) if resume.last_event_id.is_some() && refuses_replay(&error) => {
                failed_replays += 1;
                if failed_replays == REPLAY_ATTEMPTS || !can_retry(&error) {
                    (resume.last_event_id, has_gap) = (None, true);
                }
            }
            (Err(error), _) if can_retry(&error) => {}
            // A server without a GET route says 404 too, but then the stream was never open.
            (Err(error), Some(session)) if was_open && is_forgotten(&error) => {
                // Where nobody waits for notifications, the next request renews the session.
                if !link.session.has_subscriptions() && connection.state.listeners.is_empty() {
                    return;
                }
                // A server that forgets each session at once must not make us spin.
                time::sleep(Duration::from_secs(1)).await;
                if let Err(error) = link.renew(&connection, &session).await {
                    tracing::warn!(%error, "the session could not be renewed");
                }
            }
            (Err(error), _) => {
                let has_no_stream = error.http_status().is_some_and(|status| {
                    status.is_success() || matches!(status.as_u16(), 400 | 404 | 405 | 501)
                });
                if was_open || !has_no_stream {
                    tracing::warn!(%error, "the session's stream was refused");
                    connection.state.listeners.end_all(Reason::Disconnected);
                }
                return;
            }
        }
        resume.wait().await;
        link.session.renewed().await;
    }
}
