//! What many tests need: a few methods, logs to assert on, and hand-written messages.

use std::sync::{Arc, Mutex};

pub(crate) use mcp_extend::{method::*, model::CallToolResult, testing::Wire, *};
pub(crate) use mcp_extend_testkit::{
    Way, both_runtimes, client, http_client, serve, server, transport,
};
pub(crate) use serde_json::{Value, json};
use tokio::sync::mpsc;

/// Answers with its params.
pub(crate) enum Echo {}

impl Request for Echo {
    const METHOD: &'static str = "com.example/echo";
    type Params = Text;
    type Result = Text;
}

pub(crate) enum Note {}

impl Notification for Note {
    const METHOD: &'static str = "com.example/note";
    type Params = Text;
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Text {
    pub(crate) text: String,
}

pub(crate) fn text(text: impl ToString) -> Text {
    Text { text: text.to_string() }
}

pub(crate) async fn echo(params: Text, _: Context) -> Result<Text, Error> {
    Ok(params)
}

pub(crate) async fn echo_tool(params: Text, _: Context) -> Result<String, Error> {
    Ok(params.text)
}

pub(crate) fn echo_server() -> Builder<Server> {
    server().on_request::<Echo>(echo).tool("echo", "Echoes", echo_tool)
}

pub(crate) async fn pass(call: Call, next: Next) -> Result<Reply, Error> {
    next.run(call).await
}

pub(crate) fn payload(value: Value) -> Payload {
    value.into()
}

pub(crate) fn first_text(result: &Response<CallToolResult>) -> String {
    result.payload()["content"][0]["text"].as_str().unwrap().into_owned()
}

/// The text of a build's refusal.
pub(crate) fn refusal(builder: Builder<Server>) -> String {
    builder.build().unwrap_err().to_string()
}

/// Things that happened, in order. A test can wait for the next one.
#[derive(Clone)]
pub(crate) struct Events {
    sender: mpsc::UnboundedSender<String>,
    receiver: Arc<tokio::sync::Mutex<mpsc::UnboundedReceiver<String>>>,
}

impl Events {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: Arc::new(receiver.into()) }
    }

    pub(crate) fn push(&self, event: impl ToString) {
        self.sender.send(event.to_string()).unwrap();
    }

    pub(crate) async fn next(&self) -> String {
        let next = async { self.receiver.lock().await.recv().await.unwrap() };
        tokio::time::timeout(std::time::Duration::from_secs(120), next)
            .await
            .expect("nothing happened")
    }

    pub(crate) fn take(&self) -> Vec<String> {
        let mut receiver = self.receiver.try_lock().unwrap();
        std::iter::from_fn(|| receiver.try_recv().ok()).collect()
    }

    /// A layer that records the way in and the way out of `M`.
    pub(crate) fn trace<M: Request>(&self, name: &'static str) -> Layer {
        Layer::new(with_state(
            self.clone(),
            move |events: Events, call: Call<M>, next: Next<M>| async move {
                events.push(format!("{name} in"));
                let outcome = next.run(call).await;
                events.push(format!("{name} {}", if outcome.is_ok() { "out" } else { "error" }));
                outcome
            },
        ))
    }

    /// A layer that records each method.
    pub(crate) fn methods(&self) -> Layer {
        Layer::new(with_state(self.clone(), |events: Events, call: Call, next: Next| {
            events.push(call.method());
            next.run(call)
        }))
    }

    /// Records, when it is dropped, why the call ended.
    pub(crate) fn guard(&self, name: &'static str, cx: &Context) -> impl Send + use<> {
        struct Guard(Events, &'static str, Cancellation);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.push(format!("{} {:?}", self.1, self.2.reason()));
            }
        }
        Guard(self.clone(), name, cx.cancellation().clone())
    }

    /// A layer that holds a [`guard`](Self::guard) around `M`.
    pub(crate) fn guarded<M: Request>(&self, name: &'static str) -> Layer {
        Layer::new(with_state(
            self.clone(),
            move |events: Events, call: Call<M>, next: Next<M>| async move {
                let _guard = events.guard(name, &call);
                next.run(call).await
            },
        ))
    }
}

/// A tool that says when it has started, never ends, and says why it was dropped.
pub(crate) fn hanging_tool(events: &Events) -> Entry {
    Entry::tool(
        "hang",
        with_state(events.clone(), |events: Events, (): (), cx: Context| async move {
            let _guard = events.guard("handler", &cx);
            events.push("started");
            std::future::pending::<Result<String, Error>>().await
        }),
    )
}

/// What the library logs on this thread while the guard lives.
pub(crate) fn capture_log() -> (impl Fn() -> String, tracing::subscriber::DefaultGuard) {
    #[derive(Clone, Default)]
    struct Buffer(Arc<Mutex<Vec<u8>>>);
    impl std::io::Write for Buffer {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    // With a single subscriber, `tracing` caches "nobody listens" from whichever thread comes first.
    static SECOND: std::sync::OnceLock<tracing::Dispatch> = std::sync::OnceLock::new();
    SECOND.get_or_init(|| tracing::Dispatch::new(tracing_subscriber::registry()));

    let buffer = Buffer::default();
    let writer = buffer.clone();
    let guard = tracing::subscriber::set_default(
        tracing_subscriber::fmt().with_writer(move || writer.clone()).finish(),
    );
    (move || String::from_utf8(buffer.0.lock().unwrap().clone()).unwrap(), guard)
}

/// A stateless request, as a peer would write it.
pub(crate) fn request(id: impl Into<Value>, method: &str, mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
    let capabilities = &mut params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    if capabilities.is_null() {
        *capabilities = json!({});
    }
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub(crate) fn initialize(version: &str) -> Value {
    let params = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}});
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
}

pub(crate) async fn ask(wire: &mut Wire, line: impl std::fmt::Display) -> Payload {
    wire.send(line).await.unwrap();
    wire.receive().await.unwrap()
}

pub(crate) fn code_of(response: &Payload) -> i32 {
    response["error"]["code"].decode().unwrap_or_else(|_| panic!("not an error: {response}"))
}

/// A POST with the headers that every one needs.
pub(crate) fn post(url: &str, body: impl ToString) -> reqwest::RequestBuilder {
    let request = http_client().post(url).header("content-type", "application/json");
    request.header("accept", "application/json, text/event-stream").body(body.to_string())
}

/// A stateless POST, with the version and method headers.
pub(crate) fn post_stateless(url: &str, body: &Value) -> reqwest::RequestBuilder {
    post(url, body)
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", body["method"].as_str().unwrap())
}

/// The status and the JSON body, or `null`.
pub(crate) async fn fetch(request: reqwest::RequestBuilder) -> (u16, Payload) {
    let response = request.send().await.unwrap();
    (
        response.status().as_u16(),
        Payload::parse(&response.text().await.unwrap()).unwrap_or(Payload::null()),
    )
}
