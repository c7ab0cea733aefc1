//! Pipelined requests on a child's standard streams.

use std::{
    collections::{HashMap, VecDeque},
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::future::OptionFuture;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{UnixStream, unix::pipe::pipe},
    process::Command,
    time::sleep_until,
};

use super::messages::Messages;

pub struct Streams {
    requests: Box<dyn AsyncWrite + Unpin>,
    replies: Box<dyn AsyncRead + Unpin>,
}

impl Streams {
    /// Gives a command pipes as its standard streams, or sockets as Node would.
    pub fn attach(command: &mut Command, as_sockets: bool) -> Result<Self> {
        if as_sockets {
            let ((requests, input), (replies, output)) = (socket_pair()?, socket_pair()?);
            command.stdin(input).stdout(output);
            return Ok(Self { requests: Box::new(requests), replies: Box::new(replies) });
        }
        let ((requests, input), (output, replies)) = (pipe()?, pipe()?);
        command.stdin(input.into_blocking_fd()?).stdout(output.into_blocking_fd()?);
        Ok(Self { requests: Box::new(requests), replies: Box::new(replies) })
    }

    /// Replaces each answered request with a new one until `until`. Returns the latencies of the
    /// quick calls.
    pub async fn run(
        &mut self,
        messages: &Messages,
        in_flight: usize,
        until: Instant,
    ) -> Result<Vec<Duration>> {
        let mut unanswered = HashMap::new();
        let mut unwritten = VecDeque::new();
        let mut unread = Vec::with_capacity(64 * 1024);
        let mut latencies = Vec::new();
        let mut turn = messages.next_turn();
        loop {
            let now = Instant::now();
            let is_over = now >= until && !latencies.is_empty();
            while !is_over
                && unanswered.len() < in_flight
                && turn.is_none_or(|turn| turn.into_std() <= now)
            {
                unanswered.insert(messages.write_request(&mut unwritten)?, now);
                unwritten.push_back(b'\n');
                turn = messages.next_turn();
            }
            if is_over && unanswered.is_empty() {
                return Ok(latencies);
            }
            let searched = unread.len();
            let wake = turn.filter(|_| !is_over && unanswered.len() < in_flight);
            tokio::select! {
                Some(()) = OptionFuture::from(wake.map(sleep_until)) => {}
                written = self.requests.write_buf(&mut unwritten), if !unwritten.is_empty() => {
                    written.context("it closed its input")?;
                }
                read = self.replies.read_buf(&mut unread) => {
                    ensure!(read? > 0, "it closed its output");
                    let now = Instant::now();
                    let end = unread[searched..].iter().rposition(|&byte| byte == b'\n').map_or(0, |at| searched + at + 1);
                    for line in str::from_utf8(&unread[..end])?.lines() {
                        let id = messages.check_reply(line.as_bytes())?;
                        let sent = unanswered.remove(&id).context("a reply answers no request")?;
                        latencies.extend(messages.delay(id).is_none().then(|| now - sent));
                    }
                    unread.drain(..end);
                }
            }
        }
    }
}

/// Our end, and the child's.
fn socket_pair() -> Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}
