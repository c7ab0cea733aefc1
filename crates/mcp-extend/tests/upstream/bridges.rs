//! Both ends of Streamable HTTP as lines of JSON. They are written by hand, so that no fault of our
//! client can hide one of our server.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::{Stream, StreamExt, future::BoxFuture, stream};
use mcp_extend::{Payload, Revision};
use mcp_extend_testkit::{http_client, serve_router};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, ReadHalf},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
};
use tokio_util::task::AbortOnDropHandle;

use crate::script::{End, parse};

const SESSION: &str = "mcp-session-id";
const EVENTS: &str = "text/event-stream";
pub(crate) const CANCELLED: &str = "notifications/cancelled";

/// An end, the lines that are written to it, and the way to give it lines to read.
fn end() -> (End, Lines<BufReader<ReadHalf<DuplexStream>>>, UnboundedSender<String>) {
    let (ours, theirs) = tokio::io::duplex(1 << 20);
    let (reader, mut writer) = tokio::io::split(ours);
    let (arrived, mut lines) = unbounded_channel::<String>();
    tokio::spawn(async move {
        while let Some(line) = lines.recv().await {
            let _ = writer.write_all((line + "\n").as_bytes()).await;
        }
    });
    (End::new(theirs), BufReader::new(reader).lines(), arrived)
}

/// A caller that posts each line to `url`. In a session it also reads the GET stream. Without one it
/// cancels a request by closing its stream.
pub(crate) fn caller(url: String, revision: Revision) -> End {
    let (end, mut written, arrived) = end();
    tokio::spawn(async move {
        let mut headers = HeaderMap::new();
        headers.insert("accept", "application/json, text/event-stream".parse().unwrap());
        headers.insert("mcp-protocol-version", revision.as_str().parse().unwrap());
        let mut streams = HashMap::new();
        let read = |response: BoxFuture<'static, _>| {
            AbortOnDropHandle::new(tokio::spawn(read_messages(response, arrived.clone())))
        };
        while let Ok(Some(line)) = written.next_line().await {
            let message = parse(&line);
            let (method, params) = (message["method"].as_str(), &message["params"]);
            let mut post = http_client().post(&url).headers(headers.clone());
            if !revision.has_handshake() {
                post = post.header("mcp-method", method.as_deref().unwrap());
                if let Some(name) = params["name"].as_str().or(params["uri"].as_str()) {
                    post = post.header("mcp-name", &*name);
                }
            }
            let response = post.header(CONTENT_TYPE, "application/json").body(line).send();
            match (method.as_deref(), message.get("id")) {
                (Some(CANCELLED), _) if !revision.has_handshake() => {
                    streams.remove(&params["requestId"].to_string());
                }
                (Some("initialize"), _) => {
                    let response = response.await.unwrap();
                    headers.insert(SESSION, response.headers()[SESSION].clone());
                    let get = http_client().get(&url).headers(headers.clone()).send().await;
                    streams.insert("GET".to_owned(), read(Box::pin(async { get })));
                    read_messages(async { Ok(response) }, arrived.clone()).await;
                }
                (Some(_), Some(id)) => {
                    streams.insert(id.to_string(), read(Box::pin(response)));
                }
                _ => assert_eq!(response.await.unwrap().status(), StatusCode::ACCEPTED),
            }
        }
    });
    end
}

async fn read_messages(
    response: impl Future<Output = reqwest::Result<reqwest::Response>>,
    arrived: UnboundedSender<String>,
) {
    let mut response = response.await.unwrap();
    match response.headers().get(CONTENT_TYPE) {
        Some(kind) if kind == EVENTS => {}
        Some(_) => return drop(arrived.send(response.text().await.unwrap().trim_end().into())),
        None => return,
    }
    let mut buffer = Vec::new();
    while let Ok(Some(chunk)) = response.chunk().await {
        buffer.extend(chunk);
        while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
            let line = String::from_utf8(buffer.drain(..=end).collect()).unwrap();
            let data = line.strip_prefix("data:").map(str::trim);
            if let Some(message) = data.filter(|data| !data.is_empty()) {
                let _ = arrived.send(message.to_owned());
            }
        }
    }
}

struct Origin {
    revision: Revision,
    arrived: UnboundedSender<String>,
    /// By request id, each with the `n` of the request's params.
    streams: Mutex<HashMap<String, (Payload, UnboundedSender<String>)>>,
    get_stream: Mutex<Option<UnboundedReceiver<String>>>,
}

/// An upstream and its URL. A line goes on the stream of the request that it answers, or whose `n`
/// it has as `during` in its params, or else on the GET stream. Without a session, a stream that the
/// proxy closes is read as a cancellation.
pub(crate) async fn upstream(revision: Revision) -> (End, String) {
    let ((end, mut written, arrived), (unrelated, get_stream)) = (end(), unbounded_channel());
    let (streams, get_stream) = (Mutex::default(), Mutex::new(Some(get_stream)));
    let origin = Arc::new(Origin { revision, arrived, streams, get_stream });
    let app = Router::new().route("/", post(take_post).get(take_get)).with_state(origin.clone());
    tokio::spawn(async move {
        while let Ok(Some(line)) = written.next_line().await {
            let (message, mut streams) = (parse(&line), origin.streams.lock().unwrap());
            let stream = match (message.get("method"), message["params"].get("during")) {
                (None, _) => streams.remove(&message["id"].to_string()).unwrap().1,
                (_, Some(during)) => streams.values().find(|(n, _)| n == during).unwrap().1.clone(),
                (_, None) => unrelated.clone(),
            };
            stream.send(line).unwrap();
        }
    });
    (end, serve_router(app).await)
}

async fn take_post(State(origin): State<Arc<Origin>>, line: String) -> Response {
    let message = parse(&line);
    let Some(id) = message.get("id").filter(|_| message.get("method").is_some()) else {
        let _ = origin.arrived.send(line);
        return StatusCode::ACCEPTED.into_response();
    };
    let (id, (sender, mut messages)) = (id.to_string(), unbounded_channel());
    origin.streams.lock().unwrap().insert(id.clone(), (message["params"]["n"].clone(), sender));
    let _ = origin.arrived.send(line);
    let session = origin.revision.has_handshake().then_some([(SESSION, "1")]);
    let open = OpenStream { origin, id };

    let Some(first) = messages.recv().await else { return StatusCode::GONE.into_response() };
    // An answer that comes alone may have either form.
    if parse(&first).get("method").is_none() && first.len() % 2 == 0 {
        return (session, [(CONTENT_TYPE, "application/json")], first).into_response();
    }
    let rest = stream::poll_fn(move |cx| {
        let _open = &open;
        messages.poll_recv(cx)
    });
    (session, events(stream::iter([first]).chain(rest))).into_response()
}

async fn take_get(State(origin): State<Arc<Origin>>) -> Response {
    let mut messages = origin.get_stream.lock().unwrap().take().expect("it is opened once");
    events(stream::poll_fn(move |cx| messages.poll_recv(cx)))
}

fn events(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    let events = messages.map(|message| Ok::<_, Infallible>(format!("data: {message}\n\n")));
    ([(CONTENT_TYPE, EVENTS)], Body::from_stream(events)).into_response()
}

/// Is dropped with the response to a request.
struct OpenStream {
    origin: Arc<Origin>,
    id: String,
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        let Self { origin, id } = self;
        let was_unanswered = origin.streams.lock().is_ok_and(|mut it| it.remove(id).is_some());
        if was_unanswered && !origin.revision.has_handshake() {
            let notice = format!(r#"{{"method":"{CANCELLED}","params":{{"requestId":{id}}}}}"#);
            let _ = origin.arrived.send(notice);
        }
    }
}
