//! A server that is mounted in another, and providers that pass errors on.

use mcp_extend::model::ListRootsResult;

use crate::support::*;

/// Adds `name` to the text of each note.
fn sign(name: &'static str) -> Layer {
    Layer::new(move |mut call: Call<Note>, next: Next<Note>| async move {
        call.edit(|note| note.text += name)?;
        next.run(call).await
    })
}

#[both_runtimes]
async fn what_a_mounted_server_sends_passes_its_own_chain_and_then_the_outer_one() {
    let chatty = |params: Text, cx: Context| async move {
        cx.notify::<Note>(text("")).await.map(|()| params)
    };
    let hook = |mut call: Call<Echo>, next: Next<Echo>| {
        call.on_message(|mut message, stream| async move {
            message.params_mut().edit(|note: &mut Text| note.text += " hook")?;
            stream.send(message).await
        });
        next.run(call)
    };
    let inner = server().on_request::<Echo>(chatty).sending("sign", sign("inner")).build().unwrap();
    let outer = server()
        .mount(inner)
        .receiving("hook", hook)
        .sending("sign", sign(" outer"))
        .build()
        .unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &outer).await;
        let note = client.call::<Echo>(text("")).stream().message().await.unwrap();
        assert_eq!(note.params()["text"], "inner hook outer");
    }
}

#[both_runtimes]
async fn a_mounted_servers_requests_and_broadcasts_pass_its_sending_chain() {
    let events = Events::new();
    let asks = |(), cx: Context| async move {
        Ok(cx.input::<ListRoots>("roots", ())?.roots.len().to_string())
    };
    let inner =
        server().tool("asks", "", asks).sending("inner", events.trace::<ListRoots>("inner"));
    let inner = inner.sending("all", events.methods().only::<ToolsChanged>()).build().unwrap();
    let outer = server()
        .mount(inner.clone())
        .sending("outer", events.trace::<ListRoots>("outer"))
        .build()
        .unwrap();
    let client = client().on_roots(|(), _| async { Ok(ListRootsResult::new(Vec::new())) });
    let client = Way::HANDSHAKE[0].connect(client, &outer).await;

    assert_eq!(first_text(&client.call_tool("asks", ()).await.unwrap()), "0");
    assert_eq!(events.take(), ["inner in", "outer in", "outer out", "inner out"]);

    let mut changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
    inner.registry().remove(Kind::Tool, "asks");
    changes.message().await.unwrap();
    assert_eq!(events.take(), [ToolsChanged::METHOD]);
}

/// Serves every call with the help of a method that its backend does not have.
struct PassesOn(Client, Events);

impl Provider for PassesOn {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        Some(Manifest::new("passes-on", json!({"tools": {}, "resources": {"subscribe": true}})))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        match call.method() {
            ListTools::METHOD => {
                self.0.call_named::<()>("missing", ()).await.map(|_| Reply::empty())
            }
            Echo::METHOD => {
                self.1.push("ran");
                call.dispatch(call.subrequest("missing", Payload::object())).await
            }
            Subscribe::METHOD => {
                self.1.push(&call.params()["uri"]);
                Ok(Reply::empty())
            }
            other => Err(Error::method_not_found(other)),
        }
    }
}

async fn passing_on(events: &Events) -> PassesOn {
    PassesOn(Way::ALL[0].connect(client(), &server().build().unwrap()).await, events.clone())
}

#[both_runtimes]
async fn a_provider_that_passes_on_method_not_found_has_not_declined() {
    let events = Events::new();
    let server =
        server().mount(passing_on(&events).await).mount(passing_on(&events).await).build().unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    assert_eq!(client.list_tools().await.unwrap_err().message(), "Method not found: missing");
    assert_eq!(
        client.call::<Echo>(text("")).await.unwrap_err().message(),
        "Method not found: missing"
    );
    assert_eq!(events.take(), ["ran"]);
}

#[both_runtimes]
async fn a_provider_is_not_asked_to_subscribe_past_the_limit() {
    let events = Events::new();
    let server = server()
        .mount(passing_on(&events).await)
        .limits(|limits| limits.subscriptions = 1)
        .build()
        .unwrap();
    let client = Way::HANDSHAKE[0].connect(client(), &server).await;
    let subscribe = |uri| client.call_named::<()>(Subscribe::METHOD, json!({"uri": uri}));
    subscribe("a:1").await.unwrap();
    assert_eq!(subscribe("a:2").await.unwrap_err().code(), code::OVERLOADED);
    assert_eq!(events.take(), [r#""a:1""#]);
}

#[both_runtimes]
async fn a_subscription_covers_the_resources_below_it() {
    let server = server().entry(Entry::text("file:///notes", "notes", "")).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        let mut changes =
            client.listen(json!({"resourceSubscriptions": ["file:///notes"]})).await.unwrap();
        for uri in ["file:///notes-old/a", "file:///notes/a/b"] {
            server.notifier().resource_updated(uri);
        }
        assert_eq!(changes.message().await.unwrap().params()["uri"], "file:///notes/a/b");
    }
}
