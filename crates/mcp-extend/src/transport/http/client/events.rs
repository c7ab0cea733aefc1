//! Decodes server-sent events. It works on bytes, so that the size limit is exact and the frame
//! parser can repair text that is not UTF-8.

use std::{mem, time::Duration};

use bytes::{Buf, Bytes};
use http::HeaderValue;
use serde::de::IgnoredAny;

use super::body::{DecodedBody, too_large};
use crate::base::{Error, Limits, task};

/// Where a stream left off, and when to open it again.
pub(super) struct Reconnection {
    pub(super) last_event_id: Option<HeaderValue>,
    retry: Duration,
    /// How often the stream has been opened again since its last message.
    reconnects: u32,
}

impl Default for Reconnection {
    fn default() -> Self {
        Self { last_event_id: None, retry: Duration::from_secs(1), reconnects: 0 }
    }
}

impl Reconnection {
    /// Waits for as long as the server asked. While reconnecting brings no messages, the least wait
    /// grows from 50 ms to 13 s, so that `retry: 0` cannot make us spin.
    pub(super) async fn wait(&mut self) {
        let backoff = Duration::from_millis(50 << self.reconnects.min(8));
        self.reconnects = self.reconnects.saturating_add(1);
        tokio::time::sleep(self.retry.max(backoff)).await;
    }
}

pub(super) enum Event {
    Message(Vec<u8>),
    /// The URL for POSTs, with which the HTTP+SSE transport starts its stream.
    Endpoint(String),
}

pub(super) struct Events {
    body: DecodedBody,
    limit: usize,
    /// What has arrived and is not yet in `line`.
    unread: Bytes,
    line: Vec<u8>,
    /// The last line ended with CR, so an LF may follow that belongs to it.
    after_cr: bool,
    has_ended: bool,
    fields: Fields,
}

/// The event that is being read.
#[derive(Default)]
struct Fields {
    name: Vec<u8>,
    data: Vec<u8>,
    id: Option<HeaderValue>,
}

impl Events {
    pub(super) fn new(response: reqwest::Response, limits: &Limits) -> Self {
        Self {
            body: DecodedBody::new(response),
            limit: limits.message_size,
            unread: Bytes::new(),
            line: Vec::new(),
            after_cr: false,
            has_ended: false,
            fields: Fields::default(),
        }
    }

    /// The next event that has data, or `None` at the stream's end.
    pub(super) async fn next(&mut self, resume: &mut Reconnection) -> Result<Option<Event>, Error> {
        while !self.has_ended {
            self.read_line().await?;
            let line = mem::take(&mut self.line);
            self.fields.add(&line, resume);
            if self.fields.data.len() > self.limit + 1 {
                return Err(too_large(self.limit));
            }
            // An event ends with an empty line. Without one it was cut off, unless its JSON is whole.
            let is_complete = match self.has_ended {
                true => serde_json::from_slice::<IgnoredAny>(&self.fields.data).is_ok(),
                false => line.is_empty(),
            };
            if is_complete && let Some(event) = mem::take(&mut self.fields).dispatch(resume) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Reads up to the end of a line, or of the stream.
    async fn read_line(&mut self) -> Result<(), Error> {
        loop {
            if self.unread.is_empty() {
                let Some(chunk) = self.body.chunk().await? else {
                    self.has_ended = true;
                    return Ok(());
                };
                self.unread = chunk;
                continue;
            }
            if mem::take(&mut self.after_cr) && self.unread[0] == b'\n' {
                self.unread.advance(1);
            }
            let end = memchr::memchr2(b'\n', b'\r', &self.unread);
            let piece = self.unread.split_to(end.unwrap_or(self.unread.len()));
            if self.fields.data.len() + self.line.len() + piece.len() > self.limit + 1024 {
                return Err(too_large(self.limit));
            }
            self.line.extend_from_slice(&piece);
            if end.is_some() {
                self.after_cr = self.unread.get_u8() == b'\r';
                return Ok(());
            }
        }
    }

    /// Reads to the end in the background, so that the connection can be used again.
    pub(super) fn finish(mut self, limits: &Limits) {
        let rest = async move { while let Ok(Some(_)) = self.body.chunk().await {} };
        let rest = tokio::time::timeout(limits.stall_timeout, rest);
        task::start_now(async { drop(rest.await) });
    }
}

impl Fields {
    fn add(&mut self, line: &[u8], resume: &mut Reconnection) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let (name, value) = match memchr::memchr(b':', line) {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => (line, &[][..]),
        };
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match name {
            b"data" => {
                self.data.reserve(value.len() + 1);
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => self.name = value.trim_ascii().to_vec(),
            b"id" => self.id = HeaderValue::from_bytes(value).ok(),
            b"retry" => {
                if let Ok(milliseconds) = String::from_utf8_lossy(value).parse() {
                    resume.retry = Duration::from_millis(milliseconds);
                }
            }
            _ => {}
        }
    }

    fn dispatch(self, resume: &mut Reconnection) -> Option<Event> {
        if let Some(id) = self.id {
            resume.last_event_id = Some(id).filter(|id| !id.is_empty());
        }
        match &*self.name {
            _ if self.data.trim_ascii().is_empty() => None,
            b"" | b"message" => {
                resume.reconnects = 0;
                Some(Event::Message(self.data))
            }
            b"endpoint" => Some(Event::Endpoint(String::from_utf8_lossy(&self.data).trim().into())),
            _ => None,
        }
    }
}
