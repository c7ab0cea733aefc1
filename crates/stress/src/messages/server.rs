//! A hostile request to the server.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use mcp_extend::{Revision, code};
use serde_json::json;
use tokio::time::{Duration, Instant};

use super::{Hostile, Shape};
use crate::{
    due,
    subject::{Act, Carrier, Job, Settings, Subject},
    wire::{Message, Socket, check_error},
};

const OPENING: &str = r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":"#;

pub(super) async fn refuses(hostile: Hostile, carrier: Carrier) -> Result<()> {
    let mut subject =
        Subject::start(Settings { message_size: Some(hostile.limit), ..Settings::default() })
            .await?;
    let address = subject.ports.of(carrier);
    let took = match carrier {
        Carrier::ByteStream => on_lines(hostile, &mut Socket::connect(address).await?).await?,
        Carrier::Http => on_http(hostile, address).await?,
    };
    subject.ports.serve_a_bystander().await?;
    hostile.report(&format!("server, {carrier:?}"), took, subject.restored().await?.peak_heap)
}

/// The request gets its error, before its end if it has none, and the next one is served.
pub(super) async fn on_lines(hostile: Hostile, socket: &mut Socket) -> Result<Duration> {
    let start = Instant::now();
    let refused = async { Ok((socket.reader.expect().await?, start.elapsed())) };
    let sent = hostile.write(&mut socket.writer, OPENING, "\n", false);
    let ((reply, took), ()) = due("a refusal", async { tokio::try_join!(refused, sent) }).await?;
    check_error(
        &reply,
        if hostile.shape == Shape::Wide { code::INVALID_PARAMS } else { code::INVALID_REQUEST },
    )?;
    ensure!(reply["id"].as_i64() == Some(7), "the refusal is not for the request: {reply}");

    let job = Job::untracked(Act::Echo);
    socket
        .send(&format!(
            "\n{}",
            Message::call(Revision::LATEST, "native", job).framed(Carrier::ByteStream)
        ))
        .await?;
    job.check_result(&due("the next reply", socket.reader.expect()).await?["result"])?;
    Ok(took)
}

pub(super) async fn on_http(hostile: Hostile, address: SocketAddr) -> Result<Duration> {
    let (mut socket, start) = (Socket::connect(address).await?, Instant::now());
    let request = Message::request(Revision::LATEST, 7, "tools/call", json!({}));
    socket.send(&request.head("transfer-encoding: chunked")).await?;
    let refused = async { (socket.reader.status().await, start.elapsed()) };
    // The server may hang up on the rest of a body that it has refused.
    let sent = hostile.write(&mut socket.writer, OPENING, "", true);
    let ((status, took), _) = due("a refusal", async { Ok(tokio::join!(refused, sent)) }).await?;
    let expected =
        if matches!(hostile.shape, Shape::Oversized | Shape::Endless) { 413 } else { 400 };
    ensure!(status == Some(expected), "expected the status {expected}, and got {status:?}");
    Ok(took)
}
