//! A client's side of a handshake session: its GET stream, its renewal and its end.

use std::{any::Any, sync::Arc, time::Duration};

use http::{
    HeaderValue, Method, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use reqwest::Response;
use tokio::{sync::oneshot, time};

use super::{
    events::{Events, Resume},
    link::{HttpLink, refusal, revision_of},
};
use crate::{
    base::{Error, Reason, lock},
    call::{Channel, Origin},
    engine::{Connection, Sink},
    protocol::headers,
    transport::{
        http::{EVENTS, has_content_type},
        is_passing,
    },
};

fn link_of(connection: &Connection) -> &HttpLink {
    let link = match &connection.sink {
        Sink::Post(link) => (&**link as &dyn Any).downcast_ref(),
        Sink::Stream(_) => None,
    };
    link.expect("only an HTTP connection is attended to here")
}

/// Waits for the connection to be closed, and then ends its session.
pub(crate) async fn attend(connection: Arc<Connection>) {
    connection.state.closed.cancelled().await;
    let link = link_of(&connection);
    lock(&link.listener).take().into_iter().for_each(|listener| listener.abort());
    let headers = link.head(revision_of(&connection));
    if headers.contains_key(&headers::SESSION) {
        let _ = time::timeout(
            connection.endpoint.limits.shutdown_grace,
            link.send(&connection, Method::DELETE, headers, None),
        )
        .await;
    }
    // Closing need not wait for notification handlers, but they must not run for ever.
    tokio::spawn(async move { connection.drain(Reason::Disconnected, false).await });
}

impl HttpLink {
    pub(super) async fn open_stream(&self, connection: &Arc<Connection>) {
        let (opened, is_open) = oneshot::channel();
        let listener = tokio::spawn(listen(connection.clone(), opened)).abort_handle();
        lock(&self.listener).replace(listener).into_iter().for_each(|earlier| earlier.abort());
        // What the server sends before the stream is open may be lost. Some send its head late.
        let _ = time::timeout(Duration::from_secs(1), is_open).await;
    }

    pub(super) async fn renew(
        &self,
        connection: &Arc<Connection>,
        forgotten: &HeaderValue,
    ) -> Result<(), Error> {
        let _renewal = self.renewal.lock().await;
        if lock(&self.session).as_ref() != Some(forgotten) {
            return Ok(());
        }
        let revision = revision_of(connection);
        if (self.reinitialize)(connection, revision).await? != revision {
            connection.close(Reason::Disconnected);
            return Err(Error::transport("the server came back with another protocol version"));
        }
        // Subscriptions ended with the old session, and their owners must know.
        connection.state.listeners.end_all(Reason::Disconnected);
        Ok(())
    }

    pub(super) async fn get(
        &self,
        connection: &Connection,
        resume: &Resume,
    ) -> Result<Response, Error> {
        let mut head = self.head(revision_of(connection));
        head.remove(CONTENT_TYPE);
        head.insert(ACCEPT, HeaderValue::from_static(EVENTS));
        if let Some(last_event) = &resume.last_event {
            head.insert("last-event-id", last_event.clone());
        }
        let response = self.send(connection, Method::GET, head, None).await?;
        if response.status().is_success() && has_content_type(response.headers(), EVENTS) {
            return Ok(response);
        }
        let status = response.status();
        Err(refusal(response, &connection.endpoint.limits).await.with_status(status))
    }
}

/// Reads the session's GET stream, and opens it again whenever it ends, for as long as the server has one.
async fn listen(connection: Arc<Connection>, opened: oneshot::Sender<()>) {
    let (link, limits) = (link_of(&connection), &connection.endpoint.limits);
    let (mut resume, mut opened, mut failures) = (Resume::default(), Some(opened), 0);
    while connection.state.closed.reason().is_none() {
        let response = link.get(&connection, &resume).await;
        opened.take();
        match response {
            Ok(response) => {
                failures = 0;
                let mut events = Events::new(response, limits);
                while let Ok(Some((frame, size))) = events.next(&mut resume, limits).await {
                    connection.serve(connection.source(Origin::default()), frame, size).await;
                }
            }
            Err(error) => match error.http_status() {
                // The server has no such stream.
                Some(status) if status.is_success() || status == StatusCode::METHOD_NOT_ALLOWED => {
                    return;
                }
                // A conflict is a server that still counts the stream before this one.
                Some(status)
                    if !(is_passing(status)
                        || status.is_server_error()
                        || status == StatusCode::CONFLICT) =>
                {
                    tracing::warn!(?error, "the session's stream was refused");
                    return connection.state.listeners.end_all(Reason::Disconnected);
                }
                _ => failures += 1,
            },
        }
        time::sleep(
            resume.delay.max(Duration::from_millis(10)).saturating_mul(1 << failures.min(5)),
        )
        .await;
    }
}
