//! With no layers, the proxy cannot be told from its upstream.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use mcp_extend::{
    Call, Entry, ErrorKind, Message, Next, Payload, Reply, Revision, Server, code,
    method::ListTools,
};
use mcp_extend_testkit::{Way, client, server};
use serde_json::json;

use crate::support::{Origin, counted, host, raw, routes, soon};

#[tokio::test]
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

#[tokio::test]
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

        let greeting = if way.revision.has_handshake() { "initialize" } else { "server/discover" };
        let last = origin.received(greeting).pop().unwrap();
        assert!(last.params().to_json().contains(r#""novel":{"on":true}"#), "{last:?}");
        assert!(last.params().to_json().contains("test-client"), "{last:?}");
    }
}

#[tokio::test]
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

#[tokio::test]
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

#[tokio::test]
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
async fn definitions_are_listed_once_for_many_calls_and_again_when_they_may_have_changed() {
    let origin = Origin::new(Way::STATELESS[0]);
    let client = Way::STATELESS[0].connect(client(), &searching_proxy(&origin).await).await;
    for _ in 0..5 {
        client.call_tool("count", json!({"label": "a"})).await.unwrap();
    }
    assert_eq!(origin.received("tools/list").len(), 1);

    let new = Entry::tool("new", |(), _| async { Ok("here".to_owned()) });
    origin.server.registry().add(new).unwrap();
    assert_eq!(client.call_tool("new", ()).await.unwrap().payload()["content"][0]["text"], "here");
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
        tokio::time::advance(Duration::from_secs(2)).await;
    }
    assert_eq!(origin.received("tools/list").len(), 3);
}
