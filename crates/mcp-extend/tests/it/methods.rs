//! Custom requests and notifications, in each direction.

use std::time::Duration;

use futures_util::future::join_all;

use crate::support::*;

fn noting<R: Role>(builder: Builder<R>, events: &Events) -> Builder<R> {
    builder.on_notification::<Note>(with_state(
        events.clone(),
        |events: Events, note: Text, _| async move {
            tokio::task::yield_now().await;
            events.push(note.text);
            Ok(())
        },
    ))
}

#[both_runtimes]
async fn typed_named_and_untyped_calls_reach_one_handler() {
    let server = echo_server().build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        assert_eq!(client.call::<Echo>(text("a")).await.unwrap().text, "a");
        assert_eq!(client.call_named::<Text>(Echo::METHOD, text("b")).await.unwrap().text, "b");
        assert_eq!(
            client
                .request(Message::raw(Echo::METHOD, payload(json!({"text": "c"}))))
                .await
                .unwrap()["text"],
            "c"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn overlapping_calls_get_their_own_answers() {
    for way in Way::ALL {
        let barrier = std::sync::Arc::new(tokio::sync::Barrier::new(50));
        let wait = with_state(
            barrier,
            |barrier: std::sync::Arc<tokio::sync::Barrier>, params: Text, _| async move {
                barrier.wait().await;
                Ok(params)
            },
        );
        let client =
            way.connect(client(), &server().on_request::<Echo>(wait).build().unwrap()).await;
        let answers = join_all((0..50).map(|n| client.call::<Echo>(text(n)).into_future())).await;
        assert!(
            answers.into_iter().map(|answer| answer.unwrap().into_inner()).eq((0..50).map(text))
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_that_blocks_does_not_hold_up_the_requests_that_came_with_it() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let block =
        move |(), _| std::future::ready(released.lock().unwrap().recv().map_err(Error::internal));
    let wait = |(), _| async { tokio::spawn(async {}).await.map_err(Error::internal) };
    let server = echo_server().on_named_request("block", block).on_named_request("wait", wait);
    let mut wire = Wire::new(&server.build().unwrap());

    for before in [Echo::METHOD, "wait"] {
        let calls = (0..).zip([before, "block", Echo::METHOD, "wait"]);
        let lines = calls.map(|(id, method)| request(id, method, json!({"text": ""})).to_string());
        wire.send(lines.collect::<Vec<_>>().join("\n")).await.unwrap();
        let mut answered = Vec::new();
        for _ in 0..3 {
            let answer = tokio::time::timeout(Duration::from_secs(20), wire.receive()).await;
            answered.push(answer.unwrap().unwrap()["id"].as_i64().unwrap());
        }
        answered.sort_unstable();
        assert_eq!(answered, [0, 2, 3]);

        release.send(()).unwrap();
        assert_eq!(wire.receive().await.unwrap()["id"].as_i64(), Some(1));
    }
}

#[both_runtimes]
async fn errors_name_their_cause_and_their_source() {
    let refuse =
        |(), _| async { Err::<(), _>(Error::new(42, "no").with_data(json!({"why": null}))) };
    let server = echo_server().on_named_request("refuse", refuse).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        let error = client.call_named::<()>("refuse", ()).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.code(), error.data()),
            (ErrorKind::Peer, 42, Some(&payload(json!({"why": null}))))
        );
        assert_eq!(
            client.call_named::<()>("nobody/home", ()).await.unwrap_err().code(),
            code::METHOD_NOT_FOUND
        );

        let error = client.call_named::<Text>(Echo::METHOD, json!({"text": 1})).await.unwrap_err();
        assert_eq!(error.code(), code::INVALID_PARAMS);
        assert!(error.message().contains("text: invalid type"), "{error}");
        assert_eq!(
            client.call_named::<Vec<u8>>(Echo::METHOD, text("")).await.unwrap_err().kind(),
            ErrorKind::Invalid
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn notifications_reach_their_handler_in_order() {
    for way in Way::ALL {
        let events = Events::new();
        let client = way.connect(client(), &noting(server(), &events).build().unwrap()).await;
        let count = if way.http { 50 } else { 5000 };
        for n in 0..count {
            client.notify_named(Note::METHOD, text(n)).await.unwrap();
        }
        for n in 0..count {
            assert_eq!(events.next().await, n.to_string());
        }
    }
}

#[both_runtimes]
async fn a_server_notifies_on_the_stream_of_a_request() {
    let chatty = |params: Text, cx: Context| async move {
        cx.notify::<Note>(params.clone()).await.map(|()| params)
    };
    let server = server().on_request::<Echo>(chatty).build().unwrap();
    for way in Way::ALL {
        let events = Events::new();
        let client = way.connect(noting(client(), &events), &server).await;
        client.call::<Echo>(text("hello")).await.unwrap();
        assert_eq!(events.next().await, "hello");
    }
}

#[both_runtimes]
async fn a_server_calls_its_client_only_in_a_handshake_session() {
    let back = |params: Text, cx: Context| async move {
        Ok(cx
            .peer()
            .call::<Echo>(params)
            .await
            .map_or_else(|error| text(format!("{:?}", error.kind())), Response::into_inner))
    };
    let server = server().on_named_request("back", back).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client().on_request::<Echo>(echo), &server).await;
        let answer = client.call_named::<Text>("back", text("echoed")).await.unwrap();
        assert_eq!(answer.text, if way.revision.has_handshake() { "echoed" } else { "NotAllowed" });
    }
}

#[both_runtimes]
async fn a_direction_that_is_not_allowed_is_a_local_error() {
    let unrelated = |(), cx: Context| async move {
        let errors = [
            cx.peer().unrelated().notify::<Note>(text("")).await,
            cx.notify::<ToolsChanged>(()).await,
        ];
        Ok(text(errors.map(|outcome| outcome.unwrap_err().to_string()).join("|")))
    };
    let server = server().on_named_request("try", unrelated).build().unwrap();
    let (client, wire) = testing::connect(&client().build().unwrap(), &server).await.unwrap();
    assert_eq!(client.call::<Ping>(()).await.unwrap_err().kind(), ErrorKind::NotAllowed);
    assert_eq!(client.call::<ListRoots>(()).await.unwrap_err().kind(), ErrorKind::NotAllowed);
    assert_eq!(client.notify::<ToolsChanged>(()).await.unwrap_err().kind(), ErrorKind::NotAllowed);
    let errors = client.call_named::<Text>("try", ()).await.unwrap();
    assert!(
        errors.text.contains("needs a request to travel with")
            && errors.text.contains("only on a listen stream")
    );
    assert_eq!(wire.methods(), ["server/discover", "try"]);
}

#[both_runtimes]
async fn a_request_and_a_notification_do_not_stand_in_for_each_other() {
    let events = Events::new();
    let server = noting(server(), &events).entry(hanging_tool(&events)).build().unwrap();
    let mut wire = Wire::new(&server);
    wire.send(json!({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "hang"}}))
        .await
        .unwrap();
    assert_eq!(
        code_of(&ask(&mut wire, request(1, Note::METHOD, json!({"text": "a"}))).await),
        code::METHOD_NOT_FOUND
    );
    assert!(events.take().is_empty());
}

#[both_runtimes]
async fn a_notification_handler_that_calls_the_peer_does_not_deadlock() {
    let progressing = |params: Text, cx: Context| async move {
        cx.progress(1.0, None, None).await;
        Ok(params)
    };
    let tell = |(), cx: Context| async move { cx.notify::<Note>(text("go")).await };
    let server =
        server().on_request::<Echo>(progressing).on_named_request("tell", tell).build().unwrap();
    for way in Way::ALL {
        let events = Events::new();
        let handler =
            with_state(events.clone(), |events: Events, note: Text, cx: Context| async move {
                events.push(&cx.peer().call::<Echo>(note).stream().finish().await?.text);
                Ok(())
            });
        let client = way.connect(client().on_notification::<Note>(handler), &server).await;
        client.call_named::<()>("tell", ()).await.unwrap();
        assert_eq!(events.next().await, "go");
    }
}

#[both_runtimes]
async fn a_unit_struct_stands_for_the_empty_object() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Nothing;
    let server =
        server().on_named_request("nothing", |Nothing, _| async { Ok(Nothing) }).build().unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    assert!(client.call_named::<Nothing>("nothing", Nothing).await.is_ok());
    assert!(client.call_named::<Nothing>("nothing", text("")).await.is_err());
}
