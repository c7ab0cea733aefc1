//! No caller of a proxy can use up what the others need.

use std::net::SocketAddr;

use http_body_util::Full;
use mcp_extend::{Client, Context, Error, Revision, code};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes, client};
use serde_json::{Value, json};
use tower_service::Service;

use crate::{
    script::{initialize, stateless},
    support::{Origin, mount, soon},
};

#[both_runtimes]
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

#[both_runtimes]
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

/// Posts a message as `caller`, in `session` if one is given, and does not read the body.
async fn post(
    url: &str,
    caller: Option<&str>,
    session: Option<&str>,
    mut body: Value,
) -> reqwest::Response {
    body["jsonrpc"] = "2.0".into();
    let mut request = testkit::http_client().post(url).body(body.to_string());
    request = request.header("content-type", "application/json");
    request = request.header("accept", "application/json, text/event-stream");
    if let Some(caller) = caller {
        request = request.bearer_auth(caller);
    }
    if let Some(session) = session {
        request = request.header("mcp-session-id", session);
    }
    if let Some(name) = body["params"]["name"].as_str() {
        request = request.header("mcp-protocol-version", "2026-07-28");
        request = request.header("mcp-method", "tools/call").header("mcp-name", name);
    }
    soon(request.send()).await.unwrap()
}

/// Opens a session, and leaves it without a stream.
async fn handshake(url: &str, caller: Option<&str>) -> String {
    let response = post(url, caller, None, initialize(Revision::V2025_11_25)).await;
    response.headers()["mcp-session-id"].to_str().unwrap().to_owned()
}

async fn is_alive(url: &str, caller: Option<&str>, session: &str) -> bool {
    post(url, caller, Some(session), json!({"id": 1, "method": "ping"})).await.status().is_success()
}

async fn limited(origin: &Origin, sessions: usize) -> String {
    testkit::serve(mount(origin.upstream().await.max_sessions(sessions)).await.http()).await
}

#[both_runtimes]
async fn abandoned_sessions_give_way_and_those_of_the_caller_with_the_most_go_first() {
    for (quiet, greedy) in [(Some("ann"), Some("bob")), (None, None)] {
        let url = limited(&Origin::new(Way::HANDSHAKE[0]), 4).await;
        let idle = handshake(&url, quiet).await;
        assert!(is_alive(&url, quiet, &idle).await);
        let first = handshake(&url, greedy).await;
        for _ in 0..8 {
            handshake(&url, greedy).await;
        }
        let late = handshake(&url, quiet).await;
        assert!(is_alive(&url, quiet, &idle).await && is_alive(&url, quiet, &late).await);
        assert!(!is_alive(&url, greedy, &first).await);
    }
}

#[both_runtimes]
async fn an_anonymous_machine_with_many_sessions_loses_its_own() {
    let origin = Origin::new(Way::HANDSHAKE[0]);
    let service = mount(origin.upstream().await.max_sessions(3)).await.http();
    // The service is called without a socket, so nothing connects to these addresses.
    let post = async |machine: u8, session: Option<&http::HeaderValue>, mut body: Value| {
        body["jsonrpc"] = "2.0".into();
        let mut request = http::Request::post("/mcp")
            .header("host", "localhost")
            .header("content-type", "application/json")
            .extension(SocketAddr::from(([192, 0, 2, machine], 1)));
        if let Some(session) = session {
            request = request.header("mcp-session-id", session);
        }
        let body = Full::new(bytes::Bytes::from(body.to_string()));
        service.clone().call(request.body(body).unwrap()).await.unwrap()
    };
    let open = async |machine| {
        post(machine, None, initialize(Revision::V2025_11_25)).await.headers()["mcp-session-id"]
            .clone()
    };
    let quiet = open(1).await;
    for _ in 0..4 {
        open(2).await;
    }
    assert_eq!(post(1, Some(&quiet), json!({"id": 1, "method": "ping"})).await.status(), 200);
}

#[both_runtimes]
async fn a_caller_who_keeps_every_session_busy_gives_way_to_one_who_has_none() {
    let url = limited(&Origin::new(Way::HANDSHAKE[0]), 3).await;
    let connector = client().revisions(..Revision::LATEST).build().unwrap();
    let connect = |caller| connector.connect(testkit::transport(&url).bearer(caller));
    let mut held: Vec<Client> = Vec::new();
    for _ in 0..3 {
        held.push(connect("bob").await.unwrap());
    }
    assert_eq!(connect("bob").await.unwrap_err().code(), code::OVERLOADED);
    let ann = connect("ann").await.unwrap();
    assert_eq!(connect("bob").await.unwrap_err().code(), code::OVERLOADED);
    ann.list_tools().await.unwrap();
}

#[both_runtimes]
async fn a_caller_who_does_not_read_loses_its_call_and_stalls_nobody() {
    let (ended, mut endings) = tokio::sync::mpsc::unbounded_channel();
    let origin = Origin::with(Way::STATELESS[0], |server| {
        server.tool("flood", "", move |(), cx: Context| {
            let (ended, cancellation) = (ended.clone(), cx.cancellation().clone());
            tokio::spawn(async move { ended.send(cancellation.cancelled().await) });
            async move {
                let text = "x".repeat(50_000);
                for step in 0..u32::MAX {
                    cx.progress(step.into(), None, Some(&text)).await;
                }
                Ok::<_, Error>(String::new())
            }
        })
    });
    // If the proxy waited for the slow caller at all, the other's calls would not end.
    let proxy = testkit::server().limits(|limits| {
        limits.stall_timeout = std::time::Duration::from_secs(3600);
        limits.notification_buffer = 1 << 20;
    });
    let proxy = proxy.mount(origin.upstream().await.build()).build().unwrap();
    let ann = Way::STATELESS[1].connect_as("ann", client(), &proxy).await;

    let flood = json!({"name": "flood", "_meta": {"progressToken": 1}});
    let url = testkit::serve(proxy.http()).await;
    let _unread =
        post(&url, Some("bob"), None, stateless(1, "tools/call", flood, &json!({}))).await;
    while endings.try_recv().is_err() {
        let mut call = ann.call_tool("count", json!({"label": "a"})).stream();
        let mut steps = 0;
        while soon(call.message()).await.is_some() {
            steps += 1;
        }
        assert_eq!((steps, call.finish().await.is_ok()), (50, true));
    }
}
