//! A caller in one era, and an upstream in the other.

use mcp_extend::{Entry, Revision, Upstream, code};
use mcp_extend_testkit::{self as testkit, Way, client};
use serde_json::json;

use crate::support::{Origin, host, mount, raw, routes, soon};

#[tokio::test]
async fn input_is_asked_of_the_caller_wherever_it_can_be_carried() {
    for (front, back) in routes() {
        let origin = Origin::new(back);
        let client = front.connect(host("file:///a").0, &origin.proxy().await).await;
        let outcome = soon(client.call_tool("roots", ())).await;
        if front.revision == Revision::LATEST && back.revision.has_handshake() {
            // The upstream was told of no roots, so it fails at once, and nothing hangs.
            assert_eq!(outcome.unwrap_err().code(), code::MISSING_CAPABILITY);
        } else {
            assert_eq!(outcome.unwrap().payload()["content"][0]["text"], "file:///a");
        }
    }
}

#[tokio::test]
async fn changes_reach_subscribers_on_every_route() {
    for (front, back) in routes() {
        let origin = Origin::new(back);
        let client = front.connect(client(), &origin.proxy().await).await;
        let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["memo:a"]});
        let mut changes = soon(client.listen(filter)).await.unwrap();

        origin.server.notifier().resource_updated("memo:other");
        origin.server.notifier().resource_updated("memo:a");
        let update = soon(changes.message()).await.unwrap();
        assert_eq!(update.params()["uri"], "memo:a");
        assert_eq!(update.meta().is_null(), front.revision.has_handshake());

        let tool = Entry::tool("new", |(), _| async { Ok(String::new()) });
        origin.server.registry().add(tool).unwrap();
        let change = soon(changes.message()).await.unwrap();
        assert_eq!(change.method(), "notifications/tools/list_changed");
    }
}

#[tokio::test]
async fn only_what_can_be_bridged_is_advertised() {
    for (front, back) in
        [(Way::STATELESS[0], Way::HANDSHAKE[0]), (Way::HANDSHAKE[0], Way::STATELESS[0])]
    {
        let origin = Origin::with(back, |server| {
            let extensions = json!({"com.example/plain": {"a": 1}, "com.example/bound": {}});
            server.capability("tasks", ()).capability("extensions", extensions)
        });
        let proxy = mount(origin.upstream().await.bridge_extension("com.example/plain")).await;
        let client = front.connect(client(), &proxy).await;
        let offered = client.capabilities();
        assert!(offered["tools"].is_object() && offered["tasks"].is_null(), "{offered}");
        assert_eq!(offered["extensions"].to_json(), r#"{"com.example/plain":{"a":1}}"#);
    }
}

#[tokio::test]
async fn an_upstream_with_only_tools_is_advertised_with_only_tools() {
    for (front, back) in routes() {
        let origin = testkit::server().revisions(back.revision..=back.revision);
        let origin = origin.tool("only", "", |(), _| async { Ok(String::new()) }).build().unwrap();
        let proxy = mount(Upstream::builder(move || mcp_extend::Transport::from(&origin))).await;
        let client = front.connect(client(), &proxy).await;
        let names: Vec<_> = client.capabilities().members().map(|(name, _)| name).collect();
        assert_eq!(names, ["tools"]);
    }
}

#[tokio::test]
async fn each_side_sees_only_its_own_era() {
    let old = Origin::new(Way::HANDSHAKE[0]);
    let new_client = Way::STATELESS[0].connect(client(), &old.proxy().await).await;
    new_client.list_tools().await.unwrap();
    assert_eq!(old.received("tools/list")[0].params().to_json(), "{}");

    let new = Origin::new(Way::STATELESS[0]);
    let (old_client, mut heard) = host("file:///a");
    let old_client = Way::HANDSHAKE[0].connect(old_client, &new.proxy().await).await;
    let echo = old_client.request(raw("com.example/echo", json!({"value": 1}))).await.unwrap();
    assert_eq!(echo.payload().to_json(), r#"{"got":1}"#);
    let missing = old_client.read_resource("memo:absent").await.unwrap_err();
    assert_eq!(missing.code(), code::RESOURCE_NOT_FOUND);

    old_client.request(raw("logging/setLevel", json!({"level": "error"}))).await.unwrap();
    old_client.call_tool("count", json!({"label": "a"})).await.unwrap();
    assert_eq!(new.received("tools/call")[0].meta()[crate::support::LOG_LEVEL], "error");
    assert!(heard.try_recv().is_err());
}
