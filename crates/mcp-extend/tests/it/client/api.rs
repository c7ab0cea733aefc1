//! What works alike in both eras.

use futures_util::{sink, stream};
use tokio::sync::mpsc;

use crate::support::*;

#[both_runtimes]
async fn ping_and_the_log_level_work_in_both_eras() {
    let log = |(), cx: Context| async move {
        for level in ["info", "error"] {
            cx.peer()
                .notify_named("notifications/message", json!({"level": level, "data": 1}))
                .await?;
        }
        Ok(())
    };
    let server = server().logging().on_named_request("log", log).build().unwrap();
    for way in Way::ALL {
        let levels = Events::new();
        let watcher = with_state(levels.clone(), |levels: Events, call: Call, next: Next| {
            if let Some(level) = call.params()["level"].as_str() {
                levels.push(level);
            }
            next.run(call)
        });
        let client = way.connect(client().receiving("levels", watcher), &server).await;
        client.ping().await.unwrap();
        client.set_log_level(model::LoggingLevel::Warning).await.unwrap();
        client.call_named::<()>("log", ()).await.unwrap();
        client.caught_up().await;
        assert_eq!(levels.take(), ["error"]);

        client.close().await;
        client.ping().await.unwrap_err();
    }
}

#[both_runtimes]
async fn changed_roots_are_announced_where_a_server_can_remember_them() {
    for way in Way::ALL {
        let events = Events::new();
        let watcher =
            with_state(events.clone(), |events: Events, (): (), cx: Context| async move {
                events.push(&cx.peer().capabilities()["roots"]["listChanged"]);
                Ok(())
            });
        let server = server().watch::<RootsChanged>(watcher).build().unwrap();
        let roots = |(), _| async { Ok(model::ListRootsResult::new(Vec::new())) };
        let client = way.connect(client().on_roots(roots), &server).await;
        client.notify_roots_changed().await.unwrap();
        if way.revision.has_handshake() {
            assert_eq!(events.next().await, "true");
        }
    }
}

#[both_runtimes]
async fn a_result_serializes_as_it_was_sent() {
    let result = |(), _| async { Ok(payload(json!({"content": [], "unknown": 1}))) };
    let server = server().on_named_request("work", result).build().unwrap();
    let client = Way::HANDSHAKE[0].connect(client(), &server).await;
    let result = client.call_named::<CallToolResult>("work", ()).await.unwrap();
    assert_eq!(serde_json::to_value(&result).unwrap(), json!({"content": [], "unknown": 1}));
}

#[both_runtimes]
async fn a_stream_and_a_sink_of_messages_are_a_transport() {
    // It spreads each message over several lines, as a peer on a WebSocket may.
    let channel = || {
        let (sender, mut receiver) = mpsc::channel(1);
        let sink = sink::unfold(sender, |sender, message: String| async move {
            let message = serde_json::to_string_pretty(&serde_json::from_str::<Value>(&message)?)?;
            sender.send(Ok::<_, BoxError>(message)).await.map_err(|_| "closed")?;
            Ok::<_, BoxError>(sender)
        });
        (sink, stream::poll_fn(move |cx| receiver.poll_recv(cx)))
    };
    let ((to_server, from_client), (to_client, from_server)) = (channel(), channel());
    let server = echo_server().build().unwrap();
    let serving =
        tokio::spawn(async move { server.serve_messages(None, from_client, to_client).await });

    let client = client()
        .build()
        .unwrap()
        .connect(Transport::messages(from_server, to_server))
        .await
        .unwrap();
    let long = "é\n".repeat(50_000);
    assert_eq!(client.call::<Echo>(text(&long)).await.unwrap().text, long);
    client.close().await;
    serving.await.unwrap().unwrap();
}

#[both_runtimes]
async fn an_elicitation_mode_or_sampling_tools_that_were_not_declared_are_refused() {
    let asked = Events::new();
    let elicit = with_state(asked.clone(), |asked: Events, _, _| async move {
        asked.push("elicitation");
        Ok(model::ElicitResult::new(model::ElicitationAction::Decline))
    });
    let sample = with_state(asked.clone(), |asked: Events, _, _| async move {
        asked.push("sampling");
        Err(Error::new(-1, "declined"))
    });
    let client =
        client().on_elicitation(elicit).on_sampling(sample).revisions(..Revision::V2026_07_28);
    let requests = [
        json!({"method": "elicitation/create", "params": {"mode": "url", "url": "https://example.com", "message": "", "elicitationId": "1"}}),
        json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1, "tools": []}}),
        json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1, "toolChoice": {"mode": "auto"}}}),
    ];
    let (answers, (sender, stream)) = (Events::new(), super::mock::open_events());
    let (log, stream) = (answers.clone(), std::sync::Mutex::new(Some(stream)));
    let mock = super::mock::Mock::new(move |seen| {
        if seen.method == "POST" {
            log.push(&seen.body["error"]["code"]);
        }
        stream.lock().unwrap().take_if(|_| seen.method == "GET")
    })
    .await;
    let _client = client.build().unwrap().connect(transport(&mock.url)).await.unwrap();
    for (id, mut request) in requests.into_iter().enumerate() {
        (request["jsonrpc"], request["id"]) = (json!("2.0"), json!(id));
        sender.send(format!("data: {request}\n\n")).unwrap();
        assert_eq!(answers.next().await, "-32602");
    }
    assert_eq!(asked.take(), [""; 0]);
}
