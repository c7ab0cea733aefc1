#![expect(deprecated, reason = "logging and roots are deprecated, and still proxied")]

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_extend::{
    Builder, Call, Client, Context, Entry, Error, Message, Next, Payload, Reason, Revision, Server,
    Transport, Upstream, UpstreamBuilder,
    method::ListRoots,
    model::{ListRootsResult, LoggingLevel, Root},
};
use mcp_extend_testkit::{self as testkit, Way};
use serde_json::json;
use tokio::{sync::mpsc, task::AbortHandle};

pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";

/// Each way to the proxy, with each way from it.
pub(crate) fn routes() -> impl Iterator<Item = (Way, Way)> {
    Way::ALL.into_iter().flat_map(|front| Way::ALL.map(|back| (front, back)))
}

/// Fails a test that would hang.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), future).await.expect("it happens")
}

pub(crate) fn raw(method: &str, params: serde_json::Value) -> Message {
    Message::raw(method, params.into())
}

/// The upstream server, which speaks one version.
pub(crate) struct Origin {
    pub(crate) server: Server,
    /// `None` when the tool `hang` starts, and then why it ended.
    pub(crate) hangs: mpsc::UnboundedReceiver<Option<Reason>>,
    /// Each message that it got, with the request's headers.
    pub(crate) seen: Arc<Mutex<Vec<(Message, http::HeaderMap)>>>,
    connections: Arc<Mutex<Vec<AbortHandle>>>,
    way: Way,
}

impl Origin {
    pub(crate) fn new(way: Way) -> Self {
        Self::with(way, |server| server)
    }

    pub(crate) fn with(way: Way, more: impl FnOnce(Builder<Server>) -> Builder<Server>) -> Self {
        println!("upstream: {way:?}");
        let (hung, hangs) = mpsc::unbounded_channel();
        let seen = Arc::<Mutex<Vec<_>>>::default();
        let record = seen.clone();
        let server = Server::builder("origin", "2.0")
            .revisions(way.revision..=way.revision)
            .instructions("Be brief.")
            .logging()
            .entry(Entry::resource("memo:a", "a", |(), _| async { Ok("A".to_owned()) }))
            .tool("count", "Reports progress and logs", count)
            .tool("roots", "Asks the caller", |(), cx: Context| async move {
                Ok(cx.input::<ListRoots>("roots", ())?.roots[0].uri.clone())
            })
            .tool("hang", "Never answers", move |(), cx: Context| {
                let (hung, cancellation) = (hung.clone(), cx.cancellation().clone());
                let _ = hung.send(None);
                tokio::spawn(async move { hung.send(Some(cancellation.cancelled().await)) });
                std::future::pending::<Result<String, Error>>()
            })
            .on_named_request("com.example/echo", |params: Payload, _| async move {
                Ok(Payload::object().with("got", params["value"].clone()))
            })
            .on_named_request("com.example/fail", |params: Payload, _| async move {
                Err::<Payload, _>(Error::new(7, "No").with_data(params["value"].clone()))
            })
            .receiving("record", move |call: Call, next: Next| {
                let headers = call.http().map(|head| head.headers.clone()).unwrap_or_default();
                record.lock().unwrap().push((call.message().clone(), headers));
                next.run(call)
            });
        let server = more(server).build().unwrap();
        Self { server, hangs, seen, connections: Arc::default(), way }
    }

    pub(crate) async fn upstream(&self) -> UpstreamBuilder {
        if self.way.http {
            let url = testkit::serve(self.server.http()).await;
            return Upstream::builder(move || testkit::transport(&url));
        }
        let (server, connections) = (self.server.clone(), self.connections.clone());
        let upstream = Upstream::builder(move || {
            let (server, (ours, theirs)) = (server.clone(), tokio::io::duplex(4096));
            let ((reader, writer), theirs) = (tokio::io::split(ours), tokio::io::split(theirs));
            let serving = tokio::spawn(async move { server.serve(theirs.0, theirs.1).await });
            connections.lock().unwrap().push(serving.abort_handle());
            Transport::io(reader, writer)
        });
        upstream.backoff(Duration::from_millis(1), Duration::from_secs(1))
    }

    /// A proxy that serves callers in either era.
    pub(crate) async fn proxy(&self) -> Server {
        mount(self.upstream().await).await
    }

    /// Breaks off every byte stream, as the death of a process would.
    pub(crate) fn die(&self) {
        self.connections.lock().unwrap().drain(..).for_each(|connection| connection.abort());
    }

    /// How many byte streams have been opened to it.
    pub(crate) fn starts(&self) -> usize {
        self.connections.lock().unwrap().len()
    }

    pub(crate) fn methods(&self) -> Vec<String> {
        self.seen.lock().unwrap().iter().map(|(message, _)| message.method().to_owned()).collect()
    }

    pub(crate) fn received(&self, method: &str) -> Vec<Message> {
        let seen = self.seen.lock().unwrap();
        seen.iter().map(|(message, _)| message.clone()).filter(|it| it.method() == method).collect()
    }
}

async fn count(arguments: Payload, cx: Context) -> Result<String, Error> {
    let label = &*arguments["label"].as_str().unwrap_or_default();
    for step in 0..50 {
        cx.progress(f64::from(step), None, Some(label)).await;
        cx.log(LoggingLevel::Info, label).await;
    }
    Ok(label.to_owned())
}

pub(crate) async fn mount(upstream: UpstreamBuilder) -> Server {
    testkit::server().mount(upstream.always_translate().connect().await.unwrap()).build().unwrap()
}

/// A client whose one root is `name`, and the notifications that it gets.
pub(crate) fn host(name: &'static str) -> (Builder<Client>, mpsc::UnboundedReceiver<Message>) {
    let (heard, messages) = mpsc::unbounded_channel();
    let client = testkit::client()
        .on_roots(move |(), _| async move { Ok(ListRootsResult::new(vec![Root::new(name)])) })
        .receiving("hear", move |call: Call, next: Next| {
            if call.is_notification() {
                let _ = heard.send(call.message().clone());
            }
            next.run(call)
        });
    (client, messages)
}

/// Calls `count`, with a token that every caller uses, and gives all that was heard until its result.
pub(crate) async fn counted(
    client: &Client,
    heard: &mut mpsc::UnboundedReceiver<Message>,
    label: &str,
) -> Vec<Message> {
    let mut params =
        json!({"name": "count", "arguments": {"label": label}, "_meta": {"progressToken": 1}});
    if client.revision() == Revision::LATEST {
        params["_meta"][LOG_LEVEL] = "info".into();
    }
    let result = soon(client.request(raw("tools/call", params))).await.unwrap();
    assert_eq!(result["content"][0]["text"], label);
    client.caught_up().await;
    std::iter::from_fn(|| heard.try_recv().ok()).collect()
}
