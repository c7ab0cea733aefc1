//! What anonymous machines, unread streams and kept sessions may take. The service is called without
//! sockets, so nothing is read or buffered unless a test does so.

use std::{net::SocketAddr, time::Duration};

use ::http::Response;
use http_body_util::{BodyExt, Full};
use mcp_extend::http::{HttpService, ResponseBody};
use tokio::time::timeout;
use tower_service::Service;

use crate::support::*;

const GREEDY: [u8; 4] = [192, 0, 2, 1];
const GOOD: [u8; 4] = [192, 0, 2, 2];

/// Posts `body` on a connection of its own from `machine`.
fn post_from(
    service: &HttpService,
    machine: [u8; 4],
    port: u16,
    body: &Value,
) -> impl Future<Output = Response<ResponseBody>> + use<> {
    let mut request = ::http::Request::post("/mcp")
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("mcp-method", body["method"].as_str().unwrap())
        .extension(SocketAddr::from((machine, port)));
    if body["method"] != Initialize::METHOD {
        request = request.header("mcp-protocol-version", "2026-07-28");
    }
    let body = Full::new(bytes::Bytes::from(body.to_string()));
    let response = service.clone().call(request.body(body).unwrap());
    async { response.await.unwrap() }
}

async fn read(response: Response<ResponseBody>) -> String {
    String::from_utf8(response.collect().await.unwrap().to_bytes().into()).unwrap()
}

/// `chatter` reports progress, sends a notification of this size, and never ends.
fn chattering(events: &Events, size: usize) -> Builder<Server> {
    let chatter =
        with_state(events.clone(), move |events: Events, (): (), cx: Context| async move {
            let _guard = events.guard("handler", &cx);
            cx.progress(0.0, None, None).await;
            tokio::time::sleep(Duration::from_millis(1)).await;
            cx.progress(1.0, None, Some(&"x".repeat(size))).await;
            events.push("sent");
            std::future::pending::<Result<(), Error>>().await
        });
    echo_server().on_named_request("chatter", chatter)
}

fn chatter() -> Value {
    request(1, "chatter", json!({"_meta": {"progressToken": 1}}))
}

fn echo_of(size: usize) -> Value {
    request(1, Echo::METHOD, json!({"text": "x".repeat(size)}))
}

#[tokio::test(start_paused = true)]
async fn a_connection_for_each_call_gains_no_larger_share() {
    let events = Events::new();
    let service = chattering(&events, 0).limits(|limits| limits.calls = 4).build().unwrap().http();
    let mut open = Vec::new();
    for port in 0..4 {
        open.push(post_from(&service, GREEDY, port, &chatter()).await);
        assert_eq!(events.next().await, "sent");
    }
    for _ in 0..2 {
        open.push(post_from(&service, GOOD, 0, &chatter()).await);
        assert_eq!(events.next().await, "handler Some(Displaced)");
        assert_eq!(events.next().await, "sent");
    }
    // This connection holds nothing, and the other machine's holds two.
    assert_eq!(post_from(&service, GREEDY, 4, &echo_of(1)).await.status(), 503);
}

#[tokio::test(start_paused = true)]
async fn notifications_that_wait_for_a_reader_count_against_memory() {
    let events = Events::new();
    let server = chattering(&events, 80_000);
    let server = server.limits(|limits| (limits.message_size, limits.memory) = (100_000, 0));
    let service = server.build().unwrap().http();
    let mut unread = Vec::new();
    for port in 0..2 {
        unread.push(post_from(&service, GREEDY, port, &chatter()).await);
        assert_eq!(events.next().await, "sent");
    }
    let mut further = post_from(&service, GREEDY, 2, &chatter()).await;
    assert!(timeout(Duration::from_secs(1), events.next()).await.is_err(), "it did not wait");

    let answer = read(post_from(&service, GOOD, 0, &echo_of(40_000)).await).await;
    assert!(answer.len() > 40_000, "{answer}");
    assert_eq!(events.next().await, "handler Some(Displaced)");
    assert!(read(unread.remove(1)).await.len() < 1000, "it did not give way");

    // The sender that waits goes on once its stream is read.
    let mut received = 0;
    while received < 80_000 {
        received += further.frame().await.unwrap().unwrap().into_data().unwrap().len();
    }
    assert_eq!(events.next().await, "sent");
}

#[tokio::test]
async fn what_a_session_keeps_of_its_initialize_counts_against_memory() {
    let server = echo_server().limits(|limits| (limits.message_size, limits.memory) = (100_000, 0));
    let service = server.build().unwrap().http();
    let mut large = initialize("2025-11-25");
    large["params"]["capabilities"] = json!({"experimental": {"x": {"y": "z".repeat(90_000)}}});
    for (port, status) in [(0, 200), (1, 200), (2, 503)] {
        assert_eq!(post_from(&service, GREEDY, port, &large).await.status(), status);
    }
    assert!(read(post_from(&service, GOOD, 0, &echo_of(40_000)).await).await.len() > 40_000);
}
