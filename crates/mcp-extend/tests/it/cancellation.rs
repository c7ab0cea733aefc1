//! Cancellation, timeouts and disconnects reach the handler, and each layer cleans up once.

use std::time::Duration;

use crate::support::*;

fn hanging(events: &Events) -> Server {
    echo_server()
        .entry(hanging_tool(events))
        .receiving("idle", pass)
        .receiving("guard", events.guarded::<CallTool>("layer"))
        .build()
        .unwrap()
}

async fn ended(events: &Events) -> [String; 2] {
    [events.next().await, events.next().await]
}

#[both_runtimes]
async fn dropping_a_call_stops_its_handler_and_tells_each_layer_why() {
    for way in Way::ALL {
        let (events, local) = (Events::new(), Events::new());
        let client = way
            .connect(
                client().sending("guard", local.guarded::<CallTool>("layer")),
                &hanging(&events),
            )
            .await;
        let call = tokio::spawn(client.call_tool("hang", ()).into_future());
        assert_eq!(events.next().await, "started");
        call.abort();

        // On stateless HTTP, hanging up is how a client cancels.
        let reason =
            if way.http && !way.revision.has_handshake() { "Disconnected" } else { "Cancelled" };
        assert_eq!(
            ended(&events).await,
            [format!("handler Some({reason})"), format!("layer Some({reason})")]
        );
        assert_eq!(local.next().await, "layer Some(Cancelled)");
        client.call::<Echo>(text("")).await.unwrap();
        assert!(events.take().is_empty() && local.take().is_empty());
    }
}

#[both_runtimes]
async fn one_cancellation_is_sent_and_none_for_a_finished_call() {
    let events = Events::new();
    let (client, wire) =
        testing::connect(&client().build().unwrap(), &hanging(&events)).await.unwrap();
    client.call::<Echo>(text("")).await.unwrap();
    tokio::select! {
        _ = client.call_tool("hang", ()) => unreachable!(),
        _ = events.next() => {}
    }
    client.call::<Echo>(text("")).await.unwrap();

    assert_eq!(
        wire.methods()[1..],
        [Echo::METHOD, "tools/call", "notifications/cancelled", Echo::METHOD]
    );
    assert_eq!(wire.from_client()[3]["params"]["requestId"], wire.from_client()[2]["id"]);
    assert_eq!(wire.from_server().len(), 3, "a cancelled request gets no response");
}

#[tokio::test(start_paused = true)]
async fn a_timeout_cancels_the_call() {
    let (events, local) = (Events::new(), Events::new());
    let client = Way::ALL[0]
        .connect(client().sending("guard", local.guarded::<CallTool>("layer")), &hanging(&events))
        .await;
    for (call, waited) in [
        (client.call_tool("hang", ()), 60),
        (client.call_tool("hang", ()).timeout(Duration::from_secs(100)), 100),
    ] {
        let start = tokio::time::Instant::now();
        assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Cancelled(Reason::TimedOut));
        assert_eq!(start.elapsed().as_secs(), waited);
        assert_eq!(events.next().await, "started");
        assert_eq!(ended(&events).await[0], "handler Some(Cancelled)");
    }
    assert_eq!(local.take()[1], "layer Some(TimedOut)");
}

#[both_runtimes]
async fn closing_a_client_ends_its_calls_on_both_sides() {
    for way in Way::ALL {
        let events = Events::new();
        let server = hanging(&events);
        let client = way.connect(client(), &server).await;
        let call = tokio::spawn(client.call_tool("hang", ()).into_future());
        events.next().await;
        client.close().await;
        assert_eq!(
            call.await.unwrap().unwrap_err().kind(),
            ErrorKind::Cancelled(Reason::Disconnected)
        );
        assert!(ended(&events).await.iter().all(|event| event.contains("Some(")));
        assert_eq!(
            client.call::<Echo>(text("")).await.unwrap_err().kind(),
            ErrorKind::Cancelled(Reason::Disconnected)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_vanishes_is_a_disconnect() {
    let events = Events::new();
    let server = hanging(&events);
    let mut wire = Wire::new(&server);
    wire.send(request(1, "tools/call", json!({"name": "hang"}))).await.unwrap();
    events.next().await;
    drop(wire);
    assert_eq!(ended(&events).await, ["handler Some(Disconnected)", "layer Some(Disconnected)"]);
}

#[both_runtimes]
async fn a_cancelled_handler_is_polled_once_more() {
    let events = Events::new();
    let wait = with_state(events.clone(), |events: Events, params: Text, cx: Context| async move {
        events.push("started");
        events.push(cx.cancellation().cancelled().await);
        Ok(params)
    });
    let server = server().on_request::<Echo>(wait).build().unwrap();
    let mut wire = Wire::new(&server);
    wire.send(request("a", Echo::METHOD, json!({"text": ""}))).await.unwrap();
    events.next().await;
    assert_eq!(
        code_of(&ask(&mut wire, request("a", "other", json!({}))).await),
        code::INVALID_REQUEST,
        "the id is in use"
    );
    wire.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "a"}})).await.unwrap();
    assert_eq!(events.next().await, "the call was cancelled");
    assert_eq!(
        code_of(&ask(&mut wire, request("a", "other", json!({}))).await),
        code::METHOD_NOT_FOUND
    );
}

#[both_runtimes]
async fn a_call_that_a_layer_cancels_is_still_answered() {
    async fn give_up(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
        call.cancellation().cancel(Reason::Cancelled);
        next.run(call).await
    }
    let server =
        server().entry(hanging_tool(&Events::new())).receiving("give-up", give_up).build().unwrap();
    for way in Way::ALL {
        assert_eq!(
            way.connect(client(), &server).await.call_tool("hang", ()).await.unwrap_err().kind(),
            ErrorKind::Peer
        );
    }
}

#[both_runtimes]
async fn a_layer_cancels_one_attempt_through_a_child() {
    async fn attempt(
        mut call: Call<CallTool>,
        next: Next<CallTool>,
    ) -> Result<Reply<CallTool>, Error> {
        let child = call.cancellation().child();
        call.set_cancellation(child.clone());
        let (outcome, ()) = tokio::join!(next.run(call), async { child.cancel(Reason::TimedOut) });
        outcome
    }
    let events = Events::new();
    let server =
        server().entry(hanging_tool(&events)).receiving("attempt", attempt).build().unwrap();
    let error =
        Way::ALL[0].connect(client(), &server).await.call_tool("hang", ()).await.unwrap_err();
    assert_eq!(error.message(), "Ended early: the call timed out");
    assert_eq!(events.take(), ["started", "handler Some(TimedOut)"]);
}

#[both_runtimes]
async fn a_handler_that_keeps_the_stream_full_does_not_keep_others_out() {
    let flood = |(), cx: Context| async move {
        while cx.notify::<Note>(text("a".repeat(70_000))).await.is_ok() {}
        Ok(())
    };
    let server = echo_server().on_named_request("flood", flood).build().unwrap();
    let mut wire = Wire::new(&server);
    ask(&mut wire, request(1, "flood", json!({}))).await;
    wire.send(request(2, Echo::METHOD, json!({"text": ""}))).await.unwrap();
    for _ in 0..50 {
        if wire.receive().await.unwrap()["id"].as_i64() == Some(2) {
            return;
        }
    }
    panic!("the second request was not read");
}

#[tokio::test(start_paused = true)]
async fn a_disconnect_reaches_a_notification_handler() {
    let events = Events::new();
    let wait = with_state(events.clone(), |events: Events, _: Text, cx: Context| async move {
        events.push(cx.cancellation().cancelled().await);
        Ok(())
    });
    let server = server().on_notification::<Note>(wait).build().unwrap();
    Way::ALL[0].connect(client(), &server).await.notify::<Note>(text("")).await.unwrap();
    assert_eq!(events.next().await, "the connection is closed");
}
