//! Response streams that break off.

use std::sync::Mutex;

use super::mock::*;
use crate::support::*;

#[both_runtimes]
async fn resuming_is_tried_again_after_a_failure() {
    let mock =
        Mock::new(|seen| match (&*seen.method, seen.header("last-event-id"), seen.earlier) {
            ("work", ..) => Some(events(format!(
                "id: {}\nretry: 0\ndata:\n\nid: cut\ndata: {{\"jsonrpc",
                seen.body["id"]
            ))),
            ("GET", "", _) => None,
            ("GET", _, 1) => Some(StatusCode::BAD_GATEWAY.into_response()),
            ("GET", _, 2) => Some(events("")),
            ("GET", id, _) => {
                Some(events(format!(r#"data: {{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#)))
            }
            _ => None,
        })
        .await;
    work(&mock.connect().await.unwrap()).await.unwrap();
    assert_eq!((mock.all("work").len(), mock.all("GET").len()), (1, 4));
}

#[both_runtimes]
async fn a_request_that_cannot_be_resumed_is_cancelled_at_the_server() {
    for stream in [": no id\n\n", "id: 1\nretry: 0\n\n"] {
        let cancelled = Events::new();
        let log = cancelled.clone();
        let mock = Mock::new(move |seen| match &*seen.method {
            "work" => Some(events(stream)),
            "notifications/cancelled" => {
                log.push(&seen.body["params"]["requestId"]);
                None
            }
            _ => None,
        })
        .await;
        let client = mock.connect().await.unwrap();
        assert_eq!(work(&client).await.unwrap_err().kind(), ErrorKind::Transport);
        assert_eq!(cancelled.next().await, mock.all("work")[0].body["id"].to_string());
    }
}

#[both_runtimes]
async fn a_stateless_request_is_made_again_with_a_new_id_and_rising_progress() {
    let mock = Mock::new(|seen| {
        let progress = |done: u32| {
            let params = json!({"progressToken": seen.body["params"]["_meta"]["progressToken"], "progress": done});
            format!("data: {}\n\n", json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
        };
        Some(match (&*seen.method, seen.earlier) {
            ("server/discover", _) => seen.discovered(),
            ("work", 1) => events(format!("{}{}data: {}\n\n", progress(1), progress(2), seen.result(json!({})))),
            _ => events(progress(1)),
        })
    })
    .await;
    let client = mock.connect().await.unwrap();
    let (mut stream, mut progress) =
        (client.call_named::<Payload>("work", ()).stream(), Vec::new());
    while let Some(message) = stream.message().await {
        progress.extend(message.params()["progress"].as_i64());
    }
    stream.finish().await.unwrap();
    assert_eq!(progress, [1, 2]);
    assert_ne!(mock.all("work")[0].body["id"], mock.all("work")[1].body["id"]);

    let error = client.call_named::<Payload>("always-breaks", ()).await.unwrap_err();
    assert_eq!((error.kind(), mock.all("always-breaks").len()), (ErrorKind::Transport, 3));
}

#[both_runtimes]
async fn an_accepted_request_is_answered_on_the_get_stream_or_fails_at_once() {
    for has_stream in [true, false] {
        let (sender, stream) = open_events();
        let stream = Mutex::new(has_stream.then_some(stream));
        let mock = Mock::new(move |seen| match &*seen.method {
            "GET" => stream.lock().unwrap().take(),
            "work" => {
                let _ = sender.send(format!("data: {}\n\n", seen.result(json!({}))));
                Some(StatusCode::ACCEPTED.into_response())
            }
            _ => None,
        })
        .await;
        let failure = work(&mock.connect().await.unwrap()).await.err().map(|error| error.kind());
        assert_eq!(failure, (!has_stream).then_some(ErrorKind::Invalid));
    }
}

/// The server closes the connection, and sends no head.
fn hang_up() -> Option<HttpResponse> {
    std::panic::resume_unwind(Box::new(()))
}

#[both_runtimes]
async fn a_hang_up_before_the_head_is_a_broken_response_in_either_era() {
    let mock = Mock::new(|seen| match (&*seen.method, seen.earlier) {
        ("server/discover", _) => Some(seen.discovered()),
        (_, 0) => hang_up(),
        _ => Some(seen.reply(json!({}))),
    })
    .await;
    work(&mock.connect().await.unwrap()).await.unwrap();

    let cancelled = Events::new();
    let log = cancelled.clone();
    let mock = Mock::new(move |seen| {
        if seen.method == "notifications/cancelled" {
            log.push(&seen.body["params"]["requestId"]);
        }
        (seen.method == "work").then(hang_up)?
    })
    .await;
    let client = mock.connect().await.unwrap();
    assert_eq!(work(&client).await.unwrap_err().kind(), ErrorKind::Transport);
    assert_eq!(cancelled.next().await, mock.all("work")[0].body["id"].to_string());
}

#[both_runtimes]
async fn a_head_that_cannot_be_read_is_no_reason_to_run_a_tool_again() {
    let mock = Mock::new(|seen| {
        let mut response = seen.discovered();
        for _ in (0..200).filter(|_| seen.method == "work") {
            response.headers_mut().append("x-many", 1.into());
        }
        Some(response)
    })
    .await;
    work(&mock.connect().await.unwrap()).await.unwrap_err();
    assert_eq!(mock.all("work").len(), 1);
}
