//! Readiness, shutdown inside another server, and replicas without sessions.

use mcp_extend::http::Route;
use tokio::{net::TcpListener, sync::oneshot};

use crate::support::*;

async fn bind() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    (listener, origin)
}

#[both_runtimes]
async fn a_server_tells_whether_it_is_ready_or_draining() {
    let events = Events::new();
    let server = server().entry(hanging_tool(&events)).http_route(Route::readiness("/ready"));
    let server = server.limits(|limits| limits.shutdown_grace *= 100).build().unwrap();
    assert!(!server.is_ready() && !server.is_draining());
    let (url, _) = testing::serve_http(server.http()).await.unwrap();
    let probe = async || fetch(http_client().get(url.replace("/mcp", "/ready"))).await.0;
    assert_eq!((probe().await, server.is_ready()), (200, true));

    let client = client().build().unwrap().connect(transport(&url)).await.unwrap();
    tokio::spawn(client.call_tool("hang", ()).into_future());
    assert_eq!(events.next().await, "started");
    let draining = async { (probe().await, server.is_ready(), server.is_draining()) };
    tokio::select! {
        biased;
        () = server.shutdown() => panic!("the call was not waited for"),
        state = draining => assert_eq!(state, (503, false, true)),
    }
}

#[both_runtimes]
async fn a_router_shuts_down_although_streams_are_open() {
    for (way, is_axums_loop) in [Way::STATELESS[1], Way::HANDSHAKE[1]]
        .into_iter()
        .flat_map(|way| [(way, true), (way, false)])
    {
        let (server, (listener, origin)) = (echo_server().build().unwrap(), bind().await);
        let (service, (stop, stopped)) = (server.http().path("/mcp"), oneshot::channel::<()>());
        let app = axum::Router::new().fallback_service(service.clone());
        let shutdown = server.shutdown_on(stopped);
        let serving = tokio::spawn(async move {
            match is_axums_loop {
                true => axum::serve(listener, app).with_graceful_shutdown(shutdown).await.unwrap(),
                false => tokio::join!(service.serve_app(listener, app), shutdown).0.unwrap(),
            }
        });
        let client = client().revisions(way.revision..=way.revision).build().unwrap();
        let client = client.connect(transport(&format!("{origin}/mcp"))).await.unwrap();
        let mut changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
        server.notifier().publish::<ToolsChanged>(()).unwrap();
        changes.message().await.unwrap();

        drop(stop);
        let patience = std::time::Duration::from_secs(60);
        tokio::time::timeout(patience, serving).await.expect("it hangs").unwrap();
    }
}

#[both_runtimes]
async fn without_sessions_any_replica_serves_a_handshake_client() {
    let events = Events::new();
    let replica = async || {
        let note = with_state(events.clone(), |events: Events, note: Text, _| async move {
            events.push(note.text);
            Ok(())
        });
        let ask =
            |(), cx: Context| async move { cx.peer().call::<Echo>(text("?")).await.map(drop) };
        let version = |(), cx: Context| async move { Ok(text(cx.revision())) };
        let server = echo_server().on_notification::<Note>(note).entry(hanging_tool(&events));
        let server = server.on_named_request("ask", ask).on_named_request("version", version);
        serve(server.build().unwrap().http().without_sessions()).await
    };
    let (one, other) = (replica().await, replica().await);
    let opened = post(&one, initialize("2025-06-18")).send().await.unwrap();
    assert!(!opened.headers().contains_key("mcp-session-id"));
    let opened = Payload::parse(&opened.text().await.unwrap()).unwrap();
    assert_eq!(opened["result"]["capabilities"]["tools"], Payload::object());

    let send = |method: &str| post(&other, json!({"jsonrpc": "2.0", "id": 1, "method": method}));
    let stated = send("version").header("mcp-protocol-version", "2025-06-18");
    assert_eq!(fetch(stated).await.1["result"]["text"], "2025-06-18");
    assert_eq!(fetch(send("version")).await.1["result"]["text"], "2025-03-26");
    assert_eq!(code_of(&fetch(send("ask")).await.1), code::INTERNAL_ERROR);
    assert_eq!(fetch(http_client().get(&other).header("mcp-session-id", "any")).await.0, 405);

    for revision in [Revision::V2025_11_25, Revision::V2026_07_28] {
        let client = client().revisions(revision..=revision).build().unwrap();
        let client = client.connect(transport(&one)).await.unwrap();
        assert_eq!(first_text(&client.call_tool("echo", text("hi")).await.unwrap()), "hi");
        client.notify::<Note>(text("noted")).await.unwrap();
        assert_eq!(events.next().await, "noted");
    }
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hang"}});
    let hanging = tokio::spawn(post(&other, call).send());
    assert_eq!(events.next().await, "started");
    hanging.abort();
    assert_eq!(events.next().await, "handler Some(Disconnected)");
}

#[both_runtimes]
async fn a_test_can_connect_over_http_and_read_what_was_said() {
    let (client, server) = (client().build().unwrap(), echo_server().build().unwrap());
    let (client, wire) = testing::connect_http(&client, &server).await.unwrap();
    client.call::<Echo>(text("hi")).await.unwrap();
    assert_eq!(wire.methods(), ["server/discover", Echo::METHOD]);
    assert_eq!(wire.from_server()[1]["result"]["text"], "hi");
}
