//! With no layers, the proxy cannot be told from its upstream.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use mcp_extend::{
    Call, Entry, Error, ErrorKind, Message, Next, Payload, Reply, Revision, Server, code,
    method::ListTools,
};
use mcp_extend_testkit::{Way, both_runtimes, client, server};
use serde_json::json;
use tokio::sync::Notify;

use crate::{
    script::{between, initialize, initialized, shake_hands, stateless},
    support::{Origin, counted, host, raw, routes, soon},
};

#[both_runtimes]
async fn unknown_methods_fields_and_errors_pass_on_every_route() {
    let value = r#"{"big":123456789012345678901234567890,"none":null,"_meta":{"odd key":[]}}"#;
    let params = Payload::parse(&format!(r#"{{"value":{value}}}"#)).unwrap();
    for (front, back) in routes() {
        let origin = Origin::new(back);
        let client = front.connect(client(), &origin.proxy().await).await;
        assert_eq!(client.greeting()["instructions"], "Be brief.");

        let call = |method| client.request(Message::raw(method, params.clone()));
        assert_eq!(call("com.example/echo").await.unwrap()["got"].to_json(), value);
        let error = call("com.example/fail").await.unwrap_err();
        assert_eq!((error.kind(), error.code(), &*error.message()), (ErrorKind::Peer, 7, "No"));
        assert_eq!(error.data().unwrap().to_json(), value);
        assert_eq!(call("com.example/absent").await.unwrap_err().code(), code::METHOD_NOT_FOUND);

        client.send(raw("com.example/note", json!({"n": 1}))).await.unwrap();
        soon(async {
            while origin.received("com.example/note").is_empty() {
                call("com.example/echo").await.unwrap();
            }
        })
        .await;
        assert_eq!(origin.received("com.example/note")[0].params()["n"].as_i64(), Some(1));
    }
}

#[both_runtimes]
async fn capabilities_are_the_upstreams_own_and_the_callers_reach_it() {
    for way in Way::ALL {
        let origin = Origin::with(way, |server| server.capability("future", json!({"depth": [1]})));
        let direct = way.connect(client(), &origin.server).await;
        let caller = client().capability("novel", json!({"on": true}));
        let proxied = way.connect(caller, &origin.proxy().await).await;
        let decoded = |client: &mcp_extend::Client| {
            client.capabilities().decode::<serde_json::Value>().unwrap()
        };
        assert_eq!(decoded(&proxied), decoded(&direct));

        let opening = if way.revision.has_handshake() { "initialize" } else { "server/discover" };
        let last = origin.received(opening).pop().unwrap();
        assert!(last.params().to_json().contains(r#""novel":{"on":true}"#), "{last:?}");
        assert!(last.params().to_json().contains("test-client"), "{last:?}");
    }
}

#[both_runtimes]
async fn progress_and_logs_keep_their_order_and_precede_the_result() {
    for (front, back) in routes() {
        let origin = Origin::new(back);
        let (client, mut heard) = host("file:///a");
        let client = front.connect_as("ann", client, &origin.proxy().await).await;
        let messages = counted(&client, &mut heard, "a").await;

        let has_logs = client.capabilities()["logging"].is_object();
        let is_shared_stream = front.http && !back.http && back.revision == Revision::LATEST;
        assert_eq!(has_logs, !is_shared_stream);
        let step = ["notifications/progress", "notifications/message"];
        let step = &step[..1 + usize::from(has_logs)];
        assert_eq!(messages.iter().map(Message::method).collect::<Vec<_>>(), step.repeat(50));
        for (index, progress) in messages.iter().step_by(step.len()).enumerate() {
            assert_eq!(progress.params()["progress"].as_f64(), Some(index as f64));
            assert_eq!(progress.params()["progressToken"].as_i64(), Some(1));
        }
    }
}

#[both_runtimes]
async fn cancellation_reaches_the_upstreams_handler() {
    for (front, back) in routes() {
        let mut origin = Origin::new(back);
        let client = front.connect(client(), &origin.proxy().await).await;
        let call = tokio::spawn(client.call_tool("hang", ()).into_future());
        assert_eq!(soon(origin.hangs.recv()).await, Some(None));
        call.abort();
        assert!(soon(origin.hangs.recv()).await.unwrap().is_some());
    }
}

#[both_runtimes]
async fn an_extensions_result_type_passes() {
    for way in Way::STATELESS {
        let origin = Origin::with(way, |server| {
            server.extension_with("com.example/later", |setup| {
                type Tool = mcp_extend::method::CallTool;
                let later = |_: Call<Tool>, _: Next<Tool>| async {
                    Reply::new(json!({"resultType": "later"}))
                };
                setup.advertise(()).result_type::<Tool>("later").receiving("later", later);
                Ok(())
            })
        });
        let client = client().capability("extensions", json!({"com.example/later": {}}));
        let client = way.connect(client, &origin.proxy().await).await;
        let result = client.call_tool("count", ()).single_round().await.unwrap();
        assert_eq!(result["resultType"], "later");
    }
}

/// A later provider makes the proxy ask the upstream whether each tool is its own.
async fn searching_proxy(origin: &Origin) -> Server {
    let other = server().tool("other", "", |(), _| async { Ok(String::new()) }).build().unwrap();
    server().mount(origin.upstream().await.connect().await.unwrap()).mount(other).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn definitions_are_listed_once_for_all_calls_and_again_after_a_change() {
    for way in [Way::STATELESS[0], Way::HANDSHAKE[0]] {
        let origin = Origin::new(way);
        let client = way.connect(client(), &searching_proxy(&origin).await).await;
        let mut changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
        let call = |name, id: usize| {
            let call = client.call_tool(name, json!({"label": "a"}));
            call.meta("com.example/toolUseId", id).into_future()
        };
        let calls = (0..6).map(|id| call(["count", "absent"][id % 2], id));
        futures_util::future::join_all(calls).await;
        tokio::time::advance(Duration::from_secs(30)).await;
        call("count", 7).await.unwrap();
        assert_eq!(origin.received("tools/list").len(), 1);

        let new = Entry::tool("new", |_: Payload, _| async { Ok("here".to_owned()) });
        origin.server.registry().add(new).unwrap();
        soon(changes.message()).await.unwrap();
        assert_eq!(call("new", 8).await.unwrap().payload()["content"][0]["text"], "here");
    }
}

#[both_runtimes]
async fn a_list_that_was_chosen_by_metadata_serves_no_call_with_other_metadata() {
    let origin = Origin::with(Way::STATELESS[0], |server| {
        server.receiving("tenant", |call: Call<ListTools>, next: Next<ListTools>| async {
            let has_no_tools = call.meta()["com.example/tenant"] == "empty";
            if has_no_tools { Reply::new(json!({"tools": []})) } else { next.run(call).await }
        })
    });
    let (proxy, way) = (searching_proxy(&origin).await, Way::STATELESS[1]);
    let [ann, bob] = [way.connect(client(), &proxy).await, way.connect(client(), &proxy).await];
    let named = way.connect_as("cy", client(), &proxy).await;
    for (lister, caller) in [(&ann, &bob), (&named, &named)] {
        let list = lister.request(raw("tools/list", json!({})));
        list.meta("com.example/tenant", "empty").await.unwrap();
        let call = || caller.call_tool("count", json!({"label": "a"}));
        call().meta("com.example/tenant", "full").await.unwrap();
        call().await.unwrap();
    }
}

#[both_runtimes]
async fn a_callers_own_listing_spares_ours() {
    let origin = Origin::new(Way::STATELESS[0]);
    let client = Way::STATELESS[1].connect(client(), &searching_proxy(&origin).await).await;
    client.list_tools().await.unwrap();
    let listings = origin.received("tools/list").len();
    client.call_tool("count", json!({"label": "a"})).await.unwrap();
    assert_eq!(origin.received("tools/list").len(), listings);
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_wait_long_for_a_listing_that_it_has_had_before() {
    let listings = AtomicUsize::new(0);
    let origin = Origin::with(Way::STATELESS[0], |server| {
        server.receiving("stall", move |call: Call<ListTools>, next: Next<ListTools>| {
            let stalls = listings.fetch_add(1, Ordering::SeqCst) > 0;
            async move { if stalls { std::future::pending().await } else { next.run(call).await } }
        })
    });
    let client = Way::STATELESS[0].connect(client(), &searching_proxy(&origin).await).await;
    for _ in 0..3 {
        soon(client.call_tool("count", json!({"label": "a"}))).await.unwrap();
        tokio::time::advance(Duration::from_secs(61)).await;
    }
    assert_eq!(origin.received("tools/list").len(), 3);
}

#[both_runtimes]
async fn a_result_that_lacks_a_member_arrives_after_an_edit_but_an_edit_may_not_break_one() {
    async fn edit(call: Call, next: Next) -> Result<Reply, Error> {
        let breaks = call.params()["name"] == "break";
        let mut reply = next.run(call).await?.clone();
        reply.payload_mut().set("edited", true);
        if breaks {
            reply.payload_mut().remove("content");
        }
        Ok(reply)
    }
    let (mut caller, mut upstream, _) = between(|proxy| proxy.receiving("edit", edit)).await;
    shake_hands(&mut caller, &mut upstream, Revision::V2025_11_25).await;

    caller.send(json!({"id": 1, "method": "tools/call", "params": {"name": "keep"}})).await;
    upstream.answer("tools/call", json!({"structuredContent": {"a": 1}})).await;
    assert_eq!(
        caller.receive().await["result"],
        json!({"structuredContent": {"a": 1}, "edited": true})
    );

    caller.send(json!({"id": 2, "method": "tools/call", "params": {"name": "break"}})).await;
    upstream.answer("tools/call", json!({"content": []})).await;
    assert_eq!(caller.receive().await["error"]["code"], code::INTERNAL_ERROR);
}

#[both_runtimes]
async fn what_the_upstream_lacks_does_not_hide_what_the_server_has_itself() {
    let memo = Entry::resource("memo:own", "own", |(), _| async { Ok("mine".to_owned()) });
    let (mut caller, mut upstream, _) = between(|proxy| proxy.entry(memo)).await;
    shake_hands(&mut caller, &mut upstream, Revision::V2025_11_25).await;
    caller.send(json!({"id": 1, "method": "resources/list"})).await;
    upstream.refuse("resources/list", code::METHOD_NOT_FOUND).await;
    assert_eq!(caller.receive().await["result"]["resources"][0]["uri"], "memo:own");
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_pauses_loses_nothing_though_the_upstream_has_exited() {
    let (mut caller, mut upstream, _starts) = between(|proxy| proxy).await;
    shake_hands(&mut caller, &mut upstream, Revision::V2025_11_25).await;
    let params = json!({"name": "t", "_meta": {"progressToken": "p"}});
    caller.send(json!({"id": 1, "method": "tools/call", "params": params})).await;
    let request = upstream.expect("tools/call").await;
    for step in 0..30 {
        let params =
            json!({"progressToken": "p", "progress": step, "message": "x".repeat(100_000)});
        upstream.send(json!({"method": "notifications/progress", "params": params})).await;
        upstream.send(json!({"method": "notifications/message", "params": {"data": step}})).await;
    }
    upstream.send(json!({"id": request["id"], "result": {"content": []}})).await;
    drop(upstream);

    tokio::time::sleep(Duration::from_secs(600)).await;
    for step in 0..30 {
        assert_eq!(caller.receive().await["params"]["progress"], step);
        assert_eq!(caller.receive().await["params"]["data"], step);
    }
    assert_eq!(caller.receive().await["result"], json!({"content": []}));
}

#[both_runtimes]
async fn a_listen_stream_that_the_upstream_cancels_ends_the_same_way_for_the_caller() {
    let (mut caller, mut upstream, _) = between(|proxy| proxy).await;
    caller.send(stateless(1, "server/discover", json!({}), &json!({}))).await;
    upstream.answer("server/discover", json!({"supportedVersions": ["2026-07-28"]})).await;
    caller.receive().await;

    let listen = stateless(7, "subscriptions/listen", json!({"notifications": {}}), &json!({}));
    caller.send(listen).await;
    let id = upstream.expect("subscriptions/listen").await["id"].clone();
    let params =
        json!({"notifications": {}, "_meta": {"io.modelcontextprotocol/subscriptionId": id}});
    let acknowledged = "notifications/subscriptions/acknowledged";
    upstream.send(json!({"method": acknowledged, "params": params})).await;
    caller.expect(acknowledged).await;
    let params = json!({"requestId": id, "reason": "Maintenance"});
    upstream.send(json!({"method": "notifications/cancelled", "params": params})).await;
    let notice = &caller.expect("notifications/cancelled").await["params"];
    assert_eq!((&notice["requestId"], &notice["reason"]), (&json!(7), &json!("Maintenance")));

    caller.send(stateless(8, "tools/list", json!({}), &json!({}))).await;
    upstream.answer("tools/list", json!({})).await;
    assert_eq!(caller.receive().await["id"], 8);
}

#[tokio::test]
async fn the_tasks_of_2025_11_25_are_advertised_and_work() {
    let revision = Revision::V2025_11_25;
    let (mut caller, mut upstream, _) = between(|proxy| proxy).await;
    let mut opening = initialized(revision);
    opening["capabilities"]["tasks"] = json!({"requests": {"tools": {"call": {}}}});
    caller.send(initialize(revision)).await;
    upstream.answer("initialize", opening.clone()).await;
    assert_eq!(caller.receive().await["result"], opening);

    let task = json!({"taskId": "t", "status": "working"});
    for (method, params, result) in [
        ("tools/call", json!({"name": "job", "task": {"ttl": 5}}), json!({"task": task})),
        ("tasks/get", json!({"taskId": "t"}), task.clone()),
        ("tasks/result", json!({"taskId": "t"}), json!({"content": []})),
    ] {
        caller.send(json!({"id": 1, "method": method, "params": params})).await;
        assert_eq!(upstream.answer(method, result.clone()).await["params"], params);
        assert_eq!(caller.receive().await["result"], result);
    }
}

#[tokio::test]
async fn only_headers_to_check_cause_a_listing_and_its_failure_fails_no_call() {
    let origin = Origin::with(Way::STATELESS[0], |server| {
        let fail = async |_: Call<ListTools>, _: Next<ListTools>| Err(Error::new(7, "No"));
        server.receiving("fail", fail)
    });
    let client = Way::STATELESS[1].connect(client(), &origin.proxy().await).await;
    let call = || client.call_tool("count", json!({"label": "a"}));
    call().await.unwrap();
    assert_eq!(origin.methods(), ["server/discover", "server/discover", "tools/call"]);

    let header = ("mcp-param-label".parse().unwrap(), http::HeaderValue::from_static("a"));
    call().extension(<http::HeaderMap>::from_iter([header])).await.unwrap();
    assert_eq!(origin.methods()[3..], ["tools/list", "tools/call"]);
}

#[both_runtimes]
async fn a_request_that_a_layer_has_held_does_not_wait_for_later_notifications() {
    let (is_held, is_followed) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (is_held.clone(), is_followed.clone());
    let proxy = server().receiving("hold", move |call: Call, next: Next| {
        let (is_held, is_followed) = signals.clone();
        async move {
            if call.is::<ListTools>() {
                is_held.notify_one();
                is_followed.notified().await;
            } else if call.method() == "notifications/later" {
                is_followed.notify_one();
                std::future::pending::<()>().await;
            }
            next.run(call).await
        }
    });
    let origin = Origin::new(Way::HANDSHAKE[0]);
    let proxy = proxy.mount(origin.upstream().await.transparent().build()).build().unwrap();
    let client = Way::HANDSHAKE[0].connect(client(), &proxy).await;
    let follow = async {
        is_held.notified().await;
        client.send(Message::raw("notifications/later", Payload::object())).await.unwrap();
    };
    tokio::join!(soon(client.list_tools()), follow).0.unwrap();
}
