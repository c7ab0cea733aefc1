//! Past a limit, and for what is malformed, the sender gets the right error and the connection goes on.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

fn echo_request(id: i64, text: &str) -> Value {
    request(id, Echo::METHOD, json!({"text": text}))
}

async fn assert_still_works(wire: &mut Wire) {
    assert_eq!(ask(wire, echo_request(99, "alive")).await["result"]["text"], "alive");
}

const MALFORMED: [(&str, i32, Option<i64>); 11] = [
    ("{not json", code::PARSE_ERROR, None),
    (r#"{"jsonrpc":"2.0","id":1,"method":"a"} trailing"#, code::PARSE_ERROR, None),
    ("[]", code::INVALID_REQUEST, None),
    ("7", code::INVALID_REQUEST, None),
    (r#"{"jsonrpc":"2.0","id":1}"#, code::INVALID_REQUEST, Some(1)),
    (r#"{"jsonrpc":"1.0","id":1,"method":"a"}"#, code::INVALID_REQUEST, Some(1)),
    (r#"{"jsonrpc":"2.0","id":null,"method":"a"}"#, code::INVALID_REQUEST, None),
    (r#"{"jsonrpc":"2.0","id":1.5,"method":"a"}"#, code::INVALID_REQUEST, None),
    (r#"{"jsonrpc":"2.0","id":1,"method":"a","params":[]}"#, code::INVALID_PARAMS, Some(1)),
    (
        r#"{"jsonrpc":"2.0","id":1,"method":"a","params":{"_meta":1}}"#,
        code::INVALID_PARAMS,
        Some(1),
    ),
    (r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#, code::INVALID_PARAMS, Some(1)),
];

#[both_runtimes]
async fn malformed_messages_get_the_right_error_on_both_transports() {
    let server = echo_server().build().unwrap();
    let (mut wire, url) = (Wire::new(&server), serve(server.http()).await);
    for (line, code, id) in MALFORMED {
        let (status, over_http) = fetch(post(&url, line)).await;
        assert_eq!(status, 400, "{line}");
        for response in [ask(&mut wire, line).await, over_http] {
            assert_eq!((code_of(&response), response["id"].as_i64()), (code, id), "{line}");
        }
    }
    assert_still_works(&mut wire).await;
}

#[both_runtimes]
async fn malformed_notifications_and_stray_responses_get_no_reply() {
    let server = echo_server()
        .on_notification::<Note>(|_, _| async { Ok(()) })
        .limits(|limits| limits.message_size = 1000)
        .build()
        .unwrap();
    let mut wire = Wire::new(&server);
    let note = |params: &str| {
        format!(r#"{{"jsonrpc":"2.0","method":"{}","params":{params}}}"#, Note::METHOD)
    };
    let huge = format!(r#"{{"text":"{}"}}"#, "a".repeat(2000));
    for params in [
        "[]",
        r#"{"text":1}"#,
        r#"{"a":1,"a":2}"#,
        &huge,
        &format!("{}{}", "[".repeat(200), "]".repeat(200)),
    ] {
        wire.send(note(params)).await.unwrap();
    }
    wire.send(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":{}}}"#)
        .await
        .unwrap();
    wire.send(r#"{"jsonrpc":"2.0","id":5,"result":{}}"#).await.unwrap();
    wire.send(r#"{"jsonrpc":"2.0","error":{"code":1,"message":""}}"#).await.unwrap();
    assert_still_works(&mut wire).await;
}

#[both_runtimes]
async fn an_oversized_request_is_refused_by_its_id_wherever_that_stands() {
    let server = echo_server().limits(|limits| limits.message_size = 1000).build().unwrap();
    let mut wire = Wire::new(&server);
    let params = format!(r#""params":{{"id":9,"text":"\"{}"}}"#, "a".repeat(300_000));
    for line in [
        format!(r#"{{"id":"x","method":"a",{params}}}"#),
        format!(r#"{{"method":"a",{params},"id":"x"}}"#),
    ] {
        let response = ask(&mut wire, &line).await;
        assert_eq!((code_of(&response), &response["id"]), (code::INVALID_REQUEST, &"x".into()));
        assert!(response["error"]["message"].as_str().unwrap().contains("limit of 1000 bytes"));
        assert_still_works(&mut wire).await;
        assert_eq!(fetch(post(&serve(server.http()).await, line)).await.0, 413);
    }
}

#[both_runtimes]
async fn an_endless_line_is_refused_before_it_ends() {
    let server = echo_server().limits(|limits| limits.message_size = 1000).build().unwrap();
    let (ours, theirs) = tokio::io::duplex(4096);
    let (reader, writer) = tokio::io::split(theirs);
    tokio::spawn(async move { server.serve(reader, writer).await });
    let mut ours = BufReader::new(ours);
    ours.write_all(
        format!(r#"{{"id":1,"method":"a","params":{{"text":"{}"#, "a".repeat(2000)).as_bytes(),
    )
    .await
    .unwrap();
    assert!(ours.lines().next_line().await.unwrap().unwrap().contains("larger than the limit"));
}

#[both_runtimes]
async fn an_oversized_or_deep_result_fails_its_own_call() {
    let deep = |(), _| async {
        Payload::parse(&format!(r#"{{"a":{}{}}}"#, "[".repeat(200), "]".repeat(200)))
    };
    let big = |(), cx: Context| async move {
        cx.progress(1.0, None, None).await;
        Ok(text("a".repeat(300_000)))
    };
    let server =
        echo_server().on_named_request("deep", deep).on_named_request("big", big).build().unwrap();
    for way in Way::ALL {
        let client =
            way.connect(client().limits(|limits| limits.message_size = 1000), &server).await;
        for (method, streamed, cause) in [
            ("big", false, "larger than"),
            ("big", true, "larger than"),
            ("deep", false, "nested past"),
        ] {
            let error = client.call_named::<()>(method, ()).progress(streamed).await.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Invalid && error.to_string().contains(cause),
                "{error:?}"
            );
        }
        client.call::<Echo>(text("")).await.unwrap();
    }
}

#[both_runtimes]
async fn nesting_is_limited_exactly() {
    let server = echo_server().on_named_request("any", |(), _| async { Ok(()) }).build().unwrap();
    let mut wire = Wire::new(&server);
    let nested = |depth: usize| {
        request(1, "any", json!({"a": "NESTED"}))
            .to_string()
            .replace(r#""NESTED""#, &format!("{}{}", "[".repeat(depth), "]".repeat(depth)))
    };
    assert!(ask(&mut wire, nested(126)).await["result"].is_object());
    for depth in [127, 200_000] {
        let response = ask(&mut wire, nested(depth)).await;
        assert_eq!((code_of(&response), response["id"].as_i64()), (code::INVALID_REQUEST, Some(1)));
    }
}

#[both_runtimes]
async fn calls_and_streams_in_flight_are_limited_apart() {
    for way in Way::ALL {
        let events = Events::new();
        let server = echo_server()
            .entry(hanging_tool(&events))
            .limits(|limits| (limits.calls, limits.streams) = (1, 1))
            .build()
            .unwrap();
        let client = way.connect(client(), &server).await;
        let call = tokio::spawn(client.call_tool("hang", ()).into_future());
        events.next().await;
        assert_eq!(client.call::<Echo>(text("")).await.unwrap_err().code(), code::OVERLOADED);
        if !way.revision.has_handshake() {
            let _first = client.listen(()).await.unwrap();
            assert_eq!(client.listen(()).await.unwrap_err().code(), code::OVERLOADED);
        }
        call.abort();
        events.next().await;
        // On another thread, the call's place is freed just after its handler is dropped.
        while let Err(error) = client.call::<Echo>(text("")).await {
            assert_eq!(error.code(), code::OVERLOADED);
        }
    }
}

#[both_runtimes]
async fn a_list_without_end_is_an_error() {
    let endless = |call: Call<ListTools>, _: Next<ListTools>| async move {
        let cursor = format!("{}+", call.params()["cursor"].as_str().unwrap_or_default());
        Reply::new(json!({"tools": [], "nextCursor": cursor}))
    };
    let client = Way::ALL[0]
        .connect(
            client().limits(|limits| limits.pages = 3),
            &server().receiving("endless", endless).build().unwrap(),
        )
        .await;
    assert_eq!(
        client.list_tools().await.unwrap_err().to_string(),
        "the list `tools` has more than 3 pages"
    );
}
