use std::{sync::Arc, time::Duration};

use mcp_extend::{Builder, Call, Client, Error, Next, Payload, Peer, Reply, Server};
use mcp_extend_testkit::{self as testkit, Way};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use crate::shop::Shop;

/// What happened somewhere else, in order.
#[derive(Clone)]
pub(crate) struct Events(
    mpsc::UnboundedSender<String>,
    Arc<Mutex<mpsc::UnboundedReceiver<String>>>,
);

impl Default for Events {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self(sender, Arc::new(Mutex::new(receiver)))
    }
}

impl Events {
    pub(crate) fn push(&self, event: impl Into<String>) {
        self.0.send(event.into()).unwrap();
    }

    pub(crate) async fn next(&self) -> String {
        soon(self.1.lock().await.recv()).await.unwrap()
    }

    pub(crate) fn so_far(&self) -> Vec<String> {
        let mut events = self.1.try_lock().unwrap();
        std::iter::from_fn(|| events.try_recv().ok()).collect()
    }

    /// A layer that notes the notifications that pass it, as `method params`.
    pub(crate) fn notifications(
        &self,
    ) -> impl Fn(Call, Next) -> futures_util::future::BoxFuture<'static, Result<Reply, Error>> + use<>
    {
        let events = self.clone();
        move |call, next| {
            if call.is_notification() {
                events.push(format!("{} {}", call.method(), call.params()));
            }
            Box::pin(next.run(call))
        }
    }
}

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), future).await.expect("it hangs")
}

pub(crate) fn mounting(shop: &Shop) -> Builder<Server> {
    testkit::server().mount(shop.clone())
}

/// A shop with nothing around it, and a client with nothing registered.
pub(crate) async fn open(way: Way) -> (Shop, Client) {
    let shop = Shop::default();
    let client = way.connect(testkit::client(), &mounting(&shop).build().unwrap()).await;
    (shop, client)
}

pub(crate) async fn ask(peer: &Peer, method: &str, params: Value) -> Result<Payload, Error> {
    Ok(soon(peer.call_named::<Payload>(method, params)).await?.into_inner())
}

/// The text that a tool answers with.
pub(crate) async fn run(peer: &Peer, tool: &str, arguments: Value) -> String {
    let result = ask(peer, "tools/call", json!({"name": tool, "arguments": arguments})).await;
    text(&result.unwrap())
}

pub(crate) fn text(result: &Payload) -> String {
    result["content"][0]["text"].as_str().unwrap().into()
}
