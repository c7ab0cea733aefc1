//! Callers of one proxy learn nothing of each other.

use mcp_extend::{Payload, Revision, code};
use mcp_extend_testkit::{Way, client};
use serde_json::json;

use crate::support::{Origin, counted, host, mount, routes, soon};

#[tokio::test]
async fn callers_with_the_same_ids_and_tokens_get_only_their_own_messages() {
    for (front, back) in routes() {
        let origin = Origin::new(back);
        let proxy = origin.proxy().await;
        let visit = async |name| {
            let (client, mut heard) = host(name);
            let client = front.connect(client, &proxy).await;
            let messages = counted(&client, &mut heard, name).await;
            let progress = messages.iter().filter(|it| it.method() == "notifications/progress");
            assert_eq!(progress.count(), 50);
            for message in &messages {
                assert!(message.params().to_json().contains(name), "{name} got {message:?}");
            }
            if front.revision.has_handshake() || back.revision == Revision::LATEST {
                let roots = soon(client.call_tool("roots", ())).await.unwrap();
                assert_eq!(roots.payload()["content"][0]["text"], name);
            }
        };
        tokio::join!(visit("file:///ann"), visit("file:///bob"), visit("file:///cy"));
    }
}

#[tokio::test]
async fn a_log_on_a_shared_byte_stream_reaches_nobody() {
    for back in [Way::STATELESS[0], Way::HANDSHAKE[0]] {
        let origin = Origin::new(back);
        let (client, mut heard) = host("file:///a");
        let client = Way::STATELESS[1].connect(client, &origin.proxy().await).await;
        let messages = counted(&client, &mut heard, "secret").await;
        assert!(messages.iter().all(|it| it.method() == "notifications/progress"), "{messages:?}");
        assert!(client.capabilities()["logging"].is_null());
    }
}

#[tokio::test]
async fn a_callers_credentials_stay_with_the_proxy() {
    for (front, back) in routes().filter(|(front, back)| front.http && back.http) {
        let origin = Origin::new(back);
        let client = front.connect_as("hunter2", client(), &origin.proxy().await).await;
        client.call_tool("count", json!({"label": "a"})).await.unwrap();
        client.call_named::<Payload>("com.example/echo", ()).await.unwrap();
        for (message, headers) in origin.seen.lock().unwrap().iter() {
            assert!(!headers.contains_key("authorization"));
            assert!(!message.params().to_json().contains("hunter2"));
        }
    }
}

#[tokio::test]
async fn each_session_has_an_upstream_up_to_the_cap() {
    let origin = Origin::new(Way::HANDSHAKE[0]);
    let proxy = mount(origin.upstream().await.max_sessions(2)).await;
    let url = mcp_extend_testkit::serve(proxy.http()).await;
    let connector = client().revisions(..Revision::LATEST).build().unwrap();
    let connect = || connector.connect(mcp_extend_testkit::transport(&url));
    let probes = origin.received("initialize").len();

    let (first, _second) = (connect().await.unwrap(), connect().await.unwrap());
    assert_eq!(origin.received("initialize").len(), probes + 2);
    let refusal = connect().await.unwrap_err();
    assert_eq!(refusal.code(), code::OVERLOADED);
    assert!(refusal.message().contains("the limit is 2"), "{refusal}");

    first.close().await;
    soon(async { while connect().await.is_err() {} }).await;
}

#[tokio::test]
async fn stateless_callers_share_no_session_and_an_idle_one_gives_way() {
    let origin = Origin::new(Way::HANDSHAKE[0]);
    let proxy = mount(origin.upstream().await.max_sessions(2)).await;
    let probes = origin.received("initialize").len();
    for (caller, sessions) in [("ann", 1), ("ann", 1), ("bob", 2), ("cy", 3)] {
        let client = Way::STATELESS[1].connect_as(caller, client(), &proxy).await;
        client.list_tools().await.unwrap();
        assert_eq!(origin.received("initialize").len(), probes + sessions);
    }
}
