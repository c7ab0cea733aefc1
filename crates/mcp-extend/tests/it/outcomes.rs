//! Every call ends, with one outcome, whatever exits, stalls or is dropped.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::Semaphore,
    time::{Instant, advance, sleep},
};
use tracing::Instrument;

use crate::{scripted::Scripted, support::*};

/// A handler that records its note, and then waits for a permit.
fn held(events: &Events, permits: &Arc<Semaphore>) -> impl Handler<Text, ()> + use<> {
    with_state(
        (events.clone(), permits.clone()),
        |(events, permits): (Events, Arc<Semaphore>), note: Text, _| async move {
            events.push(note.text.split(' ').next().unwrap());
            permits.acquire().await.unwrap().forget();
            Ok(())
        },
    )
}

#[tokio::test(start_paused = true)]
async fn a_result_outlives_its_server_behind_a_slow_reader() {
    let events = Events::new();
    let slow =
        with_state(events.clone(), |events: Events, mut call: Call<Echo>, next: Next<Echo>| {
            call.on_message(move |message, _| {
                let events = events.clone();
                async move {
                    sleep(Duration::from_secs(20)).await;
                    events.push(&message.params()["progress"]);
                    Ok(())
                }
            });
            next.run(call)
        });
    let (client, mut server) = Scripted::connect(client().sending("slow", slow)).await;
    let call = client.call::<Echo>(text("")).progress(true).no_timeout();
    let script = async move {
        let request = server.read().await;
        for progress in 0..3 {
            server.progress(&request, progress).await;
        }
        server.answer(&request, json!({"text": "done"})).await;
    };
    let (result, ()) = tokio::join!(call.into_future(), script);
    assert_eq!(result.unwrap().text, "done");
    assert_eq!(events.take(), ["0", "1", "2"]);
}

#[both_runtimes]
async fn senders_that_hang_up_do_not_pass_the_notification_buffer() {
    let (events, permits) = (Events::new(), Arc::new(Semaphore::new(0)));
    let server = server().on_notification::<Note>(held(&events, &permits));
    let server = server.limits(|limits| {
        (limits.notification_buffer, limits.stall_timeout) = (1, Duration::MAX / 4)
    });
    let mut service = server.build().unwrap().http();
    let mut post = |session: Option<&::http::HeaderValue>, body: Value| {
        let mut request = ::http::Request::post("/mcp").header("content-type", "application/json");
        request.headers_mut().unwrap().extend(
            session.map(|id| ("mcp-session-id".parse::<::http::HeaderName>().unwrap(), id.clone())),
        );
        tower_service::Service::call(&mut service, request.body(body.to_string()).unwrap())
    };
    let opened = post(None, initialize("2025-11-25")).await.unwrap();
    let mut note = |text: &str| {
        let note = json!({"jsonrpc": "2.0", "method": Note::METHOD, "params": {"text": text}});
        post(opened.headers().get("mcp-session-id"), note)
    };
    note("running").await.unwrap();
    note("waiting").await.unwrap();
    for _ in 0..10 {
        assert!(note("abandoned").now_or_never().is_none(), "a full buffer took a notification");
    }
    permits.add_permits(100);
    note("last").await.unwrap();
    assert_eq!(
        [events.next().await, events.next().await, events.next().await],
        ["running", "waiting", "last"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_the_end_of_input_cuts_short_gets_an_error() {
    let events = Events::new();
    let server = server().entry(hanging_tool(&events)).build().unwrap();
    let (mut ours, theirs) = tokio::io::duplex(4096);
    let (reader, writer) = tokio::io::split(theirs);
    ours.write_all(request(7, CallTool::METHOD, json!({"name": "hang"})).to_string().as_bytes())
        .await
        .unwrap();
    ours.shutdown().await.unwrap();
    server.serve(reader, writer).await.unwrap();

    let mut output = String::new();
    ours.read_to_string(&mut output).await.unwrap();
    let response = Payload::parse(&output).unwrap();
    assert_eq!(response["id"].as_i64(), Some(7));
    assert_eq!(response["error"]["message"], "Ended early: the connection is closed");
    assert_eq!(
        [events.next().await, events.next().await],
        ["started", "handler Some(Disconnected)"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_flow_of_messages_does_not_hide_a_deadline() {
    let chatty = |(), cx: Context| async move {
        for step in 0.. {
            cx.progress(step.into(), None, None).await;
        }
        Ok(())
    };
    let server = server().on_named_request("chatty", chatty).build().unwrap();
    let client = Way::STATELESS[0]
        .connect(client().limits(|limits| limits.stream_buffer = 8), &server)
        .await;
    let mut stream = client.call_named::<()>("chatty", ()).timeout(Duration::from_secs(1)).stream();
    let start = Instant::now();
    while stream.message().await.is_some() {
        advance(Duration::from_millis(100)).await;
        assert!(start.elapsed() < Duration::from_secs(3), "the deadline was missed");
    }
    assert_eq!(stream.finish().await.unwrap_err().kind(), ErrorKind::Cancelled(Reason::TimedOut));
}

#[both_runtimes]
async fn messages_keep_their_order_while_some_handler_is_running() {
    let (events, permits) = (Events::new(), Arc::new(Semaphore::new(0)));
    let progress = with_state(events.clone(), |events: Events, _, _| async move {
        events.push("progress");
        Ok(())
    });
    let client =
        client().on_notification::<Note>(held(&events, &permits)).watch::<Progress>(progress);
    let (client, mut server) = Scripted::connect(client).await;
    server.note("first").await;
    assert_eq!(events.next().await, "first");

    let call = tokio::spawn(client.call::<Echo>(text("")).into_future());
    let request = server.read().await;
    server.note("second").await;
    server.progress(&request, 1).await;
    server.answer(&request, json!({"text": ""})).await;
    // The answer to this shows that all before it has been read.
    server.write(json!({"id": "read", "method": Ping::METHOD})).await;
    server.read().await;
    permits.add_permits(2);
    call.await.unwrap().unwrap();
    assert_eq!(events.take(), ["second", "progress"]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_waits_for_a_streamed_call_does_not_deadlock_it() {
    let (events, permits) = (Events::new(), Arc::new(Semaphore::new(0)));
    let (client, mut server) =
        Scripted::connect(client().on_notification::<Note>(held(&events, &permits))).await;
    let call =
        tokio::spawn(client.call::<Echo>(text("")).progress(true).no_timeout().into_future());
    let request = server.read().await;
    server.note("waits").await;
    server.progress(&request, 1).await;
    server.answer(&request, json!({"text": "done"})).await;
    assert_eq!(call.await.unwrap().unwrap().text, "done");

    permits.add_permits(1);
    assert_eq!(events.next().await, "waits");
    sleep(Duration::from_secs(1)).await;
    assert_eq!(permits.available_permits(), 0, "the handler was dropped");
}

#[both_runtimes]
async fn no_layer_runs_inside_a_destructor() {
    thread_local!(static IS_DROPPING: AtomicBool = const { AtomicBool::new(false) });
    let events = Events::new();
    let layer = with_state(
        events.clone(),
        |events: Events, call: Call<Cancelled>, next: Next<Cancelled>| {
            events.push(IS_DROPPING.with(|it| it.load(Ordering::Relaxed)));
            next.run(call)
        },
    );
    let (client, mut server) = Scripted::connect(client().sending("watch", layer)).await;
    let mut call = client.call::<Echo>(text("")).into_future();
    assert!(call.as_mut().now_or_never().is_none());
    let request = server.read().await;

    IS_DROPPING.with(|it| it.store(true, Ordering::Relaxed));
    drop((call, client));
    IS_DROPPING.with(|it| it.store(false, Ordering::Relaxed));
    assert_eq!(server.read().await["params"]["requestId"], request["id"]);
    assert_eq!(events.take(), ["false"]);
}

#[both_runtimes]
async fn a_kept_next_takes_no_later_call() {
    let kept = Arc::new(std::sync::OnceLock::new());
    let reuse =
        move |call: Call<Echo>, next: Next<Echo>| kept.get_or_init(|| next).clone().run(call);
    let client = Way::ALL[0]
        .connect(client(), &echo_server().receiving("reuse", reuse).build().unwrap())
        .await;
    client.call::<Echo>(text("")).await.unwrap();
    for _ in 0..50 {
        assert_eq!(client.call::<Echo>(text("")).await.unwrap_err().code(), code::INTERNAL_ERROR);
    }
}

#[tokio::test]
async fn a_failure_is_logged_with_its_call_and_inside_the_spans_of_its_layers() {
    let (log, _guard) = capture_log();
    let spanned =
        |call: Call, next: Next| next.run(call).instrument(tracing::info_span!("billing"));
    let broken = |(), _| async { Err::<String, _>(Error::internal("the disk is full")) };
    let server = server().receiving("spanned", spanned).tool("export", "", broken).build().unwrap();
    let client = Way::ALL[0].connect_as("ada", client(), &server).await;
    client.call_tool("export", ()).await.unwrap_err();

    let log = log();
    let line = log.lines().find(|line| line.contains("a call failed")).expect("it is logged");
    let plain = regex_lite::Regex::new("\x1b[^m]*m").unwrap().replace_all(line, "");
    for part in [
        "billing:",
        r#"method="tools/call""#,
        r#"tool="export""#,
        "id=2",
        r#"caller="ada""#,
        "the disk is full",
    ] {
        assert!(plain.contains(part), "{part} is not in {plain}");
    }
}

#[both_runtimes]
async fn a_handlers_notification_reaches_the_callers_stream_everywhere() {
    let chatty = |params: Text, cx: Context| async move {
        cx.notify::<Note>(params.clone()).await?;
        Ok(params)
    };
    let server = server().on_request::<Echo>(chatty).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        let streams = ["one", "two"].map(|word| (word, client.call::<Echo>(text(word)).stream()));
        futures_util::future::join_all(streams.map(|(word, mut stream)| async move {
            assert_eq!(stream.message().await.unwrap().params(), &payload(json!({"text": word})));
            assert!(stream.message().await.is_none());
        }))
        .await;
    }
}
