//! Messages written and read by hand, since our client would neither misbehave nor show a stray reply.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use mcp_extend::{Payload, Revision};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Lines},
    net::TcpSocket,
};

use crate::subject::{Carrier, Job};

/// A request or notification.
pub(crate) struct Message {
    revision: Revision,
    pub(crate) body: Value,
}

impl Message {
    pub(crate) fn notification(revision: Revision, method: &str, params: Value) -> Self {
        Self { revision, body: json!({"jsonrpc": "2.0", "method": method, "params": params}) }
    }

    pub(crate) fn request(revision: Revision, id: usize, method: &str, mut params: Value) -> Self {
        if !revision.has_handshake() {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = revision.as_str().into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        let mut request = Self::notification(revision, method, params);
        request.body["id"] = id.into();
        request
    }

    /// The job's token is also the id and the progress token.
    pub(crate) fn call(revision: Revision, tool: &str, job: Job) -> Self {
        let params = json!({"name": tool, "arguments": job, "_meta": {"progressToken": job.token}});
        Self::request(revision, job.token, "tools/call", params)
    }

    pub(crate) fn cancel(revision: Revision, job: Job) -> Self {
        Self::notification(revision, "notifications/cancelled", json!({"requestId": job.token}))
    }

    pub(crate) fn initialize(revision: Revision) -> Self {
        let info = json!({"name": "stress", "version": "1"});
        let params =
            json!({"protocolVersion": revision.as_str(), "capabilities": {}, "clientInfo": info});
        Self::request(revision, 0, "initialize", params)
    }

    pub(crate) fn listen(id: usize, uris: &[&str]) -> Self {
        let params = json!({"notifications": {"resourceSubscriptions": uris}});
        Self::request(Revision::LATEST, id, "subscriptions/listen", params)
    }

    fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let headers = [
            ("content-type", Some("application/json")),
            ("accept", Some("application/json, text/event-stream")),
            ("mcp-protocol-version", Some(self.revision.as_str())),
            ("mcp-method", self.body["method"].as_str()),
            ("mcp-name", self.body["params"]["name"].as_str()),
        ];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// The head of a POST, with the header that says how its body ends.
    pub(crate) fn head(&self, framing: &str) -> String {
        let headers: String =
            self.headers().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("POST /mcp HTTP/1.1\r\nhost: localhost\r\n{headers}{framing}\r\n\r\n")
    }

    pub(crate) fn framed(&self, carrier: Carrier) -> String {
        let body = self.body.to_string();
        match carrier {
            Carrier::ByteStream => body + "\n",
            Carrier::Http => self.head(&format!("content-length: {}", body.len())) + &body,
        }
    }
}

/// An HTTP endpoint, and a session on it if one was opened.
pub(crate) struct Endpoint {
    pub(crate) client: reqwest::Client,
    pub(crate) url: String,
    pub(crate) session: Option<String>,
}

impl Endpoint {
    pub(crate) async fn open(
        client: &reqwest::Client,
        url: String,
        revision: Revision,
    ) -> Result<Self> {
        let mut endpoint = Self { client: client.clone(), url, session: None };
        if revision.has_handshake() {
            let response =
                endpoint.post(&Message::initialize(revision)).await?.error_for_status()?;
            let session =
                response.headers().get("mcp-session-id").context("no session was opened")?;
            endpoint.session = Some(session.to_str()?.into());
            response.bytes().await?;
        }
        Ok(endpoint)
    }

    fn request(&self, method: reqwest::Method) -> reqwest::RequestBuilder {
        let request = self.client.request(method, &self.url);
        self.session.iter().fold(request, |request, id| request.header("mcp-session-id", id))
    }

    pub(crate) async fn post(&self, message: &Message) -> Result<reqwest::Response> {
        let request = self.request(reqwest::Method::POST).body(message.body.to_string());
        Ok(message
            .headers()
            .fold(request, |request, (name, value)| request.header(name, value))
            .send()
            .await?)
    }

    pub(crate) async fn close(&self) -> Result<()> {
        if self.session.is_some() {
            self.request(reqwest::Method::DELETE).send().await?.error_for_status()?;
        }
        Ok(())
    }
}

/// The message on a line of a byte stream or of a response, if there is one.
pub(crate) fn message_on(line: &str) -> Result<Option<Payload>> {
    let text = line.strip_prefix("data: ").unwrap_or(line);
    Ok(text.starts_with('{').then(|| Payload::parse(text)).transpose()?)
}

pub(crate) fn check_error(reply: &Payload, code: i32) -> Result<()> {
    ensure!(
        reply["error"]["code"].as_i64() == Some(code.into()),
        "expected {code}, and got {reply:.300}"
    );
    Ok(())
}

/// A connection, whose halves can be used at once.
pub(crate) struct Socket {
    pub(crate) reader: Reader,
    pub(crate) writer: Box<dyn AsyncWrite + Send + Unpin>,
}

pub(crate) struct Reader(Lines<BufReader<Box<dyn AsyncRead + Send + Unpin>>>);

impl Socket {
    pub(crate) async fn connect(address: SocketAddr) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        // Left to grow, the kernel's buffer would read for a client that does not.
        socket.set_recv_buffer_size(64 << 10)?;
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.connect(address).await?.into_split();
        Ok(Self::new(Box::new(reader), Box::new(writer)))
    }

    pub(crate) fn new(
        reader: Box<dyn AsyncRead + Send + Unpin>,
        writer: Box<dyn AsyncWrite + Send + Unpin>,
    ) -> Self {
        Self { reader: Reader(BufReader::new(reader).lines()), writer }
    }

    pub(crate) async fn send(&mut self, text: &str) -> Result<()> {
        Ok(self.writer.write_all(text.as_bytes()).await?)
    }
}

impl Reader {
    /// The next message of a byte stream or an event stream. Our server puts no event in two chunks.
    pub(crate) async fn next(&mut self) -> Result<Option<Payload>> {
        while let Some(line) = self.0.next_line().await? {
            if let Some(message) = message_on(&line)? {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    pub(crate) async fn expect(&mut self) -> Result<Payload> {
        self.next().await?.context("the connection was closed")
    }

    /// Reads up to the end of the next line that has `text` in it.
    pub(crate) async fn skip_past(&mut self, text: &str) -> Result<()> {
        while !self.0.next_line().await?.context("the connection was closed")?.contains(text) {}
        Ok(())
    }

    /// The status of an HTTP response, or `None` where the connection ends without one.
    pub(crate) async fn status(&mut self) -> Option<u16> {
        self.0.next_line().await.ok()??.split(' ').nth(1)?.parse().ok()
    }
}
