//! Pipelined requests on a child's standard streams.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStdin, ChildStdout},
};

use super::messages::Messages;

pub struct Pipes {
    requests: ChildStdin,
    replies: ChildStdout,
}

impl Pipes {
    pub fn take(server: &mut Child) -> Result<Self> {
        let pipes = server.stdin.take().zip(server.stdout.take());
        let (requests, replies) = pipes.context("the standard streams are not pipes")?;
        Ok(Self { requests, replies })
    }

    /// Replaces each answered request with a new one until `until`. Returns the latencies.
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
        loop {
            let now = Instant::now();
            while unanswered.len() < in_flight && (now < until || latencies.is_empty()) {
                unanswered.insert(messages.write_request(&mut unwritten)?, now);
                unwritten.push_back(b'\n');
            }
            if unanswered.is_empty() {
                return Ok(latencies);
            }
            tokio::select! {
                written = self.requests.write_buf(&mut unwritten), if !unwritten.is_empty() => {
                    written.context("it closed its input")?;
                }
                read = self.replies.read_buf(&mut unread) => {
                    ensure!(read? > 0, "it closed its output");
                    let now = Instant::now();
                    let end = unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
                    for line in str::from_utf8(&unread[..end])?.lines() {
                        let id = messages.check_reply(line.as_bytes())?;
                        let sent = unanswered.remove(&id).context("a reply answers no request")?;
                        latencies.push(now - sent);
                    }
                    unread.drain(..end);
                }
            }
        }
    }
}
