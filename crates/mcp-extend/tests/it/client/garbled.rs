//! An answer that shows its id is used, or fails its call at once.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::mock::*;
use crate::support::*;

/// Each answer, with `ID` for the id and `~` for a byte of Latin-1, and the result if it can be used.
const ANSWERS: &[(&str, Option<&str>)] = &[
    (r#"{"jsonrpc":"2.0","id":"ID","result":{}}"#, Some("{}")),
    (r#"{"jsonrpc":"2.0","id":ID.0,"result":{}}"#, Some("{}")),
    (r#"{"jsonrpc":"2.0","id":ID,"result":{"a":"caf~"}}"#, Some("{\"a\":\"caf\u{fffd}\"}")),
    (
        r#"{"jsonrpc":"2.0","id":ID,"result":{"a":[NaN,-Infinity,"\"NaN"]}}"#,
        Some(r#"{"a":[null,null,"\"NaN"]}"#),
    ),
    ("\r 50%|#{ |\r{\"result\":{},\"jsonrpc\":\"2.0\",\"id\":ID}", Some("{}")),
    (r#"Loading {"a": 1}...{"jsonrpc":"2.0","id":ID,"result":{}}done"#, Some("{}")),
    (
        r#"{"jsonrpc":"2.0","id":ID,"method":null,"params":null,"result":{},"error":null}"#,
        Some("{}"),
    ),
    (r#"{"jsonrpc":"2.0","id":ID,"method":"work","result":{}}"#, Some("{}")),
    (r#"{"jsonrpc":"2.0","id":ID,"method":"work","params":null,"result":{}}"#, Some("{}")),
    (r#"[{"jsonrpc":"2.0","id":ID,"result":{}}]"#, Some("{}")),
    (r#"debug {"a": "tru...{"jsonrpc":"2.0","id":ID,"result":{}}"#, Some("{}")),
    (r#"args={"a": 1, ... {"jsonrpc":"2.0","id":ID,"result":{}}"#, Some("{}")),
    (r#"{"result":{"a":"5" disk"},"jsonrpc":"2.0","id":ID}"#, None),
    (r#"{"result":{"a":"C:\dir\"},"jsonrpc":"2.0","id":ID}"#, None),
    (r#"{"result":{"a":[],"jsonrpc":"2.0","id":ID}"#, None),
    (r#"rest of a line"},"jsonrpc":"2.0","id":ID}"#, None),
    (r#"{"jsonrpc":"2.0","id":ID}"#, None),
    (r#"{"jsonrpc":"2.0","id":ID,"result":null}"#, None),
    (r#"{"jsonrpc":"2.0","id":ID,"error":"no"}"#, None),
    (r#"{"jsonrpc":"2.0","id":"ID","result":{"a":1,"a":2}}"#, None),
    (r#"Loading...{"jsonrpc":"2.0","id":ID,"result":{"a":"cut"#, None),
    (r#"{"jsonrpc":"2.0","result":{"a":undefined},"id":ID}"#, None),
];

fn bytes(answer: &str, id: &Value) -> Vec<u8> {
    let answer = answer.replace("ID", &id.to_string());
    answer.bytes().map(|byte| if byte == b'~' { 0xe9 } else { byte }).collect()
}

/// A client whose server answers every request with `answer`, on a byte stream.
async fn on_a_byte_stream(answer: &'static str) -> Client {
    let (ours, theirs) = tokio::io::duplex(4096);
    tokio::spawn(async move {
        let (reader, mut writer) = tokio::io::split(theirs);
        let mut lines = BufReader::new(reader).lines();
        let discovered = r#"{"jsonrpc":"2.0","id":ID,"result":{"supportedVersions":["2026-07-28"],"capabilities":{}}}"#;
        for answer in [discovered].into_iter().chain(std::iter::repeat(answer)) {
            let Ok(Some(line)) = lines.next_line().await else { break };
            let request: Value = serde_json::from_str(&line).unwrap();
            let _ = writer.write_all(&[bytes(answer, &request["id"]), b"\n".into()].concat()).await;
        }
    });
    let (reader, writer) = tokio::io::split(ours);
    connect(Transport::io(reader, writer)).await.unwrap()
}

#[track_caller]
fn assert_outcome(outcome: Result<Payload, Error>, (answer, result): (&str, Option<&str>)) {
    let outcome = outcome.map(|result| result.to_json().into_owned()).map_err(|error| error.kind());
    assert_eq!(outcome, result.map(String::from).ok_or(ErrorKind::Invalid), "{answer}");
}

#[tokio::test(start_paused = true)]
async fn on_standard_streams() {
    for &(answer, result) in ANSWERS {
        assert_outcome(work(&on_a_byte_stream(answer).await).await, (answer, result));
    }
}

#[tokio::test(start_paused = true)]
async fn a_misprinted_response_fails_its_call_unless_a_proper_one_follows() {
    for misprint in [
        "{\r\n  \"result\": {\r\n    \"id\": 0\r\n  },\r\n  \"jsonrpc\": \"2.0\",\r\n  \"id\": ID\r\n}",
        r#""{\"jsonrpc\":\"2.0\",\"id\":ID,\"result\":{}}""#,
        "{'jsonrpc': '2.0', 'id': ID, 'result': {'ok': True}}",
        r#"{"jsonrpc":"2.0","id":ID,"res"#,
    ] {
        assert_outcome(work(&on_a_byte_stream(misprint).await).await, (misprint, None));

        let logged = format!("{misprint}\n{}", r#"{"jsonrpc":"2.0","id":ID,"result":{}}"#).leak();
        assert_outcome(work(&on_a_byte_stream(logged).await).await, (logged, Some("{}")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_does_not_fail_a_call() {
    for log in [
        "{\n  \"jsonrpc\": \"2.0\",\n  \"id\": ID,\n  \"method\": \"work\"\n}",
        "{'jsonrpc': '2.0', 'id': ID, 'method': 'work'}",
        "{\n  \"id\": ID,\n  \"result\": \"started\"\n}",
        "Asking the node\n{'jsonrpc': '2.0', 'id': ID, 'result': '0x10'}",
        "{'jsonrpc': '2.0', 'id': 99, 'result': {}}\n{'jsonrpc': '2.0', 'id': ID, 'result': {}}",
    ] {
        let error = work(&on_a_byte_stream(log).await).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled(mcp_extend::Reason::TimedOut), "{log}");
    }
}

#[both_runtimes]
async fn on_http() {
    for &(answer, result) in ANSWERS {
        let mock = Mock::new(move |seen| {
            let answer = bytes(&answer.replace('\r', " "), &seen.body["id"]);
            Some(match &*seen.method {
                "server/discover" => seen.discovered(),
                _ if seen.earlier == 0 => answer.into_response(),
                _ => events([b"data: ", &*answer, b"\n\n"].concat()),
            })
        })
        .await;
        let client = mock.connect().await.unwrap();
        for _ in ["as a body", "as an event"] {
            assert_outcome(work(&client).await, (answer, result));
        }
        assert_eq!(mock.all("work").len(), 2, "a request that was answered is not made again");
    }
}

#[both_runtimes]
async fn a_body_may_be_an_array_of_messages() {
    let mock = Mock::new(|seen| {
        let note = json!({"jsonrpc": "2.0", "id": null, "method": "notifications/message", "params": {"level": "info", "data": 1}});
        (seen.method == "work").then(|| axum::Json(json!([note, seen.result(json!({}))])).into_response())
    })
    .await;
    let client = mock.connect().await.unwrap();
    let mut stream = client.call_named::<Payload>("work", ()).stream();
    assert_eq!(stream.message().await.unwrap().method(), "notifications/message");
    stream.finish().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn logs_on_standard_output_answer_nothing_and_are_quoted() {
    let (log, _guard) = capture_log();
    let client = on_a_byte_stream(concat!(
        "Listening on stdio\n",
        r#"{"level":"info","id":ID}"#, "\n",
        r#"got {"jsonrpc":"2.0","id":ID,"method":"work","params":{"jsonrpc":"2.0","id":ID,"result":{}}}"#, "\n",
        r#"{"jsonrpc":"2.0","id":ID,"result":{"a":1}}"#,
    ))
    .await;
    assert_eq!(work(&client).await.unwrap()["a"].as_i64(), Some(1));
    assert!(log().contains("Listening on stdio"), "{}", log());
}

#[tokio::test(start_paused = true)]
async fn responses_that_share_a_line_are_all_used() {
    // The first request after discovery has the id 2.
    let client = on_a_byte_stream(
        r#"{"jsonrpc":"2.0","id":2,"result":{}}{"jsonrpc":"2.0","id":ID,"result":{}}"#,
    )
    .await;
    for _ in 0..2 {
        work(&client).await.unwrap();
    }
}

#[both_runtimes]
async fn an_answer_in_an_array_is_used_though_its_stream_stays_open() {
    let streams = std::sync::Mutex::new(Vec::new());
    let mock = Mock::new(move |seen| {
        let (stream, response) = (seen.method == "work").then(open_events)?;
        stream.send(format!("data: [{}]\n\n", seen.result(json!({"a": 1})))).unwrap();
        streams.lock().unwrap().push(stream);
        Some(response)
    })
    .await;
    assert_eq!(work(&mock.connect().await.unwrap()).await.unwrap().to_json(), r#"{"a":1}"#);
}

#[both_runtimes]
async fn an_error_of_another_shape_is_quoted_without_credentials() {
    let answer = |seen: &Seen| {
        (seen.method == "work").then(|| r#"{"error":"bad key hunter2"}"#.into_response())
    };
    let url = Mock::new(answer).await.url + "?key=hunter2";
    let error = work(&connect(transport(&url)).await.unwrap()).await.unwrap_err().to_string();
    assert!(error.contains("bad key [redacted]"), "{error}");

    let answer =
        |seen: &Seen| (seen.method == "work").then(|| r#"{"result":"private"}"#.into_response());
    let error = work(&Mock::new(answer).await.connect().await.unwrap()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Invalid && !error.to_string().contains("private"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_response_within_a_log_or_a_broken_message_answers_nothing() {
    let lines = concat!(
        r#"debug {"sent": {"jsonrpc":"2.0","id":ID,"result":{"a":1}}}"#,
        "\n",
        r#"debug {"sent": {"jsonrpc":"2.0","id":ID,"result":{"a":1}}"#,
        "\n",
        r#"{"method":"x","params":{"data":{"jsonrpc":"2.0","id":ID,"result":{"a":2}}"#,
        "\n",
        r#"{"jsonrpc":"2.0","id":ID,"result":{}}"#,
    );
    assert_outcome(work(&on_a_byte_stream(lines).await).await, (lines, Some("{}")));
}
