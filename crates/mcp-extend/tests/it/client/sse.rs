//! The HTTP+SSE transport of 2024-11-05.

use std::sync::Mutex;

use super::mock::*;
use crate::support::*;

/// Answers a POST to its own URL with `status`, or for 200 as it answers a GET.
async fn old_server(status: u16, endpoint: String) -> Mock {
    let stream = Mutex::new(None);
    Mock::new(move |seen| {
        let mut stream = stream.lock().unwrap();
        if seen.uri == "/old/sse" {
            return Some((StatusCode::MOVED_PERMANENTLY, [("location", "/mcp")]).into_response());
        }
        if seen.uri == "/mcp" {
            if seen.method != "GET" && status != 200 {
                return Some(StatusCode::from_u16(status).unwrap().into_response());
            }
            let (sender, response) = open_events();
            sender
                .send(format!(
                    ": hello\r\n\r\ndata: {{}}\r\n\r\nevent: endpoint\r\ndata: {endpoint}\r\n\r\n"
                ))
                .unwrap();
            *stream = Some(sender);
            return Some(response);
        }
        let send = |message: Value| {
            stream.as_ref().unwrap().send(format!("event: message\ndata: {message}\n\n")).unwrap()
        };
        match &*seen.method {
            "initialize" => send(seen.initialized()),
            "work" => send(json!({"jsonrpc": "2.0", "id": seen.body["id"], "method": "ping"})),
            // Our answer to the ping.
            "POST" => send(seen.result(json!({"uri": seen.uri.to_string()}))),
            "exit" => *stream = None,
            _ => {}
        }
        Some((StatusCode::ACCEPTED, "Accepted").into_response())
    })
    .await
}

#[both_runtimes]
async fn the_client_falls_back_and_ends_with_the_stream() {
    for status in [400, 404, 405, 406, 415, 422, 501, 200] {
        let mock = old_server(status, "messages?session=7".into()).await;
        let client = mock.connect().await.unwrap();
        assert_eq!(work(&client).await.unwrap()["uri"], "/messages?session=7");

        let error = client.call_named::<Payload>("exit", ()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled(Reason::Disconnected));
        client.closed().await;
    }
}

#[both_runtimes]
async fn the_stream_may_have_moved() {
    let mock = old_server(405, "messages".into()).await;
    let client = connect(transport(&mock.url.replace("/mcp", "/old/sse"))).await.unwrap();
    assert_eq!(work(&client).await.unwrap()["uri"], "/messages");
}

#[both_runtimes]
async fn an_endpoint_on_another_origin_is_refused() {
    let other = Mock::new(|_| None).await;
    let error = old_server(405, other.url.clone()).await.connect().await.unwrap_err();
    assert!(error.to_string().contains("on another origin"), "{error}");
    assert!(other.all("").is_empty());
}

#[both_runtimes]
async fn a_url_with_neither_transport_reports_the_post() {
    let mock = Mock::new(|seen| {
        Some((StatusCode::NOT_FOUND, format!("no {}", seen.method)).into_response())
    })
    .await;
    let error = mock.connect().await.unwrap_err();
    assert_eq!(error.to_string(), r#"the server answered HTTP 404 Not Found: "no initialize""#);
}
