//! The caller's own opening reaches the upstream, which is started once.

use mcp_extend::{Call, Next, Reply, Revision, code, method::CallTool};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes, client};
use serde_json::json;

use crate::{
    script::{End, between, initialize, initialized, scripted, shake_hands, stateless},
    support::{Origin, host, soon},
};

const LAST: Revision = Revision::V2025_11_25;

#[both_runtimes]
async fn a_refused_discovery_is_the_callers_to_read_and_its_handshake_goes_to_the_same_process() {
    let (mut caller, mut upstream, starts) = between(|proxy| proxy).await;
    caller.send(stateless(1, "server/discover", json!({}), &json!({}))).await;
    upstream.refuse("server/discover", code::INVALID_PARAMS).await;
    assert_eq!(caller.receive().await["error"], json!({"code": -32602, "message": "No"}));

    caller.send(initialize(LAST)).await;
    let mut result = initialized(LAST);
    result["_meta"] = json!({"com.example/a": 1});
    let request = upstream.answer("initialize", result.clone()).await;
    assert_eq!(request["params"], initialize(LAST)["params"]);
    assert_eq!(caller.receive().await["result"], result);
    assert!(starts.are_over());
}

#[both_runtimes]
async fn a_client_that_could_use_either_era_keeps_its_roots_on_both_transports() {
    for (is_http, back) in
        [false, true].into_iter().flat_map(|it| Way::HANDSHAKE.map(|back| (it, back)))
    {
        let origin = Origin::new(back);
        let proxy = testkit::server().mount(origin.upstream().await.build()).build().unwrap();
        let connector = host("file:///a").0.build().unwrap();
        let client = match is_http {
            true => {
                connector.connect(testkit::transport(&testkit::serve(proxy.http()).await)).await
            }
            false => connector.connect(&proxy).await,
        };
        let client = client.unwrap();
        assert_eq!(client.revision(), LAST);
        let roots = soon(client.call_tool("roots", ())).await.unwrap();
        assert_eq!(roots.payload()["content"][0]["text"], "file:///a");
        assert_eq!(
            origin.methods(),
            ["initialize", "notifications/initialized", "tools/call", "tools/call"]
        );
        assert_eq!(origin.starts(), usize::from(!back.http));
    }
}

#[both_runtimes]
async fn a_caller_who_has_discovered_elsewhere_causes_no_request_of_ours() {
    let (mut caller, mut upstream, _) = between(|proxy| proxy).await;
    for (id, method) in [(1, "tools/list"), (2, "tools/call")] {
        caller.send(stateless(id, method, json!({"name": "t"}), &json!({"roots": {}}))).await;
        upstream.answer(method, json!({"resultType": "complete"})).await;
        assert_eq!(caller.receive().await["result"], json!({"resultType": "complete"}));
    }
}

#[both_runtimes]
async fn a_first_request_is_repeated_in_a_session_only_if_it_has_not_run() {
    for has_run in [false, true] {
        let (mut caller, mut upstream, starts) = between(|proxy| proxy).await;
        caller.send(stateless(1, "tools/call", json!({"name": "t"}), &json!({}))).await;
        match has_run {
            true => drop(upstream.answer("tools/call", json!({"content": []})).await),
            false => upstream.refuse("tools/call", code::INVALID_REQUEST).await,
        }
        upstream.refuse("server/discover", code::METHOD_NOT_FOUND).await;
        if !has_run {
            upstream.answer("initialize", initialized(LAST)).await;
            upstream.expect("notifications/initialized").await;
            upstream.answer("tools/call", json!({"content": []})).await;
        }
        assert_eq!(caller.receive().await["result"]["resultType"], "complete");
        assert!(starts.are_over());
    }
}

#[both_runtimes]
async fn the_upstream_chooses_the_version() {
    let (seen, mut revisions) = tokio::sync::mpsc::unbounded_channel();
    let note = move |call: Call<CallTool>, next: Next<CallTool>| {
        seen.send(call.revision()).unwrap();
        next.run(call)
    };
    let (mut caller, mut upstream, _) = between(|proxy| proxy.receiving("note", note)).await;
    caller.send(initialize(LAST)).await;
    upstream.answer("initialize", initialized(Revision::V2024_11_05)).await;
    assert_eq!(caller.receive().await["result"]["protocolVersion"], "2024-11-05");
    caller.send(json!({"id": 1, "method": "tools/call", "params": {"name": "t"}})).await;
    assert_eq!(soon(revisions.recv()).await, Some(Revision::V2024_11_05));
}

#[tokio::test]
async fn what_comes_before_the_handshake_passes_too() {
    let (mut caller, mut upstream, _) = between(|proxy| proxy).await;
    caller.send(json!({"id": 1, "method": "ping"})).await;
    upstream.answer("ping", json!({"from": "far"})).await;
    assert_eq!(caller.receive().await["result"], json!({"from": "far"}));

    caller.send(initialize(LAST)).await;
    let request = upstream.expect("initialize").await;
    upstream.send(json!({"method": "notifications/message", "params": {"level": "info"}})).await;
    upstream.send(json!({"id": request["id"], "result": initialized(LAST)})).await;
    upstream.send(json!({"id": "r", "method": "roots/list"})).await;
    caller.expect("notifications/message").await;
    assert_eq!(caller.receive().await["id"], 0);
    caller.expect("roots/list").await;
}

#[both_runtimes]
async fn a_refused_handshake_can_be_tried_again() {
    let (mut caller, mut upstream, starts) = between(|proxy| proxy).await;
    caller.send(initialize(LAST)).await;
    upstream.refuse("initialize", 401).await;
    assert_eq!(caller.receive().await["error"]["code"], 401);
    shake_hands(&mut caller, &mut upstream, Revision::V2025_06_18).await;
    assert!(starts.are_over());
}

#[both_runtimes]
async fn an_upstream_that_exits_on_discovery_is_started_again_for_the_handshake() {
    let (mut caller, mut upstream, mut starts) = between(|proxy| proxy).await;
    caller.send(stateless(1, "server/discover", json!({}), &json!({}))).await;
    upstream.expect("server/discover").await;
    drop(upstream);
    assert_eq!(caller.receive().await["error"]["code"], code::METHOD_NOT_FOUND);
    caller.send(initialize(LAST)).await;
    starts.next().await.answer("initialize", initialized(LAST)).await;
    assert_eq!(caller.receive().await["result"], initialized(LAST));
}

#[both_runtimes]
async fn discovery_is_answered_where_an_extension_needs_the_stateless_era() {
    let (mut caller, mut upstream, starts) = between(|proxy| {
        proxy.extension_with("com.example/new", |setup| {
            setup.revisions(Revision::LATEST..).advertise(());
            Ok(())
        })
    })
    .await;
    caller.send(stateless(1, "server/discover", json!({}), &json!({}))).await;
    upstream.refuse("server/discover", code::METHOD_NOT_FOUND).await;
    upstream.answer("initialize", initialized(LAST)).await;
    let result = &caller.receive().await["result"];
    assert_eq!(result["capabilities"], json!({"tools": {}, "extensions": {"com.example/new": {}}}));
    assert_eq!(result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "far");
    assert!(starts.are_over());
}

#[both_runtimes]
async fn an_extension_that_the_upstream_has_too_is_refused_by_name() {
    let (mut caller, mut upstream, _) = between(|proxy| {
        proxy.extension_with("com.example/twice", |setup| {
            setup.advertise(());
            Ok(())
        })
    })
    .await;
    caller.send(initialize(LAST)).await;
    let mut result = initialized(LAST);
    result["capabilities"]["extensions"] = json!({"com.example/twice": {}});
    upstream.answer("initialize", result).await;
    assert!(caller.receive().await["error"]["message"].to_string().contains("com.example/twice"));
}

#[both_runtimes]
async fn connect_leaves_its_process_to_the_first_caller() {
    for (front, back) in Way::ALL.map(|way| (way, Way { http: false, ..way })) {
        let origin = Origin::new(back);
        let client = front.connect(client(), &origin.proxy().await).await;
        client.call_tool("count", json!({"label": "a"})).await.unwrap();
        assert_eq!(client.info()["name"], "test-server");
        assert_eq!((origin.starts(), origin.received("tools/list").len()), (1, 0));
    }
}

#[both_runtimes]
async fn a_start_that_its_caller_gave_up_on_is_joined_by_the_next_call() {
    let (upstream, mut starts) = scripted();
    let upstream = std::sync::Arc::new(upstream.build());
    let gateway = move |call: Call, _: Next| {
        let upstream = upstream.clone();
        async move {
            use mcp_extend::Provider;
            if call.method() != "initialize" {
                return upstream.call(call).await;
            }
            assert!(futures_util::poll!(Box::pin(upstream.call(call))).is_pending());
            Reply::new(initialized(LAST))
        }
    };
    let mut caller =
        End::calling(&testkit::server().receiving("gateway", gateway).build().unwrap());
    caller.send(initialize(LAST)).await;
    caller.receive().await;
    caller.send(json!({"method": "notifications/initialized"})).await;
    caller.send(json!({"id": 1, "method": "tools/list"})).await;

    let mut upstream = starts.next().await;
    upstream.answer("initialize", initialized(LAST)).await;
    upstream.expect("notifications/initialized").await;
    upstream.answer("tools/list", json!({"tools": []})).await;
    assert_eq!(caller.receive().await["result"], json!({"tools": []}));
    assert!(starts.are_over());
}

#[both_runtimes]
async fn a_handshake_server_that_asks_during_a_first_stateless_call_is_answered() {
    let (mut caller, mut upstream, _starts) = between(|proxy| proxy).await;
    caller.send(stateless(1, "tools/call", json!({"name": "ask"}), &json!({}))).await;
    upstream.expect("tools/call").await;
    upstream.send(json!({"id": 7, "method": "roots/list"})).await;
    let answer = upstream.receive().await;
    assert_eq!(
        (&answer["id"], &answer["error"]["code"]),
        (&json!(7), &json!(code::INVALID_REQUEST))
    );
}
