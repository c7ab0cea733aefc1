//! Webhook endpoints: HTTPS on loopback.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, LazyLock},
};

use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::any,
    serve::Listener,
};
use mcp_extend_events::{Receiver, Secret};
use rcgen::{CertifiedKey, KeyPair};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
    server::TlsStream,
};

use crate::support::soon;

static IDENTITY: LazyLock<CertifiedKey<KeyPair>> = LazyLock::new(|| {
    rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()]).unwrap()
});

pub(crate) fn certificate() -> String {
    IDENTITY.cert.pem()
}

pub(crate) fn private_key() -> String {
    IDENTITY.signing_key.serialize_pem()
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, address) = Listener::accept(&mut self.0).await;
            let _ = socket.set_nodelay(true);
            if let Ok(stream) = self.1.accept(socket).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// Serves `app` until the test ends, and gives the URL of its `/hook`.
async fn serve(app: Router) -> String {
    let key = PrivateKeyDer::Pkcs8(IDENTITY.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![IDENTITY.cert.der().clone()], key).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/hook", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(Tls(listener, Arc::new(config).into()), app).into_future());
    url
}

/// The crate's own receiver, being served.
pub(crate) async fn receiver() -> Receiver {
    let slot = Arc::new(std::sync::OnceLock::<Receiver>::new());
    let served = slot.clone();
    let url =
        serve(Router::new().fallback(move |it: Request| served.get().unwrap().handle(it))).await;
    slot.get_or_init(|| Receiver::new(&url).unwrap()).clone()
}

/// A request that waits for the test's answer. Dropping it answers 200.
#[derive(Debug)]
pub(crate) struct Post {
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
    pub(crate) body: Value,
    answer: oneshot::Sender<Response>,
}

impl Post {
    pub(crate) fn header(&self, name: &str) -> String {
        self.headers[name].to_str().unwrap().to_owned()
    }

    pub(crate) fn is_signed_by(&self, secret: &Secret) -> bool {
        let key = standardwebhooks::Webhook::new(secret.expose()).unwrap();
        key.verify(self.text.as_bytes(), &self.headers).is_ok()
    }

    pub(crate) fn answer(self, response: impl IntoResponse) {
        let _ = self.answer.send(response.into_response());
    }

    pub(crate) fn status(self, status: u16) {
        self.answer((StatusCode::from_u16(status).unwrap(), "private words of the endpoint"));
    }

    pub(crate) fn echo(self) {
        let echo = json!({"challenge": self.body["challenge"].as_str().unwrap()});
        self.answer(echo.to_string());
    }
}

/// An endpoint that the test plays.
pub(crate) struct Endpoint {
    pub(crate) url: String,
    pub(crate) posts: mpsc::UnboundedReceiver<Post>,
}

impl Endpoint {
    /// It echoes challenges by itself.
    pub(crate) async fn willing() -> Self {
        Self::start(true).await
    }

    /// It shows challenges to the test too.
    pub(crate) async fn manual() -> Self {
        Self::start(false).await
    }

    async fn start(is_willing: bool) -> Self {
        let (sender, posts) = mpsc::unbounded_channel();
        let take = async move |headers: HeaderMap, text: String| {
            let (answer, answered) = oneshot::channel();
            let body = serde_json::from_str(&text).unwrap_or_default();
            match (Post { headers, text, body, answer }) {
                post if is_willing && post.body["type"] == "verification" => post.echo(),
                post => drop(sender.send(post)),
            }
            answered.await.unwrap_or_default()
        };
        Self { url: serve(Router::new().fallback(any(take))).await, posts }
    }

    pub(crate) async fn next(&mut self) -> Post {
        soon(self.posts.recv()).await.unwrap()
    }

    /// The next request, which must be this event.
    pub(crate) async fn event(&mut self, id: &str) -> Post {
        let post = self.next().await;
        assert_eq!(post.body["eventId"], id, "{}", post.body);
        post
    }
}
