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

const INITIALIZE: &str = concat!(
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","#,
    r#""capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#,
);
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// Where calls go, and the session that they share if they have one.
pub struct Endpoint {
    addr: SocketAddr,
    /// The `Authorization` line, or nothing.
    authorization: String,
    session: Option<String>,
}

impl Endpoint {
    pub fn new(addr: SocketAddr, token: Option<&str>) -> Self {
        let authorization = token.map(|token| format!("Authorization: Bearer {token}\r\n"));
        Self { addr, authorization: authorization.unwrap_or_default(), session: None }
    }

    pub fn has_session(&self) -> bool {
        self.session.is_some()
    }

    /// Makes the handshake of 2025-11-25, which later calls then speak.
    pub async fn open_session(&mut self) -> Result<()> {
        let session = self.open("").await?.post(INITIALIZE).await?;
        self.session = Some(session.context("it opened no session")?);
        self.open(&self.call_headers()).await?.post(INITIALIZED).await?;
        Ok(())
    }

    pub async fn connect(&self, count: usize) -> Result<Vec<Connection>> {
        let mut connections = Vec::new();
        for _ in 0..count {
            connections.push(self.open(&self.call_headers()).await?);
        }
        Ok(connections)
    }

    fn call_headers(&self) -> String {
        match &self.session {
            Some(id) => format!("MCP-Protocol-Version: 2025-11-25\r\nMcp-Session-Id: {id}\r\n"),
            None => "MCP-Protocol-Version: 2026-07-28\r\n\
                     Mcp-Method: tools/call\r\n\
                     Mcp-Name: echo\r\n"
                .into(),
        }
    }

    async fn open(&self, headers: &str) -> Result<Connection> {
        let stream = TcpStream::connect(self.addr).await?;
        stream.set_nodelay(true)?;
        let head = format!(
            "POST /mcp HTTP/1.1\r\n\
             Host: {}\r\n\
             Accept: application/json, text/event-stream\r\n\
             Content-Type: application/json\r\n\
             {}{headers}\
             Content-Length: ",
            self.addr, self.authorization
        );
        Ok(Connection { stream, head })
    }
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
    /// Sends a message of the handshake. Returns the session that the response names.
    async fn post(mut self, body: &str) -> Result<Option<String>> {
        let request = format!("{}{}\r\n\r\n{body}", self.head, body.len());
        self.stream.write_all(request.as_bytes()).await?;
        let mut response = Vec::new();
        loop {
            ensure!(self.stream.read_buf(&mut response).await? > 0, "it closed a connection");
            let mut headers = [EMPTY_HEADER; 32];
            let mut head = Response::new(&mut headers);
            if let Status::Complete(start) = head.parse(&response)?
                && body_of(&head, &response[start..])?.is_some()
            {
                let status = head.code.unwrap_or_default();
                ensure!(matches!(status, 200 | 202), "status {status} in the handshake");
                let session = header(&head, "mcp-session-id");
                return Ok(session.map(|id| String::from_utf8_lossy(id).into()));
            }
        }
    }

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
    let Some(body) = body_of(&head, &response[start..])? else { return Ok(None) };
    let status = head.code.unwrap_or_default();
    ensure!(status == 200, "status {status}: {:.300}", String::from_utf8_lossy(&body));

    if header(&head, "content-type").is_some_and(|kind| kind.starts_with(b"text/event-stream")) {
        let data = str::from_utf8(&body)?.lines().rev().find_map(|line| line.strip_prefix("data:"));
        return Ok(Some(data.context("an event stream holds no reply")?.into()));
    }
    Ok(Some(body))
}

fn header<'a>(head: &Response<'_, 'a>, name: &str) -> Option<&'a [u8]> {
    let found = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    found.map(|header| header.value)
}

/// The body that follows `head`, once all of it is in `rest`.
fn body_of(head: &Response<'_, '_>, rest: &[u8]) -> Result<Option<Vec<u8>>> {
    match header(head, "content-length") {
        Some(length) => Ok(rest.get(..str::from_utf8(length)?.parse()?).map(<[u8]>::to_vec)),
        None => join_chunks(rest),
    }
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
