//! A request's messages: their order, the hooks on them, and back-pressure.

use std::time::Duration;

use futures_util::StreamExt;
use mcp_extend::model::LoggingLevel;

use crate::support::*;

/// Reports progress from 1 to the number in its params.
async fn count(params: Text, cx: Context) -> Result<Text, Error> {
    for step in 1..=params.text.parse().unwrap() {
        cx.progress(f64::from(step), None, Some("")).await;
    }
    Ok(params)
}

async fn steps(stream: &mut Streaming<Text>) -> Vec<String> {
    let step = |message: Message| {
        format!(
            "{}{}",
            message.params()["progress"].as_f64().unwrap(),
            message.params()["message"].as_str().unwrap()
        )
    };
    stream.map(step).collect().await
}

fn marking(mark: &'static str) -> Layer {
    Layer::new(move |mut call: Call<Echo>, next: Next<Echo>| {
        call.on_message(
            move |message, stream| async move { stream.send(marked(message, mark)).await },
        );
        next.run(call)
    })
}

fn marked(mut message: Message, mark: &str) -> Message {
    let marks = format!("{}{mark}", message.params()["message"].as_str().unwrap());
    message.params_mut().set("message", marks);
    message
}

fn marking_chain(mark: &'static str) -> Layer {
    Layer::new(move |mut call: Call<Progress>, next: Next<Progress>| {
        *call.params_mut() = marked(call.message().clone(), mark).params().clone();
        next.run(call)
    })
}

#[both_runtimes]
async fn a_message_arrives_before_its_request_ends() {
    for way in Way::ALL {
        let release = Events::new();
        let wait =
            with_state(release.clone(), |release: Events, params: Text, cx: Context| async move {
                cx.progress(1.0, Some(2.0), None).await;
                release.next().await;
                Ok(params)
            });
        let client =
            way.connect(client(), &server().on_request::<Echo>(wait).build().unwrap()).await;
        let mut stream = client.call::<Echo>(text("done")).stream();
        assert_eq!(
            stream.message().await.unwrap().decode::<Progress>().unwrap().unwrap().total,
            Some(2.0)
        );
        release.push("go");
        assert_eq!(stream.finish().await.unwrap().text, "done");
    }
}

#[both_runtimes]
async fn a_message_passes_each_hook_and_chain_once_innermost_first() {
    let server = server()
        .on_request::<Echo>(count)
        .receiving("A", marking("A"))
        .receiving("B", marking("B"))
        .sending("S", marking_chain("S"));
    let server = server.build().unwrap();
    for way in Way::ALL {
        let client = way
            .connect(
                client()
                    .sending("X", marking("X"))
                    .sending("Y", marking("Y"))
                    .receiving("R", marking_chain("R")),
                &server,
            )
            .await;
        assert_eq!(steps(&mut client.call::<Echo>(text(2)).stream()).await, ["1BASRYX", "2BASRYX"]);
    }
}

#[both_runtimes]
async fn a_hook_drops_and_adds_messages() {
    async fn edit(mut call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        call.on_message(|message, stream| async move {
            match message.params()["progress"].as_f64() {
                Some(2.0) => Ok(()),
                Some(3.0) => {
                    stream.send(message.clone()).await.and(stream.send(marked(message, "+")).await)
                }
                _ => stream.send(message).await,
            }
        });
        next.run(call).await
    }
    for way in Way::ALL {
        let on_server = way
            .connect(
                client(),
                &server().on_request::<Echo>(count).receiving("edit", edit).build().unwrap(),
            )
            .await;
        let on_client = way
            .connect(
                client().sending("edit", edit),
                &server().on_request::<Echo>(count).build().unwrap(),
            )
            .await;
        for client in [on_server, on_client] {
            let mut stream = client.call::<Echo>(text(3)).stream();
            assert_eq!(steps(&mut stream).await, ["1", "3", "3+"]);
            stream.finish().await.unwrap();
        }
    }
}

#[both_runtimes]
async fn a_failing_hook_fails_the_call_that_it_is_on() {
    async fn refuse(mut call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        call.on_message(|_, _| async { Err(Error::new(9, "no")) });
        next.run(call).await
    }
    for way in Way::ALL {
        let client = way
            .connect(
                client().sending("refuse", refuse),
                &server().on_request::<Echo>(count).build().unwrap(),
            )
            .await;
        assert_eq!(client.call::<Echo>(text(1)).stream().finish().await.unwrap_err().code(), 9);
        client.call::<Echo>(text(0)).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_stream_through_small_buffers_is_whole_and_in_order() {
    let small = |limits: &mut Limits| {
        (
            limits.stream_buffer,
            limits.write_buffer,
            limits.notification_buffer,
            limits.stall_timeout,
        ) = (2, 256, 4096, Duration::from_secs(60))
    };
    let server = server().on_request::<Echo>(count).limits(small).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client().limits(small), &server).await;
        let mut stream = client.call::<Echo>(text(2000)).stream();
        assert!(steps(&mut stream).await.into_iter().eq((1..=2000).map(|step| step.to_string())));
        stream.finish().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_stuck_consumer_loses_its_own_call_and_no_other() {
    let events = Events::new();
    let server = echo_server().on_named_request("count", count).receiving(
        "guard",
        Layer::new(with_state(
            events.clone(),
            |events: Events, call: Call, next: Next| async move {
                let _guard = events.guard("layer", &call);
                next.run(call).await
            },
        ))
        .only_named("count"),
    );
    let small =
        |limits: &mut Limits| (limits.stream_buffer, limits.notification_buffer) = (2, 4096);
    let client = Way::ALL[0].connect(client().limits(small), &server.build().unwrap()).await;

    let mut stuck = client.call_named::<Text>("count", text(i32::MAX)).stream();
    stuck.message().await.unwrap();
    assert_eq!(events.next().await, "layer Some(Cancelled)");
    assert_eq!(client.call::<Echo>(text("other")).await.unwrap().text, "other");
    assert_eq!(stuck.finish().await.unwrap_err().kind(), ErrorKind::Cancelled(Reason::Stalled));
}

#[both_runtimes]
async fn progress_is_sent_only_when_asked_for() {
    let server = server().on_request::<Echo>(count).build().unwrap();
    let (client, wire) = testing::connect(&client().build().unwrap(), &server).await.unwrap();
    client.call::<Echo>(text(3)).await.unwrap();
    assert_eq!(wire.methods(), ["server/discover", Echo::METHOD]);
}

#[both_runtimes]
async fn logs_obey_the_level_that_the_client_set() {
    let chatty = |params: Text, cx: Context| async move {
        cx.log(LoggingLevel::Debug, "quiet").await;
        cx.log(LoggingLevel::Error, "loud").await;
        Ok(params)
    };
    let server = server().logging().on_request::<Echo>(chatty).build().unwrap();
    for way in Way::ALL {
        let events = Events::new();
        let watcher = with_state(
            events.clone(),
            |events: Events, log: model::LoggingMessageNotificationParam, _| async move {
                events.push(log.data.as_str().unwrap());
                Ok(())
            },
        );
        let client = way.connect(client().watch::<Log>(watcher), &server).await;
        if way.revision.has_handshake() {
            client.call_named::<()>(SetLevel::METHOD, json!({"level": "warning"})).await.unwrap();
            client.call::<Echo>(text("")).await.unwrap();
        } else {
            client.call::<Echo>(text("without a level")).await.unwrap();
            let with_level = |level| {
                client.call::<Echo>(text("")).meta("io.modelcontextprotocol/logLevel", level)
            };
            assert_eq!(with_level("shouting").await.unwrap_err().code(), code::INVALID_PARAMS);
            with_level("warning").await.unwrap();
        }
        // On a byte stream a log belongs to no request, so the result does not wait for its handler.
        client.caught_up().await;
        assert_eq!(events.take(), ["loud"]);
    }
}

#[both_runtimes]
async fn a_watcher_gets_progress_unasked_and_its_panic_concerns_no_other() {
    let events = Events::new();
    let counting = with_state(
        events.clone(),
        |events: Events, step: model::ProgressNotificationParam, _| async move {
            events.push(step.progress);
            Ok(())
        },
    );
    let watching =
        client().watch::<Progress>(|_, _| async { panic!("careless") }).watch::<Progress>(counting);
    let client =
        Way::ALL[0].connect(watching, &server().on_request::<Echo>(count).build().unwrap()).await;
    client.call::<Echo>(text(2)).await.unwrap();
    assert_eq!(events.take(), ["1", "2"]);
}
