//! Streamable HTTP with the suite as the server. Every request is answered with an event stream.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::stream;
use http::StatusCode;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::{Inbox, Incoming, MESSAGE_BYTES, Outbox, Outgoing, is_response, request_id};

#[derive(Clone)]
struct Endpoint {
    /// The stream of each unanswered request, by its id.
    streams: Arc<Mutex<HashMap<Value, mpsc::UnboundedSender<Value>>>>,
    inbox: Inbox,
}

pub(crate) async fn serve(listener: TcpListener, mut outbox: Outbox, inbox: Inbox) {
    let endpoint = Endpoint { streams: Arc::default(), inbox };
    let app = Router::new()
        .route("/mcp", post(receive))
        .layer(DefaultBodyLimit::max(MESSAGE_BYTES))
        .with_state(endpoint.clone());
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let route = async {
        while let Some(outgoing) = outbox.recv().await {
            if let Outgoing::Message { message, stream: Some(id) } = outgoing
                && let Some(stream) = endpoint.streams.lock().expect("no holder panics").get(&id)
            {
                let _ = stream.send(message);
            }
        }
    };
    let _ = tokio::join!(axum::serve(listener, app).into_future(), route);
}

async fn receive(State(endpoint): State<Endpoint>, body: Bytes) -> Response {
    let incoming = Incoming::message(&body);
    let response = match &incoming {
        Incoming::Message(message) => match request_id(message) {
            Some(id) => endpoint.open_stream(id.clone()),
            None => StatusCode::ACCEPTED.into_response(),
        },
        _ => StatusCode::BAD_REQUEST.into_response(),
    };
    let _ = endpoint.inbox.send(incoming).await;
    response
}

impl Endpoint {
    fn open_stream(&self, id: Value) -> Response {
        let (sender, messages) = mpsc::unbounded_channel();
        self.streams.lock().expect("no holder panics").insert(id.clone(), sender);
        let open = OpenStream { id, messages, answered: false, inbox: self.inbox.clone() };
        Sse::new(stream::unfold(open, |mut open| async {
            if open.answered {
                return None;
            }
            let message = open.messages.recv().await?;
            open.answered = is_response(&message);
            Some((Ok::<_, Infallible>(Event::default().data(message.to_string())), open))
        }))
        .into_response()
    }
}

/// The event stream of one request. If it is dropped before the response, the fixture has disconnected.
struct OpenStream {
    id: Value,
    messages: mpsc::UnboundedReceiver<Value>,
    answered: bool,
    inbox: Inbox,
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        if !self.answered {
            let _ = self.inbox.try_send(Incoming::Closed(self.id.take()));
        }
    }
}
