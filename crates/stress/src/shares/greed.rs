//! The ways of taking too much. Each goes past the limit that it is aimed at, and then stops.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use mcp_extend::{Limits, Revision};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::Target;
use crate::{
    due,
    subject::{Act, Job},
    wire::{Message, Socket},
};

const TOKEN: &str = "authorization: Bearer greedy";
const BATCH: usize = 1000;
const HUGE_MIB: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Greed {
    /// None, for comparison.
    Nothing,
    /// More calls that never end than there may be, in batches and on connections of their own.
    HangingCalls,
    /// Pipelined calls on 16 connections, as fast as they are taken.
    Flood,
    /// Requests of 60 MiB: some that never end, and some whose calls never do.
    HugeMessages,
    /// Results of 8 MiB that are never read, as JSON and as event streams.
    UnreadStreams,
    /// Twice as many sessions as there may be, half of them with an open stream.
    EndlessSessions,
    /// Twice as many silent connections as the server has descriptors.
    IdleSockets,
}

impl Greed {
    pub(crate) const ALL: [Self; 7] = [
        Self::Nothing,
        Self::HangingCalls,
        Self::Flood,
        Self::HugeMessages,
        Self::UnreadStreams,
        Self::EndlessSessions,
        Self::IdleSockets,
    ];

    /// Takes all that it can, and gives the connections that hold on to it.
    pub(super) async fn grab(self, target: &Target, size: usize) -> Result<Vec<Socket>> {
        match self {
            Self::Nothing => Ok(Vec::new()),
            Self::HangingCalls => hang(target, size).await,
            Self::Flood => try_join_all((0..16).map(|_| flood(target, size * 2))).await,
            Self::HugeMessages => send_huge(target, size.div_ceil(24)).await,
            Self::UnreadStreams => leave_unread(target, size / 3).await,
            Self::EndlessSessions => open_sessions(target, size).await,
            Self::IdleSockets => send_each(target, (0..size * 2).map(|_| String::new())).await,
        }
    }
}

fn call(revision: Revision, token: usize, act: Act) -> Message {
    Message::call(revision, "native", Job { token, act })
}

fn post(message: &Message, further_headers: &str, body: &Value) -> String {
    let body = body.to_string();
    message.head(&format!("{TOKEN}\r\n{further_headers}content-length: {}", body.len())) + &body
}

fn post_alone(message: &Message) -> String {
    post(message, "", &message.body)
}

/// Sends on a new connection, which the server is free to close.
async fn send(target: &Target, text: &str) -> Result<Socket> {
    let mut socket = due("a connection", Socket::connect(target.address)).await?;
    let _ = socket.send(text).await;
    Ok(socket)
}

async fn send_each(target: &Target, texts: impl Iterator<Item = String>) -> Result<Vec<Socket>> {
    let mut sockets = Vec::new();
    for text in texts {
        sockets.push(send(target, &text).await?);
    }
    Ok(sockets)
}

async fn status(socket: &mut Socket) -> Result<Option<u16>> {
    due("a response", async { Ok(socket.reader.status().await) }).await
}

async fn hang(target: &Target, size: usize) -> Result<Vec<Socket>> {
    let stateless = |token| post_alone(&call(Revision::LATEST, token, Act::Stay));
    let mut sockets = send_each(target, (0..size).map(stateless)).await?;

    let revision = Revision::V2025_03_26;
    let session = target.open("greedy", revision).await?.session.unwrap_or_default();
    let session = format!("mcp-session-id: {session}\r\n");
    for first in (1..=Limits::default().calls).step_by(BATCH) {
        let calls = (first..first + BATCH).map(|token| call(revision, token, Act::Stay).body);
        let head = Message::request(revision, 0, "tools/call", json!({}));
        sockets.push(send(target, &post(&head, &session, &calls.collect())).await?);
    }
    // A batch that hangs gives no sign, so further calls show when the limit has been reached.
    let refused = async {
        for token in Limits::default().calls + 1.. {
            let message = call(revision, token, Act::Stay);
            let mut socket = send(target, &post(&message, &session, &message.body)).await?;
            if status(&mut socket).await? == Some(503) {
                break;
            }
        }
        Ok(())
    };
    due("the limit on calls", refused).await.map(|()| sockets)
}

async fn flood(target: &Target, count: usize) -> Result<Socket> {
    let calls = post_alone(&call(Revision::LATEST, 1, Act::Yield)).repeat(count);
    let mut socket = send(target, "").await?;
    let Socket { reader, writer } = &mut socket;
    let write = async { anyhow::Ok(writer.write_all(calls.as_bytes()).await?) };
    let read = async {
        for _ in 0..count {
            due("an answer", reader.skip_past("HTTP/1.1 ")).await?;
        }
        Ok(())
    };
    tokio::try_join!(write, read)?;
    Ok(socket)
}

async fn send_huge(target: &Target, count: usize) -> Result<Vec<Socket>> {
    let mut message = call(Revision::LATEST, 1, Act::Stay);
    message.body["params"]["arguments"]["padding"] = "PADDING".into();
    let body = message.body.to_string();
    let (before, after) = body.split_once("PADDING").expect("it was put there");
    let length = before.len() + (HUGE_MIB << 20) + after.len();
    let head = message.head(&format!("{TOKEN}\r\ncontent-length: {length}"));
    let (piece, mut sockets) = ("x".repeat(1 << 20), Vec::new());
    for index in 0..count {
        let mut socket = send(target, &format!("{head}{before}")).await?;
        let end = if index % 2 == 0 { after } else { "" };
        for text in std::iter::repeat_n(piece.as_str(), HUGE_MIB).chain([end]) {
            let _ = socket.send(text).await;
        }
        sockets.push(socket);
    }
    Ok(sockets)
}

async fn leave_unread(target: &Target, count: usize) -> Result<Vec<Socket>> {
    let mut sockets = Vec::new();
    for token in 0..count {
        let mut message = call(Revision::LATEST, token, Act::Large);
        if token % 2 == 0 {
            message.body["params"]["_meta"]["progressToken"] = Value::Null;
        }
        let mut socket = send(target, &post_alone(&message)).await?;
        status(&mut socket).await?;
        sockets.push(socket);
    }
    Ok(sockets)
}

async fn open_sessions(target: &Target, count: usize) -> Result<Vec<Socket>> {
    let revision = Revision::V2025_11_25;
    let (endpoint, mut streams) = (target.open("greedy", Revision::LATEST).await?, Vec::new());
    for index in 0..count {
        let response = due("a session", endpoint.post(&Message::initialize(revision))).await?;
        if let (0, Some(id)) = (index % 2, response.headers().get("mcp-session-id")) {
            let headers = format!("host: localhost\r\n{TOKEN}\r\nmcp-session-id: {}", id.to_str()?);
            streams.push(send(target, &format!("GET /mcp HTTP/1.1\r\n{headers}\r\n\r\n")).await?);
        }
        response.bytes().await?;
    }
    ensure!(!streams.is_empty(), "it got no session at all");
    Ok(streams)
}
