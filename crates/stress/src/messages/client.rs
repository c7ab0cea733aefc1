//! A hostile response to our client, from a server that is played by hand.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};
use mcp_extend::{ErrorKind, Payload, Revision, code};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::Instant,
};

use super::Hostile;
use crate::{
    due,
    gauges::Gauges,
    subject::{self, Carrier, Ports},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    Lines,
    Json,
    Events,
}

impl Framing {
    pub(super) const ALL: [Self; 3] = [Self::Lines, Self::Json, Self::Events];

    /// What comes ahead of a response, before its message, and after it.
    fn parts(self) -> (String, &'static str, &'static str) {
        let head =
            |kind| format!("HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n");
        match self {
            Self::Lines => (String::new(), "", "\n"),
            Self::Json => (head("application/json"), "", ""),
            Self::Events => (head("text/event-stream"), "data: ", "\n\n"),
        }
    }
}

pub(super) async fn refuses(hostile: Hostile, framing: Framing) -> Result<()> {
    let (address, _serving) = serve(hostile, framing).await?;
    let carrier = if framing == Framing::Lines { Carrier::ByteStream } else { Carrier::Http };
    let client = subject::client().limits(|limits| limits.message_size = hostile.limit);
    let (ports, http) = (Ports { lines: address, http: address }, subject::http_client()?);
    let client =
        due("a greeting", ports.connect(client, (carrier, Revision::LATEST), &http)).await?;

    let start = Instant::now();
    let outcome =
        due("a refusal", async { Ok(client.call_tool("hostile", ()).await.map(drop)) }).await?;
    let took = start.elapsed();
    let is_refused = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Invalid);
    ensure!(is_refused, "the call gave {outcome:?}");
    due("the next reply", async { Ok(client.call_tool("native", ()).await?) }).await?;
    // This is the peak of the whole scenario so far, since the client is in this process.
    hostile.report(&format!("client, {framing:?}"), took, Gauges::read()?.peak_heap)
}

/// Serves until the set is dropped.
pub(super) async fn serve(hostile: Hostile, framing: Framing) -> Result<(SocketAddr, JoinSet<()>)> {
    let (listener, mut serving) =
        (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, JoinSet::new());
    let address = listener.local_addr()?;
    serving.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            connections.spawn(answer(BufReader::new(socket), hostile, framing));
        }
    });
    Ok((address, serving))
}

async fn answer(
    mut socket: BufReader<TcpStream>,
    hostile: Hostile,
    framing: Framing,
) -> Result<()> {
    let (head, before, after) = framing.parts();
    loop {
        let request = read(&mut socket, framing).await?;
        let opening =
            format!(r#"{head}{before}{{"jsonrpc":"2.0","id":{},"result":"#, request["id"]);
        if request["params"]["name"] == "hostile" {
            hostile.write(&mut socket, &opening, after, false).await?;
        } else if request["method"] == "initialize" {
            let error = json!({"code": code::METHOD_NOT_FOUND, "message": "Method not found"});
            let reply = json!({"jsonrpc": "2.0", "id": request["id"], "error": error});
            socket.write_all(format!("{head}{before}{reply}{after}").as_bytes()).await?;
        } else {
            // It passes for the result of `server/discover`, `tools/list` and `tools/call` alike.
            let result = json!({
                "resultType": "complete", "ttlMs": 0, "cacheScope": "private",
            "content": [{"type": "text", "text": request["params"]["arguments"]["token"].to_string()}],
                "supportedVersions": [Revision::LATEST.as_str()], "capabilities": {"tools": {}},
                "tools": [{"name": "hostile", "inputSchema": {"type": "object"}}, {"name": "native", "inputSchema": {"type": "object"}}],
            });
            // The line break ends an endless line.
            let reset = if framing == Framing::Lines { "\n" } else { "" };
            socket.write_all(format!("{reset}{opening}{result}}}{after}").as_bytes()).await?;
        }
        if framing != Framing::Lines {
            return Ok(socket.shutdown().await?);
        }
    }
}

async fn read(socket: &mut BufReader<TcpStream>, framing: Framing) -> Result<Payload> {
    let (mut text, mut length) = (String::new(), 0);
    while socket.read_line(&mut text).await? > 0 && framing != Framing::Lines {
        let line = std::mem::take(&mut text);
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse()?;
        } else if line == "\r\n" {
            (&mut *socket).take(length).read_to_string(&mut text).await?;
            break;
        }
    }
    Ok(Payload::parse(&text)?)
}
