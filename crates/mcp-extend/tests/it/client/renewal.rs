//! Sessions that the server forgets.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use tokio::sync::Notify;

use super::mock::*;
use crate::support::*;

#[both_runtimes]
async fn a_renewal_is_finished_when_its_call_is_cancelled() {
    let (arrived, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (arrived.clone(), release.clone());
    let mock = Mock::with_async(move |seen| {
        let (arrived, release) = signals.clone();
        async move {
            if seen.method == "initialize" && seen.earlier == 1 {
                arrived.notify_one();
                release.notified().await;
            }
            None
        }
        .boxed()
    })
    .await;
    let client = mock.connect().await.unwrap();
    mock.forget_sessions();
    tokio::select! {
        _ = work(&client) => panic!("the server has not answered `initialize`"),
        () = arrived.notified() => release.notify_one(),
    }
    work(&client).await.unwrap();
    let mut posted = mock.posted_in("s2");
    posted.retain(|method| method != "notifications/cancelled");
    assert_eq!(posted, ["notifications/initialized", "work"]);
}

#[both_runtimes]
async fn subscriptions_and_the_log_level_are_restored_without_waiting_for_a_call() {
    let (sender, stream) = open_events();
    sender.send("retry: 0\n\n".into()).unwrap();
    let stream = Mutex::new(Some(stream));
    let mock =
        Mock::new(move |seen| stream.lock().unwrap().take_if(|_| seen.method == "GET")).await;
    let client = mock.connect().await.unwrap();
    client.set_log_level(model::LoggingLevel::Error).await.unwrap();
    let mut changes = client.listen(json!({"resourceSubscriptions": ["a://kept"]})).await.unwrap();
    for method in ["resources/subscribe", "resources/unsubscribe"] {
        client.call_named::<Payload>(method, json!({"uri": "a://ended"})).await.unwrap();
    }

    mock.forget_sessions();
    drop(sender);
    let missed = changes.message().await.unwrap();
    assert!(missed.is::<ResourceUpdated>() && missed.params()["uri"] == "a://kept");
    assert_eq!(
        mock.posted_in("s2"),
        ["notifications/initialized", "logging/setLevel", "resources/subscribe"]
    );
    assert_eq!(mock.all("logging/setLevel")[1].body["params"]["level"], "error");
    assert_eq!(mock.all("resources/subscribe").pop().unwrap().body["params"]["uri"], "a://kept");
}

#[both_runtimes]
async fn only_a_refusal_of_the_session_renews_it_and_only_once() {
    for (status, code, message, sessions) in [
        (404, -32001, "Session not found", 2),
        (400, -32000, "Bad Request: No valid session ID provided", 2),
        (404, -32601, "Method not found", 1),
        (400, -32000, "Bad Request", 1),
    ] {
        let mock = Mock::new(move |seen| {
            let error =
                json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": message}});
            let status = StatusCode::from_u16(status).unwrap();
            (seen.method == "work").then(|| (status, axum::Json(error)).into_response())
        })
        .await;
        assert_eq!(work(&mock.connect().await.unwrap()).await.unwrap_err().code(), code);
        assert_eq!((mock.all("initialize").len(), mock.all("work").len()), (sessions, sessions));
    }
}

#[both_runtimes]
async fn a_subscription_that_cannot_be_restored_ends_with_an_error() {
    let mock = Mock::new(|seen| {
        (seen.method == "resources/subscribe" && seen.earlier > 0)
            .then(|| StatusCode::FORBIDDEN.into_response())
    })
    .await;
    let client = mock.connect().await.unwrap();
    let changes = client.listen(json!({"resourceSubscriptions": ["a://lost"]})).await.unwrap();
    mock.forget_sessions();
    work(&client).await.unwrap();
    assert_eq!(
        changes.finish().await.unwrap_err().kind(),
        ErrorKind::Cancelled(Reason::Disconnected)
    );
}

#[both_runtimes]
async fn a_proxy_restores_its_callers_settings_when_the_upstream_forgets_the_session() {
    let mock = Mock::new(|_| None).await;
    let url = mock.url.clone();
    let upstream = mcp_extend::Upstream::builder(move || transport(&url)).build();
    let client = connect(&server().mount(upstream).build().unwrap()).await.unwrap();
    client.set_log_level(model::LoggingLevel::Error).await.unwrap();
    let _changes = client.listen(json!({"resourceSubscriptions": ["a://kept"]})).await.unwrap();

    mock.forget_sessions();
    work(&client).await.unwrap();
    assert_eq!(
        mock.posted_in("s2"),
        ["notifications/initialized", "logging/setLevel", "resources/subscribe", "work"]
    );
}

#[both_runtimes]
async fn a_server_may_say_in_other_words_that_it_has_restarted() {
    for (status, text, renews) in [
        (StatusCode::BAD_REQUEST, "Bad Request: Server not initialized", true),
        (StatusCode::BAD_REQUEST, "Database not initialized", false),
        (StatusCode::GONE, "The session has expired", true),
        (StatusCode::UNAUTHORIZED, "Unauthorized: Session not found", true),
        (StatusCode::UNAUTHORIZED, "Your session has expired", false),
    ] {
        let mock = Mock::new(move |seen| {
            let is_first = seen.method == "work" && seen.earlier == 0;
            is_first.then(|| (status, text).into_response())
        })
        .await;
        assert_eq!(work(&mock.connect().await.unwrap()).await.is_ok(), renews, "{text}");
    }
}

#[both_runtimes]
async fn a_stream_that_cannot_be_replayed_is_opened_anew_and_the_gap_is_reported() {
    for status in [StatusCode::BAD_REQUEST, StatusCode::INTERNAL_SERVER_ERROR] {
        let ((first, stream), (_second, later)) = (open_events(), open_events());
        first.send("id: 7\nretry: 0\n\n".into()).unwrap();
        let streams = Mutex::new(vec![later, stream]);
        let mock = Mock::new(move |seen| match (&*seen.method, seen.header("last-event-id")) {
            ("GET", "") => streams.lock().unwrap().pop(),
            ("GET", _) => Some((status, "Cannot replay").into_response()),
            _ => None,
        })
        .await;
        let client = mock.connect().await.unwrap();
        let mut changes = client.listen(json!({"resourceSubscriptions": ["a://b"]})).await.unwrap();
        drop(first);
        assert_eq!(changes.message().await.unwrap().params()["uri"], "a://b");
        assert_eq!(mock.all("initialize").len(), 1);
    }
}
