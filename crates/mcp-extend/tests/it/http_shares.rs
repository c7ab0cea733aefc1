//! No HTTP client can take the connections or the memory that another needs.

use std::{net::SocketAddr, time::Duration};

use ::http::request::Parts;
use futures_util::future::select_all;
use mcp_extend::http::HttpService;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
    time::timeout,
};

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn by_name(parts: &Parts) -> Option<Caller> {
    Some(Caller::new(parts.headers.get("x-name")?.to_str().ok()?))
}

/// Serves on sockets whose buffers hold little of what is not read.
async fn start(service: HttpService, under_axum: bool) -> (SocketAddr, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_send_buffer_size(16 << 10).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener: TcpListener = socket.listen(128).unwrap();
    let (address, service) = (listener.local_addr().unwrap(), service.read_timeout(PATIENCE * 10));
    if under_axum {
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback_service(service)).into_future(),
        );
    } else {
        tokio::spawn(service.serve(listener));
    }
    (address, format!("http://{address}/mcp"))
}

/// Sends a request as `greedy`, all but its last `withheld` bytes.
async fn send(address: SocketAddr, method: &str, params: Value, withheld: usize) -> TcpStream {
    let body = request(1, method, params).to_string();
    let text = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nx-name: greedy\r\nconnection: close\r\n\
         content-type: application/json\r\nmcp-protocol-version: 2026-07-28\r\n\
         mcp-method: {method}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(16 << 10).unwrap();
    let mut stream = socket.connect(address).await.unwrap();
    stream.write_all(&text.as_bytes()[..text.len() - withheld]).await.unwrap();
    stream
}

/// What arrives until the connection is closed.
async fn rest(stream: &mut TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = timeout(PATIENCE, stream.read_to_end(&mut bytes)).await.expect("it stays open");
    String::from_utf8(bytes).unwrap()
}

async fn good_caller_echoes(url: &str, size: usize) {
    let call = post_stateless(url, &request(1, Echo::METHOD, json!({"text": "x".repeat(size)})));
    let (_, reply) = fetch(call.header("x-name", "good").timeout(PATIENCE)).await;
    assert_eq!(reply["result"]["text"].as_str().map(|text| text.len()), Some(size), "{reply:.200}");
}

#[both_runtimes]
async fn idle_sockets_give_way_before_any_that_is_in_use() {
    let server = echo_server().build().unwrap();
    let (address, url) = start(server.http().max_connections(8), false).await;
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let mut listeners = Vec::new();
    for _ in 0..4 {
        let listen = post_stateless(&url, &request(1, Listen::METHOD, filter.clone()));
        listeners.push(listen.send().await.unwrap());
    }
    let mut idle = Vec::new();
    for _ in 0..12 {
        idle.push(TcpStream::connect(address).await.unwrap());
    }
    good_caller_echoes(&url, 1).await;
    select_all(idle.iter_mut().map(|stream| Box::pin(rest(stream)))).await;

    server.shutdown().await;
    for listener in listeners {
        assert!(listener.text().await.unwrap().contains(r#""result""#));
    }
}

#[both_runtimes]
async fn busy_connections_are_shared_out_by_caller() {
    let events = Events::new();
    let hang = with_state(events.clone(), |events: Events, (): (), cx: Context| async move {
        let _guard = events.guard("handler", &cx);
        events.push("started");
        std::future::pending::<Result<(), Error>>().await
    });
    let server = echo_server().on_named_request("hang", hang).build().unwrap();
    let (address, url) =
        start(server.http().authenticate(by_name).max_connections(16), false).await;
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let listen = post_stateless(&url, &request(1, Listen::METHOD, filter)).header("x-name", "good");
    let mut listener = listen.send().await.unwrap();
    let mut hanging = Vec::new();
    for _ in 0..16 {
        hanging.push(send(address, "hang", json!({}), 0).await);
        while events.next().await != "started" {}
    }
    good_caller_echoes(&url, 1).await;
    select_all(hanging.iter_mut().map(|stream| Box::pin(rest(stream)))).await;
    server.notifier().publish::<ToolsChanged>(()).unwrap();
    while !str::from_utf8(&listener.chunk().await.unwrap().unwrap())
        .unwrap()
        .contains("list_changed")
    {}
}

#[both_runtimes]
async fn bodies_that_are_being_read_count_against_memory() {
    let server = echo_server().limits(|limits| (limits.message_size, limits.memory) = (100_000, 0));
    let (address, url) = start(server.build().unwrap().http().authenticate(by_name), false).await;
    let mut unfinished = Vec::new();
    for _ in 0..3 {
        unfinished.push(send(address, Echo::METHOD, json!({"text": "x".repeat(95_000)}), 1).await);
    }
    let statuses = unfinished.iter_mut().map(|stream| {
        Box::pin(async {
            let mut line = [0; 12];
            stream.read_exact(&mut line).await.map(|_| line)
        })
    });
    let (refused, ..) = timeout(PATIENCE, select_all(statuses)).await.unwrap();
    assert_eq!(&refused.unwrap(), b"HTTP/1.1 503");
    good_caller_echoes(&url, 30_000).await;
}

#[both_runtimes]
async fn responses_that_wait_for_a_reader_count_against_memory() {
    const SIZE: usize = 2_000_000;
    for (under_axum, is_streamed) in [(false, false), (false, true), (true, false), (true, true)] {
        let large = |(), cx: Context| async move {
            cx.progress(1.0, None, None).await;
            Ok(text("x".repeat(SIZE)))
        };
        let server = echo_server().on_named_request("large", large);
        let server =
            server.limits(|limits| (limits.message_size, limits.memory) = (SIZE + 1000, 0));
        let service = server.build().unwrap().http().authenticate(by_name);
        let (address, url) = start(service, under_axum).await;
        let params = if is_streamed { json!({"_meta": {"progressToken": 1}}) } else { json!({}) };

        // Two fit. Each is left unread once its answer has begun to arrive.
        let mut unread = Vec::new();
        for _ in 0..2 {
            let mut stream = send(address, "large", params.clone(), 0).await;
            stream.read_exact(&mut [0; 2000]).await.unwrap();
            unread.push(stream);
        }
        let mut further = send(address, "large", params, 0).await;
        assert!(rest(&mut further).await.len() < SIZE, "{under_axum} {is_streamed}");
        good_caller_echoes(&url, 300_000).await;
        assert!(rest(&mut unread[1]).await.len() < SIZE - 2000, "it did not give way");
        assert!(rest(&mut unread[0]).await.len() > SIZE - 2000, "it was cut short");
    }
}

#[both_runtimes]
async fn anonymous_callers_are_told_apart_by_their_connections() {
    for under_axum in [false, true] {
        let tenant = |(), cx: Context| async move { Ok(text(format!("{:?}", cx.tenant()))) };
        let server = server().on_named_request("tenant", tenant).build().unwrap();
        let (_, url) = start(server.http(), under_axum).await;
        let ask = async || fetch(post_stateless(&url, &request(1, "tenant", json!({})))).await.1;
        assert_ne!(ask().await, ask().await);
    }
}
