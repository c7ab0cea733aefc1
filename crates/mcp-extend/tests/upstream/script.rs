//! Both ends of a proxy as lines of JSON, for tests that write every byte themselves.

use mcp_extend::{Builder, Payload, Revision, Server, Transport, Upstream, UpstreamBuilder};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, ReadHalf, WriteHalf},
    sync::mpsc,
};

use crate::support::soon;

pub(crate) struct End {
    lines: Lines<BufReader<ReadHalf<DuplexStream>>>,
    writer: WriteHalf<DuplexStream>,
}

impl End {
    pub(crate) fn new(stream: DuplexStream) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self { lines: BufReader::new(reader).lines(), writer }
    }

    /// A caller on a byte stream.
    pub(crate) fn calling(proxy: &Server) -> Self {
        let ((ours, theirs), proxy) = (tokio::io::duplex(1 << 20), proxy.clone());
        let (reader, writer) = tokio::io::split(theirs);
        tokio::spawn(async move { proxy.serve(reader, writer).await });
        Self::new(ours)
    }

    /// Writes the lines all at once.
    pub(crate) async fn write(&mut self, lines: &[String]) {
        soon(self.writer.write_all((lines.join("\n") + "\n").as_bytes())).await.unwrap();
    }

    pub(crate) async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(&[message.to_string()]).await;
    }

    /// The next line, or `None` once the proxy has closed this end.
    pub(crate) async fn line(&mut self) -> Option<String> {
        soon(self.lines.next_line()).await.unwrap()
    }

    pub(crate) async fn receive(&mut self) -> Value {
        serde_json::from_str(&self.line().await.expect("the end is open")).unwrap()
    }

    /// Receives a message, which must have this method.
    pub(crate) async fn expect(&mut self, method: &str) -> Value {
        let message = self.receive().await;
        assert_eq!(message["method"], method, "{message}");
        message
    }

    /// Receives a request for `method`, and answers it.
    pub(crate) async fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method).await;
        self.send(json!({"id": request["id"], "result": result})).await;
        request
    }

    pub(crate) async fn refuse(&mut self, method: &str, code: i32) {
        let request = self.expect(method).await;
        self.send(json!({"id": request["id"], "error": {"code": code, "message": "No"}})).await;
    }
}

/// The upstream's end of each connection that the proxy makes.
pub(crate) struct Starts(mpsc::UnboundedReceiver<End>);

impl Starts {
    pub(crate) async fn next(&mut self) -> End {
        soon(self.0.recv()).await.unwrap()
    }

    pub(crate) fn are_over(&self) -> bool {
        self.0.is_empty()
    }
}

pub(crate) fn scripted() -> (UpstreamBuilder, Starts) {
    let (started, starts) = mpsc::unbounded_channel();
    let upstream = Upstream::builder(move || {
        let (ours, theirs) = tokio::io::duplex(1 << 20);
        let _ = started.send(End::new(theirs));
        let (reader, writer) = tokio::io::split(ours);
        Transport::io(reader, writer)
    });
    (upstream.transparent(), Starts(starts))
}

/// A proxy with `more` added to it, and its two ends.
pub(crate) async fn between(
    more: impl FnOnce(Builder<Server>) -> Builder<Server>,
) -> (End, End, Starts) {
    let (upstream, mut starts) = scripted();
    let upstream = upstream.build();
    upstream.warm_up().await.unwrap();
    let proxy = more(mcp_extend_testkit::server()).mount(upstream).build().unwrap();
    (End::calling(&proxy), starts.next().await, starts)
}

pub(crate) fn initialize(revision: Revision) -> Value {
    let capabilities = json!({"roots": {}, "sampling": {}, "elicitation": {}});
    let info = json!({"name": "host", "version": "1"});
    let params = json!({"protocolVersion": revision.as_str(), "capabilities": capabilities, "clientInfo": info});
    json!({"id": 0, "method": "initialize", "params": params})
}

pub(crate) fn initialized(revision: Revision) -> Value {
    let info = json!({"name": "far", "version": "2"});
    json!({"protocolVersion": revision.as_str(), "capabilities": {"tools": {}}, "serverInfo": info})
}

pub(crate) async fn shake_hands(caller: &mut End, upstream: &mut End, revision: Revision) {
    caller.send(initialize(revision)).await;
    upstream.answer("initialize", initialized(revision)).await;
    caller.receive().await;
    caller.send(json!({"method": "notifications/initialized"})).await;
    upstream.expect("notifications/initialized").await;
}

/// A request of 2026-07-28.
pub(crate) fn stateless(id: i64, method: &str, mut params: Value, capabilities: &Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
    json!({"id": id, "method": method, "params": params})
}

pub(crate) fn parse(line: &str) -> Payload {
    Payload::parse(line).unwrap()
}
