//! Test connections over Streamable HTTP, on loopback.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tower_service::Service;

use super::Transcript;
use crate::{
    base::{Error, Payload, lock},
    protocol::Side,
    transport::http::HttpService,
};
#[cfg(feature = "http-client")]
use crate::{
    client::{Client, Connector},
    server::Server,
    transport::http::HttpTransport,
};

/// [`connect`](super::connect), over Streamable HTTP on loopback.
#[cfg(feature = "http-client")]
pub async fn connect_http(
    client: &Connector,
    server: &Server,
) -> Result<(Client, Transcript), Error> {
    server.start().await?;
    let (url, transcript) = serve_http(server.http()).await?;
    Ok((client.connect(HttpTransport::new(url)).await?, transcript))
}

/// Serves `service` on loopback until its server shuts down or the test ends. Gives the URL of its
/// endpoint, for a client with credentials of its own, and the messages of all who use it.
pub async fn serve_http(service: HttpService) -> Result<(String, Transcript), Error> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let path = service.endpoint_path().to_owned();
    let service = service.path(&path);
    let url = format!("http://{}{path}", listener.local_addr()?);
    let transcript = Transcript::default();
    let recorder = Recorder { service: service.clone(), transcript: transcript.clone() };
    tokio::spawn(service.serve_app(listener, recorder));
    Ok((url, transcript))
}

#[derive(Clone)]
struct Recorder {
    service: HttpService,
    transcript: Transcript,
}

impl Service<Request<Incoming>> for Recorder {
    type Response = Response<UnsyncBoxBody<Bytes, Infallible>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Incoming>) -> Self::Future {
        let Self { mut service, transcript } = self.clone();
        Box::pin(async move {
            let (parts, body) = request.into_parts();
            let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
            transcript.note(Side::Client, &String::from_utf8_lossy(&body));
            let request = Request::from_parts(parts, http_body_util::Full::new(body));
            // On a connection of our own, each frame holds whole messages.
            let note = move |frame: Frame<Bytes>| {
                let text = String::from_utf8_lossy(frame.data_ref().map_or(&[], |data| data));
                for line in text.lines() {
                    transcript.note(Side::Server, line.strip_prefix("data: ").unwrap_or(line));
                }
                frame
            };
            Ok(service.call(request).await?.map(|body| body.map_frame(note).boxed_unsync()))
        })
    }
}

impl Transcript {
    /// Records `text` if it is a message.
    fn note(&self, sender: Side, text: &str) {
        if let Ok(message) = Payload::parse(text) {
            lock(&self.0).push((sender, message));
        }
    }
}
