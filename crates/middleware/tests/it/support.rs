use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use mcp_extend::{
    Builder, Call, Client, Context, Error, Manifest, Payload, Provider, Reply, Revision, Server,
};
pub(crate) use mcp_extend_testkit::{Way, client, server};
pub(crate) use serde_json::{Value, json};

/// A byte stream, on which time can be paused.
pub(crate) const PIPE: Way = Way::STATELESS[0];

/// Stands for an upstream server: answers by a function, and declines where that gives `null`.
pub(crate) struct Upstream<F>(pub(crate) F);

impl<F: Fn(&Call) -> Result<Value, Error> + Send + Sync + 'static> Provider for Upstream<F> {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        let resources = json!({"subscribe": true, "listChanged": true});
        let tools = json!({"listChanged": true});
        let all = json!({"tools": tools, "prompts": {}, "resources": resources, "completions": {}});
        Some(Manifest::new("upstream", all))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        match self.0(&call)? {
            Value::Null => Err(Error::method_not_found(call.method())),
            result => Reply::new(result),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub(crate) fn next(&self) -> usize {
        self.0.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

pub(crate) async fn ask(client: &Client, method: &str, params: Value) -> Result<Payload, Error> {
    Ok(client.call_named::<Payload>(method, params).await?.into_inner())
}

pub(crate) async fn call(client: &Client, tool: &str) -> Result<Payload, Error> {
    ask(client, "tools/call", json!({"name": tool})).await
}

pub(crate) async fn read(client: &Client, uri: &str) -> Result<Payload, Error> {
    ask(client, "resources/read", json!({"uri": uri})).await
}

/// One member of each item.
pub(crate) fn column(list: &Payload, key: &str) -> Vec<String> {
    list.items().iter().map(|item| item[key].as_str().unwrap_or_default().into()).collect()
}

/// `quick` answers, `nested` lists the tools first, and `stuck` reports progress and never ends.
pub(crate) fn tools() -> Builder<Server> {
    server()
        .tool("quick", "", |(), _| async { Ok("done".to_owned()) })
        .tool("nested", "", |(), cx: Context| async move {
            Ok(cx.list(mcp_extend::Kind::Tool).await?.len().to_string())
        })
        .tool("stuck", "", |(), cx: Context| async move {
            cx.progress(0.0, None, None).await;
            std::future::pending::<Result<String, Error>>().await
        })
}

/// Calls `stuck`, and waits until it runs. Dropping the value cancels it.
pub(crate) async fn occupy(client: &Client) -> impl Sized + use<> {
    let mut stream = client.call_tool("stuck", ()).stream();
    stream.message().await.expect("the tool reports that it runs");
    stream
}

/// The same cases in every run.
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(3371);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
