//! Keep-alive HTTP/1.1 connections, each with one request at a time.

use std::{
    io::Write,
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{TryStreamExt, stream::FuturesUnordered};
use httparse::{EMPTY_HEADER, Response, Status, parse_chunk_size};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::messages::Messages;

pub struct Connection {
    stream: TcpStream,
    /// The head of a request, up to the value of `Content-Length`.
    head: String,
}

pub async fn connect(addr: SocketAddr, count: usize) -> Result<Vec<Connection>> {
    let head = format!(
        "POST /mcp HTTP/1.1\r\n\
         Host: {addr}\r\n\
         Accept: application/json, text/event-stream\r\n\
         Content-Type: application/json\r\n\
         MCP-Protocol-Version: 2026-07-28\r\n\
         Mcp-Method: tools/call\r\n\
         Mcp-Name: echo\r\n\
         Content-Length: "
    );
    let mut connections = Vec::new();
    for _ in 0..count {
        let stream = TcpStream::connect(addr).await?;
        stream.set_nodelay(true)?;
        connections.push(Connection { stream, head: head.clone() });
    }
    Ok(connections)
}

/// Keeps each connection busy until `until`. Returns the latencies of the quick calls.
pub async fn run(
    connections: &mut [Connection],
    messages: &Messages,
    until: Instant,
) -> Result<Vec<Duration>> {
    let runs = connections.iter_mut().map(|connection| connection.run(messages, until));
    runs.collect::<FuturesUnordered<_>>().try_concat().await
}

impl Connection {
    async fn run(&mut self, messages: &Messages, until: Instant) -> Result<Vec<Duration>> {
        let (mut body, mut request) = (Vec::new(), Vec::new());
        let mut response = Vec::with_capacity(4096);
        let mut latencies = Vec::new();
        loop {
            if let Some(turn) = messages.next_turn() {
                tokio::time::sleep_until(turn).await;
            }
            body.clear();
            request.clear();
            response.clear();
            let id = messages.write_request(&mut body)?;
            write!(request, "{}{}\r\n\r\n", self.head, body.len())?;
            request.extend_from_slice(&body);

            let sent = Instant::now();
            self.stream.write_all(&request).await?;
            let reply = loop {
                ensure!(self.stream.read_buf(&mut response).await? > 0, "it closed a connection");
                if let Some(reply) = reply_in(&response)? {
                    break reply;
                }
            };
            let answered = Instant::now();
            ensure!(messages.check_reply(&reply)? == id, "a reply answers another request");
            latencies.extend(messages.delay(id).is_none().then(|| answered - sent));
            if answered >= until {
                return Ok(latencies);
            }
        }
    }
}

/// The JSON-RPC reply in `response`, once all of the response is there.
fn reply_in(response: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut headers = [EMPTY_HEADER; 32];
    let mut head = Response::new(&mut headers);
    let Status::Complete(start) = head.parse(response)? else {
        return Ok(None);
    };
    let header = |name| head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));

    let body = match header("content-length") {
        Some(length) => {
            let length = str::from_utf8(length.value)?.parse()?;
            response[start..].get(..length).map(<[u8]>::to_vec)
        }
        None => join_chunks(&response[start..])?,
    };
    let Some(body) = body else { return Ok(None) };
    let status = head.code.unwrap_or_default();
    ensure!(status == 200, "status {status}: {:.300}", String::from_utf8_lossy(&body));

    if header("content-type").is_some_and(|kind| kind.value.starts_with(b"text/event-stream")) {
        let data = str::from_utf8(&body)?.lines().rev().find_map(|line| line.strip_prefix("data:"));
        return Ok(Some(data.context("an event stream holds no reply")?.into()));
    }
    Ok(Some(body))
}

fn join_chunks(mut chunks: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Status::Complete((start, size)) =
        parse_chunk_size(chunks).map_err(|error| anyhow!("{error}"))?
    {
        let end = start + usize::try_from(size)?;
        let Some(rest) = chunks.get(end + "\r\n".len()..) else {
            break;
        };
        if size == 0 {
            return Ok(Some(body));
        }
        body.extend_from_slice(&chunks[start..end]);
        chunks = rest;
    }
    Ok(None)
}
