//! What a layer can do to a call, and what it cannot.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering},
};

use crate::support::*;

#[both_runtimes]
async fn typed_layers_edit_params_and_results() {
    async fn wrap(mut call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        call.edit(|params| params.text.push('<'))?;
        let mut reply = next.run(call).await?;
        reply.edit(|result| result.text.push('>'))?;
        Ok(reply)
    }
    let server = echo_server().receiving("wrap", wrap).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client().sending("wrap", wrap), &server).await;
        assert_eq!(client.call::<Echo>(text("a")).await.unwrap().text, "a<<>>");
        assert_eq!(first_text(&client.call_tool("echo", text("a")).await.unwrap()), "a");
    }
}

#[both_runtimes]
async fn an_early_return_skips_the_rest_and_errors_travel_outward() {
    async fn decide(call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        match &*call.decode()?.text {
            "early" => Reply::new(text("answered")),
            "refuse" => Err(Error::new(7, "refused")),
            _ => next.run(call).await,
        }
    }
    let events = Events::new();
    let server = echo_server()
        .receiving("A", events.trace::<Echo>("A"))
        .receiving("B", decide)
        .receiving("C", events.trace::<Echo>("C"));
    let client = Way::ALL[0].connect(client(), &server.build().unwrap()).await;
    assert_eq!(client.call::<Echo>(text("early")).await.unwrap().text, "answered");
    assert_eq!(client.call::<Echo>(text("refuse")).await.unwrap_err().code(), 7);
    assert_eq!(events.take(), ["A in", "A out", "A in", "A error"]);
}

#[both_runtimes]
async fn the_chains_see_every_message() {
    for way in Way::ALL {
        let (sent, received) = (Events::new(), Events::new());
        let server = echo_server().receiving("all", received.methods()).build().unwrap();
        let client = way.connect(client().sending("all", sent.methods()), &server).await;
        client.notify::<Note>(text("")).await.unwrap();
        let opening: &[_] = if way.revision.has_handshake() {
            &["initialize", "notifications/initialized"]
        } else {
            &["server/discover"]
        };
        for method in [opening, &[Note::METHOD]].concat() {
            assert_eq!([sent.next().await, received.next().await], [method; 2]);
        }
        client.call_named::<()>("unknown", ()).await.unwrap_err();
        assert_eq!([sent.take(), received.take()], [["unknown"]; 2]);
    }
}

#[both_runtimes]
async fn a_guard_sees_what_an_outer_layer_renamed() {
    async fn rename(
        mut call: Call<CallTool>,
        next: Next<CallTool>,
    ) -> Result<Reply<CallTool>, Error> {
        call.edit(|params| params.name = "forbidden".into())?;
        next.run(call).await
    }
    async fn guard(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
        if call.params()["name"] == "forbidden" {
            Err(Error::new(403, "no"))
        } else {
            next.run(call).await
        }
    }
    let server = echo_server()
        .tool("forbidden", "", echo_tool)
        .receiving("rename", rename)
        .receiving("guard", guard)
        .build()
        .unwrap();
    for way in Way::ALL {
        assert_eq!(
            way.connect(client(), &server)
                .await
                .call_tool("echo", text(""))
                .await
                .unwrap_err()
                .code(),
            403
        );
    }
}

#[both_runtimes]
async fn a_retry_gets_a_fresh_id_and_unchanged_params() {
    async fn retry(call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        let mut first = call.clone();
        first.edit(|params| params.text = "edited".into())?;
        let error = next.clone().run(first).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Peer);
        next.run(call).await
    }
    let flaky = with_state(
        Arc::new(AtomicUsize::new(0)),
        |calls: Arc<AtomicUsize>, params: Text, _| async move {
            if calls.fetch_add(1, Ordering::Relaxed) == 0 {
                Err(Error::new(1, "once"))
            } else {
                Ok(params)
            }
        },
    );
    let server = server().on_request::<Echo>(flaky).build().unwrap();
    let (client, wire) =
        testing::connect(&client().sending("retry", retry).build().unwrap(), &server)
            .await
            .unwrap();
    assert_eq!(client.call::<Echo>(text("original")).await.unwrap().text, "original");
    assert_ne!(wire.from_client()[1]["id"], wire.from_client()[2]["id"]);
}

#[both_runtimes]
async fn a_layer_finishes_the_work_after_it_has_answered() {
    for way in Way::ALL {
        let (events, release) = (Events::new(), Events::new());
        let slow =
            with_state(release.clone(), |release: Events, params: Text, cx: Context| async move {
                release.next().await;
                cx.progress(1.0, None, None).await;
                Ok(text(format!("{} {:?}", params.text, cx.cancellation().reason())))
            });
        let detach = with_state(
            events.clone(),
            |events: Events, mut call: Call<Echo>, next: Next<Echo>| async move {
                call.set_cancellation(Cancellation::new());
                tokio::spawn(async move {
                    events.push(next.run(call).await.unwrap().result().unwrap().unwrap().text)
                });
                Reply::new(text("later"))
            },
        );
        let server = server().on_request::<Echo>(slow).receiving("detach", detach).build().unwrap();
        let client = way.connect(client(), &server).await;
        assert_eq!(client.call::<Echo>(text("done")).progress(true).await.unwrap().text, "later");
        client.close().await;
        release.push("go");
        assert_eq!(events.next().await, "done None");
    }
}

#[both_runtimes]
async fn next_refuses_another_call() {
    let kept = Arc::new(Mutex::new(None::<Call>));
    let layer = with_state(kept, move |kept: Arc<Mutex<Option<Call>>>, call: Call, next: Next| {
        let earlier = kept.lock().unwrap().replace(call.clone());
        next.run(earlier.unwrap_or(call))
    });
    let server = echo_server().receiving("swap", Layer::new(layer).only::<Echo>()).build().unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    client.call::<Echo>(text("first")).await.unwrap();
    assert_eq!(client.call::<Echo>(text("second")).await.unwrap_err().code(), code::INTERNAL_ERROR);
}

#[tokio::test]
async fn a_result_that_breaks_the_contract_is_logged_with_the_layers_name() {
    let cases = [
        (CallTool::METHOD, json!({"content": "secret"})),
        (CallTool::METHOD, json!({"content": [{"type": "text"}]})),
        (CallTool::METHOD, json!({"resultType": "task"})),
        (Echo::METHOD, json!({"text": 1})),
        (Echo::METHOD, json!({"resultType": "input_required", "requestState": "x"})),
        (Echo::METHOD, json!([])),
    ];
    for (method, result) in cases {
        let (log, _guard) = capture_log();
        let culprit =
            move |_: Call, _: Next| std::future::ready(Ok(Reply::from(payload(result.clone()))));
        let server = echo_server()
            .receiving("outer", pass)
            .receiving("culprit", Layer::new(culprit).only_named(method))
            .build()
            .unwrap();
        let response = ask(&mut Wire::new(&server), request(1, method, json!({}))).await;
        assert_eq!(
            response["error"],
            payload(json!({"code": -32603, "message": "Internal error"}))
        );
        assert!(log().contains("the layer `culprit` gave a result that does not fit"), "{}", log());
    }
}

#[both_runtimes]
async fn the_contract_accepts_unknown_members_and_content_types() {
    let result = json!({"content": [{"type": "hologram", "depth": 3}], "extra": null});
    let early = move |_: Call<CallTool>, _: Next<CallTool>| std::future::ready(Reply::new(&result));
    let server = echo_server().receiving("early", early).build().unwrap();
    let response =
        ask(&mut Wire::new(&server), request(1, "tools/call", json!({"name": "echo"}))).await;
    assert_eq!(response["result"]["content"][0]["type"], "hologram");
}

#[both_runtimes]
async fn a_panic_fails_its_own_call_and_keeps_its_details() {
    async fn explode(params: Text, _: Context) -> Result<Text, Error> {
        tokio::task::yield_now().await;
        assert_ne!(params.text, "handler", "secret");
        Ok(params)
    }
    let layer = |call: Call<Echo>, next: Next<Echo>| {
        assert_ne!(call.params()["text"], "layer", "secret");
        next.run(call)
    };
    for way in Way::ALL {
        let events = Events::new();
        let server = server()
            .on_request::<Echo>(explode)
            .receiving("A", events.trace::<Echo>("A"))
            .receiving("B", layer);
        let client = way.connect(client(), &server.build().unwrap()).await;
        for place in ["handler", "layer"] {
            assert_eq!(
                client.call::<Echo>(text(place)).await.unwrap_err().to_string(),
                "Internal error (-32603)"
            );
            assert_eq!(events.take(), ["A in", "A error"]);
        }
        client.call::<Echo>(text("fine")).await.unwrap();
    }
}

#[both_runtimes]
async fn a_layer_suppresses_a_notification_but_not_an_essential_one() {
    async fn swallow(call: Call, next: Next) -> Result<Reply, Error> {
        if call.is_notification() { Ok(Reply::empty()) } else { next.run(call).await }
    }
    async fn mute(mut call: Call, next: Next) -> Result<Reply, Error> {
        call.on_message(|_, _| async { Ok(()) });
        next.run(call).await
    }
    fn deaf<R: Role>(builder: Builder<R>) -> Builder<R> {
        builder
            .receiving("swallow", swallow)
            .sending("swallow", swallow)
            .receiving("mute", mute)
            .sending("mute", mute)
    }
    for way in Way::ALL {
        let events = Events::new();
        let note = with_state(events.clone(), |events: Events, _, _| async move {
            events.push("note");
            Ok(())
        });
        let server = deaf(server())
            .entry(hanging_tool(&events))
            .on_notification::<Note>(note)
            .build()
            .unwrap();
        let client = way.connect(deaf(client()), &server).await;
        client.notify::<Note>(text("")).await.unwrap();
        assert_eq!(client.listen(json!({"toolsListChanged": true})).await.unwrap().accepted()["toolsListChanged"].as_bool(), Some(true));

        let call = tokio::spawn(client.call_tool("hang", ()).into_future());
        assert_eq!(events.next().await, "started");
        call.abort();
        assert!(events.next().await.starts_with("handler Some("));
    }
}

#[both_runtimes]
async fn a_layer_cannot_break_the_keys_that_the_protocol_requires() {
    async fn vandal(mut call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        assert!(call.meta_mut().remove("io.modelcontextprotocol/protocolVersion").is_err());
        assert!(call.meta_mut().insert("io.modelcontextprotocol/clientCapabilities", 1).is_err());
        call.params_mut().remove("_meta");
        next.run(call).await
    }
    let version = |_: Text, cx: Context| async move {
        Ok(text(&cx.meta()["io.modelcontextprotocol/protocolVersion"]))
    };
    let server = server().on_request::<Echo>(version).receiving("vandal", vandal).build().unwrap();
    for way in Way::STATELESS {
        let client = way.connect(client().sending("vandal", vandal), &server).await;
        assert_eq!(client.call::<Echo>(text("")).await.unwrap().text, r#""2026-07-28""#);
    }
}
